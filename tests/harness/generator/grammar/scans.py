"""Queries on the long tables that give a scan something to skip: filters, joins, extremes and the first few rows.

Each keeps to a few columns, so that its conditions, keys and aggregates meet in the same ones.
"""

from dataclasses import replace

from harness.generator.datatypes import NAMES, TYPE_OF, Type
from harness.generator.grammar import aggregates, conditions, sources, values, windows
from harness.generator.grammar.scope import Scope, Windows
from harness.generator.tables import LONG_ROWS, SCHEMAS
from harness.generator.tree.expression import Expression, Precedence, both, literal, predicate
from harness.generator.tree.query import Cte, Query, SetOperation
from harness.generator.tree.select import GroupKey, Item, Select
from harness.generator.tree.source import Join, Relation, Source

STORED = SCHEMAS["clustered"].names
LIMITS = [1, 1, 2, 3, 7, 20]


def query(outer: Scope) -> Query:
    if outer.draw.has_zone and outer.draw.chance(0.04):
        return moved_times(outer)
    return ScanBuilder(outer).build()


class ScanBuilder:
    def __init__(self, outer: Scope) -> None:
        self.outer = outer
        self.draw = draw = outer.draw
        kind = draw.weighted(draw.theme.types)
        kinds = [kind, draw.choice([kind, *conditions.COMPARABLE.get(kind, ())]), draw.weighted(draw.theme.types)]
        names = [draw.choice([name for name in NAMES[kind] if name in STORED]) for kind in kinds]
        self.names = list(dict.fromkeys([*names, "id"]))
        self.ctes: tuple[Cte, ...] = ()

    def build(self) -> Query:
        draw = self.draw
        forms = {self.table: 8, self.join: 5, self.union: 2, self.first_rows: 1, self.shared_rows: 1}
        source = draw.weighted(forms)("l")
        scope = self.scope(source)
        where = self.condition(scope) if draw.chance(0.65 if isinstance(source, Relation) else 0.3) else None
        if draw.chance(0.15):
            where = both(where, self.subquery_test(scope))
        select = Select((), source, where)
        heads = {self.rows: 6, self.totals: 3, self.groups: 2, self.window: 1}
        tree = Query(draw.weighted(heads)(scope, select), self.ctes)
        if isinstance(tree.body, Select) and tree.body.is_single_row or draw.chance(0.35):
            return tree
        return self.ordered(tree, has_limit=draw.chance(0.8))

    def scope(self, source: Source) -> Scope:
        scope = self.outer.inner(source.columns())
        return replace(scope, readable=[column for column in scope.readable if column.name in [*self.names, "b"]])

    def condition(self, scope: Scope) -> Expression:
        return conditions.condition(scope, self.draw.choice([0, 0, 1, 1, 2]))

    def table(self, alias: str) -> Relation:
        return Relation(alias, self.draw.weighted(self.draw.theme.tables))

    def filtered(self) -> Select:
        table = self.table("t")
        where = self.condition(self.scope(table)) if self.draw.chance(0.6) else None
        return Select(tuple(Item(Expression(TYPE_OF[name], name)) for name in self.names), table, where)

    def ordered(self, tree: Query, has_limit: bool) -> Query:
        draw = self.draw
        types = [output.type for output in tree.outputs()]
        indexes = draw.sample(range(len(types)), min(len(types), draw.choice([1, 1, 2])))
        keys = tuple(windows.sort_key(draw, Expression(types[index], str(index + 1))) for index in indexes)
        if not has_limit:
            return replace(tree, order=keys)
        return replace(tree, order=keys, limit=draw.choice(LIMITS), offset=draw.choice([None, None, None, 1, 5]))

    def few_rows(self) -> Query:
        select = self.filtered()
        if self.draw.chance(0.3):
            return self.ordered(Query(select), has_limit=True)
        return Query(replace(select, where=some_ids(self.outer, "t")))

    def first_rows(self, alias: str) -> Source:
        return Relation(alias, rows=self.ordered(Query(self.filtered()), has_limit=True))

    def union(self, alias: str) -> Source:
        """A constant column tells the sides apart."""

        def side(number: int) -> Query:
            select = self.filtered()
            return Query(replace(select, items=(Item(literal(Type.INTEGER, number), "b"), *select.items)))

        return Relation(alias, rows=Query(SetOperation("UNION ALL", side(1), side(2))))

    def shared_rows(self, alias: str) -> Source:
        """A filter on one reader of a CTE must not reach the other."""
        cte = Cte("c", Query(self.filtered()))
        self.ctes = (cte,)
        reader = Relation("t", "c", cte)
        items = tuple(Item(Expression(TYPE_OF[name], name)) for name in self.names)
        few = Relation("r", rows=Query(Select(items, reader, some_ids(self.outer, "t"))))
        return self.joined(Relation(alias, "c", cte), few)

    def join(self, alias: str) -> Source:
        many = self.draw.weighted({self.table: 5, self.union: 1})(alias)
        return self.joined(many, Relation("r", rows=self.few_rows()))

    def joined(self, many: Source, few: Source) -> Source:
        draw = self.draw
        left, right = draw.sample([many, few], 2)
        scope = self.scope(Join("CROSS", left, right))
        sides = (self.scope(left).readable, self.scope(right).readable)
        on = sources.FromClause(scope).link(scope, sides, must_equal=draw.chance(0.6))
        if draw.chance(0.2):
            on = both(on, sources.FromClause(scope).link(scope, sides, must_equal=False))
        kind = draw.weighted({"INNER": 5, "LEFT": 2, "RIGHT": 2, "FULL": 1, "SEMI": 1.5, "ANTI": 1})
        return Join(kind, left, right, on)

    def subquery_test(self, scope: Scope) -> Expression:
        draw = self.draw
        subject = values.anchored(scope, draw.choice(scope.readable).type, 0)
        few = Relation("z", rows=self.few_rows())
        inner = self.scope(few)
        if draw.chance(0.5):
            total = Query(Select((Item(aggregates.call(inner, subject.type)),), few))
            return conditions.link(scope, subject, Expression(subject.type, "({})", (total,)))
        rows = Query(Select((Item(values.anchored(inner, subject.type)),), few))
        return predicate(f"{{}} {conditions.negation(draw, 0.25)}IN ({{}})", Precedence.MEMBERSHIP, subject, rows)

    def items(self, scope: Scope) -> tuple[Item, ...]:
        columns = self.draw.sample(scope.readable, self.draw.randint(1, min(3, len(scope.readable))))
        return tuple(Item(values.anchored(scope, column.type)) for column in columns)

    def calls(self, scope: Scope) -> tuple[Item, ...]:
        return tuple(Item(aggregates.call(scope, scope.some_type())) for _ in range(self.draw.choice([1, 2, 2, 3])))

    def rows(self, scope: Scope, select: Select) -> Select:
        return replace(select, items=self.items(scope), is_distinct=self.draw.chance(0.1))

    def totals(self, scope: Scope, select: Select) -> Select:
        return replace(select, items=self.calls(scope), is_single_row=True)

    def groups(self, scope: Scope, select: Select) -> Select:
        key = values.anchored(scope, self.draw.choice(scope.readable).type)
        return replace(select, items=(Item(key), *self.calls(scope)), keys=(GroupKey(key, is_reference=True),))

    def window(self, scope: Scope, select: Select) -> Select:
        collected = Windows(ordered_calls_left=1)
        call = windows.call(replace(scope, windows=collected), scope.some_type())
        return replace(select, items=(*self.items(scope), Item(call)), windows=tuple(collected.named))


def some_ids(scope: Scope, alias: str) -> Expression:
    """Keeps a few rows of a long table, mostly among those that both have."""
    draw = scope.draw
    first = draw.randrange(LONG_ROWS if draw.chance(0.15) else LONG_ROWS // 4)
    last = first + draw.choice([0, 1, 3, 8])
    return predicate(f"{alias}.id BETWEEN {first} AND {last}", Precedence.MEMBERSHIP)


def moved_times(outer: Scope) -> Query:
    """Moves times by stored intervals or durations. Here no operator has put another of equal length in one's place."""
    draw = outer.draw
    table = Relation("t", draw.choice(["intervals", "scattered"]))
    scope = outer.inner(table.columns())
    kind = draw.choice([Type.TIMESTAMP, Type.INSTANT])
    step = values.anchored(scope, Type.INTERVAL, 0)
    moved = Expression(kind, f"{{}} {draw.choice('+-')} {{}}", (values.anchored(scope, kind, 0), step), Precedence.SUM)
    where = conditions.test_of(scope, moved) if draw.chance(0.5) else None
    return Query(Select((Item(Expression(Type.INTEGER, "id")), Item(moved)), table, where))
