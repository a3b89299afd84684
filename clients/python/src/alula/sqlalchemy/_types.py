"""SQLAlchemy's types for Arrow's, and how values of each are bound, read and written as literals."""

import json
import math
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from sqlalchemy import literal_column, types
from sqlalchemy.engine import Dialect
from sqlalchemy.sql import operators
from sqlalchemy.sql.sqltypes import _AbstractInterval
from sqlalchemy.sql.type_api import NativeForEmulated, to_instance

from alula._parameters import MapValue
from alula._quoting import quote_text

if TYPE_CHECKING:
    AnyType = types.TypeEngine[Any]
    Numeric = types.Numeric[Any]
    Float = types.Float[Any]
    Array = types.ARRAY[Any]
    Comparator = types.Indexable.Comparator[Any]
else:
    # SQLAlchemy 1.4, which Superset needs, has no generic types.
    AnyType, Numeric, Float, Array = types.TypeEngine, types.Numeric, types.Float, types.ARRAY
    Comparator = types.Indexable.Comparator

Processor = Callable[[Any], Any]


class TINYINT(types.Integer):
    """An integer of 8 bits."""

    __visit_name__ = "TINYINT"


class STRUCT(types.Indexable, AnyType):
    """Named fields, as in `STRUCT({"x": Integer})`. A value is a dict, and `column["x"]` is a field."""

    __visit_name__ = "STRUCT"
    hashable = False

    def __init__(self, fields: Mapping[str, AnyType | type[AnyType]]) -> None:
        # Pairs, since the type is a part of each statement's key in SQLAlchemy's cache.
        self.fields = tuple((name, to_instance(kind)) for name, kind in dict(fields).items())

    class comparator_factory(Comparator):
        def _setup_getitem(self, index: Any) -> Any:
            assert isinstance(self.type, STRUCT)
            return operators.getitem, literal_column(text_literal(index)), dict(self.type.fields)[index]

    @property
    def python_type(self) -> type:
        return dict

    def bind_processor(self, dialect: Dialect) -> Processor:
        return self._by_field(lambda kind: kind.dialect_impl(dialect).bind_processor(dialect))

    def result_processor(self, dialect: Dialect, coltype: object) -> Processor:
        return self._by_field(lambda kind: kind.dialect_impl(dialect).result_processor(dialect, None))

    def _by_field(self, processor_of: Callable[[AnyType], Processor | None]) -> Processor:
        processors = {name: _unless_null(processor_of(kind)) for name, kind in self.fields}
        return _unless_null(lambda struct: {name: processors.get(name, _same)(struct[name]) for name in struct})


class MAP(types.Indexable, AnyType):
    """Keys and values, as in `MAP(String, Integer)`. A value is a dict, and `column[key]` is that key's value."""

    __visit_name__ = "MAP"
    hashable = False

    def __init__(self, key_type: AnyType | type[AnyType], value_type: AnyType | type[AnyType]) -> None:
        self.key_type = to_instance(key_type)
        self.value_type = to_instance(value_type)

    class comparator_factory(Comparator):
        def _setup_getitem(self, index: Any) -> Any:
            assert isinstance(self.type, MAP)
            return operators.getitem, index, self.type.value_type

    @property
    def python_type(self) -> type:
        return dict

    def bind_processor(self, dialect: Dialect) -> Processor:
        process = _unless_null(self.value_type.dialect_impl(dialect).bind_processor(dialect))
        return _unless_null(lambda entries: MapValue({key: process(value) for key, value in dict(entries).items()}))

    def result_processor(self, dialect: Dialect, coltype: object) -> Processor | None:
        process = self.value_type.dialect_impl(dialect).result_processor(dialect, None)
        if process is None:
            return None
        return _unless_null(lambda entries: {key: process(value) for key, value in dict(entries).items()})


