"""Statistics that the specification or a writer's known bug makes unusable change no answer."""

import datetime
import math
import struct
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from conftest import DATA, run
from harness import footers
from harness.footers import DEPRECATED_MAX, DEPRECATED_MIN, IS_MAX_EXACT, IS_MIN_EXACT, MAX, MIN, NULL_COUNT
from harness.thrift import I64

NAN = math.nan
UNKNOWN_ORDER = [{9: {}}]
MR_1_7 = "parquet-mr version 1.7.0 (build 0)"
MR_1_9 = "parquet-mr version 1.9.0 (build 0)"
MR_1_13 = "parquet-mr version 1.13.1 (build 0)"
CPP_1_5 = "parquet-cpp version 1.5.1-SNAPSHOT"
CPP_5 = "parquet-cpp-arrow version 5.0.0"

TEXT = pa.array(["a", "z", "é", None])
LONG_TEXT = pa.array(["apple", "melon", "éclair"])
NUMBERS = pa.array([3, 7, None])
UNSIGNED = pa.array([1, 2**31 - 1, 2**32 - 1], pa.uint32())
# As four bytes, these end in 0x64, 0x96 and 0xC8: the last two are negative to a writer that compares signed bytes.
DECIMALS = pa.array([Decimal("1.00"), Decimal("1.50"), Decimal("2.00")], pa.decimal128(9, 2))
FIXED = pa.array([b"abcd", b"mnop", b"\xf0xyz"], pa.binary(4))


def bounds(layout, least, greatest, fields=(MIN, MAX)):
    """`layout` is a format of `struct`, or empty for bounds that are bytes already."""
    encoded = [struct.pack(layout, bound) if layout else bound for bound in (least, greatest)]
    return dict(zip(fields, encoded, strict=True))


def deprecated(layout, least, greatest):
    return bounds(layout, least, greatest, (DEPRECATED_MIN, DEPRECATED_MAX))


def flags(is_min_exact, is_max_exact):
    return {IS_MIN_EXACT: is_min_exact, IS_MAX_EXACT: is_max_exact}


def nulls(count):
    return {NULL_COUNT: I64(count)}


def writer(name):
    return {footers.CREATED_BY: name.encode()}


def orders(column_orders):
    return {footers.COLUMN_ORDERS: column_orders}


def old_writer(name):
    return writer(name) | orders(None)


