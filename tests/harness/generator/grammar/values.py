"""Scalar expressions of a given type. None can overflow, divide by zero or round."""

from harness.generator.datatypes import SMALL_NUMBERS, VALUES, Type
from harness.generator.grammar import aggregates, conditions, functions, queries, windows
from harness.generator.grammar.scope import Draw, Scope
from harness.generator.grammar.themes import SCANS
from harness.generator.tables import LONG_ROWS
from harness.generator.tree.expression import Expression, Literal, Precedence, cast, literal


def value(scope: Scope, kind: Type, depth: int = 2) -> Expression:
    draw = scope.draw
    if kind is Type.BOOLEAN and depth > 0 and draw.chance(0.6):
        return conditions.condition(scope, depth - 1)
    if scope.wants_subquery(0.4):
        return scalar_subquery(scope, kind)
    if scope.windows and draw.chance(0.25):
        return windows.call(scope, kind)
    if depth <= 0 or draw.chance(0.75):
        return leaf(scope, kind)
    return computed(scope, value(scope, kind, depth - 1), depth - 1)


def scalar_subquery(scope: Scope, kind: Type) -> Expression:
    return Expression(kind, "({})", (queries.single_row(scope, [kind]),))


def constant(draw: Draw, kind: Type) -> Expression:
    if kind is Type.INTEGER and draw.theme is SCANS and draw.chance(0.6):
        return literal(kind, draw.randrange(LONG_ROWS))
    return literal(kind, None if draw.chance(0.03) else draw.choice(VALUES[kind]))


def or_null(draw: Draw, expression: Expression, probability: float) -> Expression:
    """For places where the neighbours give a NULL its type."""
    return Literal(expression.type, "NULL") if draw.chance(probability) else expression


def leaf(scope: Scope, kind: Type) -> Expression:
    draw = scope.draw
    offered = [expression for expression in scope.expressions if expression.type is kind]
    if offered and draw.chance(0.4):
        return draw.choice(offered)
    if draw.chance(0.2) and (found := aggregates.of_outer_query(scope, kind)):
        return found
    if draw.chance(0.15) and (found := scope.outer(kind)):
        return found
    column = scope.local(kind)
    if draw.chance(0.12 if column else 0.6):
        column = functions.of_column(scope, kind) or column
    if scope.ungrouped and (not column or draw.chance(0.55)):
        return aggregates.call(scope.ungrouped, kind)
    return column or scope.outer(kind) or converted(scope, kind)


def converted(scope: Scope, kind: Type) -> Expression:
    """For a type that no column has."""
    if kind in (Type.TEXT, Type.DECIMAL, Type.DOUBLE) and (integer := scope.local(Type.INTEGER)):
        return cast(integer, kind)
    return constant(scope.draw, kind)


def operand(scope: Scope, kind: Type, depth: int) -> Expression:
    """The second of two, which is often a constant."""
    return (
        constant(scope.draw, kind) if scope.draw.chance(scope.draw.theme.constant_share) else value(scope, kind, depth)
    )


def anchored(scope: Scope, kind: Type, depth: int = 1) -> Expression:
    """Names a column of the scope itself. An aggregate of it belongs to this query, and a key is no constant."""
    column = scope.local(kind)
    if column and scope.wants_subquery(0.7):
        subquery = scalar_subquery(scope, kind)
        if kind in SMALL_NUMBERS:
            return Expression(kind, "{} + {}", (column, subquery), Precedence.SUM)
        return Expression(kind, "coalesce({}, {})", (subquery, column))
    if column:
        return column if depth <= 0 or scope.draw.chance(0.65) else computed(scope, column, depth - 1)
    if scope.draw.chance(0.7) and (call := functions.of_column(scope, kind)):
        return call
    test = conditions.anchored(scope)
    if kind is Type.BOOLEAN:
        return test
    branches = (value(scope, kind, 0), constant(scope.draw, kind))
    return Expression(kind, "CASE WHEN {} THEN {} ELSE {} END", (test, *branches))


def computed(scope: Scope, first: Expression, depth: int) -> Expression:
    """An expression that contains the given one and has its type."""
    draw = scope.draw
    kind = first.type
    if kind in SMALL_NUMBERS and draw.chance(0.55):
        return arithmetic(scope, first, depth)
    if kind is Type.TEXT and draw.chance(0.55):
        return text(scope, first, depth)
    if draw.chance(0.55) and (call := functions.around(scope, first)):
        return call
    second = operand(scope, kind, depth)
    match draw.weighted({"call": 6.5, "searched": 3, "simple": 1}):
        case "call":
            function = draw.weighted({"coalesce": 4, "nullif": 1.5, "greatest": 0.5, "least": 0.5})
            return Expression(kind, f"{function}({{}}, {{}})", (first, second))
        case "searched":
            test = conditions.condition(scope, depth)
            if draw.chance(0.15):
                return Expression(kind, "CASE WHEN {} THEN {} END", (test, first))
            return Expression(kind, "CASE WHEN {} THEN {} ELSE {} END", (test, first, or_null(draw, second, 0.1)))
        case _:
            subject = value(scope, scope.some_type(), depth)
            arms = (constant(draw, subject.type), second, operand(scope, subject.type, 0), constant(draw, kind))
            return Expression(kind, "CASE {} WHEN {} THEN {} WHEN {} THEN {} ELSE {} END", (subject, *arms, first))


def arithmetic(scope: Scope, first: Expression, depth: int) -> Expression:
    draw = scope.draw
    kind = first.type
    # PostgreSQL folds the sign of a constant, and ORDER BY would take the result for an ordinal.
    may_negate = not isinstance(first, Literal)
    is_integer = kind is Type.INTEGER
    match draw.weighted({"sum": 6, "*": 1.5, "%": 1.5 * is_integer, "-": may_negate, "abs": 0.5, "length": is_integer}):
        case "sum":
            second = operand(scope, Type.INTEGER if draw.chance(0.2) else kind, depth)
            # Ranks are unsigned, so the difference of two can overflow, which no generated query should.
            may_be_ranks = is_integer and draw.has_ranks and not any(isinstance(it, Literal) for it in (first, second))
            difference = "{} - CAST({} AS BIGINT)" if may_be_ranks else "{} - {}"
            return Expression(kind, draw.choice(["{} + {}", difference]), (first, second), Precedence.SUM)
        case "*" | "%" as operator:
            # A float times zero can be NaN or a negative zero.
            factor = draw.choice([0, 2] if kind is Type.DOUBLE else [2, 3])
            return Expression(kind, f"{{}} {operator} {factor}", (first,), Precedence.PRODUCT)
        case "-":
            return Expression(kind, "-{}", (first,), Precedence.SIGN)
        case "abs":
            return Expression(kind, "abs({})", (first,))
        case _:
            return Expression(kind, "{} - length({})", (first, leaf(scope, Type.TEXT)), Precedence.SUM)


def text(scope: Scope, first: Expression, depth: int) -> Expression:
    draw = scope.draw
    if draw.chance(0.2):
        return Expression(Type.TEXT, draw.choice(["upper({})", "lower({})"]), (first,))
    # `s || a + 1` adds first.
    is_number = draw.chance(0.25)
    second = arithmetic(scope, leaf(scope, Type.INTEGER), 0) if is_number else operand(scope, Type.TEXT, depth)
    return Expression(Type.TEXT, "{} || {}", (first, second), Precedence.CONCATENATION)
