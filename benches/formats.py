"""TPC-H as Delta and as Iceberg tables, beside the same files as plain Parquet, and as Delta with 1% of the rows
deleted, beside DuckDB and Polars. Then an aggregate over scale 1 `lineitem` as CSV and as JSON lines, beside the same
peers, and Alula's memory for it. The engines take turns, and every answer is checked."""

import os
import sys
import tempfile
from argparse import Namespace
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet as pq

import engines
import lakes
from harness import lake_peers, tpch
from harness.server import Server, rows_of
from tpch import comparison, measure, print_row

EXTENSIONS = ["csv", "jsonl"]
AGGREGATE = """
    SELECT l_returnflag, l_linestatus, sum(l_quantity) AS quantity, avg(l_extendedprice * (1 - l_discount)) AS price
    FROM lineitem GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus"""


def polars_on(tables: engines.Tables, threads: int) -> engines.Engine:
    """A table is a CSV file, a file of JSON lines, or a Delta table's folder."""
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    import polars

    def scan(path: Path) -> polars.LazyFrame:
        if path.is_dir():
            return polars.scan_delta(path)
        return polars.scan_csv(path) if path.suffix == ".csv" else polars.scan_ndjson(path)

    context = polars.SQLContext({name: scan(path) for name, path in tables.items()})
    return lambda sql: context.execute(sql).collect(engine="streaming").to_arrow()


def print_beside_parquet(label: str, times: Mapping[str, float]) -> None:
    cells = (f"{seconds * 1000:8.0f} {seconds / times['parquet']:5.2f}" for seconds in times.values())
    print(f"{label:4}", *cells, flush=True)


def table_formats(args: Namespace) -> bool:
    files = engines.tpch_files(args.scale)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=os.environ["BENCH_DATA"])))
        delta = lakes.converted(files, folder / "delta", lakes.as_delta)
        iceberg = lakes.converted(files, folder / "iceberg", lakes.as_iceberg)
        deletes = lakes.converted(files, folder / "deletes", lakes.as_delta_with_deletes)

        def alula(tables: engines.Tables) -> engines.Engine:
            return stack.enter_context(engines.alula(args.program, tables, args.threads))

        on_all_rows = {"parquet": alula(files), "delta": alula(delta), "iceberg": alula(iceberg)}
        on_deletes = {
            "deletes": alula(deletes),
            "duckdb": stack.enter_context(lake_peers.duckdb_on_delta(deletes, args.threads)),
            "polars": polars_on(deletes, args.threads),
        }
        for name, file in files.items():
            rows = pq.read_metadata(file).num_rows
            assert rows_of(on_deletes["duckdb"](f"SELECT count(*) FROM {name}")) == [(rows - rows // 100,)], name

        print("milliseconds, and each time over Alula's on Parquet; the peers read the tables with deletes")
        print(f"{'':4}", *(f"{name:>14}" for name in on_all_rows | on_deletes))
        totals: dict[str, float] = defaultdict(float)
        is_right = True
        for number in args.queries:
            label = f"Q{number}"
            sql = tpch.query(number, args.scale)
            times: dict[str, float] = {}
            for contenders, reference in [(on_all_rows, "parquet"), (on_deletes, "duckdb")]:
                their_times, problems = measure(contenders, sql, args.runs, comparison(label), reference)
                times |= their_times
                for name, problem in problems.items():
                    print(f"{name} differs from {reference} on {label}: {problem}")
                is_right &= problems.keys() <= {"duckdb", "polars"}
            print_beside_parquet(label, times)
            for name, seconds in times.items():
                totals[name] += seconds
    print_beside_parquet("sum", totals)
    return is_right


def text_file(extension: str, scale: float) -> Path:
    name = "lineitem" if scale == 1 else f"lineitem-{scale:g}"
    path = Path(os.environ["BENCH_DATA"]) / f"{name}.{extension}"
    if not path.exists():
        unfinished = path.with_stem("unfinished")
        engines.duckdb_connection(engines.tpch_files(scale), 2).execute(f"COPY lineitem TO '{unfinished}'")
        unfinished.rename(path)
    return path


def duckdb_on(path: Path, threads: int) -> engines.Engine:
    return engines.duckdb({}, threads, f"CREATE VIEW lineitem AS FROM '{path}'")


def text_formats(args: Namespace) -> bool:
    print(f"{'':5} {'alula':>8}", *(f"{name:>12} {'ratio':>5}" for name in ["duckdb", "polars"]))
    is_right = True
    for path in (text_file(extension, 1) for extension in EXTENSIONS):
        tables = {"lineitem": path}
        with engines.alula(args.program, tables, args.threads) as alula:
            peers = {"duckdb": duckdb_on(path, args.threads), "polars": polars_on(tables, args.threads)}
            times, problems = measure({"alula": alula} | peers, AGGREGATE, args.runs)
        print_row(path.suffix[1:], times)
        for name, problem in problems.items():
            print(f"{name} differs from duckdb: {problem}")
        is_right &= "alula" not in problems
    return is_right


def text_memory(args: Namespace) -> bool:
    """The highest peak of several fresh servers, which should not grow with the file."""
    print(f"{'megabytes':20} {'file':>6} {'idle':>6} {'peak':>6}")
    is_right = True
    for path in (text_file(extension, scale) for extension in EXTENSIONS for scale in (0.1, 1)):
        expected = rows_of(duckdb_on(path, args.threads)(AGGREGATE))
        idle, peaks = [], []
        for _ in range(args.runs):
            with Server(f"--threads={args.threads}", tables={"lineitem": path}, program=args.program) as server:
                idle.append(server.peak_megabytes())
                if problem := tpch.difference(server.rows(AGGREGATE), expected):
                    print(f"alula differs from duckdb: {problem}")
                    is_right = False
                peaks.append(server.peak_megabytes())
        print(f"{path.name:20} {path.stat().st_size / 1e6:6.0f} {max(idle):6.0f} {max(peaks):6.0f}", flush=True)
    return is_right


def main() -> None:
    parts = {"tables": table_formats, "text": text_formats, "memory": text_memory}
    parser = engines.arguments(__doc__, scale=10, runs=3)
    parser.add_argument("--only", choices=parts, help="one of the parts")
    parser.add_argument("--queries", type=int, nargs="+", default=range(1, 23), help="the TPC-H queries to run")
    args = parser.parse_args()
    are_right = [run(args) for name, run in parts.items() if args.only in (None, name)]
    sys.exit(not all(are_right))


if __name__ == "__main__":
    main()