class _Array(Array):
    def bind_processor(self, dialect: Dialect) -> Processor:
        return self._by_item(self.item_type.dialect_impl(dialect).bind_processor(dialect), list)

    def result_processor(self, dialect: Dialect, coltype: object) -> Processor:
        process = self.item_type.dialect_impl(dialect).result_processor(dialect, None)
        return self._by_item(process, tuple if self.as_tuple else list)

    def literal_processor(self, dialect: Dialect) -> Processor | None:
        literal = self.item_type.dialect_impl(dialect).literal_processor(dialect)
        if literal is None:
            return None
        return self._by_item(literal, lambda items: f"[{', '.join(item or 'NULL' for item in items)}]")

    def _by_item(self, process: Processor | None, collect: Processor) -> Processor:
        for _ in range(self.dimensions or 1):
            process = _each_item(_unless_null(process), collect)
        return _unless_null(process)


class _Number:
    """A decimal can come back as a float, as from a division, and the other way round."""

    asdecimal: bool
    _effective_decimal_return_scale: Any

    def bind_processor(self, dialect: Dialect) -> None:
        return None

    def literal_processor(self, dialect: Dialect) -> Processor:
        return _number_literal

    def result_processor(self, dialect: Dialect, coltype: Any) -> Processor | None:
        if coltype is not None and (pa.types.is_decimal if self.asdecimal else pa.types.is_floating)(coltype):
            return None
        if not self.asdecimal:
            return _unless_null(float)
        scale = self._effective_decimal_return_scale
        return _unless_null(lambda value: Decimal(f"{value:.{scale}f}" if isinstance(value, float) else value))


class _Decimal(_Number, Numeric):
    pass


class _Float(_Number, Float):
    pass


class _DateTime(types.DateTime):
    def literal_processor(self, dialect: Dialect) -> Processor:
        return moment_literal


class _Date(types.Date):
    def bind_processor(self, dialect: Dialect) -> Processor:
        return lambda value: value.date() if isinstance(value, datetime) else value

    def literal_processor(self, dialect: Dialect) -> Processor:
        return lambda value: moment_literal(self.bind_processor(dialect)(value))


class _Time(types.Time):
    def literal_processor(self, dialect: Dialect) -> Processor:
        return moment_literal


class _Binary(types.LargeBinary):
    def literal_processor(self, dialect: Dialect) -> Processor:
        return lambda value: f"X'{bytes(value).hex()}'"


class _Text(types.String):
    def literal_processor(self, dialect: Dialect) -> Processor:
        return text_literal


class INTERVAL(NativeForEmulated, _AbstractInterval):
    """Takes the place of SQLAlchemy's `Interval`, which would bind a timedelta as a time since 1970."""

    __visit_name__ = "INTERVAL"

    @classmethod
    def adapt_emulated_to_native(cls, impl: Any, **_: Any) -> "INTERVAL":
        return cls()

    @property
    def _type_affinity(self) -> type[types.Interval]:
        return types.Interval

    @property
    def python_type(self) -> type:
        return timedelta

    def literal_processor(self, dialect: Dialect) -> Processor:
        return lambda span: f"INTERVAL '{span.days:d} days {span.seconds:d}.{span.microseconds:06d} seconds'"


class _JSONPath(types.JSON.JSONPathType):
    def bind_processor(self, dialect: Dialect) -> Processor:
        return _json_path

    def literal_processor(self, dialect: Dialect) -> Processor:
        return lambda steps: text_literal(_json_path(steps))


class _JSONIndex(types.JSON.JSONIndexType):
    def bind_processor(self, dialect: Dialect) -> Processor:
        return lambda step: _json_path([step])

    def literal_processor(self, dialect: Dialect) -> Processor:
        return lambda step: text_literal(_json_path([step]))