# A column's values, its statistics, and the fields of the footer that change.
CASES = {
    "NaN left out": (pa.array([1.0, NAN, 2.0]), bounds("<d", 1, 2) | flags(True, True), {}),
    "NaN as min": (pa.array([NAN, 1.0, 2.0]), bounds("<d", NAN, 2) | flags(True, True), {}),
    "NaN as max": (pa.array([1.0, 2.0, NAN], pa.float32()), bounds("<f", 1, NAN), {}),
    "NaN as both": (pa.array([NAN, 1.0, 2.0]), deprecated("<d", NAN, NAN), old_writer(MR_1_9)),
    "NaN left out of halves": (pa.array([1.0, NAN, 2.0]).cast(pa.float16()), bounds("<e", 1, 2), {}),
    "only NaN and NULL": (pa.array([NAN, None]), nulls(1), {}),
    "zero as min": (pa.array([0.0, -0.0, 1.0]), bounds("<d", 0.0, 1), {}),
    "negative zero as max": (pa.array([-1.0, -0.0, 0.0]), bounds("<d", -1, -0.0), {}),
    "signed text": (TEXT, deprecated("", "é".encode(), b"z"), old_writer(MR_1_9)),
    "signed text, with an order": (TEXT, deprecated("", "é".encode(), b"z"), {}),
    "signed fixed binary": (FIXED, deprecated("", b"\xf0xyz", b"mnop"), old_writer(MR_1_9)),
    "signed unsigned": (UNSIGNED, deprecated("<i", -1, 2**31 - 1), old_writer(MR_1_9)),
    "signed decimal bytes": (DECIMALS, deprecated(">i", 150, 100), old_writer(MR_1_9)),
    "signed beside sound": (TEXT, deprecated("", "é".encode(), b"z") | bounds("", b"a", "é".encode()), {}),
    "signed max beside sound min": (TEXT, {MIN: b"a", DEPRECATED_MAX: b"z"}, {}),
    "signed max alone": (TEXT, {DEPRECATED_MAX: b"z"}, old_writer(MR_1_9)),
    # PARQUET-251: the bounds pointed into a buffer that later values overwrote.
    "reused buffer": (TEXT, deprecated("", b"z", b"z"), old_writer(MR_1_7)),
    "reused buffer of decimals": (DECIMALS, deprecated(">i", 200, 200), old_writer("parquet-mr")),
    "reused buffer, no writer": (TEXT, deprecated("", b"z", b"z"), {footers.CREATED_BY: None} | orders(None)),
    # The same comparison of signed bytes, in the newer fields. Here the min is still below the max.
    "decimal bytes of parquet-cpp": (
        pa.array([Decimal("1.00"), Decimal("2.00"), Decimal("3.00")], DECIMALS.type),
        bounds(">i", 200, 300),
        writer(CPP_1_5),
    ),
    "unknown order of text": (TEXT, bounds("", b"z", "é".encode()), orders(UNKNOWN_ORDER)),
    "unknown order of numbers": (NUMBERS, bounds("<q", 7, 7), orders(UNKNOWN_ORDER)),
    "no order of text": (TEXT, bounds("", "é".encode(), b"z"), orders(None)),
    "no order of unsigned": (UNSIGNED, bounds("<i", -1, 2**31 - 1), orders(None)),
    "inexact numbers": (NUMBERS, bounds("<q", 0, 100) | flags(False, False), {}),
    "inexact min": (NUMBERS, bounds("<q", 0, 7) | flags(False, True), {}),
    "inexact max": (NUMBERS, bounds("<q", 3, 100) | flags(True, False), {}),
    "inexact dates": (pa.array([datetime.date(2024, 3, 5)]), bounds("<i", 0, 30000) | flags(False, False), {}),
    "inexact booleans": (pa.array([True, True]), bounds("?", False, True) | flags(False, False), {}),
    "inexact decimals": (DECIMALS, bounds(">i", 0, 1000) | flags(False, False), {}),
    "truncated text": (LONG_TEXT, bounds("", b"ap", "éd".encode()) | flags(False, False), {}),
    "truncated text, no flags": (LONG_TEXT, bounds("", b"ap", "éd".encode()), writer(MR_1_13)),
    "truncated within a character": (LONG_TEXT, bounds("", b"a", b"\xc4") | flags(False, False), {}),
    "truncated fixed binary": (FIXED, bounds("", b"ab", b"\xf0y") | flags(False, False), {}),
    "truncated decimals": (DECIMALS, bounds("", b"\0\0", b"\0\1") | flags(False, False), {}),
    # ARROW-11634: the bounds were those of the Arrow array's dictionary, with the values that no row has.
    "bounds of a dictionary": (pa.array(["m", "n"]), bounds("", b"a", b"z") | nulls(0), writer(CPP_5)),
    "only a min": (NUMBERS, {MIN: struct.pack("<q", 3)} | nulls(1), {}),
    "only a max": (NUMBERS, {MAX: struct.pack("<q", 7)} | nulls(1), {}),
    "empty bounds of decimals": (DECIMALS, bounds("", b"", b"") | nulls(0), {}),
    "no null count": (NUMBERS, bounds("<q", 3, 7) | flags(True, True), {}),
    "no null count, one value": (pa.array([3, None]), bounds("<q", 3, 3) | flags(True, True), {}),
    "no null count, no value": (pa.array([None, None], pa.int64()), {}, {}),
    "negative null count": (NUMBERS, bounds("<q", 3, 7) | nulls(-1), {}),
    "more NULLs than rows": (NUMBERS, bounds("<q", 3, 7) | nulls(4), {}),
    "all NULL, yet bounds": (NUMBERS, bounds("<q", 3, 7) | nulls(3), {}),
    "bounds, yet all NULL": (pa.array([None, None], pa.int64()), bounds("<q", 0, 0) | nulls(2), {}),
    # ARROW-12513: the NULLs were counted in the Arrow array's dictionary.
    "null count of a dictionary": (TEXT, bounds("", b"a", "é".encode()) | nulls(0), writer(CPP_5)),
    "null count of old DuckDB": (NUMBERS, bounds("<q", 3, 7) | nulls(2), old_writer("DuckDB")),
}


def rank(value):
    """NaN is the greatest float."""
    return (1, 0) if value != value else (0, value)


def check_answers(server, path):
    """Asks all that statistics could answer or prune, and compares with what pyarrow decodes."""
    values = pq.ParquetFile(path).read().column(0).to_pylist()
    present = sorted(rank(value) for value in values if value is not None)
    with server.connect() as connection, connection.cursor() as cursor:

        def ranks(select, rest="", parameters=None):
            rows = run(cursor, f"SELECT {select} FROM read_parquet('{path}') t(c) {rest}", parameters)
            return sorted(rank(value) for (value,) in rows if value is not None)

        assert ranks("c", "WHERE c IS NOT NULL") == present
        assert ranks("count(*)", "WHERE c IS NULL") == [rank(len(values) - len(present))]
        assert ranks("count(c)") == [rank(len(present))]
        assert ranks("min(c)") == ranks("c", "ORDER BY c NULLS LAST LIMIT 1") == present[:1]
        assert ranks("max(c)") == ranks("c", "ORDER BY c DESC NULLS LAST LIMIT 1") == present[-1:]
        for value in set(values) - {None}:
            assert ranks("c", "WHERE c = ?", (value,)) == [other for other in present if other == rank(value)]
            assert ranks("c", "WHERE c >= ?", (value,)) == [other for other in present if other >= rank(value)]
            assert ranks("c", "WHERE c <> ?", (value,)) == [other for other in present if other != rank(value)]


