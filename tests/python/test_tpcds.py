"""All 99 TPC-DS queries through ADBC, on one server and on three workers, against DuckDB on the same files."""

import pytest

from conftest import duckdb_over, on_workers
from harness import tpcds
from harness.cluster import cluster
from harness.server import Server

SCALE = 0.1


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    tables, queries = tpcds.generate(tmp_path_factory.mktemp("tpcds"), SCALE)
    reference = duckdb_over(tables)
    reference.execute(tpcds.DUCKDB_AS_ALULA)
    with Server("--threads=3", tables=tables) as server, cluster(tables=tables) as three_workers:
        yield server, three_workers, reference, queries


@pytest.mark.parametrize("number", range(1, 100))
def test_answer(suite, number):
    server, three_workers, reference, queries = suite
    expected = reference.sql(queries[number]).fetchall()
    assert tpcds.difference(server.rows(queries[number]), expected) is None
    assert tpcds.difference(on_workers(three_workers, queries[number]), expected) is None
