"""All 22 TPC-H queries through ADBC, against DuckDB on the same files."""

import pytest

from conftest import SCALE, duckdb_over, on_workers
from harness import tpch
from harness.cluster import cluster, until_idle
from harness.server import Server


@pytest.fixture(scope="module")
def reference(tpch_files):
    return duckdb_over(tpch_files)


@pytest.fixture(scope="module")
def s3_tables(s3, tpch_files):
    for name, path in tpch_files.items():
        s3.put(f"tpch/{name}/data.parquet", path.read_bytes())
    return {name: f"{s3.root}/tpch/{name}" for name in tpch_files}


@pytest.fixture(scope="module")
def s3_server(s3, s3_tables):
    with Server(tables=s3_tables, variables=s3.variables) as server:
        yield server


@pytest.fixture(scope="module")
def three_workers(s3, s3_tables):
    with cluster(tables=s3_tables, variables=s3.variables) as running:
        yield running


@pytest.mark.parametrize("number", range(1, 23))
@pytest.mark.parametrize("place", ["server", "s3_server"])
def test_answer(request, reference, place, number):
    sql = tpch.query(number, SCALE)
    expected = reference.sql(sql).fetchall()
    assert expected and None not in expected[0], "an empty answer would prove little"
    assert tpch.difference(request.getfixturevalue(place).rows(sql), expected) is None


@pytest.mark.parametrize("number", range(1, 23))
def test_answer_on_three_workers(three_workers, reference, number):
    sql = tpch.query(number, SCALE)
    assert tpch.difference(on_workers(three_workers, sql), reference.sql(sql).fetchall()) is None
    until_idle(three_workers.server, *three_workers.workers)
