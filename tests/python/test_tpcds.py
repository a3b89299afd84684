"""All 99 TPC-DS queries through ADBC, against DuckDB on the same files."""

import pytest

from conftest import duckdb_over
from harness import tpcds
from harness.server import Server

SCALE = 0.1


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    tables, queries = tpcds.generate(tmp_path_factory.mktemp("tpcds"), SCALE)
    reference = duckdb_over(tables)
    reference.execute(tpcds.DUCKDB_AS_ALULA)
    with Server("--threads=3", tables=tables) as server:
        yield server, reference, queries


@pytest.mark.parametrize("number", range(1, 100))
def test_answer(suite, number):
    server, reference, queries = suite
    assert tpcds.difference(server.rows(queries[number]), reference.sql(queries[number]).fetchall()) is None
