"""Expressions, written with only the brackets that PostgreSQL's precedence needs, and window specifications."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from harness.generator.datatypes import VALUES, Type
from harness.generator.dialects import Dialect, literal_sql, type_name
from harness.generator.tree.node import Context, Node, listed, without_each


class Precedence(IntEnum):
    OR = 1
    AND = 2
    NOT = 3
    IS = 4
    COMPARISON = 5
    MEMBERSHIP = 6
    """BETWEEN, IN and LIKE."""
    CONCATENATION = 7
    SUM = 8
    PRODUCT = 9
    SIGN = 10
    ATOM = 11


LEFT_ASSOCIATIVE = {Precedence.OR, Precedence.AND, Precedence.CONCATENATION, Precedence.SUM, Precedence.PRODUCT}


@dataclass(eq=False)
class Expression(Node):
    type: Type
    template: str
    """Has a `{}` for each operand."""
    operands: tuple[Node, ...] = ()
    precedence: Precedence = Precedence.ATOM

    def sql(self, context: Context) -> str:
        return self.fill(self.template, context)

    def fill(self, template: str, context: Context) -> str:
        return template.format(*(self.operand(index, context) for index in range(len(self.operands))))

    def operand(self, index: int, context: Context) -> str:
        operand = self.operands[index]
        text = operand.sql(context)
        if self.precedence is Precedence.ATOM or not isinstance(operand, Expression):
            return text
        if operand.precedence == self.precedence:
            chains = index == 0 and (self.precedence in LEFT_ASSOCIATIVE or self.precedence is Precedence.NOT)
            return text if chains else f"({text})"
        return text if operand.precedence > self.precedence else f"({text})"

    def simpler(self) -> Iterator[Node]:
        yield literal(self.type, VALUES.get(self.type, [None] * 3)[2])
        if self.operands:
            yield literal(self.type, False if self.type is Type.BOOLEAN else None)
        below = [node for node in self.walk()[1:] if isinstance(node, Expression) and node.type is self.type]
        yield from below[:4]


@dataclass(eq=False)
class Translated(Expression):
    """An oracle that would read the template otherwise, or not at all, has one of its own."""

    postgres: str = ""
    duckdb: str = ""

    def sql(self, context: Context) -> str:
        own = {Dialect.POSTGRES: self.postgres, Dialect.DUCKDB: self.duckdb}.get(context.dialect)
        return self.fill(own or self.template, context)


@dataclass(eq=False)
class Literal(Expression):
    """The template is Alula's text, which may leave the type open. The oracles get the value with its type."""

    value: Any = None

    def sql(self, context: Context) -> str:
        return (
            self.template if context.dialect is Dialect.ALULA else literal_sql(self.type, self.value, context.dialect)
        )

    def simpler(self) -> Iterator[Node]:
        return iter(())


@dataclass(eq=False)
class Alias(Expression):
    """An item of the select list, named in HAVING or QUALIFY. Its template is the name.

    PostgreSQL gets the item's expression, which is the operand. So do all engines once the item is gone.
    """

    def sql(self, context: Context) -> str:
        if context.aliases.get(self.template) is self.operands[0] and not context.is_postgres:
            return self.template
        return f"({self.operands[0].sql(context)})"


@dataclass(eq=False)
class Row(Node):
    fields: tuple[Expression, ...]

    def sql(self, context: Context) -> str:
        return f"({listed(self.fields, context)})"


@dataclass(eq=False)
class SortKey(Node):
    expression: Expression
    direction: str
    """Always says where NULLs go, since the engines' defaults differ."""

    def sql(self, context: Context) -> str:
        return f"{self.expression.sql(context)} {self.direction}"


@dataclass(eq=False)
class Window(Node):
    """What stands between the brackets after OVER or in a WINDOW clause."""

    base: str = ""
    partition: tuple[Expression, ...] = ()
    order: tuple[SortKey, ...] = ()
    breaks_ties: bool = False
    frame: str = ""

    def sql(self, context: Context) -> str:
        partition = f"PARTITION BY {listed(self.partition, context)}" if self.partition else ""
        order = order_by(self.order, context.tie_breakers if self.breaks_ties else (), context)
        return " ".join(filter(None, [self.base, partition, order, self.frame]))

    def simpler(self) -> Iterator[Node]:
        yield from (replace(self, partition=fewer) for fewer in without_each(self.partition))
        yield from (replace(self, order=fewer) for fewer in without_each(self.order))
        if self.frame:
            yield replace(self, frame="")


@dataclass(eq=False)
class NamedWindow(Node):
    name: str
    window: Window

    def sql(self, context: Context) -> str:
        return f"{self.name} AS ({self.window.sql(context)})"


def order_by(keys: tuple[SortKey, ...], tie_breakers: tuple[str, ...], context: Context) -> str:
    written = {key.expression.template for key in keys}
    parts = [key.sql(context) for key in keys] + [f"{text} NULLS LAST" for text in tie_breakers if text not in written]
    return f"ORDER BY {', '.join(parts)}" if parts else ""


def literal(kind: Type, value: Any) -> Literal:
    text = literal_sql(kind, value, Dialect.ALULA)
    return Literal(kind, text, precedence=Precedence.SIGN if text.startswith("-") else Precedence.ATOM, value=value)


def predicate(template: str, precedence: Precedence, *operands: Node) -> Expression:
    return Expression(Type.BOOLEAN, template, operands, precedence)


def both(left: Expression | None, right: Expression) -> Expression:
    return predicate("{} AND {}", Precedence.AND, left, right) if left else right


def cast(operand: Expression, kind: Type) -> Expression:
    def template(dialect: Dialect) -> str:
        return f"CAST({{}} AS {type_name(kind, dialect)})"

    oracles = (template(Dialect.POSTGRES), template(Dialect.DUCKDB))
    return Translated(kind, template(Dialect.ALULA), (operand,), Precedence.ATOM, *oracles)
