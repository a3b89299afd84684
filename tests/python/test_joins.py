"""Seeded random joins of several tables, by every algorithm and under a tiny memory limit, against DuckDB."""

import random
import re
from collections import Counter
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from conftest import duckdb_over
from harness.cluster import cluster, until_idle
from harness.server import Server, rows_of

# Each table's rows, and how many values its keys are drawn from.
TABLES = {
    "empty": (0, 1),
    "one": (1, 3),
    "few": (40, 60),
    "more": (700, 900),
    "many": (4000, 5000),
    "most": (9000, 8000),
}
SMALL = ["empty", "one", "few"]
KEYS = {
    "dense": (pa.int32(), lambda n: n),
    "wide": (pa.int64(), lambda n: n),
    "sparse": (pa.int64(), lambda n: (n - 30) << 40),
    "day": (pa.date32(), lambda n: n),
    "money": (pa.decimal128(12, 2), lambda n: Decimal(n) / 4),
    "text": (pa.string(), lambda n: f"{n:0{n % 20}}"),
}
CASES = 120


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, draw = tmp_path_factory.mktemp("joins"), random.Random(0)
    for name, (rows, values) in TABLES.items():
        columns = {
            "id": pa.array(range(rows), pa.int64()),
            "v": pa.array([draw.randrange(9) for _ in range(rows)], "int8"),
        }
        # A row's keys mostly stand for one number, so that joins on two of them still find rows.
        numbers = sorted(draw.randrange(values) for _ in range(rows))
        for key, (kind, value) in KEYS.items():
            nulls = draw.choice([0, 0.05])
            drawn = (n if draw.random() < 0.8 else draw.randrange(values) for n in numbers)
            columns[key] = pa.array([None if draw.random() < nulls else value(n) for n in drawn], kind)
        columns["pad"] = pa.array([chr(97 + n % 26) * 3000 for n in numbers], pa.string())
        pq.write_table(pa.table(columns), folder / f"{name}.parquet", row_group_size=1000)
    return {name: folder / f"{name}.parquet" for name in TABLES}


@pytest.fixture(scope="module")
def reference(files):
    return duckdb_over(files)


class Query:
    def __init__(self, seed, tables, is_padded=False):
        self.draw, self.tables, self.aliases = random.Random(seed), tables, ["t0"]
        source, conditions = f"{self.relation()} t0", []
        for _ in range(self.draw.randrange(1, 5)):
            alias, kind = f"t{len(self.aliases)}", self.draw.choice(["", "", "", "LEFT", "LEFT", "RIGHT", "FULL"])
            source += f" {kind} JOIN {self.relation()} {alias} ON {self.condition(alias)}"
            self.aliases.append(alias)
        conditions = [self.restriction() for _ in range(self.draw.randrange(3))]
        columns = ", ".join(f"{alias}.id AS {alias}_id, {alias}.text AS {alias}_text" for alias in self.aliases)
        if is_padded:
            columns += f", length(greatest({', '.join(f'{alias}.pad' for alias in self.aliases)})) AS pad"
        self.sql = f"SELECT {columns} FROM {source} WHERE {' AND '.join(conditions) or 'true'}"

    def relation(self):
        table = self.draw.choices(self.tables, weights=range(1, len(self.tables) + 1))[0]
        grouped = ", ".join(f"min({column}) AS {column}" for column in ["id", "v", "pad", *KEYS] if column != "dense")
        return self.draw.choice(
            [
                *[table] * 4,
                f"(SELECT * FROM {table} WHERE v < 6)",
                f"(SELECT dense, {grouped} FROM {table} GROUP BY dense)",
                f"(SELECT * FROM {table} WHERE v < 3 UNION ALL SELECT * FROM {table} WHERE v > 5)",
                f"(SELECT * FROM {table} ORDER BY id LIMIT 500)",
            ]
        )

    def equality(self, alias):
        key = self.draw.choice(list(KEYS))
        other = self.draw.choice(["dense", "wide"]) if key in ("dense", "wide") else key
        shift = self.draw.choice(["", "", " + 1"]) if key == "wide" else ""
        return f"{alias}.{key} = {self.draw.choice(self.aliases)}.{other}{shift}"

    def condition(self, alias):
        parts = [self.equality(alias) for _ in range(self.draw.choice([1, 1, 2]))]
        return " AND ".join(parts + [f"{alias}.v <= {self.draw.choice(self.aliases)}.v + 2"] * self.draw.randrange(2))

    def restriction(self):
        alias, key = self.draw.choice(self.aliases), self.draw.choice(list(KEYS))
        exists = f"EXISTS (SELECT 1 FROM {self.relation()} s WHERE {self.condition('s')})"
        listed = f"(SELECT {key} FROM {self.relation()} s WHERE {self.draw.choice([f'{key} IS NOT NULL', 'v < 8'])})"
        return self.draw.choice(
            [
                exists,
                f"NOT {exists}",
                f"({alias}.v = 0 OR {exists})",
                f"{alias}.{key} IN {listed}",
                f"{alias}.{key} NOT IN {listed}",
                f"({alias}.v = 0 OR {alias}.{key} NOT IN {listed})",
                f"{alias}.v NOT IN (SELECT nullif(s.v, 0) FROM {self.relation()} s WHERE {self.equality('s')})",
                f"coalesce({alias}.v, 0) < 5",
                f"{alias}.v > 1",
                self.equality(alias),
            ]
        )


