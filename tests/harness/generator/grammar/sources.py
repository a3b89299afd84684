"""FROM clauses: tables, CTEs, derived tables and joins of every kind."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from harness.generator.datatypes import Type
from harness.generator.grammar import conditions, queries
from harness.generator.grammar.scope import Scope
from harness.generator.tree.expression import Expression, Precedence, both, predicate
from harness.generator.tree.source import Column, Join, Relation, Rows, Source

JOIN_WEIGHTS = {"INNER": 5, "LEFT": 6, "RIGHT": 3, "FULL": 3.5, "CROSS": 1, "SEMI": 1, "ANTI": 1}
# Few, so that subqueries shadow them. Some are the names of other tables.
ALIASES = ["l", "o", "q", "r", "z", "t", "t1", "t2"]
# A join that could give more rows needs an equality.
MOST_PAIRS = 100
EQUALITY_SELECTIVITY = 0.2


class FromClause:
    """Builds one FROM clause from left to right."""

    def __init__(self, outer: Scope) -> None:
        self.outer = outer
        self.draw = outer.draw
        self.aliases: set[str] = set()

    def build(self) -> Source:
        draw = self.draw
        # Subqueries join less, which leaves tables for deeper ones.
        weights = {1: 25 if self.outer.parent else 11, 2: 7, 3: 2.5, 4: 0.7}
        count = min(draw.weighted(weights), max(1, draw.tables_left))
        first_count = draw.randint(1, count) if draw.chance(0.3) else count
        source = self.joined(first_count, [])
        while first_count < count and source.estimated_rows() < MOST_PAIRS / 4:
            next_count = draw.randint(1, count - first_count)
            first_count += next_count
            source = Join(",", source, self.joined(next_count, source.columns(), sees_earlier=True))
        draw.largest_source = max(draw.largest_source, source.estimated_rows())
        return source

    def joined(self, count: int, earlier: list[Column], sees_earlier: bool = False) -> Source:
        """`earlier` are the columns to the left of this chain of joins. LATERAL may name them if `sees_earlier`."""
        draw = self.draw
        hidden = self.outer.hiding(earlier)
        source: Source = (
            self.lateral(self.outer.inner(earlier)) if sees_earlier and draw.chance(0.4) else self.relation(hidden)
        )
        count -= 1
        while count > 0:
            kind = draw.weighted(JOIN_WEIGHTS)
            left = source.columns()
            right_count = 2 if count > 1 and draw.chance(0.35) else 1
            right: Source
            if right_count > 1:
                right = self.joined(right_count, earlier + left)
            elif kind in ("INNER", "LEFT", "CROSS") and draw.chance(0.22):
                visible = self.outer.inner(earlier + left)
                right = self.lateral(
                    visible if sees_earlier else replace(visible, readable=self.outer.inner(left).readable)
                )
            else:
                right = self.relation(self.outer.hiding(earlier + left))
            source = self.join(kind, source, right, earlier)
            count -= right_count
        return source

    def alias(self, own_name: str = "") -> str:
        free = [alias for alias in ALIASES if alias not in self.aliases]
        keeps_name = own_name and own_name not in self.aliases and self.draw.chance(0.3)
        alias = own_name if keeps_name else self.draw.choice(free)
        self.aliases.add(alias)
        return alias

    def relation(self, scope: Scope) -> Relation:
        draw = self.draw
        if draw.tables_left > 0 and draw.chance(0.2):
            return self.over(queries.query(scope, None, needs_names=True))
        draw.tables_left -= 1
        name = draw.choice(list(scope.ctes)) if scope.ctes and draw.chance(0.55) else draw.weighted(draw.theme.tables)
        return self.over(scope.ctes[name], name) if name in scope.ctes else Relation(self.alias(name), name)

    def lateral(self, scope: Scope) -> Relation:
        return replace(self.over(queries.query(scope, None, needs_names=True)), is_lateral=True)

    def over(self, rows: Rows, name: str = "") -> Relation:
        outputs = rows.outputs()
        counts = Counter(output.name for output in outputs)
        must_rename = "" in counts or 1 not in counts.values()
        renames = must_rename or self.draw.chance(0.12 if len(counts) == len(outputs) else 0.5)
        renamed = self.draw.column_names([output.type for output in outputs]) if renames else ()
        return Relation(self.alias(name), name, rows, renamed)

    def join(self, kind: str, left: Source, right: Source, earlier: list[Column]) -> Join:
        draw = self.draw
        is_large = left.estimated_rows() * right.estimated_rows() > MOST_PAIRS
        if kind == "CROSS" and not is_large:
            return Join(kind, left, right)
        join = Join("INNER" if kind == "CROSS" else kind, left, right, selectivity=EQUALITY_SELECTIVITY)
        sides = (left.columns(), right.columns())
        if isinstance(right, Relation) and right.is_lateral and not is_large and draw.chance(0.6):
            return replace(join, on=predicate("true", Precedence.ATOM), selectivity=0.6)
        if draw.chance(0.35) and (by_name := self.by_name(join, *sides)):
            return by_name
        scope = self.outer.hiding(earlier).inner(sides[0] + sides[1])
        if join.is_filter():
            # In PostgreSQL's equivalent, the condition is lateral and sees the earlier tables too.
            scope = replace(scope, reserved=frozenset(column.name for column in earlier))
        on = self.link(scope, sides, is_large)
        if draw.chance(0.1) and not is_large:
            on = predicate("{} OR {}", Precedence.OR, on, self.link(scope, sides, False))
        if draw.chance(0.25):
            extra = conditions.condition(scope.clause(0.5), 0)
            on = both(on, extra) if is_large or draw.chance(0.7) else predicate("{} OR {}", Precedence.OR, on, extra)
        return replace(join, on=on, selectivity=EQUALITY_SELECTIVITY if is_large or on.template == "{} = {}" else 0.6)

    def by_name(self, join: Join, left: list[Column], right: list[Column]) -> Join | None:
        """With USING or NATURAL, if the sides have a name in common that is unambiguous in each."""
        counts = [Counter(column.name for column in side if not column.is_merged) for side in (left, right)]
        common = [name for name in counts[0] if name in counts[1]]
        usable = [name for name in common if counts[0][name] == counts[1][name] == 1]
        if not usable:
            return None
        # DuckDB renames repeated columns, and NATURAL would match the new names.
        may_be_natural = usable == common and not any(column.is_repeated for column in left + right)
        if may_be_natural and self.draw.chance(0.4 if len(common) < 3 else 0.1):
            return replace(join, is_natural=True)
        return replace(join, using=tuple(self.draw.sample(usable, min(len(usable), self.draw.choice([1, 1, 1, 2])))))

    def link(self, scope: Scope, sides: Sequence[Sequence[Column]], must_equal: bool) -> Expression:
        for kind in (scope.some_type(), Type.INTEGER):
            left, right = ([column for column in side if not column.is_repeated] for side in sides)
            ours = scope.pick(left, scope, kind)
            theirs = scope.pick(right, scope, conditions.comparable_type(self.draw, kind))
            theirs = theirs or scope.pick(right, scope, kind)
            if ours and theirs:
                return conditions.link(scope, ours, theirs, must_equal)
        return conditions.condition(scope, 0)
