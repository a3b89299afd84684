"""ASOF joins of seeded tables of every kind of key and time, beside DuckDB: in memory, spilled and on workers."""

import itertools
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from conftest import duckdb_over, on_workers
from harness.cluster import cluster
from harness.server import Server

ROWS = 20_000
START = datetime(1969, 12, 31, 23)
SPECIAL = [0.0, -0.0, float("nan"), float("inf"), float("-inf")]
# Each makes a value of a whole number.
COLUMNS = {
    "i": (pa.int64(), lambda n: n * 10**14),
    "small": (pa.int32(), lambda n: n),
    "u": (pa.uint64(), lambda n: 2**63 + n),
    "x": (pa.float64(), lambda n: SPECIAL[n % 5] if n % 50 < 5 else n / 4),
    "money": (pa.decimal128(30, 2), lambda n: Decimal(n * 10**20 + 1) / 100),
    "s": (pa.string(), lambda n: f"a long shared prefix {n}"),
    "d": (pa.date32(), lambda n: date(1970, 1, 1) + timedelta(n)),
    "ts": (pa.timestamp("us"), lambda n: START + timedelta(hours=n * 7)),
    "ms": (pa.timestamp("ms", "UTC"), lambda n: (START + timedelta(hours=n * 5)).replace(tzinfo=UTC)),
    "l": (pa.list_(pa.int64()), lambda n: [n // 10, n % 10]),
}
TIMES = [(name, name) for name in COLUMNS] + [("small", "x"), ("small", "money"), ("d", "ts"), ("ts", "ms")]
KEYS = [
    [],
    ["l.k_s = r.k_s"],
    ["r.k_x = l.k_x"],
    ["l.k_small = r.k_x"],
    ["l.k_l = r.k_l", "l.k_d IS NOT DISTINCT FROM r.k_d"],
]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    rng, folder = random.Random(5), tmp_path_factory.mktemp("asof")

    def values(kind, make, spread):
        return pa.array(
            [None if rng.random() < 0.05 else make(rng.randint(-spread, spread)) for _ in range(ROWS)], kind
        )

    for table in "lr":
        columns = {name: values(*made, 3000) for name, made in COLUMNS.items()}
        keys = {f"k_{name}": values(*made, 7) for name, made in COLUMNS.items()}
        rows = pa.table({"id": range(ROWS), "pad": ["x" * 1000] * ROWS, **columns, **keys})
        pq.write_table(rows, folder / table, row_group_size=ROWS // 4)
    return {table: folder / table for table in "lr"}


def statements(seed):
    """Right rows tie, so each statement shows only what tied rows share."""
    rng = random.Random(seed)
    for (left, right), keys in zip(TIMES, itertools.cycle(rng.sample(KEYS, len(KEYS))), strict=False):
        conditions = " AND ".join([*keys, f"l.{left} {rng.choice(['>=', '>', '<=', '<'])} r.{right}"])
        kind = rng.choice(["", "LEFT"])
        ranked = f"(SELECT *, dense_rank() OVER (ORDER BY {right}) AS position FROM r) r"
        yield f"SELECT l.id, position, length(r.pad) FROM l ASOF {kind} JOIN {ranked} ON {conditions} ORDER BY l.id"


def check(tables, run, seed):
    with duckdb_over(tables) as oracle:
        oracle.execute("SET TimeZone = 'UTC'; SET autoinstall_known_extensions = false")
        for sql in statements(seed):
            assert run(sql) == oracle.execute(sql).fetchall(), sql


def test_in_memory(tables):
    with Server("--threads=3", tables=tables) as server:
        check(tables, server.rows, 1)


def test_spilled(tables):
    with Server("--threads=2", "--memory-limit=16MiB", tables=tables) as server:
        check(tables, server.rows, 2)
        plan = str(server.rows("EXPLAIN ANALYZE SELECT max(r.pad) FROM l ASOF JOIN r ON l.s >= r.s"))
        assert "spilled_rows" in plan.split("AsofJoinExec")[1].split("Exec")[0]


def test_on_workers(tables):
    with cluster("--threads=2", workers=2, tables=tables) as running:
        check(tables, lambda sql: on_workers(running, sql), 3)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*), sum(r.small) FROM l ASOF JOIN r USING (k_s, small) WHERE l.k_s LIKE '%3' AND r.small > 0",
        "SELECT count(*), count(r.id) FROM l ASOF LEFT JOIN r USING (k_small, small) WHERE l.k_small IS NULL",
        "SELECT count(*) FROM l ASOF LEFT JOIN r ON l.small >= r.small WHERE r.small % 2 = 0",
        "SELECT count(*) FROM l ASOF JOIN r ON l.small - 3000 >= r.small",
        "SELECT count(*) FROM l ASOF SEMI JOIN r ON l.k_s = r.k_s AND l.small - 3000 >= r.small",
        "SELECT count(*) FROM l ASOF ANTI JOIN r ON l.k_s = r.k_s AND l.small - 3000 >= r.small",
        "SELECT sum(r.small - p.small) FROM l ASOF JOIN r ON l.small >= r.small ASOF JOIN r p ON r.small > p.small",
    ],
)
def test_among_other_operators(tables, sql):
    with Server("--threads=2", tables=tables) as server, duckdb_over(tables) as oracle:
        assert server.rows(sql) == oracle.execute(sql).fetchall()


@pytest.mark.parametrize(
    ("left", "right", "condition"),
    [
        ("(FROM l WHERE k_small = n) l", "r", "l.small >= r.small"),
        ("l", "(FROM r WHERE k_small = n) r", "l.small >= r.small"),
        ("(FROM l WHERE k_small < n) l", "(FROM r WHERE k_small > n) r", "l.k_s = r.k_s AND l.small >= r.small"),
    ],
)
def test_in_a_correlated_subquery(tables, left, right, condition):
    inner = f"SELECT sum(coalesce(r.small, 1)) FROM {left} ASOF LEFT JOIN {right} ON {condition}"
    with Server("--threads=2", tables=tables) as server, duckdb_over(tables) as oracle:
        expected = [oracle.execute(inner.replace(" n)", f" {n})")).fetchone() for n in (-2, 0, 3, 99)]
        assert server.rows(f"SELECT ({inner}) FROM (VALUES (-2), (0), (3), (99)) v(n) ORDER BY n") == expected
