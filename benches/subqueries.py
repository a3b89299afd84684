"""Correlated subqueries over a million rows beside DuckDB, and the planning of 300 joins.

The engines take turns, and each figure is the median of the runs after a first. Every answer is checked against
DuckDB's. DuckDB takes many seconds over 300 joins, so it is not timed there, and checks each shape with ten joins.
"""

import os
import re
import statistics
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

import engines
from harness import tpch
from harness.server import Server, rows_of

# A run that takes longer is not repeated.
SLOW_SECONDS = 10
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
    folder = Path(os.environ["BENCH_DATA"]) / f"subqueries-{rows}"
    folder.mkdir(parents=True, exist_ok=True)
    tables = {name: folder / f"{name}.parquet" for name in queries}
    for name, file in tables.items():
        if not file.exists():
            unfinished = file.with_suffix(".unfinished")
            engines.duckdb_connection({}, 1).sql(queries[name]).write_parquet(str(unfinished))
            unfinished.rename(file)
    return tables


def alula(stack: ExitStack, program: Path, tables: engines.Tables, threads: int, patience: float) -> engines.Engine:
    server = stack.enter_context(Server(f"--threads={threads}", tables=tables, program=program))
    connection = stack.enter_context(server.connect_with_timeout(patience))

    def run(sql: str) -> pa.Table:
        with connection.cursor() as cursor:
            return cursor.execute(sql).fetch_arrow_table()

    return run


def duckdb(tables: engines.Tables, threads: int, patience: float) -> engines.Engine:
    connection = engines.duckdb_connection(tables, threads)

    def run(sql: str) -> pa.Table:
        timer = threading.Timer(patience, connection.interrupt)
        timer.start()
        try:
            return connection.sql(sql).to_arrow_table()
        finally:
            timer.cancel()

    return run


@dataclass
class Runs:
    seconds: list[float] = field(default_factory=list)
    answers: list[pa.Table] = field(default_factory=list)
    error: str = ""

    @property
    def median(self) -> float:
        """The first run only warms up, unless it was too slow to repeat."""
        return statistics.median(self.seconds[1:] or self.seconds)


def measure(contenders: Mapping[str, engines.Engine], sql: str, rounds: int) -> dict[str, Runs]:
    results = {name: Runs() for name in contenders}
    for _ in range(rounds):
        for name, runs in results.items():
            if runs.error or min(runs.seconds, default=0) > SLOW_SECONDS:
                continue
            began = time.perf_counter()
            try:
                runs.answers.append(contenders[name](sql))
            except Exception as error:
                runs.error = " ".join(str(error).split())[:200]
            runs.seconds.append(time.perf_counter() - began)
    return results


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


def print_row(label: str, results: Mapping[str, Runs]) -> None:
    ours = results["alula"]
    cells = []
    for runs in results.values():
        cells.append(f"{'fails':>10}" if runs.error else f"{runs.median * 1000:10.0f}")
        if runs is not ours:
            cells.append(f"{'':5}" if runs.error or ours.error else f"{ours.median / runs.median:5.2f}")
    print(f"{label:32}", *cells, flush=True)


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
