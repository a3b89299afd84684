"""Reads each engine's values into one form, in which they are equal just if SQL takes them for the same.

NaN and timestamps become texts, an interval becomes its length, and a list or a struct becomes a tuple.
"""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
from psycopg.abc import Buffer
from psycopg.adapt import Loader

NAN = "NaN"
DAYS_IN = {"year": 360, "mon": 30, "day": 1}
Row = tuple[Any, ...]


def rows_from_arrow(table: pa.Table) -> list[Row]:
    return list(zip(*map(values_from_arrow, table.columns), strict=True))


def values_from_arrow(column: pa.ChunkedArray) -> Sequence[Any]:
    """Python has no nanoseconds. Where they are not expected, a cast fails rather than dropping any."""
    kind = column.type
    if pa.types.is_timestamp(kind):
        texts = column.cast(pa.timestamp("ns")).cast(pa.string()).to_pylist()
        return [text and text + ("Z" if kind.tz else "") for text in texts]
    if pa.types.is_time(kind):
        column = column.cast(pa.time64("us"))
    elif pa.types.is_duration(kind):
        column = column.cast(pa.duration("us"))
    values: list[Any] = column.to_pylist()
    if pa.types.is_floating(kind) or pa.types.is_nested(kind) or pa.types.is_interval(kind):
        return list(map(canonical, values))
    return values


def canonical(value: Any) -> Any:
    match value:
        case float():
            return NAN if math.isnan(value) else value
        case datetime():
            in_utc = value.astimezone(UTC) if value.tzinfo else value
            return f"{in_utc:%Y-%m-%d %H:%M:%S.%f}000" + ("Z" if value.tzinfo else "")
        case pa.MonthDayNano():
            return timedelta(days=value.months * DAYS_IN["mon"] + value.days, microseconds=value.nanoseconds // 1000)
        case list():
            return tuple(map(canonical, value))
        case dict():
            return tuple(map(canonical, value.values()))
        case _:
            return value


class IntervalLoader(Loader):
    """For PostgreSQL's `1 year -2 days +03:04:05.6`. The driver's own would count twelve months as 365 days."""

    def load(self, data: Buffer) -> timedelta:
        text = bytes(data).decode()
        length = timedelta(sum(int(count) * DAYS_IN[unit] for count, unit in re.findall(r"(\S+) (year|mon|day)", text)))
        if clock := re.search(r"(-?)(\d+):(\d+):(\S+)", text):
            rest = timedelta(hours=int(clock[2]), minutes=int(clock[3]), seconds=float(clock[4]))
            length += -rest if clock[1] else rest
        return length
