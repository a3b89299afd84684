"""All 22 TPC-H queries through ADBC, against DuckDB on the same files."""

import pytest

from conftest import SCALE, duckdb_over
from harness import tpch
from harness.server import Server


@pytest.fixture(scope="module")
def reference(tpch_files):
    return duckdb_over(tpch_files)


@pytest.fixture(scope="module")
def s3_server(s3, tpch_files):
    for name, path in tpch_files.items():
        s3.put(f"tpch/{name}/data.parquet", path.read_bytes())
    with Server(tables={name: f"{s3.root}/tpch/{name}" for name in tpch_files}, variables=s3.variables) as server:
        yield server


@pytest.mark.parametrize("number", range(1, 23))
@pytest.mark.parametrize("place", ["server", "s3_server"])
def test_answer(request, reference, place, number):
    sql = tpch.query(number, SCALE)
    expected = reference.sql(sql).fetchall()
    assert expected and None not in expected[0], "an empty answer would prove little"
    assert tpch.difference(request.getfixturevalue(place).rows(sql), expected) is None
