"""Window function calls. One that depends on the order of peers gets an order without ties."""

import re
from dataclasses import replace

from harness.generator.datatypes import SMALL_NUMBERS, Type
from harness.generator.grammar import aggregates, conditions, values
from harness.generator.grammar.scope import Draw, Scope, Windows
from harness.generator.tree.expression import Expression, NamedWindow, SortKey, Window
from harness.generator.tree.node import Node

DIRECTIONS = ["NULLS FIRST", "ASC NULLS LAST", "DESC NULLS FIRST", "DESC NULLS LAST"]
PEER_FRAMES = [
    "",
    "",
    "RANGE UNBOUNDED PRECEDING",
    "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    "RANGE BETWEEN CURRENT ROW AND CURRENT ROW",
    "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
]
OFFSET_BOUNDS = [
    "1 PRECEDING",
    "BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    "BETWEEN CURRENT ROW AND 2 FOLLOWING",
    "BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING",
    "BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING",
    "BETWEEN 2 PRECEDING AND 1 PRECEDING",
]


def sort_key(draw: Draw, expression: Expression) -> SortKey:
    return SortKey(expression, draw.choice(DIRECTIONS))


def call(outside: Scope, kind: Type) -> Expression:
    draw = outside.draw
    windows = outside.windows
    assert windows
    scope = replace(outside, windows=None, reserved=outside.aliases, allows_subqueries=draw.chance(0.12))
    breaks_ties = windows.ordered_calls_left > 0 and draw.chance(0.5)
    windows.ordered_calls_left -= breaks_ties
    depth = int(draw.chance(0.3))
    partition = tuple(values.value(scope, scope.some_type(), depth) for _ in range(draw.choice([0, 0, 1, 1, 1, 2])))
    order = tuple(
        sort_key(draw, values.value(scope, scope.some_type(), depth)) for _ in range(draw.choice([0, 1, 1, 2]))
    )
    window = Window("", partition, order, breaks_ties)
    operands: list[Node] = []
    if kind is Type.INTEGER and draw.chance(0.4):
        template = draw.choice(
            ["row_number()", "row_number()", "ntile(3)"] if breaks_ties else ["rank()", "dense_rank()"]
        )
        draw.has_ranks = True
    elif breaks_ties and kind is not Type.AVERAGE and draw.chance(0.5):
        template = draw.choice(["lag({})", "lead({})", "lag({}, 2)", "first_value({})", "last_value({})"])
        operands.append(values.value(scope, kind, 1))
        if kind in (Type.INTEGER, Type.TEXT) and draw.chance(0.2):
            template = draw.choice(["lag({}, 1, {})", "lead({}, 2, {})"])
            operands.append(values.constant(draw, kind))
    else:
        function = draw.choice(aggregates.FUNCTIONS[kind])
        template = f"{function}({aggregates.argument(function, kind)})"
        operands.append(values.value(scope, aggregates.argument_type(scope, function, kind), 1))
        # PostgreSQL allows no aggregate in FILTER.
        if not scope.ungrouped and draw.chance(0.1):
            template += " FILTER (WHERE {})"
            operands.append(conditions.condition(scope, 0))
        window = replace(window, frame=frame(draw, window))
    over = named(draw, windows, window) if draw.chance(0.3) else window
    if isinstance(over, str):
        return Expression(kind, f"{template} OVER {over}", tuple(operands))
    return Expression(kind, f"{template} OVER ({{}})", (*operands, over))


def frame(draw: Draw, window: Window) -> str:
    if window.breaks_ties:
        return f"ROWS {draw.choice([*OFFSET_BOUNDS, 'UNBOUNDED PRECEDING'])}"
    kind = window.order[0].expression.type if len(window.order) == 1 else None
    if kind in (*SMALL_NUMBERS, Type.WIDE_INTEGER) and draw.chance(0.6):
        return f"RANGE {draw.choice(OFFSET_BOUNDS)}"
    if kind in (Type.TIMESTAMP, Type.INSTANT) and draw.chance(0.6):
        return "RANGE " + re.sub(r"\d", r"INTERVAL '\g<0> hours'", draw.choice(OFFSET_BOUNDS))
    return draw.choice(PEER_FRAMES) if window.order else ""


def named(draw: Draw, windows: Windows, window: Window) -> Window | str:
    """Moves some of a window to the WINDOW clause. Returns the rest, or a name if there is no rest."""

    def define(definition: Window) -> str:
        windows.named.append(NamedWindow(draw.fresh_name("w"), definition))
        return windows.named[-1].name

    if draw.chance(0.6):
        reusable = [known.name for known in windows.named if is_partition_only(known.window)]
        base = draw.choice(reusable) if reusable else define(Window(partition=window.partition))
        window = replace(window, base=base, partition=())
    match draw.choice(["rest", "frame", "name", "inherited name"]):
        case "rest":
            return window
        case "frame":
            return Window(define(replace(window, frame="")), frame=window.frame)
        case "name":
            return define(window)
        case _:
            return define(Window(define(replace(window, frame="")), frame=window.frame))


def is_partition_only(window: Window) -> bool:
    return not (window.base or window.order or window.breaks_ties or window.frame)
