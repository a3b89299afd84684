"""Queries on one table that compute with integers and decimals near their limits.

Most keep only a few rows, since among many some value would nearly always overflow.
"""

from collections.abc import Callable
from contextlib import suppress

import pyarrow as pa

from harness.generator.datatypes import NAMES, STORAGE, VALUES, Type
from harness.generator.grammar import conditions, scans, windows
from harness.generator.grammar.scope import Draw, Scope
from harness.generator.tables import SCHEMAS
from harness.generator.tree.arithmetic import (
    Branch,
    Cast,
    Guarded,
    Number,
    Operation,
    Quotient,
    Signed,
    Stored,
    Total,
    number_literal,
)
from harness.generator.tree.expression import Expression, both
from harness.generator.tree.node import InvalidTree
from harness.generator.tree.query import Query
from harness.generator.tree.select import GroupKey, Item, Select
from harness.generator.tree.source import Relation

TYPES = {Type.WIDE_INTEGER: 6, Type.LONG_FRACTION: 2, Type.LONG_WHOLE: 1.5, Type.INTEGER: 1, Type.DECIMAL: 0.5}
COLUMNS = {kind: [field for field in SCHEMAS["clustered"] if field.name in NAMES[kind]] for kind in TYPES}
CAST_TARGETS = [
    *STORAGE[Type.WIDE_INTEGER].values(),
    *(pa.decimal128(*digits) for digits in [(1, 0), (4, 1), (18, 0), (20, 2), (38, 0), (38, 10), (38, 37)]),
]
GUARDED_VALUES = ["CASE WHEN {1} <> 0 THEN {0} END", "CASE WHEN {1} = 0 THEN NULL ELSE {0} END"]
GUARDED_TESTS = ["({1} = 0 OR {0} > 0)", "({1} <> 0 AND {0} <= 1)", "(NOT ({1} <> 0 AND {0} = 0))"]


def query(outer: Scope) -> Query:
    draw = outer.draw
    table = Relation("t", draw.weighted(draw.theme.tables))
    where = scans.some_ids(outer, "t") if draw.chance(0.8) else None
    if not where or draw.chance(0.15):
        where = both(where, test(draw, draw.choice([0, 1, 1])))
    form = draw.weighted({"values": 5, "test": 1.5, "total": 2, "groups": 1.5, "window": 1.5})
    key = Expression(Type.INTEGER, "k" if form == "groups" else "id")
    if form == "total":
        return Query(Select((Item(total(draw)),), table, where))
    if form == "groups":
        return Query(Select((Item(key), Item(total(draw))), table, where, (GroupKey(key),)))
    if form == "window":
        result: Expression = total(draw, f"ORDER BY id ROWS {draw.choice(windows.OFFSET_BOUNDS)}")
    else:
        result = test(draw, 1) if form == "test" else number(draw, draw.choice([1, 1, 2, 3]))
    return Query(Select((Item(key), Item(result)), table, where))


def valid(build: Callable[[], Number]) -> Number:
    """Draws until the operands have types that Alula takes."""
    while True:
        with suppress(InvalidTree):
            built = build()
            built.storage()
            return built


def column(draw: Draw) -> Number:
    field = draw.choice(COLUMNS[draw.weighted(TYPES)])
    return Stored(Type.EXACT, field.name, stored_as=field.type)


def operand(draw: Draw, depth: int) -> Number:
    """The second of two, which may be a constant."""
    return number_literal(draw.choice(VALUES[draw.weighted(TYPES)])) if draw.chance(0.35) else number(draw, depth)


def number(draw: Draw, depth: int) -> Number:
    """It contains a column, since an engine may compute a constant even where no row needs it."""
    return column(draw) if depth == 0 else valid(lambda: computed(draw, depth))


def computed(draw: Draw, depth: int) -> Number:
    first = number(draw, depth - 1)
    match draw.weighted({"+": 2, "-": 2, "*": 2, "quotient": 2, "sign": 1, "cast": 3, "branch": depth > 1}):
        case "+" | "-" | "*" as operator:
            # Only narrow columns of one type give a narrow result.
            second = first if draw.chance(0.15) else operand(draw, draw.randrange(depth))
            return Operation(Type.EXACT, operator, tuple(draw.sample([first, second], 2)))
        case "quotient":
            return Guarded(Type.EXACT, draw.choice(GUARDED_VALUES), (quotient(draw, first),))
        case "sign":
            return Signed(Type.EXACT, draw.choice(["(-{})", "abs({})"]), (first,))
        case "cast":
            if draw.chance(0.15):
                name, storage = draw.choice([*STORAGE[Type.DOUBLE].items(), *STORAGE[Type.FLOAT].items()])
                first = Stored(Type.EXACT, name, stored_as=storage)
            return Cast(Type.EXACT, "", (first,), target=draw.choice(CAST_TARGETS))
        case _:
            return Branch(Type.EXACT, "", (first, test(draw, 0)))


def quotient(draw: Draw, dividend: Number) -> Number:
    return Quotient(Type.EXACT, draw.choice("//%"), (dividend, column(draw)))


def test(draw: Draw, depth: int) -> Expression:
    if depth > 0 and draw.chance(0.35):
        return valid(lambda: Guarded(Type.BOOLEAN, draw.choice(GUARDED_TESTS), (quotient(draw, operand(draw, 0)),)))
    return conditions.compare(number(draw, depth), draw.weighted(conditions.OPERATORS), operand(draw, 0))


def total(draw: Draw, over: str = "") -> Number:
    argument = number(draw, draw.choice([0, 0, 1]))
    function = draw.choice(["sum", "sum", "avg"])
    kind = Type.AVERAGE if function == "avg" and pa.types.is_integer(argument.storage()) else Type.EXACT
    return Total(kind, function, (argument,), is_distinct=not over and draw.chance(0.15), over=over)
