"""Seeded conditions that test a few columns again and again, as the simplifier's rules need, against PostgreSQL."""

import random

from harness.generator.alula import Mode
from harness.generator.answers import Comparison, Result
from harness.generator.runner import Options, engines
from harness.server import binary

SEEDS = range(150)
NUMBERS = ["-1", "0", "1", "2", "3", "1.25", "1.0", "3000000000", "NULL"]
TEXTS = ["''", "'a'", "'b'", "'1'", "'01'", "'a%'", "'%'", "'_'", "NULL"]
DAYS = ["DATE '2024-02-29'", "DATE '1969-12-31'", "TIMESTAMP '2024-02-29 12:00:00'", "TIMESTAMP '2024-03-01 00:00:00'"]
# Each with the constants that it can meet. The engines differ in how a cast rounds, but not on these values.
OPERANDS = [
    (["t1.a", "t1.id", "t1.b", "CAST(t1.a AS BIGINT)", "t1.a * 0", "t1.id & -t1.id", "coalesce(t1.a, t1.b)"], NUMBERS),
    (["t1.m", "t1.m % 1", "floor(t1.m)", "CAST(t1.m AS INT)", "CAST(t1.a AS DECIMAL(9, 1))"], NUMBERS),
    (["t1.s", "CAST(t1.a AS TEXT)"], TEXTS),
    (["d", "CAST(d AS TIMESTAMP)"], DAYS),
    (["extract(year FROM d)"], ["1969", "1970", "2023", "2024", "2025"]),
    (["t1.f"], ["true", "false", "NULL"]),
]


def comparison(draw, operand, constants):
    first, second = draw.choices(constants, k=2)
    operator = draw.choice(["=", "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"])
    negation = draw.choice(["", "NOT "])
    items = ", ".join(draw.choices(constants, k=draw.randint(1, 5)))
    forms = [
        f"{operand} {operator} {first}",
        f"{first} {operator} {operand}",
        f"{operand} {negation}IN ({items})",
        f"{operand} {negation}IN ({items})",
        f"{operand} {negation}BETWEEN {first} AND {second}",
        f"{operand} {negation}LIKE {first}" if constants is TEXTS else f"{operand} IS {negation}NULL",
    ]
    return f"({draw.choice(forms)})"


def condition(draw, comparisons, depth):
    if depth == 0:
        return draw.choice(comparisons)
    parts = [condition(draw, comparisons, draw.randrange(depth)) for _ in range(3)]
    forms = [
        *["({} AND {})", "({} OR {})"] * 3,
        "({} OR {} OR {})",
        "({0} AND {1} OR {2} AND {0})",
        "(NOT {})",
        "({} = false)",
        "({} IS NOT TRUE)",
        "(CASE WHEN {} THEN {} END)",
        "(CASE WHEN {} THEN {} ELSE {} END)",
    ]
    return draw.choice(forms).format(*parts)


def statements(seed):
    draw = random.Random(seed)
    operands, constants = draw.choice(OPERANDS)
    tested = draw.choices(operands, k=2)
    comparisons = [comparison(draw, draw.choice(tested), constants) for _ in range(8)]
    comparisons.append(draw.choice(["true", "false", "CAST(NULL AS BOOLEAN)"]))
    conditions = [condition(draw, comparisons, draw.randint(0, 3)) for _ in range(12)]
    yield f"SELECT t1.id, t2.id, {', '.join(conditions)} FROM t1, t2"
    yield f"SELECT t1.id, t2.id FROM t1, t2 WHERE {conditions[0]}"


def test_conditions():
    with engines(Options(binary())) as checker:
        for sql in (sql for seed in SEEDS for sql in statements(seed)):
            expected, actual = checker.postgres.answer(sql), checker.subject(sql, Mode())
            assert isinstance(expected, Result), f"{sql}\n{expected}"
            assert isinstance(actual, Result) and Comparison().agree(expected, actual), f"{sql}\n{expected}\n{actual}"
