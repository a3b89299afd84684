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
    sql = queries[number]
    assert tpcds.ordered_difference(server.rows(sql), reference, sql) is None
    assert tpcds.ordered_difference(on_workers(three_workers, sql), reference, sql) is None


@pytest.mark.parametrize(
    ("ending", "values", "is_right"),
    [
        ("ORDER BY v // 2 DESC", [4, 5, 3, 2, 0, 1], True),
        ("ORDER BY v // 2 DESC", [5, 4, 2, 3, 1, 0], True),
        ("ORDER BY v // 2 DESC", [5, 3, 4, 2, 1, 0], False),
        ("ORDER BY (v // 2)\nLIMIT 4;\n", [1, 0, 3, 2], True),
        ("ORDER BY (v // 2)\nLIMIT 4;\n", [2, 3, 0, 1], False),
        ("WHERE v IN (SELECT * FROM range(6) ORDER BY 1 LIMIT 3)", [2, 0, 1], True),
        ("WHERE v IN (SELECT * FROM range(6) ORDER BY 1 LIMIT 3)", [0, 1, 3], False),
    ],
)
def test_only_ties_may_change_places(ending, values, is_right):
    sql = f"SELECT v FROM range(6) t(v) {ending}"
    assert (tpcds.ordered_difference([(value,) for value in values], duckdb_over({}), sql) is None) == is_right
