"""Arithmetic on integers and decimals that may overflow.

The oracles compute it without limits. Each node knows the type that Alula gives it, so PostgreSQL can also say whether
some value does not fit its type. Only then may Alula fail.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa

from harness.generator.datatypes import Type
from harness.generator.dialects import Dialect
from harness.generator.tree.expression import Expression
from harness.generator.tree.node import Context, InvalidTree, Node
from harness.generator.tree.query import Query
from harness.generator.tree.select import Item, Select

MOST_DIGITS = 38
INTEGER_NAMES = {8: "TINYINT", 16: "SMALLINT", 32: "INT", 64: "BIGINT"}


class Digits(NamedTuple):
    whole: int
    scale: int


def digits_of(kind: pa.DataType) -> Digits:
    if pa.types.is_decimal(kind):
        return Digits(kind.precision - kind.scale, kind.scale)
    if pa.types.is_floating(kind):
        raise InvalidTree
    return Digits({8: 3, 16: 5, 32: 10, 64: 20}[kind.bit_width], 0)


def decimal(whole: int, scale: int) -> pa.DataType:
    if scale > MOST_DIGITS:
        raise InvalidTree
    return pa.decimal128(min(whole + scale, MOST_DIGITS), scale)


def common_integer(left: pa.DataType, right: pa.DataType) -> pa.DataType | None:
    """The narrowest integer that holds both, if they are integers and there is one."""
    if not (pa.types.is_integer(left) and pa.types.is_integer(right)):
        return None
    if pa.types.is_signed_integer(left) == pa.types.is_signed_integer(right):
        return left if left.bit_width > right.bit_width else right
    bits = max(kind.bit_width * (1 if pa.types.is_signed_integer(kind) else 2) for kind in (left, right))
    return pa.type_for_alias(f"int{bits}") if bits <= 64 else None


def is_outside(value: str, kind: pa.DataType) -> str:
    if pa.types.is_decimal(kind):
        return f"abs({value}) >= 1e{digits_of(kind).whole}"
    least = -(2 ** (kind.bit_width - 1)) if pa.types.is_signed_integer(kind) else 0
    return f"{value} NOT BETWEEN {least} AND {least + 2**kind.bit_width - 1}"


@dataclass(eq=False)
class Number(Expression):
    """Its text needs no brackets around it."""

    def storage(self) -> pa.DataType:
        """Its type in Alula. Raises `InvalidTree` if Alula does not take such operands."""
        raise NotImplementedError

    def number(self, index: int) -> "Number":
        operand = self.operands[index]
        if not isinstance(operand, Number):
            raise InvalidTree
        return operand

    def texts(self, context: Context) -> list[str]:
        self.storage()
        return [operand.sql(context) for operand in self.operands]

    def overflows(self, context: Context) -> str:
        """A condition for PostgreSQL: this value, or one that it is computed from, does not fit its type."""
        below = [overflows(operand, context) for operand in self.operands]
        return " OR ".join([is_outside(self.sql(context), self.storage()), *below])

    def simpler(self) -> Iterator[Node]:
        return (node for node in self.walk()[1:] if isinstance(node, Number) and not isinstance(node, Quotient))


@dataclass(eq=False)
class Stored(Number):
    """A column or a literal, which is the template."""

    stored_as: pa.DataType = None

    def storage(self) -> pa.DataType:
        return self.stored_as

    def sql(self, context: Context) -> str:
        if context.is_postgres:
            return f"CAST({self.template} AS NUMERIC)"
        return f"({self.template})" if self.template.startswith("-") else self.template

    def overflows(self, context: Context) -> str:
        return "false"


def number_literal(value: int | Decimal) -> Stored:
    text = f"{Decimal(value):f}"
    whole, _, fraction = text.lstrip("-0").partition(".")
    storage = decimal(len(whole), len(fraction)) if fraction or not -(2**63) <= value < 2**64 else None
    return Stored(Type.EXACT, text, stored_as=storage or (pa.int64() if value < 2**63 else pa.uint64()))


@dataclass(eq=False)
class Operation(Number):
    """The template is +, - or *."""

    def storage(self) -> pa.DataType:
        types = [self.number(index).storage() for index in range(2)]
        if integer := common_integer(*types):
            return integer
        # A signed integer and the widest unsigned one both become decimals of that width.
        left, right = map(digits_of, [pa.uint64()] * 2 if all(map(pa.types.is_integer, types)) else types)
        if self.template == "*":
            return decimal(left.whole + right.whole + 1, left.scale + right.scale)
        return decimal(max(left.whole, right.whole) + 1, max(left.scale, right.scale))

    def sql(self, context: Context) -> str:
        left, right = self.texts(context)
        return f"({left} {self.template} {right})"


@dataclass(eq=False)
class Quotient(Number):
    """The template is / or %. It always stands in a `Guarded`, so the oracles may give NULL for a divisor of zero."""

    def storage(self) -> pa.DataType:
        types = [self.number(index).storage() for index in range(2)]
        if integer := common_integer(*types):
            return integer
        # Dividing a decimal gives a float.
        if self.template == "/" or all(map(pa.types.is_integer, types)):
            raise InvalidTree
        left, right = map(digits_of, types)
        return decimal(min(left.whole, right.whole), max(left.scale, right.scale))

    def sql(self, context: Context) -> str:
        left, right = self.texts(context)
        if context.dialect is Dialect.ALULA:
            return f"({left} {self.template} {right})"
        if self.template == "%":
            return f"({left} % nullif({right}, 0))"
        if context.is_postgres:
            return f"div({left}, nullif({right}, 0))"
        return f"(CAST({left} AS HUGEINT) // nullif(CAST({right} AS HUGEINT), 0))"

    def simpler(self) -> Iterator[Node]:
        return iter(())


@dataclass(eq=False)
class Guarded(Number):
    """Its template has a `{0}` for its operand, a quotient, and tests `{1}`, the divisor. It may be a condition."""

    def storage(self) -> pa.DataType:
        return self.number(0).storage()

    def sql(self, context: Context) -> str:
        return self.template.format(*self.texts(context), self.number(0).number(1).sql(context))

    def overflows(self, context: Context) -> str:
        return self.number(0).overflows(context)

    def simpler(self) -> Iterator[Node]:
        return super().simpler() if self.type is Type.EXACT else iter(())


@dataclass(eq=False)
class Signed(Number):
    """The template negates its operand, or takes its absolute value."""

    def storage(self) -> pa.DataType:
        if pa.types.is_unsigned_integer(self.number(0).storage()):
            raise InvalidTree
        return self.number(0).storage()

    def sql(self, context: Context) -> str:
        return self.template.format(*self.texts(context))


@dataclass(eq=False)
class Cast(Number):
    """It truncates to an integer, and rounds to a decimal. Only a cast to an integer takes a float."""

    target: pa.DataType = None

    def storage(self) -> pa.DataType:
        if pa.types.is_floating(self.number(0).storage()) and pa.types.is_decimal(self.target):
            raise InvalidTree
        return self.target

    def sql(self, context: Context) -> str:
        (operand,) = self.texts(context)
        target = self.target
        if context.dialect is not Dialect.ALULA:
            return f"round({operand}, {target.scale})" if pa.types.is_decimal(target) else f"trunc({operand})"
        if pa.types.is_decimal(target):
            return f"CAST({operand} AS DECIMAL({target.precision}, {target.scale}))"
        suffix = " UNSIGNED" if pa.types.is_unsigned_integer(target) else ""
        return f"CAST({operand} AS {INTEGER_NAMES[target.bit_width]}{suffix})"


@dataclass(eq=False)
class Branch(Number):
    """A value and the condition under which it is computed. It must not fail on other rows."""

    def storage(self) -> pa.DataType:
        return self.number(0).storage()

    def sql(self, context: Context) -> str:
        return "CASE WHEN {1} THEN {0} END".format(*self.texts(context))

    def overflows(self, context: Context) -> str:
        value, test = self.operands
        return f"{overflows(test, context)} OR ({test.sql(context)}) AND ({overflows(value, context)})"


@dataclass(eq=False)
class Total(Number):
    """The template is sum or avg. The average of integers is a float, and that of decimals is truncated."""

    is_distinct: bool = False
    over: str = ""

    def storage(self) -> pa.DataType:
        argument = self.number(0).storage()
        whole, scale = digits_of(argument)
        if pa.types.is_integer(argument) != (self.type is Type.AVERAGE) and self.template == "avg":
            raise InvalidTree
        if self.template == "avg":
            return decimal(whole, min(scale + 4, MOST_DIGITS))
        if pa.types.is_decimal(argument):
            return decimal(whole + 10, scale)
        return pa.int64() if pa.types.is_signed_integer(argument) else pa.uint64()

    def call(self, function: str, context: Context) -> str:
        text = f"{function}({'DISTINCT ' * self.is_distinct}{self.texts(context)[0]})"
        return f"{text} OVER ({self.over})" if self.over else text

    def sql(self, context: Context) -> str:
        if self.template == "sum" or self.type is Type.AVERAGE or context.dialect is Dialect.ALULA:
            return self.call(self.template, context)
        total, count = self.call("sum", context), self.call("count", context)
        scale = self.storage().scale
        if context.is_postgres:
            return f"(div({total} * 1e{scale}, nullif({count}, 0)) * 1e-{scale})"
        units = f"CAST({total} * {10**scale} AS HUGEINT) // nullif({count}, 0)"
        return f"(CAST({units} AS DECIMAL(38, 0)) * {Decimal(1).scaleb(-scale):f})"

    def overflows(self, context: Context) -> str:
        below = self.number(0).overflows(context)
        own = "false" if self.type is Type.AVERAGE else is_outside(self.sql(context), self.storage())
        return f"{own} OR {below if self.over else f'bool_or({below})'}"

    def simpler(self) -> Iterator[Node]:
        yield from super().simpler()
        if self.is_distinct:
            yield replace(self, is_distinct=False)


def overflows(node: Node, context: Context) -> str:
    if isinstance(node, Number):
        return node.overflows(context)
    return " OR ".join(overflows(child, context) for child in node.children()) or "false"


def overflow_query(query: Query) -> str | None:
    """For a SELECT with arithmetic, a query for PostgreSQL that has a row if Alula may fail with "overflow".

    WHERE and its parts may be computed on any row. The select list is computed only on the rows that are kept.
    """
    select = query.body
    if not isinstance(select, Select) or not any(isinstance(node, Number) for node in select.walk()):
        return None
    context = Context(Dialect.POSTGRES)

    def test(nodes: tuple[Node, ...]) -> tuple[Item]:
        return (Item(Expression(Type.BOOLEAN, " OR ".join(overflows(node, context) for node in nodes))),)

    keys = tuple(replace(key, is_reference=False) for key in select.keys)
    parts = [replace(select, items=test(select.items), keys=keys)]
    if select.where:
        parts.append(Select(test((select.where,)), select.source))
    tests = " UNION ALL ".join(part.sql(context) for part in parts)
    return f"SELECT 1 FROM ({tests}) AS tests(overflows) WHERE overflows LIMIT 1"