def check(cursor, reference, seeds, tables, is_padded=False):
    """Returns how many rows were compared."""
    compared = 0
    for seed in seeds:
        sql = Query(seed, tables, is_padded).sql
        cursor.execute(sql)
        actual, expected = Counter(rows_of(cursor.fetch_arrow_table())), Counter(reference.sql(sql).fetchall())
        assert actual == expected, f"seed {seed}: {sql}"
        compared += expected.total()
    return compared


@pytest.mark.parametrize("algorithm", ["auto", "sort_merge", "symmetric_hash", "nested_loop"])
def test_algorithm(files, reference, algorithm):
    with Server("--threads=3", tables=files) as server, server.connect() as connection, connection.cursor() as cursor:
        cursor.execute(f"SET alula.join = '{algorithm}'")
        seeds = range(CASES if algorithm == "auto" else CASES // 4)
        assert check(cursor, reference, seeds, SMALL if algorithm == "nested_loop" else list(TABLES)) > len(seeds)


@pytest.mark.parametrize("algorithm", ["auto", "sort_merge", "symmetric_hash", "nested_loop"])
def test_on_three_workers(files, reference, algorithm):
    with cluster(tables=files) as running, running.server.connect() as connection, connection.cursor() as cursor:
        cursor.execute("SET alula.distribute = 'always'")
        cursor.execute(f"SET alula.join = '{algorithm}'")
        seeds = range(CASES if algorithm == "auto" else CASES // 8)
        assert check(cursor, reference, seeds, SMALL if algorithm == "nested_loop" else list(TABLES)) > len(seeds)
        until_idle(*running.workers)
        assert all(worker.metric('queries_total{state="finished"}') > len(seeds) / 2 for worker in running.workers)


def test_tiny_memory_limit(files, reference):
    with (
        Server("--threads=3", "--memory-limit=16MiB", tables=files) as server,
        server.connect() as connection,
        connection.cursor() as cursor,
    ):
        assert check(cursor, reference, range(CASES, CASES + CASES // 2), list(TABLES), True) > 10_000
        plans = (
            server.rows(f"EXPLAIN ANALYZE {Query(seed, list(TABLES), True).sql}")[0][1]
            for seed in range(CASES, 2 * CASES)
        )
        assert any(re.search("HashJoinExec.*spill_count=[1-9]", plan) for plan in plans)


def test_a_foreign_key_that_comes_in_runs_is_estimated_by_its_range(file_server, tmp_path):
    """Each row group of the items refers to only a thousand of the customers, but to others than the next."""
    customers, items = tmp_path / "customers.parquet", tmp_path / "items.parquet"
    pq.write_table(pa.table({"id": range(100_000), "kind": [n % 100 for n in range(100_000)]}), customers)
    keys = [(row // 10) * 7919 % 100_000 for row in range(200_000)]
    pq.write_table(pa.table({"customer": keys}), items, row_group_size=10_000)
    sql = f"SELECT kind FROM read_parquet('{customers}') JOIN read_parquet('{items}') ON id = customer WHERE kind = 3"
    plan = file_server.rows(f"EXPLAIN ANALYZE {sql}")[0][1]
    estimate = re.search(r"HashJoinExec.*estimated_rows=([\d.]+) K", plan)
    assert len(file_server.rows(sql)) == 2000
    assert 1 <= float(estimate[1]) <= 4
