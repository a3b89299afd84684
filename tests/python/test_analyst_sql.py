"""The statements of tests/analysts, on Alula and on DuckDB over the same files.

A statement ends with `;` at the end of a line. Lines above it may say:

    -- duckdb: <statement>    what DuckDB runs in its place
    -- names                  the names of the columns must agree too
    -- error: <regex>         Alula must refuse it, and DuckDB does not run it
"""

import json
import math
import random
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_manager import Error

from conftest import duckdb_over, run
from harness.cluster import cluster, until_idle
from harness.server import REPOSITORY, Server

SCRIPTS = sorted((REPOSITORY / "tests" / "analysts").glob("*.sql"))
# Both sides of 1970, ends of months and of ISO years, leap days, and clock changes in New York and Berlin.
MOMENTS = """1900-03-01T00:00 1965-01-31T08:15:30.25 1968-02-29T12:00 1969-12-31T23:59:59.5 1970-01-01T00:00
    1999-12-31T23:59:59 2000-02-29T06:30 2021-01-03T10:00 2023-02-28T18:45:10.123456 2024-01-31T10:00
    2024-02-29T23:30 2024-03-10T02:30 2024-03-10T07:00 2024-03-31T01:00 2024-03-31T02:30 2024-10-27T02:30
    2024-11-03T01:30 2024-11-03T06:00 2024-12-30T00:00:01"""


def sales(rng):
    def moment():
        edge = datetime.fromisoformat(rng.choice(MOMENTS.split()))
        return edge + timedelta(minutes=rng.randrange(500_000) if rng.random() < 0.3 else 0)

    texts = ["", "a", "Ann Lee", "a,b,,c", "order 12 of 345", "50%", "a_b", "axb", "naïve café", "x.y+z", " pad "]
    return {
        "g": (pa.string(), lambda: rng.choice(["east", "north", "south", "west"])),
        "k": (pa.int32(), lambda: rng.randint(1, 4)),
        "n": (pa.int64(), lambda: rng.randint(-20, 40)),
        "x": (pa.float64(), lambda: rng.randint(-400, 800) / 8),
        "price": (pa.decimal128(9, 2), lambda: Decimal(rng.randint(1, 9999)) / 100),
        "flag": (pa.bool_(), lambda: rng.random() < 0.6),
        "s": (pa.string(), lambda: rng.choice(texts)),
        "pattern": (pa.string(), lambda: rng.choice(["%!%", "a!_b", "a_b", "%", "A%", ""])),
        "d": (pa.date32(), lambda: moment().date()),
        "ts": (pa.timestamp("us"), moment),
        "ts2": (pa.timestamp("us"), moment),
        "tz": (pa.timestamp("us", "UTC"), lambda: moment().replace(tzinfo=UTC)),
        "zone": (pa.string(), lambda: rng.choice(["UTC", "America/New_York", "Europe/Berlin", "Asia/Tokyo"])),
    }


def docs(rng):
    def document():
        fields = {
            "kind": rng.choice(["view", "click", "buy", None]),
            "n": rng.randint(-5, 20),
            "score": rng.choice([0.5, 1.25, -3.75, None]),
            "ok": rng.random() < 0.5,
            "note": rng.choice(["", 'say "hi"', "a\\b", "two\nlines", "café ☕", "{not: json}"]),
            "who": {"name": rng.choice(["ann", "bob"]), "geo": {"zip": rng.randint(1, 4)}},
            "nums": rng.choices([1, 2, 3, None], k=rng.randrange(4)),
            "items": [{"sku": rng.choice("abc"), "qty": rng.randint(1, 3)} for _ in range(rng.randrange(3))],
            "b c": rng.choice([1, "one", [], {}]),
        }
        kept = rng.sample(sorted(fields.items()), rng.randint(6, len(fields)))
        spacing = rng.choice([{"separators": (",", ":")}, {}, {"indent": 1}])
        return json.dumps(dict(kept), ensure_ascii=rng.random() < 0.5, **spacing)

    loose = ['{"n": 1}', '{"n": 22 }', "[1, 2]", '"text"', "7", "null", '{"n": ', "", "{n: 1}", '{"n": 1} x']
    return {"j": (pa.string(), document), "raw": (pa.string(), lambda: rng.choice(loose))}


