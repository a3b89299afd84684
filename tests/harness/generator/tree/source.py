"""The FROM clause: tables, derived tables and joins, and the columns that each offers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from harness.generator.datatypes import TYPE_OF, Type
from harness.generator.tables import TABLES
from harness.generator.tree.expression import Expression
from harness.generator.tree.node import Context, InvalidTree, Node

TABLE_COLUMNS = {table.name: table.schema.names for table in TABLES}
TABLE_ROWS = {table.name: table.rows for table in TABLES}


class Output(NamedTuple):
    name: str
    """Empty for a computed column without an alias."""
    type: Type


class Column(NamedTuple):
    name: str
    type: Type
    qualifier: str
    """Empty for the column that USING makes of two."""
    value: str
    """An expression that gives it in PostgreSQL."""
    is_merged: bool = False
    """USING has taken its place, so only its qualified name reaches it."""
    is_repeated: bool = False
    """Its table has another of its name, so only a star reaches it."""


@dataclass(eq=False)
class Rows(Node):
    """A query or a part of one that can stand for a table."""

    def outputs(self) -> list[Output]:
        raise NotImplementedError

    def estimated_rows(self) -> float:
        raise NotImplementedError


@dataclass(eq=False)
class Source(Node):
    def columns(self) -> list[Column]:
        """Those that are not merged are what `*` gives, in order."""
        raise NotImplementedError

    def identity(self) -> list[Column]:
        """Columns on which only identical rows are equal."""
        raise NotImplementedError

    def is_unique(self) -> bool:
        """Whether no two rows are identical."""
        raise NotImplementedError

    def estimated_rows(self) -> float:
        raise NotImplementedError


@dataclass(eq=False)
class Relation(Source):
    """A stored table or a CTE if it has a name, and otherwise a derived table."""

    alias: str
    name: str = ""
    rows: Rows | None = None
    """The derived table's query, or the CTE."""
    renamed: tuple[str, ...] = ()
    is_lateral: bool = False

    def columns(self) -> list[Column]:
        outputs = self.rows.outputs() if self.rows else [Output(n, TYPE_OF[n]) for n in TABLE_COLUMNS[self.name]]
        names = list(self.renamed) or [output.name for output in outputs]
        if len(names) != len(outputs) or not all(names):
            raise InvalidTree
        columns = []
        for index, (name, output) in enumerate(zip(names, outputs, strict=True)):
            is_repeated = names.count(name) > 1
            value = f"{self.alias}.{name}_{index}" if is_repeated else f"{self.alias}.{name}"
            columns.append(Column(name, output.type, self.alias, value, is_repeated=is_repeated))
        return columns

    def identity(self) -> list[Column]:
        return [column for column in self.columns() if column.name == "id" or not self.is_unique()]

    def is_unique(self) -> bool:
        return not self.rows and "id" in TABLE_COLUMNS[self.name]

    def estimated_rows(self) -> float:
        return self.rows.estimated_rows() if self.rows else TABLE_ROWS[self.name]

    def sql(self, context: Context) -> str:
        names = self.renamed
        if context.is_postgres and any(column.is_repeated for column in self.columns()):
            # An expanded star needs a name for each.
            names = tuple(column.value.partition(".")[2] for column in self.columns())
        alias = f"{self.alias}({', '.join(names)})" if names else self.alias
        if self.rows and not self.name:
            return f"{'LATERAL ' * self.is_lateral}({self.rows.sql(context)}) AS {alias}"
        return self.name if alias == self.name else f"{self.name} {alias}"

    def simpler(self) -> Iterator[Node]:
        if self.rows:
            stored = [node.name for node in self.walk() if isinstance(node, Relation) and not node.rows]
            yield from (Relation(self.alias, name) for name in dict.fromkeys([*stored[:2], "t1", "t2"]))
        if self.renamed:
            yield replace(self, renamed=())


