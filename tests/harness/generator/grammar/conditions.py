"""Boolean expressions. Their weights favour those that keep some rows and drop others."""

from collections.abc import Sequence
from dataclasses import replace

from harness.generator.datatypes import Type
from harness.generator.grammar import queries, values
from harness.generator.grammar.scope import Draw, Scope
from harness.generator.tree.expression import Expression, Literal, Precedence, Row, predicate
from harness.generator.tree.times import TimeComparison, common_type

OPERATORS = {
    "=": 1.5,
    "<>": 3,
    "<": 1,
    "<=": 2.5,
    ">": 1,
    ">=": 2.5,
    "IS DISTINCT FROM": 2,
    "IS NOT DISTINCT FROM": 0.5,
}
LINKS = {"=": 10, "IS NOT DISTINCT FROM": 2, "<>": 1, "<": 1, "<=": 1.5, ">": 1, ">=": 1.5, "IS DISTINCT FROM": 0.5}
ORDERINGS = ["=", "<>", "<", "<=", ">", ">="]
TRUTH_TESTS = {"TRUE": 1, "NOT TRUE": 2, "FALSE": 1, "NOT FALSE": 3, "NULL": 1, "NOT NULL": 1}
PATTERNS = ["a%", "%b", "_", "%a%", "_%", "%"]
# The other types that a value of each type can be compared with.
COMPARABLE = {
    Type.DECIMAL: [Type.INTEGER],
    Type.DOUBLE: [Type.INTEGER, Type.DECIMAL],
    Type.FLOAT: [Type.DOUBLE],
    Type.WIDE_INTEGER: [Type.INTEGER, Type.LONG_FRACTION, Type.LONG_WHOLE],
    Type.LONG_FRACTION: [Type.INTEGER, Type.DECIMAL, Type.WIDE_INTEGER, Type.LONG_WHOLE],
    Type.LONG_WHOLE: [Type.WIDE_INTEGER, Type.LONG_FRACTION],
    Type.DATE: [Type.TIMESTAMP, Type.INSTANT],
    Type.TIMESTAMP: [Type.DATE, Type.INSTANT, Type.INSTANT, Type.NANOSECONDS],
    Type.INSTANT: [Type.DATE, Type.TIMESTAMP, Type.TIMESTAMP],
    Type.NANOSECONDS: [Type.DATE, Type.TIMESTAMP],
}


def condition(scope: Scope, depth: int = 1) -> Expression:
    draw = scope.draw
    if depth <= 0 or draw.chance(0.55):
        return subquery_test(scope) if scope.wants_subquery(0.8) else simple_test(scope, depth)
    first = condition(scope, depth - 1)
    match draw.weighted({"OR": 5, "AND": 1.5, "NOT": 1.5, "IS": 1.5, "compared": 1}):
        case "OR" | "AND" as operator:
            return predicate(f"{{}} {operator} {{}}", Precedence[operator], first, condition(scope, depth - 1))
        case "NOT":
            return predicate("NOT {}", Precedence.NOT, first)
        case "IS":
            return predicate(f"{{}} IS {draw.weighted(TRUTH_TESTS)}", Precedence.IS, first)
        case _:
            return compare(first, draw.weighted(OPERATORS), condition(scope, depth - 1))


def compare(left: Expression, operator: str, right: Expression) -> Expression:
    precedence = Precedence.IS if operator.startswith("IS") else Precedence.COMPARISON
    return comparison(f"{{}} {operator} {{}}", precedence, left, right)


def comparison(template: str, precedence: Precedence, *operands: Expression) -> Expression:
    node = TimeComparison if common_type(operands) else Expression
    return node(Type.BOOLEAN, template, operands, precedence)


def comparable_type(draw: Draw, kind: Type) -> Type:
    return draw.choice(COMPARABLE[kind]) if kind in COMPARABLE and draw.chance(0.3) else kind


def or_bare_string(draw: Draw, operand: Expression) -> Expression:
    """For a literal that is compared with a value of its own type."""
    is_time = operand.type in (Type.DATE, Type.TIME, Type.TIMESTAMP, Type.INSTANT)
    if is_time and isinstance(operand, Literal) and operand.value is not None and draw.chance(0.2):
        return replace(operand, template=f"'{operand.value}'")
    return operand


def negation(draw: Draw, probability: float = 0.4) -> str:
    return "NOT " * draw.chance(probability)


def simple_test(scope: Scope, depth: int) -> Expression:
    draw = scope.draw
    kind = scope.some_type()
    if draw.chance(0.04):
        return row_test(scope)
    return test_of(scope, values.value(scope, kind, depth if kind is Type.BOOLEAN else 1))


