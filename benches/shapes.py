"""Queries that are hard to stop, and the files that they read."""

import os
from pathlib import Path
from typing import NamedTuple

import duckdb

# `k` has two values, `r` and `s` are scattered and unique.
ROWS = {"big": 30_000_000, "small": 200_000}
COLUMNS = "range AS id, range % 2 AS k, range * 2654435761 % 4294967291 AS r, md5(range::TEXT) AS s"


class Shape(NamedTuple):
    sql: str
    join: str = "auto"
    """The algorithm that Alula is told to use. Peers choose their own."""
    memory: str = ""
    """A memory limit, for every engine."""


SKEWED = "a.k = b.k AND a.id + b.id < 0"
SHAPES = {
    "cross join": Shape("SELECT sum(a.id + b.id) FROM small a, small b"),
    "range join": Shape("SELECT count(*) FROM small a JOIN small b ON b.id BETWEEN a.r - 99999999 AND a.r"),
    "ASOF join": Shape("SELECT count(*), max(b.s) FROM big a ASOF JOIN big b ON a.r > b.r"),
    "large hash join": Shape("SELECT count(*), max(a.s) FROM big a JOIN big b ON a.r = b.r"),
    "large build, two keys": Shape(f"SELECT count(*) FROM big a JOIN big b ON {SKEWED}"),
    "skewed hash join": Shape(f"SELECT count(*) FROM small a JOIN small b ON {SKEWED}"),
    "skewed anti join": Shape(f"SELECT count(*) FROM small a WHERE NOT EXISTS (SELECT 1 FROM small b WHERE {SKEWED})"),
    "skewed mark join": Shape(
        f"SELECT count(*) FROM small a WHERE id = 0 OR EXISTS (SELECT 1 FROM small b WHERE {SKEWED})"
    ),
    "sort-merge join": Shape(f"SELECT count(*) FROM small a JOIN small b ON {SKEWED}", join="sort_merge"),
    "symmetric hash join": Shape("SELECT count(*) FROM big a JOIN big b ON a.r = b.r", join="symmetric_hash"),
    "aggregate": Shape("SELECT max(n) FROM (SELECT s, count(*) AS n FROM big GROUP BY s)"),
    "count distinct": Shape("SELECT count(DISTINCT r), count(DISTINCT s) FROM big"),
    "median": Shape("SELECT median(r), percentile_cont(0.9) WITHIN GROUP (ORDER BY id) FROM big"),
    "distinct and median": Shape("SELECT count(DISTINCT s), median(r) FROM big"),
    "ordered lists": Shape("SELECT k, cardinality(array_agg(DISTINCT s ORDER BY s)) FROM big GROUP BY k"),
    "long lists": Shape("SELECT count(*) FROM small WHERE array_has_any(range(k, 100000), range(-100000, -k))"),
    "skipping NULLs": Shape(
        "SELECT max(n) FROM (SELECT lead(nullif(k % 1, 0)) IGNORE NULLS OVER (ORDER BY id) AS n FROM big)"
    ),
    "many sums": Shape(f"SELECT {', '.join(f'sum(r % {n})' for n in range(1, 5001))} FROM big"),
    "sort": Shape("SELECT max(id) FROM (SELECT id FROM big ORDER BY r LIMIT 29999999)"),
    "spilling sort": Shape("SELECT max(id) FROM (SELECT id FROM big ORDER BY s LIMIT 29999999)", memory="256MB"),
    "partitioned window": Shape(
        "SELECT max(n) FROM (SELECT max(r) OVER (PARTITION BY k ORDER BY s ROWS 1000 PRECEDING) AS n FROM big)"
    ),
    "first of each partition": Shape(
        "SELECT max(s) FROM (SELECT s FROM big QUALIFY row_number() OVER (PARTITION BY id / 8 ORDER BY r) <= 2)"
    ),
    "window": Shape("SELECT max(n) FROM (SELECT sum(id) OVER (ORDER BY k) + ntile(9) OVER (ORDER BY k) AS n FROM big)"),
    "unnest": Shape("SELECT max(n) FROM (SELECT unnest(range(k + 1000)) AS n FROM big)"),
    "series": Shape("SELECT max(n % 7) FROM generate_series(1, 100000000000) AS t(n)"),
    "recursive query": Shape(
        "WITH RECURSIVE t AS (SELECT 1 AS n UNION ALL SELECT n % 9 + 1 FROM t) SELECT max(n) FROM t"
    ),
    "regular expression": Shape("SELECT count(*) FROM big WHERE regexp_replace(s, s || '|[a-f]+', '') = ''"),
    "levenshtein": Shape("SELECT max(levenshtein(repeat(s, 30), repeat(reverse(s), 30))) FROM big"),
    "repeat": Shape("SELECT max(length(repeat(s, 2000))) FROM big"),
    "constant folding": Shape(
        "SELECT " + ", ".join(f"levenshtein(repeat('a', 1000), lpad('{n}', 1000, 'b')) AS c{n}" for n in range(1000))
    ),
    "planning a long list": Shape(f"SELECT count(*) FROM small WHERE r IN ({', '.join(map(str, range(10_000)))})"),
    "planning many ORs": Shape("SELECT count(*) FROM small WHERE " + " OR ".join(f"r + id < {n}" for n in range(1000))),
    "planning many UNIONs": Shape(
        " UNION ALL ".join(f"SELECT max(id + {n}) FROM small WHERE r = {n}" for n in range(1000))
    ),
}


def files() -> dict[str, Path]:
    folder = Path(os.environ["BENCH_DATA"]) / "shapes"
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in ROWS.items():
        if not (folder / f"{name}.parquet").exists():
            duckdb.connect().sql(f"SELECT {COLUMNS} FROM range({rows})").write_parquet(str(folder / "unfinished"))
            (folder / "unfinished").rename(folder / f"{name}.parquet")
    return {name: folder / f"{name}.parquet" for name in ROWS}