@dataclass(eq=False)
class Join(Source):
    kind: str
    """INNER, LEFT, RIGHT, FULL, SEMI, ANTI, CROSS or a comma."""
    left: Source
    right: Source
    on: Expression | None = None
    using: tuple[str, ...] = ()
    is_natural: bool = False
    selectivity: float = 1

    def is_filter(self) -> bool:
        return self.kind in ("SEMI", "ANTI")

    def pairs(self, left: list[Column], right: list[Column]) -> dict[Column, Column]:
        """The columns that USING or NATURAL equates."""
        if not self.using and not self.is_natural:
            return {}
        by_name = [{column.name: column for column in side if not column.is_merged} for side in (left, right)]
        names = self.using or [name for name in by_name[0] if name in by_name[1]]
        if not names or any(name not in side for name in names for side in by_name):
            raise InvalidTree
        return {by_name[0][name]: by_name[1][name] for name in names}

    def columns(self) -> list[Column]:
        left = self.left.columns()
        if self.is_filter():
            return left
        right = self.right.columns()
        pairs = self.pairs(left, right)
        merged = {*pairs, *pairs.values()}
        columns = []
        for column in left + right:
            if column in pairs:
                other = pairs[column].value
                value = {"RIGHT": other, "FULL": f"coalesce({column.value}, {other})"}.get(self.kind, column.value)
                columns.append(Column(column.name, column.type, "", value))
            if column not in merged:
                columns.append(column)
            elif column.qualifier:
                columns.append(column._replace(is_merged=True))
        return columns

    def identity(self) -> list[Column]:
        return self.left.identity() + ([] if self.is_filter() else self.right.identity())

    def is_unique(self) -> bool:
        return self.left.is_unique() and (self.is_filter() or self.right.is_unique())

    def estimated_rows(self) -> float:
        left = self.left.estimated_rows()
        right = self.right.estimated_rows()
        return left if self.is_filter() else max(left, right, left * right * self.selectivity)

    def sql(self, context: Context) -> str:
        left = self.left.sql(context)
        right = self.right.sql(context)
        if self.kind == ",":
            return f"{left}, {right}"
        if isinstance(self.right, Join):
            right = f"({right})"
        on = self.on.sql(context) if self.on else ""
        if context.is_postgres and self.is_filter():
            return self.filter_for_postgres(left, right, on)
        if context.is_postgres and self.kind == "FULL" and on:
            # PostgreSQL needs an equality between the sides. This one always holds.
            on = f"({on}) AND {zero_from(self.left)} = {zero_from(self.right)}"
        words = "NATURAL " * self.is_natural + ("JOIN" if self.kind == "INNER" else f"{self.kind} JOIN")
        condition = f" USING ({', '.join(self.using)})" if self.using else f" ON {on}" if on else ""
        return f"{left} {words} {right}{condition}"

    def filter_for_postgres(self, left: str, right: str, on: str) -> str:
        """A semi or anti join, as a lateral table of no columns that has a row if the left row stays."""
        pairs = self.pairs(self.left.columns(), self.right.columns())
        condition = on or " AND ".join(f"{ours.value} = {theirs.value}" for ours, theirs in pairs.items())
        test = f"{'NOT ' * (self.kind == 'ANTI')}EXISTS (SELECT FROM {right} WHERE {condition})"
        return f"{left} CROSS JOIN LATERAL (SELECT WHERE {test} OFFSET 0) AS by_{self.right.identity()[0].qualifier}"

    def simpler(self) -> Iterator[Node]:
        yield self.left
        yield self.right
        if self.kind not in (",", "CROSS"):
            yield Join("CROSS", self.left, self.right)
        if self.kind not in (",", "CROSS", "INNER"):
            yield replace(self, kind="INNER")
        if len(self.using) > 1:
            yield from (replace(self, using=(name,)) for name in self.using)


def zero_from(source: Source) -> str:
    """An expression that is always zero, and that PostgreSQL's planner attributes to the source."""
    return f"0 * num_nulls({', '.join(column.value for column in source.identity())})"