def orders(rng):
    def items():
        return [{"sku": rng.choice("abc"), "qty": rng.choice([1, 2, 5, None])} for _ in range(rng.randrange(4))]

    def vector():
        return [float(rng.randint(1, 9)) for _ in range(3)]

    return {
        "k": (pa.int64(), lambda: rng.randint(1, 4)),
        "nums": (pa.list_(pa.int64()), lambda: rng.choices([-2, 1, 2, 3, 7, None], k=rng.randrange(6))),
        "tags": (pa.list_(pa.string()), lambda: rng.choices(["", "new", "sale", "gift"], k=rng.randrange(4))),
        "items": (pa.list_(pa.struct({"sku": pa.string(), "qty": pa.int64()})), items),
        "address": (
            pa.struct({"city": pa.string(), "street": pa.string(), "zip": pa.int64()}),
            lambda: {"city": rng.choice(["Oslo", "Rome", None]), "street": "High St", "zip": rng.randint(1, 5)},
        ),
        "attrs": (pa.map_(pa.string(), pa.int64()), lambda: [(key, rng.randint(1, 9)) for key in rng.sample("abc", 2)]),
        "v": (pa.list_(pa.float64()), vector),
        "w": (pa.list_(pa.float64()), vector),
    }


def ticks(rng, symbols, value):
    """No two rows of a table share a time, but trades and quotes do."""
    seconds = rng.sample(range(400), 400)
    return {
        "symbol": (pa.string(), lambda: rng.choice(symbols)),
        "ts": (pa.timestamp("us"), lambda: datetime(2024, 3, 5) + timedelta(seconds=seconds.pop())),
        value: (pa.int64(), lambda: rng.randint(1, 99)),
    }


def numbers(rng, **greatest):
    return {name: (pa.int64(), lambda top=top: rng.randint(1, top)) for name, top in greatest.items()}


def write_tables(folder):
    """Every table has an `id`. A tenth of each other column is NULL."""
    rng = random.Random(21)
    shapes = {
        "sales": (300, sales(rng)),
        "docs": (200, docs(rng)),
        "orders": (200, orders(rng)),
        "trades": (300, ticks(rng, "ABCD", "size")),
        "quotes": (150, ticks(rng, "ABCE", "bid")),
        "monthly": (30, numbers(rng, jan=9, feb=9, mar=9, apr=9)),
        "readings": (3000, numbers(rng, sensor=3, step=200, level=50)),
    }
    files = {name: folder / f"{name}.parquet" for name in shapes}
    for name, (rows, makers) in shapes.items():
        columns = {
            column: pa.array([None if rng.random() < 0.1 else make() for _ in range(rows)], kind)
            for column, (kind, make) in makers.items()
        }
        pq.write_table(pa.table({"id": range(1, rows + 1), **columns}), files[name], row_group_size=rows // 3)
    return files


@dataclass
class Statement:
    place: str
    sql: str
    notes: dict[str, str]

    @property
    def is_ordered(self):
        outer, replaced = re.subn(r"'[^']*'", "", self.sql)[0], 1
        while replaced:
            outer, replaced = re.subn(r"\([^()]*\)", "", outer)
        return "ORDER BY" in outer


def statements(script):
    lines, notes = [], {}
    for number, line in enumerate(script.read_text().splitlines(), 1):
        if note := re.fullmatch(r"-- (duckdb|names|error)(?:: (.*))?", line):
            notes[note[1]] = note[2]
        elif line and not line.startswith("--"):
            lines.append(line)
            if line.endswith(";"):
                yield Statement(f"{script.name}:{number}", "\n".join(lines).removesuffix(";"), notes)
                lines, notes = [], {}
    assert not lines, f"the last statement of {script.name} has no semicolon"


def plain(value, kind):
    """A value without what may differ between the engines' types."""
    if value is None:
        return None
    if pa.types.is_map(kind):
        return {plain(key, kind.key_type): plain(item, kind.item_type) for key, item in value}
    if pa.types.is_struct(kind):
        return {field.name: plain(value[field.name], field.type) for field in kind}
    match value:
        case list():
            return [plain(item, kind.value_type) for item in value]
        case Decimal():
            return int(value) if value == int(value) else float(value)
        case pa.MonthDayNano():
            return tuple(value)
        case timedelta():
            sign, length = -1 if value < timedelta() else 1, abs(value)
            return 0, sign * length.days, sign * (length.seconds * 10**9 + length.microseconds * 1000)
        case datetime():
            return (value.astimezone(UTC) if value.tzinfo else value).isoformat()
        case date():
            return datetime.combine(value, time()).isoformat()
    return value


def sort_key(value):
    match value:
        case None:
            return (0,)
        case int() | float():
            return (2,) if math.isnan(value) else (1, round(value, 6))
        case list() | tuple():
            return 3, [sort_key(item) for item in value]
        case dict():
            return 4, sorted(map(sort_key, value.items()))
    return 5, str(value)


def is_same(ours, theirs):
    match ours, theirs:
        case (bool(), _) | (_, bool()):
            return ours is theirs
        case (float(), int() | float()) | (int(), float()):
            return math.isclose(ours, theirs, rel_tol=1e-12, abs_tol=1e-6) or math.isnan(ours) and math.isnan(theirs)
        case list(), list():
            return len(ours) == len(theirs) and all(map(is_same, ours, theirs))
        case dict(), dict():
            return ours.keys() == theirs.keys() and all(is_same(ours[key], theirs[key]) for key in ours)
    return ours == theirs


def plain_rows(table, is_ordered):
    columns = [[plain(value, column.type) for value in column.to_pylist()] for column in table.columns]
    rows = [list(row) for row in zip(*columns, strict=True)]
    return rows if is_ordered else sorted(rows, key=sort_key)


def difference(statement, connection, oracle):
    refusal = statement.notes.get("error")
    try:
        with connection.cursor() as cursor:
            ours = cursor.execute(statement.sql).fetch_arrow_table()
    except (Error, pa.ArrowException, OSError) as error:
        return None if refusal and re.search(refusal, str(error)) else str(error)
    if refusal:
        return f"no error like {refusal}"
    theirs = oracle.sql(statement.notes.get("duckdb", statement.sql)).to_arrow_table()
    if "names" in statement.notes and ours.column_names != theirs.column_names:
        return f"columns {ours.column_names}, not {theirs.column_names}"
    if ours.shape != theirs.shape:
        return f"{ours.shape} rows and columns, not {theirs.shape}"
    for row, expected in zip(*(plain_rows(table, statement.is_ordered) for table in (ours, theirs)), strict=True):
        for position, (value, wanted) in enumerate(zip(row, expected, strict=True), 1):
            if not is_same(value, wanted):
                return f"column {position} is {value!r:.90}, not {wanted!r:.90}, in {row}"
    return None


def check(script, server, oracle, *settings):
    problems = []
    with server.connect_with_timeout(60) as connection:
        with connection.cursor() as cursor:
            for setting in settings:
                run(cursor, setting)
        for statement in statements(script):
            if problem := difference(statement, connection, oracle):
                sql, problem = (" ".join(text.split()) for text in (statement.sql, problem))
                problems.append(f"{statement.place}: {sql:.100}\n    {problem:.240}")
    if problems:
        pytest.fail("\n".join([f"{len(problems)} statements differ", *problems]), pytrace=False)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return write_tables(tmp_path_factory.mktemp("analysts"))


@pytest.fixture(scope="module")
def oracle(tables):
    with duckdb_over(tables) as connection:
        yield connection.execute("SET TimeZone = 'UTC'; SET threads = 1; SET autoinstall_known_extensions = false")


@pytest.fixture(scope="module")
def alone(tables):
    with Server("--threads=2", tables=tables) as server:
        yield server


@pytest.fixture(scope="module")
def spread(tables):
    with cluster("--threads=2", workers=2, tables=tables) as started:
        yield started


each_script = pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)


