"""The types of generated expressions, the values of each, and the Arrow types in which columns store them."""

import math
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

import pyarrow as pa


class Type(Enum):
    """Each value is the type's name in a cast in Alula. Any two values of one type can meet without an overflow."""

    INTEGER = "BIGINT"
    """Small, and of any width, since the engines differ in the width of a sum."""
    WIDE_INTEGER = "DECIMAL(20, 0)"
    """Near the limits of any width, signed or not."""
    DECIMAL = "DECIMAL(18, 2)"
    LONG_FRACTION = "DECIMAL(38, 18)"
    LONG_WHOLE = "DECIMAL(38, 0)"
    EXACT = "NUMERIC"
    """The result of arithmetic that may overflow."""
    DOUBLE = "DOUBLE PRECISION"
    """Only multiples of a quarter, infinities and NaN, so a sum does not depend on the order of its terms."""
    FLOAT = "DOUBLE"
    """Any float, which is therefore never added."""
    AVERAGE = "FLOAT8"
    """Inexact, so a query returns it but never compares it."""
    TEXT = "TEXT"
    BINARY = "BYTEA"
    BOOLEAN = "BOOLEAN"
    DATE = "DATE"
    TIME = "TIME"
    TIMESTAMP = "TIMESTAMP"
    """Of any unit, but in whole microseconds, as are times, instants and intervals."""
    NANOSECONDS = "TIMESTAMP(9)"
    """A timestamp that is finer than PostgreSQL's."""
    INSTANT = "TIMESTAMPTZ"
    INTERVAL = "INTERVAL"
    """Or a duration."""
    LIST = "BIGINT[]"
    FLOAT_LIST = "DOUBLE[]"
    STRUCT = "STRUCT<one BIGINT, two BIGINT>"


class Interval(NamedTuple):
    months: int = 0
    days: int = 0
    microseconds: int = 0


SECOND = 1_000_000
HOUR = 3600 * SECOND
SMALL_NUMBERS = (Type.INTEGER, Type.DECIMAL, Type.DOUBLE)
LIMITS = [2**bits + step for bits in (7, 8, 15, 16, 31, 32, 63) for step in (-1, 0)]


def decimals(texts: str) -> list[Decimal]:
    return [Decimal(text) for text in texts.split()]


def moments(texts: str) -> list[str]:
    return [text.replace("T", " ") for text in texts.split()]


