"""Turns Arrow's columns into values of Python's own types, the same whether or not pandas is installed."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import pyarrow as pa

# As in Alula's comparisons.
DAYS_IN_A_MONTH = 30

Conversion = Callable[[Any], Any]


def python_values(column: pa.Array) -> list[Any]:
    values: list[Any] = column.cast(_in_microseconds(column.type), safe=False).to_pylist()
    convert = _conversion(column.type)
    return values if convert is None else _each(convert, values)


def _in_microseconds(kind: pa.DataType) -> pa.DataType:
    """Python's datetime, time and timedelta hold no nanoseconds."""
    if pa.types.is_map(kind):
        return pa.map_(_in_microseconds(kind.key_type), _in_microseconds(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(_in_microseconds(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_in_microseconds(field.type)) for field in kind])
    if getattr(kind, "unit", None) != "ns":
        return kind
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")


def _conversion(kind: pa.DataType) -> Conversion | None:
    """Makes a timedelta of each interval and a dict of each map. None if the type has neither."""
    if pa.types.is_interval(kind):
        return _timedelta
    if pa.types.is_map(kind):
        return _map_conversion(kind)
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        if convert := _conversion(kind.value_type):
            return lambda items: _each(convert, items)
    elif pa.types.is_struct(kind):
        fields = {field.name: conversion for field in kind if (conversion := _conversion(field.type))}
        if fields:
            return lambda struct: struct | {name: _apply(fields[name], struct[name]) for name in fields}
    return None


def _map_conversion(kind: pa.MapType) -> Conversion:
    convert_key = _conversion(kind.key_type)
    convert_item = _conversion(kind.item_type)
    # A list or a struct cannot be the key of a dict, so such a map stays a list of pairs.
    collect: Conversion = list if pa.types.is_nested(kind.key_type) else dict
    return lambda entries: collect((_apply(convert_key, key), _apply(convert_item, item)) for key, item in entries)


def _timedelta(interval: pa.MonthDayNano) -> timedelta:
    days = interval.months * DAYS_IN_A_MONTH + interval.days
    return timedelta(days=days, microseconds=interval.nanoseconds // 1000)


def _apply(convert: Conversion | None, value: Any) -> Any:
    return value if convert is None or value is None else convert(value)


def _each(convert: Conversion, values: list[Any]) -> list[Any]:
    return [_apply(convert, value) for value in values]
