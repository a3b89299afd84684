"""Files unite by their Parquet types, and a column that cannot be united fails only the queries that use it."""

import datetime
from decimal import Decimal

import duckdb
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_manager import Error

from harness.server import Server

FAILURE = (Error, OSError, pa.ArrowException)


def dictionary(values):
    return pa.dictionary(pa.int8(), values)


def record(kind):
    return pa.struct({"f": kind})


TEXTS = [pa.string(), pa.large_string(), pa.string_view(), dictionary(pa.string())]
BINARIES = [pa.binary(), pa.large_binary(), pa.binary_view(), dictionary(pa.binary())]
LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view, lambda item: pa.list_(item, 2)]
DECIMALS = [pa.decimal32(5, 2), pa.decimal64(5, 2), pa.decimal128(5, 2), pa.decimal256(5, 2)]

# A value, and Arrow types that all store it in the same Parquet type.
HINTS = {
    "text": ("é", TEXTS),
    "binary": (b"\xff", BINARIES),
    "integer": (7, [pa.int64(), dictionary(pa.int64())]),
    "decimal": (Decimal("1.25"), DECIMALS),
    "date": (datetime.date(2024, 3, 5), [pa.date32(), pa.date64()]),
    "time": (datetime.time(1, 2, 3), [pa.time32("s"), pa.time32("ms")]),
    "zone": (
        datetime.datetime(2024, 3, 5, tzinfo=datetime.UTC),
        [pa.timestamp("us", zone) for zone in ("UTC", "Asia/Tokyo", "+01:00")],
    ),
    "list": ([1, None], [list_of(pa.int64()) for list_of in LISTS]),
    "list of text": (["é", None], [pa.list_(kind) for kind in TEXTS]),
    "list of binary": ([b"\xff", None], [pa.list_(kind) for kind in BINARIES]),
    "list of decimals": ([Decimal("1.25")], [pa.list_(kind) for kind in DECIMALS]),
    "list of lists": ([[1, 2], [3, 4]], [list_of(list_of(pa.int64())) for list_of in LISTS]),
    "fixed-size list of text": (["é", None], [pa.list_(kind, 2) for kind in TEXTS]),
    "struct of text": ({"f": "é"}, [record(kind) for kind in TEXTS]),
    "struct of binary": ({"f": b"\xff"}, [record(kind) for kind in BINARIES]),
    "struct of lists": ({"f": [1, 2]}, [record(list_of(pa.int64())) for list_of in LISTS]),
    "map": ([("k", b"\xff")], [pa.map_(key, value) for key, value in zip(TEXTS, BINARIES, strict=True)]),
}


def write(folder, *columns, **options):
    """A file for each column, which is named `c`. Each has one row, and its number as `id`."""
    for number, column in enumerate(columns):
        pq.write_table(pa.table({"id": [number], "c": column}), folder / f"{number}.parquet", **options)
    return f"read_parquet('{folder}')"


@pytest.mark.parametrize("case", HINTS)
def test_arrow_hints_do_not_part_files(file_server, tmp_path, case):
    value, kinds = HINTS[case]
    source = write(tmp_path, *(pa.array([value], kind) for kind in kinds))
    bare = pa.table({"id": [len(kinds)], "c": pa.array([value], kinds[0])})
    pq.write_table(bare, tmp_path / "bare.parquet", store_schema=False)
    assert file_server.rows(f"SELECT c FROM {source}") == [(value,)] * (len(kinds) + 1)


def test_fixed_size_lists_of_two_sizes(file_server, tmp_path):
    source = write(tmp_path, pa.array([[1]], pa.list_(pa.int64(), 1)), pa.array([[2, 3]], pa.list_(pa.int64(), 2)))
    assert file_server.rows(f"SELECT c FROM {source} ORDER BY id") == [([1],), ([2, 3],)]


def test_three_writers_make_one_table(file_server, tmp_path):
    row = {
        "binaries": [b"\xff", None],
        "nested": {"texts": [["é"]], "data": b"\0"},
        "time": datetime.time(1, 2, 3, 4),
        "instant": datetime.datetime(2024, 3, 5, tzinfo=datetime.UTC),
        "price": Decimal("1.25"),
    }
    table = pa.Table.from_pylist([row])
    pq.write_table(table, tmp_path / "pyarrow.parquet")
    polars.from_arrow(table).write_parquet(tmp_path / "polars.parquet")
    duckdb.from_arrow(table).write_parquet(str(tmp_path / "duckdb.parquet"))
    assert file_server.table(f"SELECT * FROM read_parquet('{tmp_path}')").to_pylist() == [row] * 3


