"""One SELECT, with the ORDER BY keys that only its own scope can give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.generator.datatypes import Type
from harness.generator.grammar import aggregates, conditions, sources, values, windows
from harness.generator.grammar.scope import Scope, Windows
from harness.generator.tree.expression import Alias, Expression, Precedence, both, predicate
from harness.generator.tree.select import GroupKey, Item, Select, Star
from harness.generator.tree.source import Join, Source

MOST_TIE_BREAKERS = 8


@dataclass
class Request:
    types: Sequence[Type] | None
    """None leaves the outputs to the SELECT."""
    needs_names: bool = False
    is_aggregate: bool = False
    """Asks for aggregates without GROUP BY, which give at most one row."""
    has_average: bool = False


class SelectBuilder:
    """Draws the clauses in the order in which they are evaluated. `scope` is always that of the next clause."""

    def __init__(self, outer: Scope, request: Request) -> None:
        self.draw = outer.draw
        self.request = request
        self.source = sources.FromClause(outer).build()
        scope = outer.inner(self.source.columns())
        self.types = list(request.types or [scope.some_type() for _ in range(self.draw.choice([1, 2, 2, 3, 3, 4]))])
        if request.has_average:
            self.types.append(Type.AVERAGE)
        self.aliases = self.draw_aliases()
        self.scope = replace(scope, aliases=frozenset(filter(None, self.aliases)))
        self.has_windows = not request.is_aggregate and self.draw.chance(0.17)
        self.grouping: aggregates.Grouping | None = None

    def draw_aliases(self) -> list[str]:
        """Most clash with the tables' columns, and some are new."""
        draw = self.draw
        names = [draw.fresh_name("v") if draw.chance(0.3) else name for name in draw.column_names(self.types)]
        return [name if draw.chance(0.75 if self.request.needs_names else 0.45) else "" for name in names]

    def build(self) -> Select:
        draw = self.draw
        where = where_clause(self.scope, self.source)
        if self.request.is_aggregate or draw.chance(0.6 if self.request.has_average else 0.25):
            key_count = 0 if self.request.is_aggregate else draw.weighted({0: 2, 1: 6, 2: 3, 3: 0.7})
            self.grouping = aggregates.grouping(self.scope, key_count, allows_clashes=not self.has_windows)
            self.scope = self.grouping.scope
        collected = Windows(self.ordered_call_limit()) if self.has_windows else None
        items = self.items(replace(self.scope, windows=collected))
        select = Select(tuple(items), self.source, where)
        if self.grouping:
            select = self.grouped(select, self.grouping)
        if collected and draw.chance(0.4):
            select = replace(select, qualify=self.qualify(select, collected))
        is_distinct = not self.request.has_average and draw.chance(0.1)
        return replace(select, windows=tuple(collected.named) if collected else (), is_distinct=is_distinct)

    def ordered_call_limit(self) -> int:
        if self.grouping:
            return 3 if self.grouping.keys and not self.grouping.sets and not self.grouping.has_subquery else 0
        identity = self.source.identity()
        if len(identity) > MOST_TIE_BREAKERS or any(column.is_repeated for column in identity):
            return 0
        return 3 if self.source.is_unique() else 1

    def items(self, scope: Scope) -> list[Item | Star]:
        draw = self.draw
        keys = list(self.grouping.keys) if self.grouping else []
        items: list[Item | Star] = []
        for index, (kind, alias) in enumerate(zip(self.types, self.aliases, strict=True)):
            is_last = index == len(self.types) - 1
            key = next((key for key in keys if key.type is kind), None)
            if key and draw.chance(0.4 if is_last else 0.8):
                keys.remove(key)
                expression = key
            elif kind is Type.AVERAGE:
                expression = self.average(scope)
            elif scope.ungrouped and self.grouping and not self.grouping.keys and index == 0:
                expression = aggregates.call(scope.ungrouped, kind)
                if draw.chance(0.2):
                    expression = values.computed(scope, expression, 0)
            elif scope.windows and is_last:
                expression = windows.call(scope, kind)
            else:
                expression = values.value(scope.clause(0.45), kind)
            items.append(Item(expression, alias))
        if self.request.types is None and not self.grouping and draw.chance(0.2):
            qualifier = draw.choice(self.source.identity()).qualifier if draw.chance(0.35) else ""
            if draw.chance(0.5) and not self.has_windows:
                return [Star(qualifier)]
            items.insert(draw.choice([0, len(items)]), Star(qualifier))
        return items

    def average(self, scope: Scope) -> Expression:
        if scope.windows:
            return windows.call(scope, Type.AVERAGE)
        if scope.ungrouped:
            return aggregates.call(scope.ungrouped, Type.AVERAGE)
        return values.scalar_subquery(scope, Type.AVERAGE)

    def unambiguous_items(self, select: Select) -> list[Item]:
        """Those whose alias is the name of no column in reach."""
        taken = {column.name for scope in [self.scope, *self.scope.ancestors()] for column in scope.columns}
        items = [item for item in select.items if isinstance(item, Item) and item.expression.type is not Type.AVERAGE]
        return [item for item in items if item.alias and item.alias not in taken]

    def with_aliases(self, items: list[Item]) -> Scope:
        """The scope of HAVING or QUALIFY."""
        aliases = [Alias(item.expression.type, item.alias, (item.expression,)) for item in items]
        return replace(self.scope, reserved=self.scope.aliases, expressions=[*self.scope.expressions, *aliases])

    def grouped(self, select: Select, grouping: aggregates.Grouping) -> Select:
        draw = self.draw
        items = self.unambiguous_items(select)
        keys = []
        for key in grouping.keys:
            alias = next((item.alias for item in items if item.expression is key and draw.chance(0.8)), "")
            is_reference = not grouping.sets and (grouping.has_subquery or draw.chance(0.8 if alias else 0.3))
            keys.append(GroupKey(key, is_reference, alias))
        having = None
        if draw.chance(0.35 if keys else 0.12):
            scope = self.with_aliases([] if self.has_windows or grouping.has_subquery else items)
            having = conditions.correlation(scope) if draw.chance(0.25) else None
            having = having or conditions.condition(scope.clause(0.4))
        return replace(select, keys=tuple(keys), grouping_sets=grouping.sets, having=having, is_single_row=not keys)

    def qualify(self, select: Select, collected: Windows) -> Expression:
        has_subquery_key = self.grouping and self.grouping.has_subquery
        items = [] if has_subquery_key else self.unambiguous_items(select)
        scope = self.with_aliases(items)
        if items and items[-1] is select.items[-1] and " OVER " in items[-1].expression.template:
            return conditions.test_of(scope.clause(0.2), scope.expressions[-1])
        call = windows.call(replace(self.scope, windows=collected), Type.INTEGER)
        test = predicate(f"{{}} {self.draw.choice(['<= 2', '= 1', '> 1', '<> 2'])}", Precedence.COMPARISON, call)
        if self.draw.chance(0.25):
            return predicate("{} OR {}", Precedence.OR, test, conditions.condition(scope.clause(0.4), 0))
        return test


def where_clause(scope: Scope, source: Source) -> Expression | None:
    draw = scope.draw
    where = conditions.correlation(scope) if draw.chance(0.7) else None
    if where and draw.chance(0.12):
        second = conditions.correlation(scope) or conditions.condition(scope, 0)
        where = both(where, second) if draw.chance(0.5) else predicate("{} OR {}", Precedence.OR, where, second)
    if isinstance(source, Join) and source.kind == "," and draw.chance(0.7):
        where = both(
            where, sources.FromClause(scope).link(scope, (source.left.columns(), source.right.columns()), False)
        )
    clause = scope.clause(0.6)
    if draw.chance(0.7 if clause.wants_subquery(1) else 0.1 if where else 0.2):
        where = both(where, conditions.condition(clause, draw.choice([0, 0, 1, 1, 2])))
    return where
