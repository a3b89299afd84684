"""What a clause may refer to, and how it must spell a column so that all engines find the same one."""

import random
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from harness.generator.datatypes import NAMES, Type
from harness.generator.grammar.themes import THEMES
from harness.generator.tree.expression import Expression, NamedWindow
from harness.generator.tree.source import Column, Rows

Choice = TypeVar("Choice")


class Draw(random.Random):
    """One query's randomness, and what is left of its size."""

    theme = THEMES[0]
    has_zone = False
    """Whether the session has set one."""
    tables_left = 0
    names_made = 0
    has_ranks = False
    largest_source = 0.0
    """In estimated rows."""

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def weighted(self, weights: Mapping[Choice, float]) -> Choice:
        return self.choices(list(weights), list(weights.values()))[0]

    def fresh_name(self, prefix: str) -> str:
        self.names_made += 1
        return f"{prefix}{self.names_made}"

    def column_names(self, types: Sequence[Type]) -> tuple[str, ...]:
        """All different, and as far as possible those that the tables use too."""
        names: list[str] = []
        for kind in types:
            free = [name for name in NAMES[kind] if name not in names]
            names.append(self.choice(free[:3]) if free else self.fresh_name("v"))
        return tuple(names)


class Swarm(Draw):
    """Has a few of the grammar's choices much oftener and others hardly at all, so that rare features meet."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.factors: dict[object, float] = {}

    def factor(self, option: object = None) -> float:
        caller = sys._getframe(2)
        place = (caller.f_code, caller.f_lasti, option)
        if place not in self.factors:
            self.factors[place] = self.choice([0.2, 1, 1, 1, 8])
        return self.factors[place]

    def chance(self, probability: float) -> bool:
        odds = probability * self.factor()
        return self.random() * (odds + 1 - probability) < odds

    def weighted(self, weights: Mapping[Choice, float]) -> Choice:
        skewed = {}
        for option, weight in weights.items():
            skewed[option] = weight * self.factor(option)
        return super().weighted(skewed)


@dataclass
class Windows:
    """Collects the WINDOW clause of one SELECT."""

    ordered_calls_left: int
    """Of functions that depend on the order of peers. Two of them could order identical rows differently."""
    named: list[NamedWindow] = field(default_factory=list)


@dataclass
class Scope:
    """The names of one SELECT, as one of its clauses sees them."""

    draw: Draw
    parent: "Scope | None" = None
    ctes: Mapping[str, Rows] = field(default_factory=dict)
    columns: Sequence[Column] = ()
    """All that hide outer columns of their name or qualifier."""
    readable: Sequence[Column] = ()
    aliases: frozenset[str] = frozenset()
    """Of the select list. DuckDB prefers them to outer columns."""
    reserved: frozenset[str] = frozenset()
    """Names that could mean an output in this clause."""
    expressions: Sequence[Expression] = ()
    """Group keys and aliases, which this clause may use but its subqueries may not."""
    ungrouped: "Scope | None" = None
    """That of aggregates' arguments, if the clause may have aggregates."""
    windows: Windows | None = None
    allows_subqueries: bool = False

    def inner(self, columns: Sequence[Column] = ()) -> "Scope":
        readable = [column for column in columns if not column.is_repeated]
        return Scope(self.draw, self, self.ctes, columns, readable)

    def hiding(self, columns: Sequence[Column]) -> "Scope":
        """For tables to the left that the standard puts out of reach, and that DuckDB would join laterally."""
        return Scope(self.draw, self, self.ctes, columns) if columns else self

    def clause(self, subquery_chance: float) -> "Scope":
        return replace(self, allows_subqueries=self.draw.chance(subquery_chance))

    def wants_subquery(self, probability: float) -> bool:
        return self.allows_subqueries and self.draw.tables_left > 0 and self.draw.chance(probability)

    def ancestors(self) -> list["Scope"]:
        return [self.parent, *self.parent.ancestors()] if self.parent else []

    def some_type(self) -> Type:
        """Mostly one that a column here has."""
        if self.readable and self.draw.chance(0.9):
            return self.draw.choice(self.readable).type
        return self.draw.weighted(self.draw.theme.types)

    def reference(self, column: Column, owner: "Scope") -> Expression | None:
        """A column of this scope or an ancestor, unless nearer names hide it."""
        namesakes = sum(other.name == column.name and not other.is_merged for other in owner.columns)
        may_be_bare = namesakes == 1 and not column.is_merged and column.name not in owner.reserved
        may_be_qualified = bool(column.qualifier)
        scope = self
        while scope is not owner and scope.parent:
            if column.name in scope.aliases or any(other.name == column.name for other in scope.columns):
                may_be_bare = False
            if any(other.qualifier == column.qualifier for other in scope.columns):
                may_be_qualified = False
            scope = scope.parent
        if may_be_bare and (not may_be_qualified or self.draw.chance(0.35)):
            return Expression(column.type, column.name)
        return Expression(column.type, f"{column.qualifier}.{column.name}") if may_be_qualified else None

    def pick(self, columns: Sequence[Column], owner: "Scope", kind: Type | None = None) -> Expression | None:
        candidates = [column for column in columns if kind in (None, column.type)]
        while candidates:
            if found := self.reference(candidates.pop(self.draw.randrange(len(candidates))), owner):
                return found
        return None

    def local(self, kind: Type | None = None) -> Expression | None:
        return self.pick(self.readable, self, kind)

    def outer(self, kind: Type | None = None) -> Expression | None:
        owners = [scope for scope in self.ancestors() if scope.readable]
        if self.draw.chance(0.7):
            self.draw.shuffle(owners)
        return next(filter(None, (self.pick(owner.readable, owner, kind) for owner in owners)), None)