# Few values, so that equalities often hold. Those of each type are in ascending order.
VALUES: dict[Type, list[Any]] = {
    Type.INTEGER: [-1, 0, 1, 1, 1, 2, 2, 2, 3, 3, 4],
    Type.WIDE_INTEGER: sorted(
        [*(-(2**bits) for bits in (7, 15, 31, 63)), -1, -1, 0, 0, 1, 1, 2, 2, *LIMITS, 2**63 - 2, 2**64 - 1]
    ),
    Type.DECIMAL: decimals("-0.10 0.00 1.00 1.00 1.25 2.00"),
    Type.LONG_FRACTION: decimals(
        f"-{'9' * 20}.{'9' * 18} -{'9' * 14}.9999 -0.9999 -0.5 0.0 0.{'0' * 17}1 0.0001 0.5 0.9999 1.0 1.{'0' * 17}1"
        f" 2.5 127.5 {'9' * 14}.9999 {10**15}.0 {2**63 - 1}.0 {'9' * 20}.{'9' * 18}"
    ),
    Type.LONG_WHOLE: [1 - 10**38, -(2**64), -1, 0, 1, 2, 2**63, 2**64, 10**25 - 1, 10**37, 10**38 - 2, 10**38 - 1],
    Type.DOUBLE: [-math.inf, -1.5, -1.5, -0.0, 0.0, 0.25, 0.25, 1.0, 1.0, 1.0, 2.0, 2.0, math.inf, math.nan, -math.nan],
    # The long one is what a REAL makes of 0.1.
    Type.FLOAT: [-math.inf, -1e300, -0.0, 0.0, 1e-300, 0.1, 0.10000000149011612, 2.0**24, 2.0**24 + 1, math.inf]
    + [math.nan, -math.nan],
    # The long text does not fit inline in an Arrow string view.
    Type.TEXT: ["", "B", "a", "a", "a rather long text", "ab", "b", "b", "€"],
    Type.BINARY: [b"", b"\0", b"\0\0", b"a", b"ab", b"\x7f\xff", b"\x80\0", b"\xff" * 2, b"\xff" * 14],
    Type.BOOLEAN: [False, True, True],
    Type.DATE: [date(1969, 12, 31), *[date(2024, 2, 29)] * 2, date(2024, 3, 1), date(2024, 3, 31), date(2024, 10, 27)],
    Type.TIME: [time(0), time(0, 0, 0, 1), time(2, 30), time(2, 30, 0, 1000), time(3), time(23, 59, 59, 999_999)],
    # Europe's clocks skipped an hour on 31 March 2024 and repeated one on 27 October, both at 01:00 UTC.
    Type.TIMESTAMP: moments(
        "1969-12-31T23:59:59 1969-12-31T23:59:59.999 2024-02-29T00:00:00 2024-03-30T02:30:00 2024-03-31T00:00:00"
        " 2024-03-31T01:30:00 2024-03-31T02:30:00 2024-03-31T03:00:00 2024-03-31T03:30:00 2024-10-27T00:30:00"
        " 2024-10-27T02:30:00 2024-10-27T02:30:00.000001 2024-10-27T02:30:00.001"
    ),
    Type.NANOSECONDS: moments(
        "1969-12-31T23:59:58.999999999 1969-12-31T23:59:59.000000001 2024-02-29T00:00:00.000000000"
        " 2024-02-29T00:00:00.000000001 2024-10-27T02:30:00.000000000 2024-10-27T02:30:00.000000999"
    ),
    # Those without an offset are only literals, and are read in the session's zone.
    Type.INSTANT: moments(
        "1969-12-31T23:59:59.999Z 2024-02-29T00:00:00Z 2024-03-30T01:30:00Z 2024-03-30T23:00:00Z 2024-03-31T01:00:00Z"
        " 2024-03-31T01:30:00Z 2024-03-31T02:30:00 2024-10-26T00:30:00Z 2024-10-27T00:30:00Z 2024-10-27T01:30:00Z"
        " 2024-10-27T01:30:00.000001Z 2024-10-27T01:30:00.001Z 2024-10-27T02:30:00"
    ),
    Type.INTERVAL: [
        Interval(days=-1),
        Interval(microseconds=-HOUR),
        Interval(),
        Interval(microseconds=1),
        Interval(microseconds=1000),
        Interval(microseconds=HOUR),
        Interval(days=1, microseconds=-HOUR),
        Interval(days=1),
        Interval(microseconds=24 * HOUR),
        Interval(microseconds=36 * HOUR),
        Interval(months=1),
        Interval(days=30),
        Interval(microseconds=30 * 24 * HOUR),
        Interval(days=31),
    ],
    # The engines differ in where a NULL item or field sorts, so no comparison of two of these depends on that.
    Type.LIST: [(), (-7, None), (1,), (1,), (1, 2), (2,), (2, 1, 1)],
    Type.FLOAT_LIST: [(), (-0.0,), (0.0,), (1.0, math.nan), (1.0, -math.nan), (math.inf,), (math.nan,), (-math.nan,)],
    Type.STRUCT: [(0, 2), (1, 1), (1, 1), (1, 2), (2, 0), (7, None)],
}

