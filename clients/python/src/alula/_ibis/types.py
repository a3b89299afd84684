"""Converts between ibis's types and Alula's, and brings a result to the types that ibis has promised."""

from typing import Any

import ibis
import ibis.expr.datatypes as dt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from ibis.backends.sql.datatypes import SqlglotType
from ibis.formats.pandas import PandasData
from ibis.formats.pyarrow import PyArrowType
from sqlglot import exp

from alula._results import python_values
from alula._sqlglot import Alula


class SqlTypes(SqlglotType):  # type: ignore[misc]
    dialect = Alula
    default_decimal_precision = 38
    default_decimal_scale = 9
    # As in ibis's own results. Nanoseconds, Alula's default, would not reach all of Python's years.
    default_temporal_scale = 6

    @classmethod
    def from_ibis(cls, dtype: dt.DataType) -> Any:
        if dtype.is_string() or dtype.is_uuid() or dtype.is_inet() or dtype.is_macaddr():
            return exp.DataType(this=exp.DataType.Type.VARCHAR)
        if dtype.is_interval():
            return exp.DataType(this=exp.DataType.Type.INTERVAL)
        if dtype.is_timestamp() and dtype.scale is None:
            dtype = dtype.copy(scale=cls.default_temporal_scale)
        return super().from_ibis(dtype)


class _ArrowTypes(PyArrowType):  # type: ignore[misc]
    @classmethod
    def to_ibis(cls, typ: pa.DataType, nullable: bool = True) -> dt.DataType:
        if pa.types.is_interval(typ):
            # In ibis an interval has a single unit.
            return dt.Interval("us", nullable=nullable)
        if pa.types.is_fixed_size_binary(typ):
            return dt.Binary(nullable=nullable)
        if isinstance(typ, pa.BaseExtensionType):
            return cls.to_ibis(typ.storage_type, nullable)
        if pa.types.is_map(typ):
            # Arrow marks keys as never NULL, and ibis's own `map<k, v>` does not.
            return dt.Map(cls.to_ibis(typ.key_type), cls.to_ibis(typ.item_type), nullable=nullable)
        return super().to_ibis(typ, nullable)


def ibis_schema(schema: pa.Schema) -> ibis.Schema:
    return ibis.Schema({field.name: _ArrowTypes.to_ibis(field.type, field.nullable) for field in schema})


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The server's types may be wider than ibis's. A value that does not fit the narrower type is an error."""
    columns = [_cast(column, field.type) for column, field in zip(batch.columns, schema, strict=True)]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _cast(column: pa.Array, target: pa.DataType) -> pa.Array:
    if column.type == target:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), target)
    if _has_interval(column.type):
        return pa.array(python_values(column), target)
    if pa.types.is_decimal(column.type) and pa.types.is_decimal(target) and target.scale < column.type.scale:
        wide = column.cast(pa.decimal256(76, column.type.scale))
        column = pc.round(wide, target.scale, round_mode="half_towards_infinity")
    options = pc.CastOptions(target, allow_time_truncate=True, allow_float_truncate=pa.types.is_floating(target))
    return pc.cast(column, options=options)


def _has_interval(kind: pa.DataType) -> bool:
    return pa.types.is_interval(kind) or any(_has_interval(kind.field(i).type) for i in range(kind.num_fields))


def data_frame(table: pa.Table, schema: ibis.Schema) -> pd.DataFrame:
    columns = {name: _series(column) for name, column in zip(schema.names, table.columns, strict=True)}
    return PandasData.convert_table(pd.DataFrame(columns), schema)


def _series(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_interval(column.type):
        return _cast(column.combine_chunks(), pa.duration("us")).to_pandas()
    if pa.types.is_nested(column.type):
        # NumPy would make floats of a list's integers if one is NULL.
        return pd.Series([value for chunk in column.chunks for value in python_values(chunk)], dtype=object)
    return column.to_pandas()
