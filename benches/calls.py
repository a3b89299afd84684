"""Prints a corpus file for `compatibility.py`: every function and operator, on values of many types.

Most of the statements make no sense, and the released binary refuses them. The others must keep their answers.
"""

import argparse
import itertools
import random
from collections.abc import Iterator
from pathlib import Path

from harness.server import Server

VALUES = [
    "2",
    "3::INT",
    "1.5",
    "2.5e0",
    "'a'",
    "'2'",
    "true",
    "NULL",
    "DATE '2024-03-05'",
    "TIMESTAMP '2024-03-05 10:20:30'",
    "INTERVAL '2 days'",
    "[1, 2]",
    "[1.5, 2.0]",
    "[2.5e0]",
    "['a', 'b']",
]
OPERATORS = ["+", "-", "*", "/", "%", "^", "&", "|", "<<", "||", "=", "<", "~", "@>", "LIKE", "AND", "IS DISTINCT FROM"]


def calls(functions: list[str], triples: int, draw: random.Random) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each is a pattern, and the values for its placeholders."""
    for operator in OPERATORS:
        yield from ((f"{{}} {operator} {{}}", pair) for pair in itertools.product(VALUES, repeat=2))
    for function in functions:
        ones, pairs, all_triples = (list(itertools.product(VALUES, repeat=count)) for count in (1, 2, 3))
        for values in ones + pairs + draw.sample(all_triples, triples):
            yield f"{function}({', '.join(['{}'] * len(values))})", values


def statement(pattern: str, values: tuple[str, ...], has_column: bool) -> str:
    if has_column:
        return f"SELECT {pattern.format('c', *values[1:])} FROM (VALUES ({values[0]})) t(c)"
    return f"SELECT {pattern.format(*values)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--released", type=Path, required=True, help="the released alula binary")
    parser.add_argument("--triples", type=int, default=100, help="calls of each function with three arguments")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with Server(program=args.released) as server:
        routines = server.rows("SELECT routine_name, min(description) FROM information_schema.routines GROUP BY 1")
    # Aliases share a description.
    functions = sorted({description or name: name for name, description in sorted(routines)}.values())
    draw = random.Random(args.seed)
    for pattern, values in calls(functions, args.triples, draw):
        print(statement(pattern, values, has_column=draw.random() < 0.5), end="\n\n")


if __name__ == "__main__":
    main()
