"""Files as other writers make them: field ids, INT96, damage, and Apache's own test files."""

import csv
import datetime
import io
import math
import os
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_manager import Error

from folders import Folder, parquet
from harness.server import Server

FAILURE = (Error, OSError, pa.ArrowException)
APACHE_FILES = sorted(Path(os.environ.get("PARQUET_TEST_DATA", os.devnull)).glob("*.parquet"))


@pytest.fixture(params=["disk", "s3"])
def folder(request):
    return Folder(request.getfixturevalue(request.param))


def written(table, **options):
    buffer = io.BytesIO()
    pq.write_table(table, buffer, **options)
    return buffer.getvalue()


def field(name, number, kind=None):
    return pa.field(name, kind or pa.int64(), metadata={"PARQUET:field_id": str(number)})


def with_ids(fields, *rows, **options):
    names = [field.name for field in fields]
    return written(pa.Table.from_pylist([dict(zip(names, r, strict=True)) for r in rows], pa.schema(fields)), **options)


@pytest.mark.parametrize("store_schema", [True, False])
def test_columns_are_matched_and_pruned_by_id(folder, tmp_path, store_schema):
    old = [
        field("id", 1),
        field("price", 2),
        field("name", 3),
        field("p", 4, pa.struct([field("x", 5), field("y", 6)])),
    ]
    point = pa.struct([field("left", 5), field("y", 8, pa.string())])
    new = [field("id", 1), field("title", 3), field("p", 4, point), field("price", 7, pa.string())]
    folder.put(
        {
            "t/a.parquet": with_ids(old, (1, 500, 10, {"x": 1, "y": 2}), store_schema=store_schema),
            "t/b.parquet": with_ids(new, (2, 20, {"left": 3, "y": "up"}, "9"), store_schema=store_schema),
            "t/c.parquet": parquet(id=[3], price=["7"]),
            "moved/a.parquet": with_ids([field("a", 1), field("b", 2)], (1, 2)),
            "moved/b.parquet": with_ids([field("b", 1), field("a", 2)], (20, 10)),
        }
    )
    (tmp_path / "alula.toml").write_text(
        f"[tables.t]\npaths = '{folder.url}/t'\n"
        f"[tables.declared]\npaths = '{folder.url}/t'\ncolumns = 'id INT, title INT, price TEXT'\n"
        f"[tables.moved]\npaths = '{folder.url}/moved'\nmatch_by = 'name'"
    )
    with Server(f"--config={tmp_path}/alula.toml", variables=folder.store.variables) as server:
        assert server.table("SELECT * FROM t ORDER BY id").to_pylist() == [
            {"id": 1, "title": 10, "p": {"left": 1, "y": None}, "price": None},
            {"id": 2, "title": 20, "p": {"left": 3, "y": "up"}, "price": "9"},
            {"id": 3, "title": None, "p": None, "price": "7"},
        ]
        for table in ("t", "declared"):
            assert server.rows(f"SELECT id, title FROM {table} WHERE price IS NULL") == [(1, 10)]
            assert server.rows(f"SELECT min(price), count(price), min(title) FROM {table}") == [("7", 2, 10)]
        assert server.rows("SELECT a, b FROM moved ORDER BY a") == [(1, 2), (10, 20)]


def test_a_column_added_again_beyond_the_sample_is_not_mixed_with_the_old_one(tmp_path):
    for n in range(300):
        (tmp_path / f"{n:03}.parquet").write_bytes(with_ids([field("x", 2 if n == 5 else 1)], (n,)))
    with Server(tables={"t": tmp_path}) as server:
        assert server.rows("SELECT sum(x), count(*) FROM t") == [(5, 300)]


def test_int96_is_exact(folder):
    times = [datetime.datetime(1, 1, 1), datetime.datetime(9999, 12, 31, 23, 59, 59, 999999), None]
    far = pa.table({"at": times, "inner": [{"at": [at]} for at in times]})
    fine = pa.table({"at": pa.array([1_700_000_000_123_456_789], pa.timestamp("ns"))})
    old = {"use_deprecated_int96_timestamps": True}
    folder.put({"far/a.parquet": written(far, store_schema=False, **old), "told/a.parquet": written(far, **old)})
    folder.put({"fine/a.parquet": written(fine, store_schema=False, **old)})
    with folder.serve(far="far", told="told", fine="fine") as server:
        for table in ("far", "told"):
            assert server.table(f"SELECT * FROM {table}").to_pylist() == far.to_pylist()
            assert server.rows(f"SELECT count(*) FROM {table} WHERE at > '2024-01-01'") == [(1,)]
        with pytest.raises(FAILURE, match="a.parquet: a timestamp has nanoseconds.*run the query again"):
            server.table("SELECT * FROM fine")
        assert server.table("SELECT * FROM fine") == fine


