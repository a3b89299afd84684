"""A SELECT up to its QUALIFY clause."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from harness.generator.tree.expression import Expression, Literal, NamedWindow
from harness.generator.tree.node import Context, InvalidTree, Node, listed, without, without_each
from harness.generator.tree.source import Column, Join, Output, Rows, Source


@dataclass(eq=False)
class Item(Node):
    expression: Expression
    alias: str = ""

    def name(self) -> str:
        """Its alias, or the name of the column that it only repeats."""
        name = self.expression.template.rpartition(".")[2]
        is_column = type(self.expression) is Expression and name.isidentifier()
        return self.alias or (name if is_column else "")

    def sql(self, context: Context) -> str:
        # PostgreSQL would name a cast or a subquery after the column within, and ORDER BY would see that name.
        alias = "unnamed" if context.is_postgres and not self.name() else self.alias
        return self.expression.sql(context) + (f" AS {alias}" if alias else "")


@dataclass(eq=False)
class Star(Node):
    qualifier: str = ""

    def columns(self, source: Source | None) -> list[Column]:
        if not source:
            raise InvalidTree
        if self.qualifier:
            return [column for column in source.columns() if column.qualifier == self.qualifier]
        return [column for column in source.columns() if not column.is_merged]

    def sql(self, context: Context) -> str:
        return f"{self.qualifier}.*" if self.qualifier else "*"


@dataclass(eq=False)
class GroupKey(Node):
    expression: Expression
    is_reference: bool = False
    """Written as `alias` or else as an ordinal, while the select list has the expression."""
    alias: str = ""


@dataclass(eq=False)
class Body(Rows):
    """A query without its WITH, ORDER BY and LIMIT."""

    def without_output(self, index: int) -> "Body":
        raise NotImplementedError


@dataclass(eq=False)
class Select(Body):
    items: tuple[Item | Star, ...]
    source: Source | None = None
    where: Expression | None = None
    keys: tuple[GroupKey, ...] = ()
    grouping_sets: str = ""
    """A template over the keys, such as `ROLLUP ({0}, {1})`."""
    having: Expression | None = None
    windows: tuple[NamedWindow, ...] = ()
    qualify: Expression | None = None
    is_distinct: bool = False
    distinct_on: tuple[Expression, ...] = ()
    is_single_row: bool = False
    """Only for estimates."""

    def outputs(self) -> list[Output]:
        outputs = []
        for item in self.items:
            if isinstance(item, Star):
                outputs += [Output(column.name, column.type) for column in item.columns(self.source)]
            else:
                outputs.append(Output(item.name(), item.expression.type))
        return outputs

    def estimated_rows(self) -> float:
        return 1 if self.is_single_row or not self.source else self.source.estimated_rows()

    def sql(self, context: Context) -> str:
        aliases = {item.alias: item.expression for item in self.items if isinstance(item, Item)}
        context = Context(context.dialect, self.tie_breakers(context), aliases)
        items = ", ".join(self.item_sql(item, context) for item in self.items)
        start = "SELECT DISTINCT" if self.is_distinct else "SELECT"
        if self.distinct_on:
            start = f"SELECT DISTINCT ON ({listed(self.distinct_on, context)})"
        if not self.qualify:
            return f"{start} {items}{self.clauses(context)}"
        if not any(map(has_window, [self.qualify, *self.items])):
            raise InvalidTree
        if not context.is_postgres:
            return f"{start} {items}{self.clauses(context)} QUALIFY {self.qualify.sql(context)}"
        names = {f"c{index}": output.name or "unnamed" for index, output in enumerate(self.outputs())}
        inner = f"SELECT {items}, {self.qualify.sql(context)}{self.clauses(context)}"
        outer = ", ".join(f"{column} AS {name}" for column, name in names.items())
        return f"{start} {outer} FROM ({inner}) AS qualified({', '.join(names)}, is_kept) WHERE is_kept"

    def tie_breakers(self, context: Context) -> tuple[str, ...]:
        if self.keys:
            return tuple(key.expression.sql(context) for key in self.keys)
        return tuple(column.value for column in self.source.identity()) if self.source else ()

    def item_sql(self, item: Item | Star, context: Context) -> str:
        if context.is_postgres and isinstance(item, Star) and isinstance(self.source, Join):
            # PostgreSQL would put the columns of USING first.
            return ", ".join(f"{column.value} AS {column.name}" for column in item.columns(self.source))
        return item.sql(context)

    def clauses(self, context: Context) -> str:
        keys = [self.key_sql(key, context) for key in self.keys]
        clauses = {
            "FROM": self.source and self.source.sql(context),
            "WHERE": self.where and self.where.sql(context),
            "GROUP BY": self.grouping_sets.format(*keys) or ", ".join(keys),
            "HAVING": self.having and self.having.sql(context),
            "WINDOW": listed(self.windows, context),
        }
        return "".join(f" {keyword} {text}" for keyword, text in clauses.items() if text)

    def key_sql(self, key: GroupKey, context: Context) -> str:
        for ordinal, item in enumerate(self.items, 1):
            if isinstance(item, Item) and item.expression is key.expression and key.is_reference:
                return key.alias if context.aliases.get(key.alias) is key.expression and key.alias else str(ordinal)
        if isinstance(key.expression, Literal):
            raise InvalidTree
        return key.expression.sql(context)

    def without_output(self, index: int) -> "Select":
        if any(isinstance(item, Star) for item in self.items):
            raise InvalidTree
        return replace(self, items=without(self.items, index))

    def simpler(self) -> Iterator[Node]:
        removals: list[dict[str, Any]] = [
            {"where": None},
            {"having": None},
            {"qualify": None},
            {"source": None},
            {"keys": (), "grouping_sets": ""},
            {"grouping_sets": ""},
            {"windows": ()},
            {"is_distinct": False},
            {"distinct_on": ()},
        ]
        yield from (replace(self, **removal) for removal in removals if any(getattr(self, name) for name in removal))
        if len(self.items) > 1:
            yield from (replace(self, items=fewer) for fewer in without_each(self.items))
        if not self.grouping_sets:
            yield from (replace(self, keys=fewer) for fewer in without_each(self.keys))
        yield from (replace(self, windows=fewer) for fewer in without_each(self.windows))
        if any(isinstance(item, Star) for item in self.items):
            yield replace(self, items=tuple(self.expanded_items()))

    def expanded_items(self) -> Iterator[Item]:
        for item in self.items:
            if isinstance(item, Item):
                yield item
                continue
            for column in item.columns(self.source):
                if not column.is_repeated:
                    yield Item(Expression(column.type, column.value if column.qualifier else column.name))


def has_window(node: Node) -> bool:
    """Outside its subqueries."""
    if isinstance(node, Expression) and " OVER " in node.template:
        return True
    return not isinstance(node, Rows) and any(map(has_window, node.children()))