# By the names of columns. A name has one type in every table and query, so USING can join any two of one name.
STORAGE: dict[Type, dict[str, pa.DataType]] = {
    Type.INTEGER: dict.fromkeys(["a", "b", "k", "id", "i", "j"], pa.int32()),
    Type.WIDE_INTEGER: {
        f"{sign[0]}{bits}": pa.type_for_alias(f"{sign}{bits}") for bits in (64, 32, 16, 8) for sign in ("int", "uint")
    },
    Type.DECIMAL: dict.fromkeys(["m", "p"], pa.decimal128(9, 2)),
    Type.LONG_FRACTION: {"p38": pa.decimal128(38, 18), "p18": pa.decimal128(18, 4), "p4": pa.decimal128(4, 4)},
    Type.LONG_WHOLE: {"whole38": pa.decimal128(38, 0), "whole25": pa.decimal128(25, 0)},
    Type.DOUBLE: {"x": pa.float64(), "y": pa.float32()},
    Type.FLOAT: {"f64": pa.float64(), "f32": pa.float32()},
    Type.AVERAGE: {"mean": pa.float64()},
    Type.TEXT: {"s": pa.string(), "u": pa.large_string(), "label": pa.dictionary(pa.int32(), pa.string())},
    Type.BINARY: {"bin": pa.binary(), "bin2": pa.binary(2)},
    Type.BOOLEAN: dict.fromkeys(["f", "g"], pa.bool_()),
    Type.DATE: dict.fromkeys(["d", "e"], pa.date32()),
    Type.TIME: {"tm_s": pa.time32("s"), "tm_ms": pa.time32("ms"), "tm_us": pa.time64("us"), "tm_ns": pa.time64("ns")},
    Type.TIMESTAMP: {f"ts_{unit}": pa.timestamp(unit) for unit in ("s", "ms", "us", "ns")},
    Type.NANOSECONDS: {"nanos": pa.timestamp("ns")},
    Type.INSTANT: {
        f"tz_{unit}": pa.timestamp(unit, zone)
        for unit, zone in {"s": "UTC", "ms": "Asia/Tokyo", "us": "UTC", "ns": "Europe/Paris"}.items()
    },
    Type.INTERVAL: {"span": pa.month_day_nano_interval()}
    | {f"dur_{unit}": pa.duration(unit) for unit in ("s", "ms", "us", "ns")},
    Type.LIST: {"ints": pa.list_(pa.int32()), "longs": pa.large_list(pa.field("item", pa.int64(), nullable=False))},
    Type.FLOAT_LIST: {"floats": pa.list_(pa.float64())},
    Type.STRUCT: {"pair": pa.struct([pa.field("one", pa.int32(), nullable=False), pa.field("two", pa.int64())])},
}
NAMES = {kind: list(columns) for kind, columns in STORAGE.items()}
TYPE_OF = {name: kind for kind, names in NAMES.items() for name in names}


def to_arrow(values: list[Any], storage: pa.DataType) -> pa.Array:
    if pa.types.is_timestamp(storage):
        return pa.array(values, pa.string()).cast(storage)
    if pa.types.is_time(storage):
        return pa.array(values, pa.time64("us")).cast(storage)
    if pa.types.is_duration(storage):
        return pa.array([value and value.microseconds for value in values], pa.duration("us")).cast(storage)
    if pa.types.is_interval(storage):
        return pa.array([value and (value.months, value.days, value.microseconds * 1000) for value in values], storage)
    return pa.array(values, storage)


def holds(storage: pa.DataType, value: Any) -> bool:
    """Whether a Parquet column of that type keeps all of the value."""
    if pa.types.is_interval(storage):
        return bool(min(value) >= 0 and value.microseconds % 1000 == 0)
    if pa.types.is_duration(storage) and (value.months or value.days):
        return False
    if pa.types.is_large_list(storage):
        return None not in value
    with suppress(pa.ArrowInvalid, OverflowError):
        stored = to_arrow([value], storage)
        return not pa.types.is_floating(storage) or math.isnan(value) or bool(stored[0].as_py() == value)
    return False
