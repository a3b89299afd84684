"""Writes ibis's expressions as Alula's SQL. What is not here is written as for DuckDB."""

import math
import string
from itertools import takewhile
from typing import Any

import ibis.expr.datatypes as dt
import ibis.expr.operations as ops
import sqlglot
from ibis.backends.sql.compilers.base import ALL_OPERATIONS, NULL, STAR
from ibis.backends.sql.compilers.duckdb import DuckDBCompiler
from ibis.backends.sql.rewrites import lower_sample
from ibis.common.exceptions import UnsupportedOperationError
from ibis.expr.rewrites import lower_stringslice
from sqlglot import exp

from alula._ibis.types import SqlTypes
from alula._sqlglot import Alula

# A piece of sqlglot's tree. ibis adds operators and passes plain values, which its annotations do not show.
Sql = Any
# Alula gives these an unsigned type, which would make a decimal of the 1 that ibis subtracts.
RANKS = (ops.DenseRank, ops.MinRank, ops.NTile, ops.RowNumber)
POSITIONS = (ops.ArrayPosition, ops.FindInSet, ops.MapLength)


class Compiler(DuckDBCompiler):  # type: ignore[misc]
    __slots__ = ()

    dialect = Alula
    type_mapper = SqlTypes

    LOWERED_OPS = {ops.Sample: lower_sample(supported_methods=()), ops.StringSlice: lower_stringslice}
    UNSUPPORTED_OPS = (
        *(op for op in ALL_OPERATIONS if op.__module__ == ops.geospatial.__name__),
        ops.Hash,
        ops.Kurtosis,
        ops.RowID,
    )
    SIMPLE_OPS = {
        ops.ArrayLength: "len",
        ops.DateFromYMD: "make_date",
        ops.ExtractDay: "day",
        ops.ExtractDayOfYear: "dayofyear",
        ops.ExtractHour: "hour",
        ops.ExtractMinute: "minute",
        ops.ExtractMonth: "month",
        ops.ExtractQuarter: "quarter",
        ops.ExtractSecond: "second",
        ops.ExtractWeekOfYear: "week",
        ops.ExtractYear: "year",
        ops.Log10: "log10",
        ops.RegexSearch: "regexp_matches",
        ops.StringToTimestamp: "strptime",
        ops.Unnest: "unnest",
    }

    # Values and types

    def visit_NonNullLiteral(self, op: ops.Literal, *, value: Any, dtype: dt.DataType) -> Sql:
        if dtype.is_floating() and math.isfinite(value):
            # Without an exponent, the literal would be a decimal.
            digits = repr(float(value))
            number = exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)
            return exp.paren(number) if digits.startswith("-") else number
        if dtype.is_decimal() and not value.is_finite():
            raise UnsupportedOperationError("a decimal cannot be infinite or NaN")
        if dtype.is_decimal():
            return self.cast(format(value, "f"), dtype)
        if dtype.is_binary():
            return exp.HexString(this=value.hex())
        if dtype.is_interval():
            return self._make_interval(value, dtype.unit)
        if dtype.is_date() or dtype.is_time() or dtype.is_timestamp():
            return self.cast(value.isoformat(), dtype)
        if dtype.is_json() or dtype.is_uuid():
            return exp.convert(str(value))
        if dtype.is_array():
            return self.cast(self.visit_DefaultLiteral(op, value=value, dtype=dtype), dtype)
        if dtype.is_struct():
            fields = [self._literal(value[name], kind) for name, kind in dtype.items()]
            return self.visit_StructColumn(op, names=dtype.names, values=fields)
        return None

    def _literal(self, value: Any, dtype: dt.DataType) -> Sql:
        return self.visit_Literal(ops.Literal(value, dtype), value=value, dtype=dtype)

    def cast(self, arg: Sql, to: dt.DataType) -> Sql:
        if to.is_null() or (to.is_array() and to.value_type.is_null()):
            return arg
        return super().cast(arg, to)

    def visit_node(self, op: ops.Node, **arguments: Sql) -> Sql:
        written = super().visit_node(op, **arguments)
        is_rank = isinstance(op, ops.WindowFunction) and isinstance(op.func, RANKS)
        return self.cast(written, dt.int64) if is_rank or isinstance(op, POSITIONS) else written

    def visit_Cast(self, op: ops.Cast, *, arg: Sql, to: dt.DataType) -> Sql:
        source = op.arg.dtype
        if to.is_interval() and source.is_integer():
            return self._make_interval(arg, to.unit)
        if to.is_timestamp() and source.is_numeric():
            arg = self.f.to_timestamp(arg)
        return self.cast(arg, to)

    # Operators

    def visit_Divide(self, op: ops.Divide, *, left: Sql, right: Sql) -> Sql:
        return exp.Div(this=self.cast(left, dt.float64), expression=self._add_parens(right), typed=True)

    def visit_FloorDivide(self, op: ops.FloorDivide, *, left: Sql, right: Sql) -> Sql:
        return self.cast(self.f.floor(self.visit_Divide(op, left=left, right=right)), op.dtype)

    def visit_Power(self, op: ops.Power, *, left: Sql, right: Sql) -> Sql:
        return self.f.power(self.cast(left, dt.float64), right)

    def visit_Xor(self, op: ops.Xor, *, left: Sql, right: Sql) -> Sql:
        return exp.NEQ(this=exp.paren(left), expression=exp.paren(right))

    def visit_Negate(self, op: ops.Negate, *, arg: Sql) -> Sql:
        if isinstance(arg, exp.Interval):
            # A window's bound has to be a literal.
            text = arg.this.name
            return exp.Interval(this=exp.convert(text[1:] if text.startswith("-") else f"-{text}"))
        return super().visit_Negate(op, arg=arg)

    # Text

    def visit_Strip(self, op: ops.Strip, *, arg: Sql) -> Sql:
        return self.f.btrim(arg, string.whitespace)

    def visit_RegexReplace(self, op: ops.RegexReplace, *, arg: Sql, pattern: Sql, replacement: Sql) -> Sql:
        # ibis refers to a group as `\1`. To Alula, `$1` would be one too.
        return self.f.regexp_replace(arg, pattern, self.f.replace(replacement, "$", "$$"), "g")

    def visit_HexDigest(self, op: ops.HexDigest, *, arg: Sql, how: str) -> Sql:
        return self.f.encode(self.f.digest(arg, how), "hex")

    def visit_HashBytes(self, op: ops.HashBytes, *, arg: Sql, how: str) -> Sql:
        return self.f.digest(arg, how)

    # Dates and times

    def _make_interval(self, arg: Sql, unit: Any) -> Sql:
        count, name = (3, "months") if unit.singular == "quarter" else (1, unit.plural)
        if isinstance(arg, exp.Expression) and arg.is_int:
            arg = arg.to_py()
        if isinstance(arg, int):
            return exp.Interval(this=exp.convert(f"{arg * count} {name}"))
        return exp.paren(self.binop(exp.Mul, arg, exp.Interval(this=exp.convert(f"{count} {name}"))))

    def visit_IntervalFromInteger(self, op: ops.IntervalFromInteger, *, arg: Sql, unit: Any) -> Sql:
        return self._make_interval(arg, unit)

    def visit_StringToDate(self, op: ops.StringToDate, *, arg: Sql, format_str: Sql) -> Sql:
        return self.cast(self.f.strptime(arg, format_str), dt.date)

    def visit_StringToTime(self, op: ops.StringToTime, *, arg: Sql, format_str: Sql) -> Sql:
        return self.cast(self.f.strptime(arg, format_str), dt.time)

    def visit_Strftime(self, op: ops.Strftime, *, arg: Sql, format_str: Sql) -> Sql:
        return self.f.strftime(arg, format_str)

    def visit_ExtractMillisecond(self, op: ops.ExtractMillisecond, *, arg: Sql) -> Sql:
        return self.f.mod(self.f.millisecond(arg), 1000)

    def visit_ExtractMicrosecond(self, op: ops.ExtractMicrosecond, *, arg: Sql) -> Sql:
        return self.f.mod(self.f.microsecond(arg), 1_000_000)

    def visit_ExtractEpochSeconds(self, op: ops.ExtractEpochSeconds, *, arg: Sql) -> Sql:
        return self.cast(self.f.floor(self.f.epoch(arg)), dt.int64)

    def visit_TimestampTruncate(self, op: ops.Value, *, arg: Sql, unit: Any) -> Sql:
        return arg if unit.singular == "nanosecond" else self.cast(self.f.date_trunc(unit.singular, arg), op.dtype)

    def visit_TimestampFromUNIX(self, op: ops.TimestampFromUNIX, *, arg: Sql, unit: Any) -> Sql:
        functions = {"s": "to_timestamp", "ms": "to_timestamp_millis", "us": "to_timestamp_micros"}
        return self.cast(self.f[functions.get(unit.short, "to_timestamp_nanos")](arg), op.dtype)

    def visit_TimestampFromYMDHMS(self, op: ops.TimestampFromYMDHMS, **parts: Sql) -> Sql:
        order = ("year", "month", "day", "hours", "minutes", "seconds")
        local = self.f.make_timestamp(*(parts[name] for name in order))
        return local if op.dtype.timezone is None else self.f.timezone(op.dtype.timezone, local)

    def visit_TimestampDelta(self, op: ops.Value, *, part: Sql, left: Sql, right: Sql) -> Sql:
        if op.left.dtype.is_time():
            left, right = (self.binop(exp.Add, self.cast("1970-01-01", dt.date), time) for time in (left, right))
        return self.f.date_diff(part, right, left)

    visit_DateDelta = visit_TimeDelta = visit_TimestampDelta

    def visit_DateDiff(self, op: ops.DateDiff, *, left: Sql, right: Sql) -> Sql:
        return self.f.to_days(self.f.date_diff("day", right, left))

    def visit_TimestampBucket(self, op: ops.TimestampBucket, *, arg: Sql, interval: Sql, offset: Sql) -> Sql:
        origin = self.cast("1970-01-01", op.arg.dtype)
        if offset is not None:
            origin = self.binop(exp.Add, origin, offset)
        return self.cast(self.f.time_bucket(interval, arg, origin), op.arg.dtype)

    # Aggregates

    def visit_Quantile(self, op: ops.Reduction, *, arg: Sql, quantile: Sql, where: Sql) -> Sql:
        quantile = _bare(quantile)
        if not op.arg.dtype.is_numeric():
            return self.agg.quantile_disc(arg, quantile, where=where)
        return self.agg.quantile_cont(self.cast(arg, dt.float64), quantile, where=where)

    def visit_ApproxMultiQuantile(self, op: ops.ApproxMultiQuantile, *, arg: Sql, quantile: Sql, where: Sql) -> Sql:
        return self.visit_ApproxQuantile(op, arg=arg, quantile=_bare(quantile), where=where)

    def visit_GroupConcat(self, op: ops.GroupConcat, *, arg: Sql, sep: Sql, where: Sql, order_by: Sql) -> Sql:
        return self.agg.string_agg(self.cast(arg, dt.string), sep, where=where, order_by=order_by)

    # Lists and maps

    def visit_ArrayDistinct(self, op: ops.ArrayDistinct, *, arg: Sql) -> Sql:
        return self.f.array_distinct(arg)

    def visit_ArrayUnion(self, op: ops.ArrayUnion, *, left: Sql, right: Sql) -> Sql:
        return self.f.array_distinct(self.f.array_concat(left, right))

    def visit_ArrayRepeat(self, op: ops.ArrayRepeat, *, arg: Sql, times: Sql) -> Sql:
        return self.if_(arg.is_(NULL), NULL, self.f.flatten(self.f.array_repeat(arg, times)))

    def visit_ArraySort(self, op: ops.ArraySort, *, arg: Sql) -> Sql:
        return self.f.array_sort(arg, "ASC", "NULLS LAST")

    def visit_ArrayAny(self, op: ops.ArrayAny, *, arg: Sql) -> Sql:
        return self.f.list_aggregate(arg, "bool_or")

    def visit_ArrayAll(self, op: ops.ArrayAll, *, arg: Sql) -> Sql:
        return self.f.list_aggregate(arg, "bool_and")

    def visit_ArraySum(self, op: ops.ArraySum, *, arg: Sql) -> Sql:
        # `list_sum` gives a float.
        return self.f.list_aggregate(arg, "sum")

    def visit_ArrayMode(self, op: ops.ArrayMode, *, arg: Sql) -> Sql:
        return self.f.list_aggregate(arg, "mode")

    def visit_ArrayZip(self, op: ops.ArrayZip, *, arg: Sql) -> Sql:
        any_is_null = sqlglot.or_(*(items.is_(NULL) for items in arg))
        # Alula names the fields 1, 2 and so on.
        row = sqlglot.to_identifier("zipped", quoted=True)
        fields = [self.f.struct_extract(row, str(number)) for number in range(1, len(arg) + 1)]
        renamed = self.visit_StructColumn(op, names=op.dtype.value_type.names, values=fields)
        return self.if_(any_is_null, NULL, self._transform(self.f.arrays_zip(*arg), row, renamed))

    def _transform(self, items: Sql, item: Sql, body: Sql) -> Sql:
        return self.f.list_transform(items, exp.Lambda(this=body, expressions=[item]))

    def visit_ArrayStringJoin(self, op: ops.ArrayStringJoin, *, arg: Sql, sep: Sql) -> Sql:
        return self.if_(self.f.len(arg) > 0, self.f.array_to_string(arg, sep), NULL)

    def visit_IntegerRange(self, op: ops.Value, *, start: Sql, stop: Sql, step: Sql) -> Sql:
        zero = self._literal(0, op.step.dtype)
        items = self.cast(self.f.range(start, stop, step), op.dtype)
        return self.if_(self.binop(exp.EQ, step, zero), self.cast(self.f.array(), op.dtype), items)

    visit_TimestampRange = visit_IntegerRange

    def visit_MapGet(self, op: ops.MapGet, *, arg: Sql, key: Sql, default: Sql) -> Sql:
        return self.if_(arg.is_(NULL), NULL, self.f.coalesce(self.f.map_extract_value(arg, key), default))

    def visit_MapMerge(self, op: ops.MapMerge, *, left: Sql, right: Sql) -> Sql:
        key = sqlglot.to_identifier("merged_key", quoted=True)
        keys = self.f.array_distinct(self.f.array_concat(self.f.map_keys(left), self.f.map_keys(right)))
        value = self.if_(
            self.f.map_contains(right, key), self.f.map_extract_value(right, key), self.f.map_extract_value(left, key)
        )
        merged = self.f.anon.map(keys, self._transform(keys, key, value))
        return self.if_(sqlglot.or_(left.is_(NULL), right.is_(NULL)), NULL, merged)

    def visit_ToJSONMap(self, op: ops.ToJSONMap, *, arg: Sql) -> Sql:
        key = sqlglot.to_identifier("json_key", quoted=True)
        keys = self.f.json_keys(arg)
        values = self._transform(keys, key, self.f.json_extract(arg, self.f.concat("$.", self.f.to_json(key))))
        return self.if_(self.f.json_type(arg).eq("OBJECT"), self.f.anon.map(keys, values), NULL)

    def visit_MapContains(self, op: ops.MapContains, *, arg: Sql, key: Sql) -> Sql:
        return self.f.map_contains(arg, key)

    # Tables

    def visit_Select(self, op: Any, *, sort_keys: Sql, **clauses: Sql) -> Sql:
        if op.distinct and op.selections:
            # Distinct rows have no order by a column that is not selected.
            selected = {
                column.name for value in clauses["selections"].values() for column in value.find_all(exp.Column)
            }
            sort_keys = list(
                takewhile(lambda key: all(c.name in selected for c in key.find_all(exp.Column)), sort_keys)
            )
        return super().visit_Select(op, sort_keys=sort_keys, **clauses)

    def visit_TableUnnest(
        self, op: ops.TableUnnest, *, parent: Sql, column: Sql, column_name: str, offset: str | None, keep_empty: bool
    ) -> Sql:
        unnested = f"{parent.alias_or_name}_unnested"
        item, position = (sqlglot.column(name, unnested, quoted=True) for name in ("item", "position"))
        table = parent.alias_or_name
        selections: dict[str, Sql] = {name: sqlglot.column(name, table, quoted=True) for name in op.parent.schema}
        selections[column_name] = item
        if offset is not None:
            selections[offset] = position - 1
        alias = exp.TableAlias(this=item.args["table"].copy(), columns=[item.this.copy()])
        items = exp.Unnest(expressions=[column], alias=alias, offset=position.this.copy())
        query = sqlglot.select(*self._cleanup_names(selections)).from_(parent)
        return query.join(items, on=exp.true(), join_type="LEFT" if keep_empty else "INNER")

    def visit_SQLQueryResult(self, op: ops.SQLQueryResult, *, query: str, schema: Any, source: Any) -> Sql:
        """The user's query is passed on as text. Only a semicolon at its end is taken off."""
        tokens = Alula().tokenize(query)
        while tokens and tokens[-1].token_type == sqlglot.TokenType.SEMICOLON:
            query = query[: tokens.pop().start]
        # The line ends, in case the query ends in a comment.
        written = exp.Subquery(this=exp.Var(this=f"{query}\n"))
        return sqlglot.select(STAR).from_(written.as_("query", quoted=True)).subquery(copy=False)


def _bare(fractions: Sql) -> Sql:
    """A quantile takes a list only as a literal, without a cast."""
    return fractions.this if isinstance(fractions, exp.Cast) else fractions
