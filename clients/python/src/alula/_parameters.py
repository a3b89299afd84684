"""Turns rows of Python values into the Arrow table that is bound to a statement.

PyArrow's own inference takes a column's type from its first values. So it would drop the time of a datetime that
follows a date, and take a naive datetime that follows an aware one for UTC.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import accumulate
from typing import Any
from uuid import UUID

import pyarrow as pa


@dataclass(frozen=True)
class MapValue:
    """A mapping that is bound as a map. A plain one is bound as a struct."""

    entries: Mapping[Any, Any]


def parameter_table(rows: Sequence[Sequence[Any]]) -> pa.Table:
    if any(isinstance(row, Mapping) for row in rows):
        raise TypeError("parameters go by position, as ? or $1")
    columns = [_array(values) for values in zip(*rows, strict=True)]
    return pa.table(columns, names=[str(position) for position in range(len(columns))])


def _array(values: Sequence[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}

    def any_is(*classes: type) -> bool:
        return any(issubclass(kind, classes) for kind in kinds)

    def all_are(*classes: type) -> bool:
        return bool(kinds) and all(issubclass(kind, classes) for kind in kinds)

    if all_are(list, tuple):
        return _lists(values)
    if all_are(Mapping):
        return _structs(values)
    if all_are(MapValue):
        return _maps(values)
    if all_are(date) and any_is(datetime):
        return _timestamps(values)
    if any_is(time) and any(isinstance(value, time) and value.tzinfo for value in values):
        raise ValueError("a time of day cannot have a zone")
    if any_is(UUID):
        return pa.array([str(value) if isinstance(value, UUID) else value for value in values])
    if any_is(Decimal) and (any_is(float) or any(isinstance(v, Decimal) and not v.is_finite() for v in values)):
        return pa.array([None if value is None else float(value) for value in values])
    try:
        return pa.array(values)
    except OverflowError:
        # An integer of more than 64 bits.
        return pa.array([None if value is None else Decimal(value) for value in values])


def _nulls(values: Sequence[Any]) -> pa.Array:
    return pa.array([value is None for value in values])


def _lists(values: Sequence[Any]) -> pa.Array:
    offsets = pa.array(accumulate((len(value or ()) for value in values), initial=0), pa.int32())
    items = _array([item for value in values for item in value or ()])
    return pa.ListArray.from_arrays(offsets, items, mask=_nulls(values))


def _structs(values: Sequence[Any]) -> pa.Array:
    names = list(dict.fromkeys(name for value in values for name in value or ()))
    fields = [_array([None if value is None else value.get(name) for value in values]) for name in names]
    return pa.StructArray.from_arrays(fields, names, mask=_nulls(values))


def _maps(values: Sequence[MapValue | None]) -> pa.Array:
    keys = _lists([None if value is None else list(value.entries) for value in values])
    items = _lists([None if value is None else list(value.entries.values()) for value in values])
    # Where all maps are empty the keys have no type, which Arrow refuses.
    flat_keys = keys.values if len(keys.values) else pa.array([], pa.string())
    return pa.MapArray.from_arrays(keys.offsets, flat_keys, items.values, mask=_nulls(values))


def _timestamps(values: Sequence[Any]) -> pa.Array:
    moments = [datetime.combine(value, time()) if type(value) is date else value for value in values]
    aware = {moment.tzinfo is not None for moment in moments if moment is not None}
    if len(aware) > 1:
        raise ValueError("one parameter has datetimes both with and without a zone")
    return pa.array(moments, pa.timestamp("us", UTC if True in aware else None))
