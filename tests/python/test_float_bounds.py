"""Row groups are pruned by the bounds of floats, which leave NaN out."""

import itertools
import math
import re

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

NAN, INF = math.nan, math.inf
GROUPS = [[1, 2, 3], [NAN, 4, 5], [6, NAN, 7], [NAN] * 3, [None] * 3, [-0.0] * 3, [0.0] * 3, [-INF, None, INF]]
CONSTANTS = ["0e0", "-0e0", "2.5e0", "5e0", "9e0", "'NaN'::DOUBLE", "'inf'::DOUBLE"]
WRITERS = {
    "pyarrow": lambda table, path: pq.write_table(table, path, row_group_size=3),
    "polars": lambda table, path: pl.from_arrow(table).write_parquet(path, row_group_size=3),
}


def numbers(kind):
    values = [value for group in GROUPS for value in group]
    return pa.table({"id": range(len(values)), "x": pa.array(values, kind)})


@pytest.mark.parametrize("kind", [pa.float32(), pa.float64()], ids=str)
@pytest.mark.parametrize("writer", WRITERS)
def test_no_row_is_lost(file_server, tmp_path, writer, kind):
    path = tmp_path / "a.parquet"
    WRITERS[writer](numbers(kind), path)
    oracle = duckdb.connect()
    oracle.register("source", numbers(kind))
    oracle.execute("CREATE TABLE t AS FROM source")
    conditions = [f"x {operator} {constant}" for operator in ["<", "<=", "=", ">", "<>"] for constant in CONSTANTS]
    conditions += [f"x BETWEEN {least} AND {most}" for least, most in itertools.combinations(CONSTANTS, 2)]
    for condition in [*conditions, "NOT x < 5e0", "x < 2e0 OR x > 9e0", "5e0 > x"]:
        expected = oracle.sql(f"SELECT id FROM t WHERE {condition} ORDER BY id").fetchall()
        assert file_server.rows(f"SELECT id FROM read_parquet('{path}') WHERE {condition} ORDER BY id") == expected


@pytest.mark.parametrize("kind", [pa.float32(), pa.float64()], ids=str)
@pytest.mark.parametrize(
    ("condition", "pruned"), [("x < 1.5", 3), ("x = 4", 3), ("x BETWEEN 8 AND 9", 4), ("x > 9", 0)]
)
def test_an_upper_limit_prunes(file_server, tmp_path, kind, condition, pruned):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"x": pa.array([0, 1, 2, NAN, 4, 5, 6, 7], kind)}), path, row_group_size=2)
    plan = file_server.rows(f"EXPLAIN ANALYZE SELECT x FROM read_parquet('{path}') WHERE {condition}")[0][1]
    assert sum(map(int, re.findall(r"row_groups_pruned=(\d+)", plan))) == pruned
