"""What the tests of Delta and Iceberg tables share."""

import datetime as dt
import random
import re
from decimal import Decimal

import duckdb
import pyarrow as pa

from harness.server import rows_of

START = dt.datetime(1969, 11, 20)
COLUMNS = {
    "id": (pa.int64(), lambda n: n),
    "i": (pa.int32(), lambda n: n // 7 - 20),
    "x": (pa.float64(), lambda n: n / 8 - 9),
    "r": (pa.float32(), lambda n: n / 4),
    "d": (pa.decimal128(9, 2), lambda n: Decimal(n - 100) / 4),
    "wide": (pa.decimal128(30, 10), lambda n: Decimal(10**19) + Decimal(n) / 1024),
    "s": (pa.string(), lambda n: f"é{n // 10:03} / = % {'long ' * (n % 3 * 9)}{n % 4}"),
    "day": (pa.date32(), lambda n: START.date() + dt.timedelta(days=n // 2)),
    "ts": (pa.timestamp("us"), lambda n: START + dt.timedelta(hours=5 * n, microseconds=999 + n)),
    "tz": (pa.timestamp("us", "UTC"), lambda n: START.replace(tzinfo=dt.UTC) + dt.timedelta(days=n, microseconds=n)),
    "flag": (pa.bool_(), lambda n: n % 50 < 25),
}


def sample(numbers):
    """Values that rise with the numbers, on both sides of zero and of 1970, with NULLs here and there."""

    def values(position, make):
        return [None if position and (n + position) % 23 == 0 else make(n) for n in numbers]

    columns = enumerate(COLUMNS.items())
    return pa.table({name: pa.array(values(position, make), kind) for position, (name, (kind, make)) in columns})


def literal(name, number):
    kind, make = COLUMNS[name]
    value = make(number)
    if pa.types.is_temporal(kind):
        return f"{ {'day': 'DATE', 'ts': 'TIMESTAMP', 'tz': 'TIMESTAMPTZ'}[name] } '{value}'"
    return f"'{value}'" if isinstance(value, str) else str(value)


def conditions(names, numbers, count, seed=0):
    """On values that the table has, where a bound that is off by one would show."""
    draw = random.Random(seed)

    def simple():
        name = draw.choice(names)
        first, second = (literal(name, number) for number in sorted(draw.sample(numbers, 2)))
        forms = [f"{operator} {first}" for operator in ["=", "=", "<", "<=", ">", ">=", "<>"]]
        forms += [f"BETWEEN {first} AND {second}", f"IN ({first}, {second})", "IS NULL", "IS NOT NULL"]
        return f"{name} {draw.choice(forms)}"

    shapes = ["{}", "{}", "{}", "{} AND {}", "{} OR {}", "NOT ({})"]
    return [draw.choice(shapes).format(simple(), simple()) for _ in range(count)]


def check_queries(server, table, expected, queries):
    """In each query, `{t}` is the table. DuckDB runs it on the rows that the table's writer reads."""
    oracle = duckdb.connect()
    oracle.register("written", expected)
    oracle.execute("SET TimeZone = 'UTC'; CREATE TABLE expected AS FROM written")
    for query in queries:
        wanted = rows_of(oracle.sql(query.format(t="expected")).to_arrow_table())
        assert server.rows(query.format(t=table)) == wanted, query


def check_conditions(server, table, expected, conditions):
    queries = [f"SELECT count(*), sum(id)::BIGINT FROM {{t}} WHERE {condition}" for condition in conditions]
    check_queries(server, table, expected, ["SELECT * FROM {t} ORDER BY id", *queries])


def counter(server, name, sql):
    """The sum of one of the scans' counters."""
    return sum(map(int, re.findall(rf"\b{name}=(\d+)", server.rows(f"EXPLAIN ANALYZE {sql}")[0][1])))


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
