"""Everyday work beside DuckDB and Polars: a web log, data frames, and an application's events.

The engines take turns, and each figure is the median of the runs after a first. Every answer is checked against
DuckDB's. A peer that fails a query, or gives another answer, does not count for that query.
"""

import re
import statistics
import sys
from collections.abc import Mapping
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.compute as pc

import engines
import turns
from workloads import clicks, events, frames

FAMILIES = {"clicks": clicks, "frames": frames, "events": events}
PEERS = ["duckdb", "polars"]
# What Alula is allowed for its call through ADBC, since the peers run in this process.
CALL_SECONDS = 0.005


def comparable(answer: pa.Table, like: pa.Table, is_ordered: bool) -> pa.Table:
    answer = answer.rename_columns(like.column_names).cast(like.schema)
    return answer if is_ordered else answer.sort_by([(name, "ascending") for name in answer.column_names])


def difference(actual: pa.Table, expected: pa.Table, is_ordered: bool) -> str | None:
    if actual.shape != expected.shape:
        return f"{actual.shape} rows and columns, not {expected.shape}"
    actual, expected = (comparable(answer, expected, is_ordered) for answer in (actual, expected))
    for name, ours, theirs in zip(expected.column_names, actual.columns, expected.columns, strict=True):
        if pa.types.is_floating(theirs.type) and ours.is_null() == theirs.is_null():
            # Floats are added up in any order.
            tolerance = pc.add(pc.multiply(pc.abs(theirs), 1e-9), 1e-12)
            is_same = pc.all(pc.less_equal(pc.abs(pc.subtract(ours, theirs)), tolerance), min_count=0).as_py()
        else:
            is_same = ours == theirs
        if not is_same:
            return f"another {name}"
    return None


def mark_wrong_answers(results: Mapping[str, turns.Runs], sql: str) -> None:
    if results["duckdb"].error:
        results["alula"].error = "DuckDB gave no answer to check against"
        return
    is_ordered = re.search(r"ORDER BY [^()]*$", sql) is not None
    for runs in results.values():
        for answer in runs.answers[-1:]:
            runs.error = runs.error or difference(answer, results["duckdb"].answers[0], is_ordered) or ""


def main() -> None:
    parser = engines.arguments(__doc__, scale=1, runs=3, released=True)
    parser.add_argument("--only", default="", help="a regular expression for 'family: query'")
    parser.add_argument("--memory-limit", help="Alula's limit, such as 256MiB")
    parser.add_argument("--patience", type=float, default=60, help="seconds after which a run is given up")
    args = parser.parse_args()
    flags = [f"--memory-limit={args.memory_limit}"] if args.memory_limit else []
    has_failed = False
    for family, workload in FAMILIES.items():
        queries = {name: sql for name, sql in workload.QUERIES.items() if re.search(args.only, f"{family}: {name}")}
        if not queries:
            continue
        rows = round(args.scale * workload.ROWS)
        tables = engines.generated_files(f"{family}-{rows}", workload.tables(rows))
        ratios, notes = {}, []
        with ExitStack() as stack:
            contenders = {
                name: turns.alula(stack, program, tables, args.threads, args.patience, *flags)
                for name, program in engines.programs(args).items()
            }
            contenders["duckdb"] = turns.duckdb(tables, args.threads, args.patience)
            contenders["polars"] = engines.polars(tables, args.threads)
            print(f"{family}: {rows} rows on {args.threads} threads; ms, and Alula's time over each peer's")
            print(f"{'':32} {'alula':>10}", *(f"{name:>10} {'ratio':>5}" for name in contenders if name != "alula"))
            for name, sql in queries.items():
                results = turns.measure(contenders, sql, 1 + args.runs)
                mark_wrong_answers(results, sql)
                turns.print_row(name, results)
                notes += [f"{name}: {engine}: {runs.error}" for engine, runs in results.items() if runs.error]
                if results["alula"].error:
                    has_failed = True
                    continue
                best = min(results[peer].median for peer in PEERS if not results[peer].error)
                ratios[name] = results["alula"].median / (best + CALL_SECONDS)
        if ratios:
            worst = max(ratios, key=ratios.__getitem__)
            mean = statistics.geometric_mean(ratios.values())
            print(f"over the better peer: geometric mean {mean:.2f}, worst {ratios[worst]:.2f} ({worst})")
        print(*notes, sep="\n")
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
