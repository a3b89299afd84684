"""Seeded stacks of operators that give an order or make use of one, against PostgreSQL. No answer depends on ties."""

import random
from collections import Counter

from harness.generator.alula import DEPLOYMENTS, Mode
from harness.generator.answers import Result
from harness.generator.runner import Options, engines
from harness.server import binary

SEEDS = range(300)
COLUMNS = "abc"
SOURCES = [
    "SELECT b AS a, k AS b, length(s) AS c FROM t4",
    "SELECT k AS a, a AS b, id AS c FROM t2",
    "SELECT a, b, id AS c FROM t1",
    "SELECT t1.a, t3.k AS b, t1.id AS c FROM t1, t3 WHERE t1.a = t3.k",
    "SELECT t3.k AS a, t1.a AS b, t1.id AS c FROM t1, t3 WHERE t1.a = t3.k",
    "SELECT 1 AS a, 1 AS b, k AS c FROM t4",
    "SELECT 1 AS a, 2 AS b, 1 AS c FROM t5",
    "SELECT k AS a, k AS b, b AS c FROM t4",
    # So long that it is spread over threads.
    "SELECT v % 7 AS a, nullif(v % 11, 3) AS b, v AS c FROM generate_series(1, 9000) g(v) WHERE v % 300 = 0",
]
VALUES = ["{0}", "{0}", "1", "2", "-{0}", "{0} + 1", "{0} + {1}", "abs({0})", "coalesce({0}, 1)", "CAST({0} AS BIGINT)"]
VALUES += ["CAST({0} AS INT)", "CAST({0} > 1 AS INT)", "CAST({0} * 0.4 + 0.01 AS DECIMAL(9, 0))"]
WINDOW_CALLS = ["rank()", "dense_rank()", "count(*)", "count({0})", "min({0})", "max({0})"]
DIRECTIONS = [*[""] * 20, " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST"]


def some_columns(draw, fewest=1, most=3):
    """Mostly in one sequence, so that one operator's order often fits the next."""
    count = draw.randint(fewest, most)
    return draw.sample(COLUMNS, count) if draw.random() < 0.2 else list(COLUMNS[:count])


def order(draw, columns):
    return ", ".join(column + draw.choice(DIRECTIONS) for column in columns)


def whole_order(draw):
    return order(draw, some_columns(draw, 3))


def replacing(draw, value):
    replaced = draw.choice("abccc")
    return ", ".join(f"{value} AS {column}" if column == replaced else f"t.{column}" for column in COLUMNS)


def window(draw):
    columns = some_columns(draw)
    cut = draw.randint(0, len(columns))
    partition = f"PARTITION BY {', '.join(columns[:cut])} " if cut else ""
    sort = f"ORDER BY {order(draw, columns[cut:])}" if columns[cut:] else ""
    return f"{draw.choice(WINDOW_CALLS).format(draw.choice(COLUMNS))} OVER ({partition}{sort})"


def window_by_position(draw):
    """Rows that tie are alike in all columns."""
    columns, cut = some_columns(draw, 3), draw.randint(0, 2)
    partition = f"PARTITION BY {', '.join(columns[:cut])} " if cut else ""
    call = draw.choice(["row_number()", "lag(a)", "lead(c)", "count(b)", "max(c)", "first_value(b)"])
    return f"{call} OVER ({partition}ORDER BY {order(draw, columns[cut:])} ROWS 2 PRECEDING)"


def groups(draw, source):
    keys = some_columns(draw, 0, 2)
    calls = ["count(*)", "min({0})", "max({0})", "(array_agg({0} ORDER BY {1}))[1]"]
    items = [
        column if column in keys else f"{draw.choice(calls).format(column, whole_order(draw))} AS {column}"
        for column in COLUMNS
    ]
    return f"SELECT {', '.join(items)} FROM {source} GROUP BY {', '.join(keys) or '()'}"


def join(draw, source, other):
    keys = some_columns(draw, 1, 2)
    right = f"(SELECT {', '.join(keys)}, count(*) AS n FROM ({other}) t GROUP BY {', '.join(keys)}) u"
    kind, condition = draw.choice(["", "LEFT", "RIGHT", "FULL"]), " AND ".join(f"t.{key} = u.{key}" for key in keys)
    items = replacing(draw, draw.choice(["u.n", f"u.{keys[0]}"]))
    return f"SELECT {items} FROM {source} {kind} JOIN {right} ON {condition}"


def query(draw, depth):
    if depth == 0:
        return draw.choice(SOURCES)
    source = f"({query(draw, depth - 1)}) t"
    other, (first, second) = query(draw, draw.randrange(min(depth, 3))), draw.sample(COLUMNS, 2)
    windowed = f"SELECT {replacing(draw, draw.choice([window, window_by_position])(draw))} FROM {source}"
    sorted_in_part = f"SELECT * FROM {source} ORDER BY {order(draw, some_columns(draw, 1, 2))} LIMIT 5000"
    forms = [
        *[windowed, sorted_in_part] * 3,
        *[f"SELECT {first} AS a, {window(draw)} AS b, {window(draw)} AS c FROM {source}"] * 2,
        f"SELECT * FROM {source} ORDER BY {whole_order(draw)} LIMIT {draw.randint(3, 20)} OFFSET {draw.randrange(3)}",
        f"SELECT {replacing(draw, draw.choice(VALUES).format(first, second))} FROM {source}",
        f"SELECT * FROM {source} WHERE {first} {draw.choice(['=', '=', '>=', '<>'])} {draw.choice([second, '1', '2'])}",
        f"SELECT {replacing(draw, '1')} FROM {source} UNION ALL SELECT {replacing(draw, '2')} FROM ({other}) t",
        f"SELECT * FROM {source} UNION ALL ({other})",
        f"SELECT DISTINCT ON ({first}) * FROM {source} ORDER BY {order(draw, dict.fromkeys(first + second + COLUMNS))}",
        f"SELECT DISTINCT {replacing(draw, first)} FROM {source}",
        f"SELECT * FROM {source} {draw.choice(['UNION', 'EXCEPT', 'EXCEPT ALL'])} ({other})",
        f"SELECT * FROM ({windowed}) t WHERE c <= 2",
        f"SELECT * FROM {source} WHERE {draw.choice(['', 'NOT'])} EXISTS (SELECT FROM ({other}) u WHERE u.a = t.a)",
        groups(draw, source),
        join(draw, source, other),
    ]
    return draw.choice(forms)


def fault(checker, seed):
    draw = random.Random(seed)
    keys = some_columns(draw)
    sql = f"SELECT * FROM ({query(draw, draw.randint(1, 4))}) t ORDER BY {order(draw, keys)}"
    if len(keys) == len(COLUMNS) and draw.random() < 0.5:
        sql += f" LIMIT {draw.randint(1, 5)}"
    join_algorithm = draw.choice([Mode.of_seed(seed).join, "sort_merge"])
    mode = Mode(draw.choice(list(DEPLOYMENTS)), join_algorithm, draw.choice(["on", "off"]))
    expected, actual = checker.postgres.answer(sql), checker.subject(sql, mode)

    def essence(result):
        return Counter(result.rows), [[row[COLUMNS.index(key)] for key in keys] for row in result.rows]

    is_right = isinstance(expected, Result) and isinstance(actual, Result) and essence(expected) == essence(actual)
    return None if is_right else f"seed {seed}, {mode}: {sql}\n{expected}\n{actual}"


def test_orders():
    with engines(Options(binary())) as checker:
        assert [found for seed in SEEDS if (found := fault(checker, seed))] == []