def test_each_kind_of_damage_names_its_file(folder):
    checked = bytearray(written(pa.table({"n": range(999)}), write_page_checksum=True, compression="none"))
    checked[500] ^= 1
    not_text = parquet(n=["abcdefgh"]).replace(b"abcdefgh", b"abc\xffefgh", 1)
    folder.put({"checked/a.parquet": bytes(checked), "secret/a.parquet": parquet(n=[1])[:-4] + b"PARE"})
    folder.put({"text/a.parquet": not_text})
    problems = {"checked": "fails its checksum", "secret": "is encrypted", "text": "is not UTF-8"}
    with folder.serve(**{name: name for name in problems}) as server:
        for table, problem in problems.items():
            with pytest.raises(FAILURE, match=f"{table}/a.parquet: .*{problem}"):
                server.table(f"SELECT * FROM {table}")


@pytest.mark.parametrize("options", ["", ", PARQUET_VERSION v2, COMPRESSION zstd", ", COMPRESSION gzip"])
def test_what_duckdb_writes(tmp_path, options):
    rows = (
        "SELECT range AS n, nullif(range % 7, 3)::UTINYINT AS tiny, (range % 300 / 8)::DECIMAL(9, 3) AS d9, "
        "(range % 300 - 100)::DECIMAL(30, 1) AS d30, 'text ' || range % 1000 * 2 AS s, range / 3 AS f, "
        "MAP {'k': {'a': range}} AS m, DATE '2024-01-01' + (range % 9)::INT AS day FROM range(150000)"
    )
    duckdb.sql(f"COPY ({rows}) TO '{tmp_path}/a.parquet' (FORMAT parquet{options})")
    with Server(tables={"t": tmp_path}) as server:
        for where in ("n % 97 = 0", "s = 'text 14'", "s = 'text 15'", "d9 = 1.125", "d30 = -7", "tiny = 6 AND n < 99"):
            expected = duckdb.sql(f"SELECT * FROM ({rows}) WHERE {where} ORDER BY n").to_arrow_table()
            assert server.table(f"SELECT * FROM t WHERE {where} ORDER BY n").to_pylist() == expected.to_pylist()


def comparable(value):
    if isinstance(value, float):
        return "NaN" if math.isnan(value) else (value, math.copysign(1, value))
    if isinstance(value, dict):
        return {name: comparable(item) for name, item in value.items()}
    return [comparable(item) for item in value] if isinstance(value, list | tuple) else value


@pytest.fixture(scope="module")
def apache_server():
    with Server("--threads=1", tables={f"t{n}": file for n, file in enumerate(APACHE_FILES)}) as server:
        yield server


@pytest.mark.skipif(not APACHE_FILES, reason="PARQUET_TEST_DATA does not name apache/parquet-testing's data folder")
@pytest.mark.parametrize("file", APACHE_FILES, ids=lambda file: file.stem)
def test_apache_files_read_as_pyarrow_reads_them(apache_server, file):
    ours = apache_server.table(f"SELECT * FROM t{APACHE_FILES.index(file)}")
    if (listed := file.with_name(f"{file.stem}_expect.csv")).exists():
        with listed.open(newline="") as lines:
            expected = list(csv.reader(lines))[1:]
        assert [["" if value is None else str(value) for value in row.values()] for row in ours.to_pylist()] == expected
        return
    if file.stem == "incorrect_map_schema":
        # pyarrow refuses a map whose keys are optional, though none is NULL.
        assert ours.to_pylist() == duckdb.read_parquet(str(file)).to_arrow_table().to_pylist()
        return
    # In nanoseconds, pyarrow lets the far years of INT96 overflow.
    theirs = pq.read_table(file, coerce_int96_timestamp_unit="us")
    if file.stem == "int96_from_spark":
        # It does so with the last value in any unit. This is the one that the file's description gives.
        theirs = pa.table({"a": [*theirs["a"][:5], pa.scalar(9089380393200000000, pa.timestamp("us"))]})
    assert ours.column_names == theirs.column_names
    for name in ours.column_names:
        # Arrow's own comparison takes a NaN for different from itself.
        assert ours[name].equals(theirs[name].cast(ours[name].type)) or comparable(
            ours[name].to_pylist()
        ) == comparable(theirs[name].to_pylist())


@pytest.mark.parametrize("cache", ["0", "16MiB"])
def test_a_lookup_never_sees_the_pages_of_an_older_file(tmp_path, cache):
    """Both versions have their pages at the same offsets, and are larger than the cache."""
    file, keys = tmp_path / "t.parquet", range(400_000)
    with Server(f"--page-cache={cache}", tables={"t": file}) as server:
        for letter in "ab":
            table = pa.table({"k": keys, "v": [f"{letter}{key:060}" for key in keys]})
            pq.write_table(table, file, row_group_size=20_000, compression="none", write_page_index=True)
            for key in 2 * list(keys[::9973]):
                assert server.rows("SELECT v FROM t WHERE k = ?", (key,)) == [(f"{letter}{key:060}",)]


def test_the_bound_of_a_max_prunes_nothing_that_a_min_needs(folder):
    # The first row groups have no value, and the least comes last.
    values = [*[None] * 20, *range(5000, 0, -1)]
    folder.put({"t/a.parquet": written(pa.table({"n": values, "k": range(len(values))}), row_group_size=10)})
    with folder.serve(t="t/") as server:
        assert server.rows("SELECT min(n), max(n) FROM t WHERE k % 5020 <> 100") == [(1, 5000)]
