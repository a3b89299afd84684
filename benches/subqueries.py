"""Correlated subqueries over a million rows beside DuckDB, and the planning of 300 joins.

The engines take turns, and each figure is the median of the runs after a first. Every answer is checked against
DuckDB's. DuckDB takes many seconds over 300 joins, so it is not timed there, and checks each shape with ten joins.
"""

import re
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import engines
from harness import tpch
from harness.server import rows_of
from turns import Runs, alula, duckdb, measure, print_row

CHECKED_JOINS = 10


def numbers(subquery: str) -> str:
    """Sums up the subquery's value for every row, so that sending the answer takes no time."""
    return f"SELECT count(answer), sum(answer) FROM (SELECT ({subquery}) AS answer FROM t) answers"


def strings(subquery: str) -> str:
    totals = "count(answer), min(answer), max(answer), sum(length(answer))"
    return f"SELECT {totals} FROM (SELECT ({subquery}) AS answer FROM t) answers"


def rows_where(condition: str) -> str:
    return f"SELECT count(*), sum(id) FROM t WHERE {condition}"


SUBQUERIES = {
    "equality: aggregate": numbers("SELECT sum(x.amount) FROM t x WHERE x.team = t.team"),
    "equality: lookup": numbers("SELECT x.amount FROM t x WHERE x.id = t.parent"),
    "equality: EXISTS": rows_where("EXISTS (SELECT 1 FROM t x WHERE x.parent = t.id AND x.percent < 50)"),
    "equality: NOT IN": rows_where("percent NOT IN (SELECT x.sparse FROM t x WHERE x.team = t.team)"),
    "equality: IN as a value": numbers("(percent IN (SELECT x.sparse FROM t x WHERE x.team = t.team))::INT"),
    "inequality: 100 values": numbers("SELECT count(*) FROM t x WHERE x.percent < t.percent"),
    "inequality: 1,000 values": numbers("SELECT max(x.amount) FROM t x WHERE x.permille < t.permille"),
    "inequality: and equality": numbers("SELECT count(*) FROM t x WHERE x.team = t.team AND x.amount < t.amount"),
    "inequality: EXISTS": rows_where("EXISTS (SELECT 1 FROM t x WHERE x.permille > t.permille + 500)"),
    "inequality: EXISTS, equality": rows_where(
        "EXISTS (SELECT 1 FROM t x WHERE x.team = t.team AND x.amount > t.amount)"
    ),
    "inequality: > ALL": rows_where("amount > ALL (SELECT x.permille FROM t x WHERE x.percent < t.percent)"),
    "inequality: > ALL, equality": rows_where(
        "amount > ALL (SELECT x.amount FROM t x WHERE x.team = t.team AND x.id <> t.id)"
    ),
    "LIMIT 1: the sort key": numbers("SELECT x.score FROM t x WHERE x.team = t.team ORDER BY x.score DESC LIMIT 1"),
    "LIMIT 1: another number": numbers("SELECT x.amount FROM t x WHERE x.team = t.team ORDER BY x.score DESC LIMIT 1"),
    "LIMIT 1: a string": strings("SELECT x.label FROM t x WHERE x.team = t.team ORDER BY x.score DESC LIMIT 1"),
}


def join_queries(joins: int) -> dict[str, str]:
    steps = range(1, joins + 1)
    links = {step: f"t{step - 1}.successor = t{step}.id" for step in steps}
    shapes = {
        "ON chain": "".join(f" JOIN small t{step} ON {links[step]}" for step in steps),
        "comma chain": "".join(f", small t{step}" for step in steps) + " WHERE " + " AND ".join(links.values()),
        "star": "".join(f" JOIN small t{step} ON t0.successor = t{step}.id" for step in steps),
        "LEFT chain": "".join(f" LEFT JOIN small t{step} ON {links[step]}" for step in steps),
        "USING": "".join(f" JOIN small t{step} USING (id)" for step in steps),
    }
    return {
        f"planning: {shape}, {columns}": f"SELECT {columns} FROM small t0{tail}"
        for shape, tail in shapes.items()
        for columns in ("count(*)", "*")
    }


def files(rows: int) -> dict[str, Path]:
    """A team has ten rows on average. `score` is unique, and one `parent` in eleven is no row's `id`."""

    def below(bound: int, seed: int) -> str:
        return f"(hash(range * 8 + {seed}) % {bound})::BIGINT"

    queries = {
        "t": f"SELECT range AS id, {below(rows // 10, 0)} AS team, {below(rows + rows // 10, 1)} AS parent, "
        f"{below(100, 2)} AS percent, {below(1000, 3)} AS permille, {below(10_000, 4)} AS amount, "
        f"nullif({below(100, 5)}, 0) AS sparse, {below(10**6, 6)} * {rows} + range AS score, "
        f"'label number ' || {below(10**9, 7)} AS label FROM range({rows})",
        "small": "SELECT range AS id, (range + 1) % 100 AS successor FROM range(100)",
    }
    return engines.generated_files(f"subqueries-{rows}", queries)


def problems(results: Mapping[str, Runs]) -> dict[str, str]:
    """How each engine failed, or differs from DuckDB."""
    found = {name: f"fails: {runs.error}" for name, runs in results.items() if runs.error}
    if "duckdb" in found:
        return {"alula": "is not checked"} | found
    expected = sorted(rows_of(results["duckdb"].answers[0]))
    for name, runs in results.items():
        for answer in runs.answers:
            if difference := tpch.difference(sorted(rows_of(answer)), expected):
                found[name] = f"differs from duckdb: {difference}"[:200]
    return found


def main() -> None:
    parser = engines.arguments(__doc__, scale=1, runs=5, released=True)
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--joins", type=int, default=300, help="joins in each statement that is planned")
    parser.add_argument("--patience", type=float, default=120, help="seconds after which a run is given up")
    args = parser.parse_args()
    rows = round(args.scale * 1_000_000)
    tables = files(rows)
    notes = []
    with ExitStack() as stack:
        programs = engines.programs(args)
        servers = {name: alula(stack, path, tables, args.threads, args.patience) for name, path in programs.items()}
        contenders = servers | {"duckdb": duckdb(tables, args.threads, args.patience)}
        print(f"{rows} rows and {args.joins} joins on {args.threads} threads; ms, and Alula's time over each peer's")
        print(f"{'':32} {'alula':>10}", *(f"{name:>10} {'ratio':>5}" for name in contenders if name != "alula"))
        for label, sql in (SUBQUERIES | join_queries(args.joins)).items():
            if not re.search(args.only, label):
                continue
            if label in SUBQUERIES:
                timed = checked = measure(contenders, sql, 1 + args.runs)
            else:
                timed = measure(servers, f"EXPLAIN {sql}", 1 + args.runs)
                checked = measure(contenders, join_queries(CHECKED_JOINS)[label], 1)
            print_row(label, timed)
            failures = {name: f"fails: {runs.error}" for name, runs in timed.items() if runs.error}
            notes += [(label, name, problem) for name, problem in (problems(checked) | failures).items()]
    for label, name, problem in notes:
        print(f"{label}: {name} {problem}")
    sys.exit(any(name == "alula" for _, name, _ in notes))


if __name__ == "__main__":
    main()
