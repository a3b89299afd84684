"""Functions and casts of times, lists, structs and bytes, each as the three engines write it."""

from dataclasses import dataclass

from harness.generator.datatypes import Type
from harness.generator.grammar import values
from harness.generator.grammar.scope import Scope
from harness.generator.grammar.themes import ZONES
from harness.generator.tree.expression import Expression, Precedence, Translated


@dataclass(frozen=True)
class Function:
    result: Type
    arguments: tuple[Type, ...]
    template: str
    postgres: str = ""
    duckdb: str = ""
    precedence: Precedence = Precedence.ATOM
    needs_zone: bool = False
    """It reads the clock of an instant, which keeps the zone of its files until the session has one."""


def casts(source: Type, *targets: Type) -> list[Function]:
    is_instant = source is Type.INSTANT
    return [
        Function(to, (source,), f"CAST({{}} AS {to.value})", needs_zone=is_instant and to is not Type.TIMESTAMP)
        for to in targets
    ]


def of_clock(kind: Type) -> list[Function]:
    """For a timestamp or an instant."""
    needs_zone = kind is Type.INSTANT
    moves = [
        Function(kind, (kind, Type.INTERVAL), f"{{}} {sign} {{}}", precedence=Precedence.SUM, needs_zone=needs_zone)
        for sign in "++--"
    ]
    starts = [Function(kind, (kind,), f"date_trunc('{unit}', {{}})", needs_zone=needs_zone) for unit in ("day", "hour")]
    fields = [
        Function(Type.INTEGER, (kind,), f"CAST(extract({field} FROM {{}}) AS INT)", needs_zone=needs_zone)
        for field in ("day", "hour")
    ]
    pattern = "to_char({}, 'YYYY-MM-DD HH24:MI:SS')"
    text = Function(Type.TEXT, (kind,), pattern, duckdb="strftime({}, '%Y-%m-%d %H:%M:%S')", needs_zone=needs_zone)
    return [*moves, *starts, *fields, text]


def of_list(kind: Type, item: Type) -> list[Function]:
    has = "CASE WHEN num_nulls({0}, {1}) = 0 THEN array_position({0}, {1}) IS NOT NULL END"
    return [
        *(Function(item, (kind,), f"({{}})[{position}]") for position in (1, 2)),
        Function(Type.INTEGER, (kind,), "CAST(array_length({}) AS INT)", postgres="cardinality({})"),
        Function(Type.BOOLEAN, (kind, item), "array_has({}, {})", postgres=has),
        Function(kind, (item,), "ARRAY[coalesce({}, 0)]", postgres=f"CAST(ARRAY[coalesce({{}}, 0)] AS {item.value}[])"),
    ]


def difference(result: Type, kind: Type, duckdb: str = "") -> Function:
    return Function(result, (kind, kind), "({} - ({}))", duckdb=duckdb)


FUNCTIONS = [
    *casts(Type.DATE, Type.TIMESTAMP, Type.INSTANT),
    *casts(Type.TIMESTAMP, Type.DATE, Type.TIME, Type.INSTANT, Type.INSTANT),
    *casts(Type.INSTANT, Type.DATE, Type.TIMESTAMP, Type.TIMESTAMP),
    *of_clock(Type.TIMESTAMP),
    *of_clock(Type.INSTANT),
    # The outer casts are needed because in Alula, AT TIME ZONE always gives an instant in that zone.
    *(
        Function(result, (kind,), f"CAST(({{}}) AT TIME ZONE '{zone}' AS {result.value})")
        for result, kind in ((Type.INSTANT, Type.TIMESTAMP), (Type.TIMESTAMP, Type.INSTANT))
        for zone in ZONES[:2]
    ),
    Function(Type.TIMESTAMP, (Type.DATE, Type.INTERVAL), "CAST({} + {} AS TIMESTAMP)"),
    Function(Type.TIME, (Type.TIME, Type.INTERVAL), "{} + {}", precedence=Precedence.SUM),
    difference(Type.INTEGER, Type.DATE),
    difference(Type.INTERVAL, Type.TIMESTAMP),
    # DuckDB's own counts days on the clock.
    difference(Type.INTERVAL, Type.INSTANT, duckdb="to_microseconds(epoch_us({}) - epoch_us({}))"),
    difference(Type.INTERVAL, Type.INTERVAL),
    Function(Type.INTERVAL, (Type.INTERVAL,), "-{}", precedence=Precedence.SIGN),
    Function(Type.FLOAT, (Type.FLOAT,), "-{}", precedence=Precedence.SIGN),
    Function(Type.FLOAT, (Type.FLOAT,), "abs({})"),
    Function(Type.BINARY, (Type.BINARY, Type.BINARY), "{} || {}", precedence=Precedence.CONCATENATION),
    *of_list(Type.LIST, Type.INTEGER),
    *of_list(Type.FLOAT_LIST, Type.DOUBLE),
    Function(Type.INTEGER, (Type.STRUCT,), "({}).one", postgres="({})[1]"),
    Function(Type.INTEGER, (Type.STRUCT,), "({}).two", postgres="({})[2]"),
]
BY_RESULT = {kind: [function for function in FUNCTIONS if function.result is kind] for kind in Type}


def usable(scope: Scope, result: Type) -> list[Function]:
    return [function for function in BY_RESULT[result] if scope.draw.has_zone or not function.needs_zone]


def call(scope: Scope, function: Function, first: Expression) -> Expression:
    operands = [first]
    for kind in function.arguments[1:]:
        # Of `1 day` and `24 hours`, a group or a sort may keep either, but they move a time differently.
        is_step = kind is Type.INTERVAL and first.type is not Type.INTERVAL
        operands.append(values.constant(scope.draw, kind) if is_step else values.operand(scope, kind, 0))
    templates = (function.postgres, function.duckdb)
    return Translated(function.result, function.template, tuple(operands), function.precedence, *templates)


def around(scope: Scope, first: Expression) -> Expression | None:
    """A call that contains the expression and has its type."""
    functions = [function for function in usable(scope, first.type) if function.arguments[0] is first.type]
    return call(scope, scope.draw.choice(functions), first) if functions else None


def of_column(scope: Scope, kind: Type) -> Expression | None:
    """A call on a column of another type."""
    present = {column.type for column in scope.readable} - {kind}
    functions = [function for function in usable(scope, kind) if function.arguments[0] in present]
    if not functions:
        return None
    function = scope.draw.choice(functions)
    column = scope.local(function.arguments[0])
    return column and call(scope, function, column)
