"""`COPY … TO`, as DuckDB and Alula itself read the files afterwards."""

import random
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from harness.server import Server
from writing import change, data_files, refused, warehouse_server

ROWS = """SELECT r AS n, r % 3 AS p, DATE '2026-01-01' + (r % 90)::INT AS day, (r * 0.25)::DOUBLE AS x,
    [NULL, '', 'a,b', 'say "hi"', 'two' || chr(10) || 'lines', 'é' || chr(9)][1 + r % 6] AS s FROM range(30000) t(r)"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("copy")


@pytest.fixture(scope="module")
def alula(root):
    # A small limit makes for many chunks.
    with warehouse_server(root, "--memory-limit=16MiB") as server:
        yield server


@pytest.fixture
def out(root, tmp_path):
    return root / "out" / tmp_path.name


@pytest.mark.parametrize(
    ("name", "options", "reader"),
    [
        ("a.parquet", "", "read_parquet('{}')"),
        ("a", "(FORMAT parquet, COMPRESSION snappy)", "read_parquet('{}')"),
        ("a.csv", "", "read_csv('{}', allow_quoted_nulls = false)"),
        ("a.TSV.gz", "WITH (HEADER)", "read_csv('{}', allow_quoted_nulls = false, delim = '\\t')"),
        ("a.jsonl.zst", "", "read_json('{}')"),
        ("a.json", "STORED AS JSON", "read_json('{}')"),
    ],
)
def test_one_file_keeps_its_rows_and_their_order(alula, out, name, options, reader):
    assert change(alula, f"COPY ({ROWS} ORDER BY n DESC) TO '{out / name}' {options}") == 30_000
    expected = duckdb.sql(f"{ROWS} ORDER BY n DESC").fetchall()
    assert duckdb.sql(f"FROM {reader.format(out / name)}").fetchall() == expected
    # Alula reads an empty field as NULL, even in quotes.
    if "csv" in reader:
        expected = [(*row[:-1], row[-1] or None) for row in expected]
    assert alula.rows(f"FROM '{out / name}' ORDER BY n DESC") == expected
    assert data_files(out) == [out / name]


@pytest.mark.parametrize("kind", ["parquet", "csv", "json"])
def test_partition_values_stay_within_the_folder(alula, out, kind):
    values = ["..", "../../up", "/etc", "a=b/c", "50%2F", " é\\"]
    rows = ", ".join(f"('{value}', {n})" for n, value in enumerate(values))
    change(alula, f"COPY (FROM (VALUES {rows}, (NULL, 6)) t(s, n)) TO '{out}' (FORMAT {kind}, PARTITION_BY (s))")
    assert [file.parent.parent for file in data_files(out)] == [out] * 7
    assert alula.rows(f"SELECT s FROM '{out}' ORDER BY n") == [(value,) for value in [*values, None]]


def test_nothing_is_replaced_without_overwrite(alula, out):
    for url, options in [(f"{out}/a.csv", ""), (f"{out}/folder/", ""), (f"{out}/parted", "PARTITIONED BY (p)")]:
        change(alula, f"COPY (SELECT 1 AS p, 1 AS n) TO '{url}' {options}")
        refused(alula, f"COPY (SELECT 2 AS p, 2 AS n) TO '{url}' {options}", "add OVERWRITE")
        failing = "SELECT value % 9 AS p, 1 / (value - 90000) AS n FROM range(99999)"
        refused(alula, f"COPY ({failing}) TO '{url}' {options} OVERWRITE", "zero")
        assert alula.rows(f"SELECT p, n FROM '{url}'") == [(1, 1)]
        change(alula, f"COPY (SELECT 2 AS p, 2 AS n) TO '{url}' {options} (OVERWRITE true)")
        assert alula.rows(f"SELECT p, n FROM '{url}'") == [(2, 2)]


def test_no_rows_give_a_file_with_the_columns(alula, out):
    for name in ("a.parquet", "a.csv"):
        assert change(alula, f"COPY (SELECT 1 AS n, 'a' AS s WHERE false) TO '{out / name}'") == 0
    assert pq.read_schema(out / "a.parquet").types == [pa.int64(), pa.string()]
    assert (out / "a.csv").read_text() == "n,s\n"


def test_formulas_are_escaped_on_request(alula, out):
    rows = """SELECT unnest(['=1+1', ' @a', '-2', 'a;=1', 'plain']) AS "=h", -1 AS n"""
    change(alula, f"COPY ({rows}) TO '{out}/a.csv' (ESCAPE_FORMULAS)", f"COPY ({rows}) TO '{out}/b.csv' (HEADER false)")
    lines = ['"\'=h",n', '"\'=1+1",-1', '"\' @a",-1', '"\'-2",-1', '"a;=1",-1', "plain,-1"]
    assert (out / "a.csv").read_text().splitlines() == lines
    assert (out / "b.csv").read_text().startswith("=1+1,-1\n")


def test_refusals(alula, root, out):
    write_deltalake(out / "table", pa.table({"n": [1]}))
    (out / "link").symlink_to(root)
    (out / "parted").mkdir()
    (out / "parted" / "p=1").symlink_to(root)
    (out / "inside.csv").touch()
    (root / "links").mkdir()
    (root / "links" / "inward.csv").symlink_to(out / "inside.csv")
    for target, cause in [
        (f"'{root}/a.csv'", "--allow-write"),
        (f"'{out}/../../a.csv'", "--allow-write"),
        (f"'{out}/link/a.csv'", "--allow-write"),
        (f"'{root}/warehouse/a.csv'", "--allow-write"),
        (f"'{out}/parted' (PARTITION_BY p)", "is a link"),
        (f"'{out}/*.csv'", "wildcard"),
        (f"'{out}/a.xlsx'", "FORMAT"),
        (f"'{out}/a.csv' (HEADERS)", "did you mean 'header'"),
        (f"'{out}/a.parquet' (DELIMITER ';')", "only for CSV"),
        (f"'{out}/table/' OVERWRITE", "Delta or Iceberg"),
        (f"'{out}/table/p=1/' OVERWRITE", "Delta or Iceberg"),
        (f"'{out}/table/a.parquet'", "Delta or Iceberg"),
        (f"'{root}/links/inward.csv' OVERWRITE", "--allow-write"),
        (f"'{out}/table/_delta_log/a.json'", "Delta or Iceberg"),
    ]:
        refused(alula, f"COPY (SELECT 1 AS p, 2 AS n) TO {target}", cause)
    refused(alula, f"COPY (SELECT INTERVAL '1 day' AS i) TO '{out}/a.parquet'", "column 'i'")
    assert [file for file in root.iterdir() if file.is_file()] == []


def test_a_bucket_shows_new_files_at_once(s3):
    url = f"{s3.root}/copies"
    with Server("--threads=2", f"--allow-write={url}", variables=s3.variables) as server:
        for n in (1, 2):
            change(server, f"COPY (SELECT 'a b' AS p, {n} AS n) TO '{url}/t' (PARTITION_BY p, OVERWRITE)")
            assert server.rows(f"SELECT p, n FROM '{url}/t'") == [("a b", n)]
        refused(server, f"COPY (SELECT 1) TO '{url}-other/a.csv'", "--allow-write")


def random_column(rng, rows):
    """Long runs of NULLs and of one value, and dictionaries of every width up to those that are too large."""
    letters = ["a", "b", "\0", "é", "\ud7ff", "\U0010ffff"]
    kind, draw = rng.choice(
        [
            (pa.int8(), lambda: rng.randint(-128, 127)),
            (pa.int32(), lambda: rng.randint(-(2**31), 2**31 - 1)),
            (pa.int64(), lambda: rng.randint(-(2**63), 2**63 - 1)),
            (pa.date32(), lambda: rng.randint(-(10**5), 10**5)),
            (pa.timestamp("us"), lambda: rng.randint(-(10**15), 10**15)),
            (pa.decimal128(9, 2), lambda: Decimal(rng.randint(-(10**8), 10**8)) / 100),
            (pa.decimal128(18, 0), lambda: Decimal(rng.randint(-(10**17), 10**17))),
            *[(pa.string(), lambda: "".join(rng.choices(letters, k=rng.choice([0, 1, 3, 6, 12, 40]))))] * 3,
        ]
    )
    pool = [draw() for _ in range(rng.choice([1, 2, 3, 9, 256, 257, 5000, 40_000]))]
    pool += [None] * rng.choice([0, len(pool)])
    values = []
    while len(values) < rows:
        count = rng.choice([1, 700, 30_000])
        values += rng.choice([rng.choices(pool, k=count), rng.choices(pool, k=count), [rng.choice(pool)] * count])
    column = pa.array(values[:rows], kind)
    return column.sort() if rng.random() < 0.3 else column


@pytest.mark.parametrize("rows", [1, 9, 70_000])
def test_random_columns_keep_their_values_and_bounds(tmp_path, rows):
    rng, file = random.Random(rows), tmp_path / "out" / "a.parquet"
    table = pa.table({f"c{number}": random_column(rng, rows) for number in range(30)})
    with warehouse_server(tmp_path) as server, server.connect() as connection, connection.cursor() as cursor:
        numbered = table.append_column("n", pa.array(range(rows)))
        cursor.adbc_ingest("t", numbered.to_reader(5000), temporary=True)
        cursor.execute(f"COPY (SELECT * EXCLUDE (n) FROM t ORDER BY n) TO '{file}'")
        for written in (pq.read_table(file), duckdb.sql(f"FROM '{file}'").to_arrow_table(), pl.read_parquet(file)):
            assert pa.table(written).cast(table.schema) == table
        for name, column in zip(table.column_names, table.columns, strict=True):
            # Each is found only if its row group's and its page's bounds hold it.
            for value in filter(lambda it: it.is_valid, [pc.min(column), pc.max(column), column[rows // 2]]):
                found = server.rows(f"SELECT count(*) FROM '{file}' WHERE {name} = ?", [value.as_py()])
                assert found == [(pc.sum(pc.equal(column, value)).as_py(),)], name
            summary = server.rows(f"SELECT min({name}), max({name}), count({name}) FROM '{file}'")
            assert summary == [tuple(part(column).as_py() for part in (pc.min, pc.max, pc.count))], name


def test_only_the_files_own_extension_chooses_tabs(alula, out):
    for name, text in [("old.tsv/a.csv", "a,b\n1,2\n"), ("a.tsvx.csv", "a,b\n1,2\n"), ("a.tsv", "a\tb\n1\t2\n")]:
        change(alula, f"COPY (SELECT 1 AS a, 2 AS b) TO '{out / name}'")
        assert (out / name).read_text() == text