@pytest.mark.parametrize(
    "name",
    ["decimal-bounds-pyarrow-3", "null-counts-pyarrow-3", "null-counts-duckdb-0.9", "inexact-bounds", "unknown-order"],
)
def test_a_stored_file(file_server, name):
    check_answers(file_server, DATA / f"{name}.parquet")


@pytest.mark.parametrize("case", CASES)
def test_row_group_statistics(file_server, tmp_path, case):
    values, statistics, fields = CASES[case]
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"c": values}), path, data_page_version="1.0", store_schema=False)
    with footers.edit(path) as footer:
        footer.chunks()[0][footers.META_DATA][footers.STATISTICS] = statistics
        footers.change(footer.fields, fields)
    check_answers(file_server, path)


@pytest.mark.parametrize("codec", ["snappy", "gzip"])
def test_int96_has_no_order(file_server, tmp_path, codec):
    """The nanoseconds come before the day, so no order of bytes is that of the times."""
    times = [datetime.datetime(2024, 1, day, hour) for day, hour in [(1, 23), (2, 1), (3, 12)]]
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"c": times}), path, compression=codec, use_deprecated_int96_timestamps=True)
    second_day = struct.pack("<qi", 3600 * 10**9, 2_460_312)
    with footers.edit(path) as footer:
        footer.chunks()[0][footers.META_DATA][footers.STATISTICS] = bounds("", second_day, second_day) | nulls(0)
    check_answers(file_server, path)


def write_pages(path, values, values_per_page=1):
    """Repeats each value until the row group is large enough for the scan to read its page index."""
    table = pa.table({"c": values.take(sorted(list(range(len(values))) * 1400))})
    pq.write_table(table, path, max_rows_per_page=1400 * values_per_page, write_page_index=True, store_schema=False)


PAGE_CASES = {
    "truncated text": (
        LONG_TEXT,
        {footers.PAGE_MINS: [b"a", b"m", b"\xc3"], footers.PAGE_MAXES: [b"b", b"n", b"\xc4"]},
    ),
    "truncated fixed binary": (
        FIXED,
        {footers.PAGE_MINS: [b"a", b"m", b"\xf0"], footers.PAGE_MAXES: [b"b", b"n", b"\xf1"]},
    ),
    "empty decimals": (DECIMALS, {footers.PAGE_MINS: [b""] * 3, footers.PAGE_MAXES: [b""] * 3}),
    "truncated decimals": (DECIMALS, {footers.PAGE_MINS: [b"\0"] * 3, footers.PAGE_MAXES: [b"\0"] * 3}),
    "no null counts": (NUMBERS, {footers.PAGE_NULL_COUNTS: None}),
    "unknown null counts": (NUMBERS, {footers.PAGE_NULL_COUNTS: [I64(-1)] * 3}),
}


@pytest.mark.parametrize("case", PAGE_CASES)
def test_page_statistics(file_server, tmp_path, case):
    values, fields = PAGE_CASES[case]
    path = tmp_path / "a.parquet"
    write_pages(path, values)
    with footers.edit(path) as footer, footer.column_index(footer.chunks()[0]) as index:
        footers.change(index, fields)
    check_answers(file_server, path)


@pytest.mark.parametrize("column_orders", [UNKNOWN_ORDER, None], ids=["unknown", "missing"])
def test_pages_in_another_order(file_server, tmp_path, column_orders):
    """The numbers are written and bounded as signed ones, and then declared unsigned."""
    path = tmp_path / "a.parquet"
    write_pages(path, pa.array([-1, 1, 2], pa.int32()), values_per_page=2)
    with footers.edit(path) as footer:
        footer.annotate("c", footers.UINT_32)
        del footer.chunks()[0][footers.META_DATA][footers.STATISTICS]
        footers.change(footer.fields, orders(column_orders))
    check_answers(file_server, path)


@pytest.mark.parametrize(("name", "row_groups"), [("DuckDB version v1.1.3 (build 0)", 1), (MR_1_9, 3)])
def test_text_without_an_order_is_pruned_only_for_duckdb(file_server, tmp_path, name, row_groups):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"c": LONG_TEXT}), path, row_group_size=1, store_schema=False)
    with footers.edit(path) as footer:
        footers.change(footer.fields, old_writer(name))
    report = file_server.rows(f"EXPLAIN ANALYZE SELECT c FROM read_parquet('{path}') WHERE c = 'melon'")
    assert f"row_groups_read={row_groups}," in str(report)
