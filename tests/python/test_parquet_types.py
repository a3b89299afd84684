"""Types that pyarrow does not write, or whose meaning a reader can lose, on both decoding paths."""

import struct
import uuid
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_manager import Error

from conftest import DATA
from harness import footers
from harness.server import Server

FAILURE = (Error, OSError, pa.ArrowException)
FINE_TIMES = pa.array([1_700_000_000_123_456_789, -1, None], pa.timestamp("ns"))
UUIDS = [
    "00000000-0000-0000-0000-000000000001",
    "7fffffff-e89b-12d3-a456-426614174000",
    "f47ac10b-58cc-4372-a567-0e02b2c3d479",
]


@pytest.fixture(params=["snappy", "gzip"])
def codec(request):
    return request.param


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.parquet"


@pytest.fixture
def rows(file_server, path):
    """Runs a query in which `t` is the test's file."""
    return lambda sql, parameters=None: file_server.rows(
        f"WITH t AS (SELECT * FROM read_parquet('{path}')) {sql}", parameters
    )


@pytest.fixture(params=[True, False], ids=["dictionary", "plain"])
def write(request, path, codec):
    def write(column, **options):
        table = pa.table({"id": range(len(column)), "c": column})
        pq.write_table(table, path, compression=codec, use_dictionary=request.param, store_schema=False, **options)

    return write


def interval(months=0, days=0, milliseconds=0):
    return pa.MonthDayNano([months, days, milliseconds * 10**6])


def test_intervals_of_duckdb(rows, path, codec):
    values = "(0, INTERVAL '3 months'), (1, INTERVAL '14 months 2 days 3.004 seconds'), (2, NULL)"
    source = f"SELECT id, c, [c] AS l, {{'f': c}} AS s FROM (VALUES {values}) v(id, c)"
    duckdb.sql(f"COPY ({source}) TO '{path}' (COMPRESSION {codec})")
    expected = [interval(3), interval(14, 2, 3004), None]
    assert rows("SELECT c, l, s FROM t ORDER BY id") == [(value, [value], {"f": value}) for value in expected]
    assert rows("SELECT id FROM t WHERE c = INTERVAL '3 months'") == [(0,)]
    assert rows("SELECT min(c), max(c), count(c) FROM t") == [(*expected[:2], 2)]


def test_intervals_have_unsigned_parts_and_no_order_of_bytes(rows, path, write):
    parts = [(0, 0, 2**32 - 1), (1, 0, 0), (256, 0, 0)]
    write(pa.array([struct.pack("<3I", *part) for part in parts], pa.binary(12)))
    with footers.edit(path) as footer:
        footer.annotate("c", footers.INTERVAL)
    assert rows("SELECT c FROM t ORDER BY id") == [(interval(*part),) for part in parts]
    assert rows("SELECT id FROM t WHERE c > INTERVAL '1 year'") == [(2,)]
    assert rows("SELECT min(c), max(c) FROM t") == [(interval(1), interval(256))]


def test_a_stored_enum_is_text(file_server):
    source = f"read_parquet('{DATA}/enum.parquet')"
    assert file_server.rows(f"SELECT e, lower(e) FROM {source} ORDER BY e") == [("GREEN", "green"), ("RED", "red")]


def test_an_enum_is_text(rows, path, write):
    write(pa.array([b"RED", "ÉCRU".encode(), None]), bloom_filter_options={"c": {"ndv": 3}})
    with footers.edit(path) as footer:
        footer.annotate("c", footers.ENUM)
    assert rows("SELECT c FROM t ORDER BY id") == [("RED",), ("ÉCRU",), (None,)]
    assert rows("SELECT id FROM t WHERE c = 'ÉCRU'") == [(1,)]
    assert rows("SELECT min(c), max(c) FROM t") == [("RED", "ÉCRU")]


def test_an_enum_in_a_list_is_text(rows, path, write):
    write(pa.array([[b"RED", None]]))
    with footers.edit(path) as footer:
        footer.annotate("element", footers.ENUM)
    assert rows("SELECT c FROM t") == [(["RED", None],)]


def test_bson_is_bytes(rows, path, write):
    write(pa.array([b"\5\0\0\0\0"]))
    with footers.edit(path) as footer:
        footer.annotate("c", footers.BSON)
    assert rows("SELECT c FROM t") == [(b"\5\0\0\0\0",)]


def test_a_column_of_the_null_type(rows, write):
    write(pa.nulls(2))
    assert rows("SELECT c FROM t WHERE c IS NULL") == [(None,), (None,)]
    assert rows("SELECT count(c), count(*) FROM t") == [(0, 2)]


