"""Whole queries: VALUES, set operations, CTEs, ORDER BY and LIMIT."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from harness.generator.datatypes import Type
from harness.generator.tree.expression import Expression, Precedence, Row, SortKey, both, cast, order_by, predicate
from harness.generator.tree.node import Context, InvalidTree, Node, listed, without, without_each
from harness.generator.tree.select import Body, Item, Select
from harness.generator.tree.source import Output, Rows


@dataclass(eq=False)
class Values(Body):
    rows: tuple[Row, ...]

    def outputs(self) -> list[Output]:
        return [Output("", field.type) for field in self.rows[0].fields]

    def estimated_rows(self) -> float:
        return len(self.rows)

    def sql(self, context: Context) -> str:
        return f"VALUES {listed(self.rows, context)}"

    def without_output(self, index: int) -> "Values":
        return Values(tuple(Row(without(row.fields, index)) for row in self.rows))

    def simpler(self) -> Iterator[Node]:
        if len(self.rows) > 1:
            yield from map(Values, without_each(self.rows))


@dataclass(eq=False)
class SetOperation(Body):
    operator: str
    left: "Query"
    right: "Query"

    def outputs(self) -> list[Output]:
        return self.left.outputs()

    def estimated_rows(self) -> float:
        return self.left.estimated_rows() + self.right.estimated_rows() * self.operator.startswith("UNION")

    def precedence(self) -> int:
        return 2 if self.operator.startswith("INTERSECT") else 1

    def sql(self, context: Context) -> str:
        left = self.left.operand_sql(self.precedence(), context)
        return f"{left} {self.operator} {self.right.operand_sql(self.precedence() + 1, context)}"

    def without_output(self, index: int) -> "SetOperation":
        return replace(self, left=self.left.without_output(index), right=self.right.without_output(index))


@dataclass(eq=False)
class Cte(Rows):
    name: str
    query: "Query"
    renamed: tuple[str, ...] = ()

    def outputs(self) -> list[Output]:
        outputs = self.query.outputs()
        return [Output(name, output.type) for name, output in zip(self.renamed, outputs, strict=False)] or outputs

    def estimated_rows(self) -> float:
        return self.query.estimated_rows()

    def sql(self, context: Context) -> str:
        names = f"({', '.join(self.renamed)})" if self.renamed else ""
        return f"{self.name}{names} AS ({self.query.sql(context)})"


@dataclass(eq=False)
class WorkingTable(Rows):
    """A recursive CTE as its own recursive term sees it."""

    columns: tuple[Output, ...]

    def outputs(self) -> list[Output]:
        return list(self.columns)

    def estimated_rows(self) -> float:
        return 6


@dataclass(eq=False)
class RecursiveCte(Rows):
    """Its first column counts the rounds. Rendering adds what ends them, so that shrinking cannot remove it."""

    name: str
    table: WorkingTable
    anchor: Select
    step: Select
    counter: str
    """The first column, as the step names it."""
    operator: str
    rounds: int
    is_cyclic: bool
    """The counter and all other integers wrap around, so only UNION's removal of duplicates ends the recursion."""

    def outputs(self) -> list[Output]:
        return self.table.outputs()

    def estimated_rows(self) -> float:
        return self.anchor.estimated_rows() * (self.rounds + 1) * 2

    def sql(self, context: Context) -> str:
        step = self.term(self.step, f"{self.counter} + 1")
        if not self.is_cyclic:
            guard = predicate(f"{self.counter} < {self.rounds}", Precedence.COMPARISON)
            step = replace(step, where=both(step.where, guard))
        names = ", ".join(output.name for output in self.table.columns)
        anchor = self.term(self.anchor, "0")
        return f"{self.name}({names}) AS ({anchor.sql(context)} {self.operator} {step.sql(context)})"

    def term(self, select: Select, counter: str) -> Select:
        """Adds the counter, and casts each item, since PostgreSQL wants the same types in both terms."""
        items = []
        for item in [Item(Expression(Type.INTEGER, counter, precedence=Precedence.SUM)), *select.expanded_items()]:
            value = item.expression
            if self.is_cyclic and value.type is Type.INTEGER and select is self.step:
                value = Expression(Type.INTEGER, f"{{}} % {self.rounds + 1}", (value,), Precedence.PRODUCT)
            items.append(Item(cast(value, value.type), item.alias))
        return replace(select, items=tuple(items))


@dataclass(eq=False)
class Query(Rows):
    body: Body
    ctes: tuple[Cte | RecursiveCte, ...] = ()
    order: tuple[SortKey, ...] = ()
    breaks_ties: bool = False
    limit: int | None = None
    offset: int | None = None
    computes_counts: bool = False
    """Whether a subquery gives the limit and the offset."""

    def outputs(self) -> list[Output]:
        return self.body.outputs()

    def estimated_rows(self) -> float:
        return self.body.estimated_rows() if self.limit is None else self.limit

    def is_totally_ordered(self) -> bool:
        """If so, ORDER BY ends in all outputs. Whatever picks rows by their order implies it."""
        picks_first = isinstance(self.body, Select) and bool(self.body.distinct_on)
        return self.breaks_ties or picks_first or self.limit is not None or self.offset is not None

    def with_ties_broken(self, direction: str) -> "Query":
        keys = (SortKey(Expression(output.type, str(n)), direction) for n, output in enumerate(self.outputs(), 1))
        return replace(self, order=(*self.order, *keys))

    def sql(self, context: Context) -> str:
        parts = []
        if self.ctes:
            is_recursive = any(isinstance(cte, RecursiveCte) for cte in self.ctes)
            parts.append(f"WITH {'RECURSIVE ' * is_recursive}{listed(self.ctes, context)}")
        parts.append(self.body.sql(context))
        if self.order or self.is_totally_ordered():
            ordinals = range(1, len(self.outputs()) + 1) if self.is_totally_ordered() else ()
            parts.append(order_by(self.order, tuple(map(str, ordinals)), context))
        for clause, count in (("LIMIT", self.limit), ("OFFSET", self.offset)):
            if count is not None:
                parts.append(f"{clause} (SELECT {count})" if self.computes_counts else f"{clause} {count}")
        return " ".join(parts)

    def operand_sql(self, least_precedence: int, context: Context) -> str:
        """As one side of a set operation."""
        binds_loosely = isinstance(self.body, SetOperation) and self.body.precedence() < least_precedence
        needs_brackets = binds_loosely or self.ctes or self.order or self.is_totally_ordered()
        return f"({self.sql(context)})" if needs_brackets else self.sql(context)

    def without_output(self, index: int) -> "Query":
        return replace(self, body=self.body.without_output(index))

    def simpler(self) -> Iterator[Node]:
        types = [output.type for output in self.outputs()]
        for node in self.body.walk():
            if isinstance(node, Query) and [output.type for output in node.outputs()] == types:
                yield node
        if isinstance(self.body, SetOperation):
            yield from (replace(self, body=side.body) for side in (self.body.left, self.body.right))
        yield from (replace(self, ctes=fewer) for fewer in without_each(self.ctes))
        if self.order or self.is_totally_ordered():
            yield Query(self.body, self.ctes)
        yield from (replace(self, order=fewer) for fewer in without_each(self.order))
        if self.offset is not None:
            yield replace(self, offset=None)
        if len(types) > 1 and not isinstance(self.body, Select):
            with suppress(InvalidTree):
                yield from map(self.without_output, range(len(types)))