@each_script
def test_answers_are_duckdbs(script, alone, oracle):
    check(script, alone, oracle)


@each_script
def test_without_the_optimizer(script, alone, oracle):
    check(script, alone, oracle, "SET alula.optimizer = 'off'")


@each_script
def test_on_workers(script, spread, oracle):
    def shares():
        return sum(worker.metric('queries_total{state="finished"}') for worker in spread.workers)

    before = shares()
    check(script, spread.server, oracle, "SET alula.distribute = 'always'")
    until_idle(*spread.workers)
    assert shares() > before, "every statement ran on the server alone"


def test_every_macro_is_called():
    definitions = "\n".join(file.read_text() for file in (REPOSITORY / "src" / "sql" / "macros").glob("*.sql"))
    heads = re.findall(r"^(?:[A-Z]+ )*(\w+(?: \| \w+)*)\(", definitions, re.MULTILINE)
    names = {name for head in heads for name in head.split(" | ")}
    answered = [each.sql for script in SCRIPTS for each in statements(script) if "error" not in each.notes]
    assert names
    assert sorted(names - set(re.findall(r"(\w+)\(", "\n".join(answered)))) == []


def test_a_variant_column_reads_as_json(tables, oracle, file_server, tmp_path):
    file = tmp_path / "variants.parquet"
    oracle.execute(f"COPY (SELECT id, j::JSON::VARIANT AS j FROM docs) TO '{file}'")
    select = "SELECT id, j ->> 'kind', j ->> 'note', j ->> '$.who.geo.zip', json_array_length(j, '$.items')"
    expected = oracle.execute(f"{select} FROM docs ORDER BY id").fetchall()
    assert file_server.rows(f"{select} FROM read_parquet('{file}') ORDER BY id") == expected