def test_of(scope: Scope, subject: Expression) -> Expression:
    draw = scope.draw
    kind = subject.type
    other_kind = comparable_type(draw, kind)
    weights = {"compared": 7, "NULL": 1.2, "BETWEEN": 0.8, "IN": 1.2}
    match draw.weighted(weights | {"LIKE": 5 * (kind is Type.TEXT), "itself": 10 * (kind is Type.BOOLEAN)}):
        case "compared":
            other = values.operand(scope, other_kind, 1)
            if not other.operands and other.template == subject.template:
                other = values.constant(draw, kind)
            if other.type is kind and not isinstance(subject, Literal):
                other = or_bare_string(draw, other)
            return compare(subject, draw.weighted(OPERATORS), other)
        case "NULL":
            return predicate(f"{{}} IS {negation(draw, 0.7)}NULL", Precedence.IS, subject)
        case "BETWEEN":
            bounds = sorted((values.operand(scope, other_kind, 0) for _ in range(2)), key=lambda bound: bound.template)
            return comparison(f"{{}} {negation(draw)}BETWEEN {{}} AND {{}}", Precedence.MEMBERSHIP, subject, *bounds)
        case "IN":
            count = draw.weighted({2: 3, 3: 3, 4: 3, 9: 1})
            members = [values.or_null(draw, values.operand(scope, other_kind, 0), 0.25 / count) for _ in range(count)]
            return comparison(f"{{}} {negation(draw)}IN ({slots(members)})", Precedence.MEMBERSHIP, subject, *members)
        case "LIKE":
            return predicate(
                f"{{}} {negation(draw, 0.3)}LIKE '{draw.choice(PATTERNS)}'", Precedence.MEMBERSHIP, subject
            )
        case _:
            return subject


def slots(operands: Sequence[object]) -> str:
    return ", ".join("{}" for _ in operands)


def anchored(scope: Scope) -> Expression:
    """A test that names a column of the scope itself."""
    column = scope.local()
    assert column, "every source has a column that a qualified name reaches"
    return test_of(scope, column)


def link(scope: Scope, ours: Expression, theirs: Expression, must_equal: bool = False) -> Expression:
    """Relates two tables, or a subquery to an outer row."""
    draw = scope.draw
    sides = [values.computed(scope, side, 0) if draw.chance(0.1) else side for side in (ours, theirs)]
    draw.shuffle(sides)
    return compare(sides[0], "=" if must_equal else draw.weighted(LINKS), sides[1])


def correlation(scope: Scope) -> Expression | None:
    for kind in (scope.some_type(), Type.INTEGER):
        if (theirs := scope.outer(kind)) and (scope.local(kind) or scope.ungrouped):
            return link(scope, values.leaf(scope, kind) if scope.ungrouped else scope.local(kind) or theirs, theirs)
    return None


def some_row(scope: Scope) -> Row:
    return Row(tuple(values.value(scope, scope.some_type(), 0) for _ in range(scope.draw.choice([2, 2, 2, 3]))))


def row_test(scope: Scope) -> Expression:
    draw = scope.draw
    subject = some_row(scope)

    def other() -> Row:
        return Row(tuple(values.or_null(draw, values.operand(scope, f.type, 0), 0.08) for f in subject.fields))

    if draw.chance(0.5):
        operator = draw.weighted(OPERATORS)
        precedence = Precedence.IS if operator.startswith("IS") else Precedence.COMPARISON
        return predicate(f"{{}} {operator} {{}}", precedence, subject, other())
    members = [other() for _ in range(draw.randint(1, 3))]
    return predicate(f"{{}} {negation(draw, 0.6)}IN ({slots(members)})", Precedence.MEMBERSHIP, subject, *members)


def subquery_test(scope: Scope) -> Expression:
    draw = scope.draw
    form = draw.weighted({"EXISTS": 3, "IN": 3, "quantified": 3, "row": 0.25})
    if form == "EXISTS":
        exists = predicate("EXISTS ({})", Precedence.ATOM, queries.query(scope, None))
        return predicate("NOT {}", Precedence.NOT, exists) if draw.chance(0.35) else exists
    is_row = form == "row" or draw.chance(0.15)
    subject = some_row(scope) if is_row else values.value(scope, scope.some_type(), 1)
    types = [field.type for field in subject.fields] if isinstance(subject, Row) else [subject.type]
    operator = draw.choice(ORDERINGS)
    if form == "row":
        return predicate(f"{{}} {operator} ({{}})", Precedence.COMPARISON, subject, queries.single_row(scope, types))
    rows = queries.query(scope, types)
    if form == "IN":
        return predicate(f"{{}} {negation(draw)}IN ({{}})", Precedence.MEMBERSHIP, subject, rows)
    quantifier = draw.weighted({"ANY": 4, "SOME": 1, "ALL": 4})
    return predicate(f"{{}} {operator} {quantifier} ({{}})", Precedence.COMPARISON, subject, rows)