@pytest.mark.parametrize("writer", ["pyarrow", "duckdb"])
def test_a_uuid_meets_text(rows, path, codec, writer):
    column = pa.array([uuid.UUID(text).bytes for text in UUIDS] + [None], pa.uuid())
    table = pa.table({"id": range(4), "c": column})
    if writer == "pyarrow":
        pq.write_table(table, path, compression=codec, bloom_filter_options={"c": {"ndv": 3}})
    else:
        duckdb.from_arrow(table).write_parquet(str(path), compression=codec)
    assert rows("SELECT CAST(c AS TEXT) FROM t ORDER BY id") == [(text,) for text in [*UUIDS, None]]
    assert rows(f"SELECT id FROM t WHERE c = '{UUIDS[2]}'") == [(2,)]
    assert rows(f"SELECT id FROM t WHERE '{UUIDS[2].upper()}' = c") == [(2,)]
    assert rows(f"SELECT id FROM t WHERE c IN ('{UUIDS[0]}', '{UUIDS[2]}') ORDER BY id") == [(0,), (2,)]
    assert rows(f"SELECT id FROM t WHERE c > '{UUIDS[1]}'") == [(2,)]
    assert rows("SELECT id FROM t WHERE c = ?", (UUIDS[1],)) == [(1,)]
    assert rows("SELECT id FROM t WHERE c::text LIKE 'f47ac10b-%'") == [(2,)]
    assert rows("SELECT max(c)::text FROM t") == [(UUIDS[2],)]


@pytest.mark.parametrize("precision", [5, 18, 38])
def test_decimals_of_varying_length(rows, path, write, precision):
    """Each is a `BYTE_ARRAY` with as few bytes as hold it."""
    unscaled = [1 - 10**precision, -129, -1, 0, 128, 10**precision - 1]
    encoded = [number.to_bytes(number.bit_length() // 8 + 1, signed=True) for number in unscaled]
    write(pa.array(encoded), bloom_filter_options={"c": {"ndv": 6}})
    with footers.edit(path) as footer:
        footer.annotate("c", footers.DECIMAL)
        footer.element("c").update({footers.PRECISION: precision, footers.SCALE: 2})
        footer.chunks()[1][footers.META_DATA][footers.STATISTICS] |= {footers.MIN: encoded[0], footers.MAX: encoded[-1]}
    values = [Decimal(f"{number}e-2") for number in unscaled]
    assert rows("SELECT c FROM t ORDER BY id") == [(value,) for value in values]
    assert rows("SELECT id FROM t WHERE c = -1.29") == [(1,)]
    assert rows("SELECT min(c), max(c) FROM t") == [(values[0], values[-1])]


@pytest.mark.parametrize(
    "column",
    [FINE_TIMES, pa.ListArray.from_arrays([0, 3], FINE_TIMES), pa.StructArray.from_arrays([FINE_TIMES], ["at"])],
    ids=["flat", "list", "struct"],
)
def test_int96_keeps_its_nanoseconds(path, write, column):
    """Without an Arrow schema the unit is learnt from the values, so the first query may be told to run again."""
    write(column, use_deprecated_int96_timestamps=True)
    with Server(tables={"t": path}) as server:
        try:
            ours = server.table("SELECT c FROM t ORDER BY id")
        except FAILURE as error:
            assert "run the query again" in str(error)
            ours = server.table("SELECT c FROM t ORDER BY id")
    assert ours["c"].to_pylist() == column.to_pylist()


def test_a_required_field_of_a_null_struct_is_null(rows, write):
    inner = pa.struct([pa.field("g", pa.string(), nullable=False)])
    kind = pa.struct([pa.field("f", pa.int64(), nullable=False), pa.field("inner", inner, nullable=False)])
    write(pa.array([{"f": 7, "inner": {"g": "x"}}, None], kind))
    assert rows("SELECT c.f, c.inner.g, c.inner FROM t ORDER BY id") == [(7, "x", {"g": "x"}), (None, None, None)]
    assert rows("SELECT id FROM t WHERE c.f IS NULL") == [(1,)]
    assert rows("SELECT id FROM t WHERE c.f = 0 OR c.inner.g = ''") == []
    assert rows("SELECT count(c.f), min(c.f) FROM t") == [(1, 7)]


def test_a_required_field_of_a_null_item_is_null(rows, write):
    item = pa.struct([pa.field("f", pa.int64(), nullable=False)])
    write(pa.array([[{"f": 7}, None]], pa.list_(item)))
    assert rows("SELECT c[1]['f'], c[2]['f'], c[3]['f'] FROM t") == [(7, None, None)]
    assert rows("SELECT item.f FROM (SELECT unnest(c) AS item FROM t) ORDER BY 1") == [(7,), (None,)]
