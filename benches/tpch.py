"""TPC-H on warm files: the median time of each query, with the engines taking turns and every answer checked."""

import statistics
import sys
import time
from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any

import engines
from harness import tpch
from harness.server import rows_of

Rows = list[tuple[Any, ...]]


def difference_but_for_ties(actual: Rows, expected: Rows) -> str | None:
    """Above scale 1, query 11 has rows that tie in its last column, by which it is ordered."""

    def untied(rows: Rows) -> Rows:
        return [
            row
            for _, ties in groupby(rows, key=lambda row: row[-1])
            for row in sorted(ties, key=lambda row: str(row[0]))
        ]

    return tpch.difference(actual, expected) and tpch.difference(untied(actual), untied(expected))


def comparison(label: str) -> Callable[[Rows, Rows], str | None]:
    return difference_but_for_ties if label == "Q11" else tpch.difference


def measure(
    contenders: Mapping[str, engines.Engine],
    sql: str,
    runs: int,
    difference: Callable[[Rows, Rows], str | None] = tpch.difference,
    reference: str = "duckdb",
) -> tuple[dict[str, float], dict[str, str]]:
    """Returns each engine's time, and how its answer differs from the reference's, if it does."""
    expected = rows_of(contenders[reference](sql))
    times: dict[str, list[float]] = {name: [] for name in contenders}
    problems = {}
    for _ in range(1 + runs):
        for name, run in contenders.items():
            began = time.perf_counter()
            answer = run(sql)
            times[name].append(time.perf_counter() - began)
            if problem := difference(rows_of(answer), expected):
                problems[name] = problem
    # The first round only warms up.
    return {name: statistics.median(samples[1:]) for name, samples in times.items()}, problems


def print_row(label: str, times: dict[str, float]) -> None:
    peers = (
        f"{seconds * 1000:12.0f} {times['alula'] / seconds:5.2f}" for name, seconds in times.items() if name != "alula"
    )
    print(f"{label:5} {times['alula'] * 1000:8.0f}", *peers, flush=True)


def main() -> None:
    parser = engines.arguments(__doc__, scale=1, runs=5, released=True)
    parser.add_argument("--queries", type=int, nargs="+", default=range(1, 23), help="the queries to run")
    others = ["polars", "datafusion"]
    parser.add_argument("--peers", nargs="*", choices=others, default=others, help="the peers beside DuckDB")
    args = parser.parse_args()
    tables = engines.tpch_files(args.scale)
    with engines.each_alula(engines.programs(args), tables, args.threads) as servers:
        contenders = servers | {name: engines.PEERS[name](tables, args.threads) for name in ["duckdb", *args.peers]}
        print(
            f"TPC-H at scale {args.scale:g} on {args.threads} threads; milliseconds, and Alula's time over each peer's"
        )
        print(f"{'':5} {'alula':>8}", *(f"{name:>12} {'ratio':>5}" for name in contenders if name != "alula"))
        totals = dict.fromkeys(contenders, 0.0)
        wrong = []
        for number in args.queries:
            times, problems = measure(contenders, tpch.query(number, args.scale), args.runs, comparison(f"Q{number}"))
            print_row(f"Q{number}", times)
            totals = {name: total + times[name] for name, total in totals.items()}
            wrong += [(name, number, problem) for name, problem in problems.items()]
        print_row("sum", totals)
    for name, number, problem in wrong:
        print(f"{name} differs from duckdb on Q{number}: {problem}")
    sys.exit(any(name == "alula" for name, _, _ in wrong))


if __name__ == "__main__":
    main()