# A value of each of two types, the first the lesser, and the type that holds both.
WIDENINGS = {
    "time ms, us": (pa.scalar(1, pa.time32("ms")), pa.scalar(1001, pa.time64("us")), pa.time64("us")),
    "time ms, ns": (pa.scalar(1, pa.time32("ms")), pa.scalar(1_000_001, pa.time64("ns")), pa.time64("ns")),
    "time us, ns": (pa.scalar(1, pa.time64("us")), pa.scalar(1001, pa.time64("ns")), pa.time64("ns")),
    "timestamp ms, us": (pa.scalar(1, pa.timestamp("ms")), pa.scalar(1001, pa.timestamp("us")), pa.timestamp("us")),
    "timestamp us, ns": (pa.scalar(1, pa.timestamp("us")), pa.scalar(1001, pa.timestamp("ns")), pa.timestamp("ns")),
    "bigint, double": (pa.scalar(2**40 + 1), pa.scalar(2**40 + 1.5), pa.float64()),
    "int, float": (pa.scalar(2**24 + 1, pa.int32()), pa.scalar(2.0**25, pa.float32()), pa.float64()),
    "half, float": (pa.scalar(1.5, pa.float16()), pa.scalar(2.25, pa.float32()), pa.float32()),
}


@pytest.mark.parametrize("codec", ["snappy", "gzip"])
@pytest.mark.parametrize("case", WIDENINGS)
def test_types_widen(file_server, tmp_path, case, codec):
    *values, wide = WIDENINGS[case]
    source = write(tmp_path, *map(pa.repeat, values, [1, 1]), compression=codec, bloom_filter_options={"c": {"ndv": 1}})
    expected = pa.array([value.cast(wide) for value in values])
    assert file_server.table(f"SELECT c FROM {source} ORDER BY id")["c"].combine_chunks() == expected
    extremes = file_server.table(f"SELECT min(c), max(c) FROM {source}")
    assert [column[0] for column in extremes.columns] == list(expected)
    for number in (0, 1):
        parameters = pa.record_batch({"c": expected.slice(number, 1)})
        assert file_server.rows(f"SELECT id FROM {source} WHERE c = ?", parameters) == [(number,)]


@pytest.mark.parametrize("case", WIDENINGS)
def test_types_widen_within_lists_and_structs(file_server, tmp_path, case):
    *values, wide = WIDENINGS[case]
    records = [pa.StructArray.from_arrays([pa.repeat(value, 1)], ["f"]) for value in values]
    source = write(tmp_path, *(pa.ListArray.from_arrays([0, 1], items) for items in records))
    ours = file_server.table(f"SELECT c[1]['f'] AS f FROM {source} ORDER BY id")
    assert list(ours["f"]) == [value.cast(wide) for value in values]


CLASHES = {
    "number, text": ([1], ["x"]),
    "number, list": ([1], [[1]]),
    "struct, list": ([{"f": 1}], [[1]]),
    "within a list": ([[True]], [[datetime.date(2024, 3, 5)]]),
    "within a struct": ([{"f": 1}], [{"f": [1]}]),
}


@pytest.mark.parametrize("case", CLASHES)
def test_a_clash_fails_only_the_queries_that_use_the_column(file_server, tmp_path, case):
    for number, column in enumerate(CLASHES[case]):
        pq.write_table(pa.table({"clash": column, "id": [number]}), tmp_path / f"{number}.parquet")
    source = f"read_parquet('{tmp_path}')"
    assert file_server.rows(f"SELECT id FROM {source} WHERE id > 0") == [(1,)]
    assert file_server.rows(f"SELECT count(*), max(id) FROM {source}") == [(2, 1)]
    assert file_server.rows(f"SELECT * EXCLUDE (clash) FROM {source} ORDER BY id") == [(0,), (1,)]
    for select, rest in [("*", ""), ("clash", ""), ("count(clash)", ""), ("id", "WHERE clash IS NULL")]:
        with pytest.raises(FAILURE, match="'clash' is .*0.parquet.*1.parquet"):
            file_server.rows(f"SELECT {select} FROM {source} {rest}")


def test_a_clash_beyond_the_sample_fails_only_the_queries_that_use_the_column(tmp_path):
    for number in range(300):
        pq.write_table(pa.table({"clash": ["x" if number == 5 else 1], "id": [1]}), tmp_path / f"{number:03}.parquet")
    with Server(tables={"t": tmp_path}) as server:
        # In the second round the table has met the file.
        for _ in range(2):
            assert server.rows("SELECT sum(id) FROM t") == [(300,)]
            with pytest.raises(FAILURE, match="'clash' is .*005.parquet"):
                server.rows("SELECT count(DISTINCT clash) FROM t")
