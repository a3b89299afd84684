"""Aggregate calls and GROUP BY clauses."""

from dataclasses import dataclass, replace

from harness.generator.datatypes import SMALL_NUMBERS, Type
from harness.generator.grammar import conditions, values
from harness.generator.grammar.scope import Scope
from harness.generator.tree.expression import Expression
from harness.generator.tree.source import Column

FUNCTIONS = dict.fromkeys(Type, ["min", "max"]) | {
    Type.INTEGER: ["count", "count", "sum", "sum", "min", "max"],
    Type.BOOLEAN: ["bool_and", "bool_or"],
    Type.DECIMAL: ["sum", "min", "max"],
    Type.DOUBLE: ["sum", "min", "max"],
    Type.INTERVAL: ["sum", "min", "max"],
    Type.AVERAGE: ["avg"],
}
# By the number of keys.
GROUPING_SETS = {
    1: ["ROLLUP ({0})", "CUBE ({0})", "GROUPING SETS (({0}), ())", "GROUPING SETS (({0}), ({0}), (), ())"],
    2: [
        "ROLLUP ({0}, {1})",
        "CUBE ({0}, {1})",
        "{0}, ROLLUP ({1})",
        "ROLLUP ({0}), ROLLUP ({1})",
        "GROUPING SETS (({0}), ({1}))",
        "GROUPING SETS (({0}, {1}), ({1}), ())",
    ],
    3: ["ROLLUP ({0}, ({1}, {2}))", "{0}, CUBE ({1}, {2})", "GROUPING SETS (({0}, {1}), ({2}), ({0}))"],
}


@dataclass
class Grouping:
    keys: list[Expression]
    sets: str
    scope: Scope
    """That of the clauses after GROUP BY."""
    has_subquery: bool


def argument_type(scope: Scope, function: str, kind: Type) -> Type:
    if function == "avg":
        return scope.draw.choice([Type.INTEGER, *SMALL_NUMBERS])
    return scope.some_type() if function == "count" else kind


def argument(function: str, kind: Type) -> str:
    """Durations in nanoseconds overflow in a sum at 292 years, and intervals do not."""
    return "CAST({} AS INTERVAL)" if function == "sum" and kind is Type.INTERVAL else "{}"


def call(ungrouped: Scope, kind: Type) -> Expression:
    draw = ungrouped.draw
    scope = ungrouped.clause(0.1)
    function = draw.choice(FUNCTIONS[kind])
    template = "count(*)"
    operands = []
    if function != "count" or draw.chance(0.5):
        template = f"{function}({'DISTINCT ' * draw.chance(0.18)}{argument(function, kind)})"
        operands.append(values.anchored(scope, argument_type(scope, function, kind)))
    if draw.chance(0.12):
        template += " FILTER (WHERE {})"
        operands.append(conditions.anchored(scope))
    return Expression(kind, template, tuple(operands))


def of_outer_query(scope: Scope, kind: Type) -> Expression | None:
    """An aggregate in a subquery that names only columns of an outer query, and so belongs to that query."""
    for owner in scope.ancestors():
        if owner.ungrouped and (column := scope.pick(owner.ungrouped.readable, owner, kind)):
            function = scope.draw.choice(FUNCTIONS[kind])
            return Expression(kind, f"{function}({argument(function, kind)})", (column,))
    return None


def grouping(scope: Scope, key_count: int, allows_clashes: bool) -> Grouping:
    """With `allows_clashes`, a key may name a column without its table although an output has that name."""
    draw = scope.draw
    careful = replace(scope, reserved=scope.aliases)
    has_sets = key_count > 0 and draw.chance(0.25)
    keys: list[Expression] = []
    columns: list[Column] = []
    expressions: list[Expression] = []
    has_subquery = False
    # Two columns of one name may be the same to USING, and grouping sets would then be ambiguous.
    by_name = {column.name: column for column in draw.sample(scope.readable, len(scope.readable))}
    for column in list(by_name.values())[:key_count]:
        owner = scope if allows_clashes and column.qualifier and not has_sets else careful
        key = owner.reference(column, owner)
        if not key:
            continue
        if not has_sets and scope.clause(0.12).wants_subquery(1):
            key = values.anchored(replace(careful, allows_subqueries=True), column.type)
            has_subquery = True
        elif draw.chance(0.25):
            key = values.computed(careful, careful.reference(column, careful) or key, 0)
            expressions.append(key)
        elif column.qualifier:
            columns.append(column)
        else:
            expressions.append(key)
        keys.append(key)
    sets = draw.choice(GROUPING_SETS[len(keys)]) if has_sets and keys else ""
    if sets:
        arguments = draw.sample(keys, draw.randint(1, len(keys)))
        expressions.append(Expression(Type.INTEGER, f"grouping({conditions.slots(arguments)})", tuple(arguments)))
    grouped = replace(scope, readable=columns, expressions=expressions, ungrouped=careful)
    return Grouping(keys, sets, grouped, has_subquery)