# The class that handles the values of each of SQLAlchemy's types.
IMPLEMENTATIONS: dict[type[AnyType], type[AnyType]] = {
    types.ARRAY: _Array,
    types.Date: _Date,
    types.DateTime: _DateTime,
    types.Enum: types.Enum,
    types.Float: _Float,
    types.Interval: INTERVAL,
    types.JSON.JSONIndexType: _JSONIndex,
    types.JSON.JSONPathType: _JSONPath,
    types.Numeric: _Decimal,
    types.String: _Text,
    types.Time: _Time,
    types._Binary: _Binary,
}

# An unsigned integer is given the next wider type, as it is when Alula stores it.
_PLAIN_TYPES: dict[int, Any] = {
    kind.id: constructor
    for constructor, kinds in [
        (types.BOOLEAN, [pa.bool_()]),
        (TINYINT, [pa.int8()]),
        (types.SMALLINT, [pa.int16(), pa.uint8()]),
        (types.INTEGER, [pa.int32(), pa.uint16()]),
        (types.BIGINT, [pa.int64(), pa.uint32()]),
        (lambda: types.DECIMAL(20, 0), [pa.uint64()]),
        (types.REAL, [pa.float32()]),
        (getattr(types, "DOUBLE", types.FLOAT), [pa.float64()]),
        (types.VARCHAR, [pa.string(), pa.large_string()]),
        (types.VARBINARY, [pa.binary(), pa.large_binary(), pa.binary(16)]),
        (types.DATE, [pa.date32(), pa.date64()]),
        (types.TIME, [pa.time32("s"), pa.time64("us")]),
        (INTERVAL, [pa.duration("s"), pa.month_day_nano_interval()]),
    ]
    for kind in kinds
}


def reflected_type(kind: pa.DataType) -> AnyType:
    if isinstance(kind, pa.BaseExtensionType):
        return reflected_type(kind.storage_type)
    if pa.types.is_decimal(kind):
        return types.DECIMAL(kind.precision, kind.scale)
    if pa.types.is_timestamp(kind):
        return types.TIMESTAMP(timezone=kind.tz is not None)
    if pa.types.is_struct(kind):
        return STRUCT({field.name: reflected_type(field.type) for field in kind})
    if pa.types.is_map(kind):
        return MAP(reflected_type(kind.key_type), reflected_type(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        item = reflected_type(kind.value_type)
        if isinstance(item, types.ARRAY):
            return types.ARRAY(item.item_type, dimensions=(item.dimensions or 1) + 1)
        return types.ARRAY(item, dimensions=1)
    constructor: Callable[[], AnyType] = _PLAIN_TYPES.get(kind.id, types.NullType)
    return constructor()


def text_literal(text: str) -> str:
    """SQLAlchemy takes `%(name)s` or `__[…]` for a placeholder even within quotes, so those are cut in two."""
    literal = quote_text(text)
    cut = literal.replace("%(", "%' || '(").replace("__[", "__' || '[")
    return literal if cut == literal else f"({cut})"


def moment_literal(value: date | time) -> str:
    if isinstance(value, datetime):
        return f"{'TIMESTAMPTZ' if value.tzinfo else 'TIMESTAMP'} '{value.isoformat(' ')}'"
    return f"{'DATE' if isinstance(value, date) else 'TIME'} '{value.isoformat()}'"


def _number_literal(value: float | Decimal) -> str:
    if not math.isfinite(value):
        return f"CAST('{float(value)}' AS DOUBLE)"
    if isinstance(value, float):
        # Without an exponent, the literal would be a decimal.
        digits = repr(float(value))
        return digits if "e" in digits else f"{digits}e0"
    return format(Decimal(value), "f")


def _json_path(steps: Any) -> str:
    parts = (f"[{step}]" if isinstance(step, int) else f".{json.dumps(step, ensure_ascii=False)}" for step in steps)
    return "$" + "".join(parts)


def _same(value: Any) -> Any:
    return value


def _unless_null(process: Processor | None) -> Processor:
    return _same if process is None else lambda value: None if value is None else process(value)


def _each_item(process: Processor, collect: Processor) -> Processor:
    return lambda items: collect(map(process, items))
