"""TPC-H as Delta and as Iceberg tables, beside the same files as plain Parquet. Then an aggregate over scale 1
`lineitem` as CSV and as JSON lines, beside DuckDB and Polars. The engines take turns, and every answer is checked."""

import os
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet as pq

import engines
from harness import tpch
from tpch import comparison, measure, print_row

AGGREGATE = """
    SELECT l_returnflag, l_linestatus, sum(l_quantity) AS quantity, avg(l_extendedprice * (1 - l_discount)) AS price
    FROM lineitem GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus"""


def as_delta(file: Path) -> None:
    from deltalake import convert_to_deltalake

    convert_to_deltalake(file.parent)


def as_iceberg(file: Path) -> None:
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("bench", uri="sqlite:///:memory:", warehouse=file.parent.as_uri())
    catalog.create_namespace("lake")
    catalog.create_table("lake.t", pq.read_schema(file), location=file.parent.as_uri()).add_files([file.as_uri()])


def converted(files: Mapping[str, Path], folder: Path, convert: Callable[[Path], None]) -> dict[str, Path]:
    """Each table links to the very same file, so only the metadata differs."""
    for name, file in files.items():
        link = folder / name / file.name
        link.parent.mkdir(parents=True)
        link.hardlink_to(file)
        convert(link)
    return {name: folder / name for name in files}


def table_formats(program: Path, scale: float, threads: int, runs: int) -> bool:
    files = engines.tpch_files(scale)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=os.environ["BENCH_DATA"])))
        delta, iceberg = converted(files, folder / "delta", as_delta), converted(files, folder / "iceberg", as_iceberg)
        layouts = {"parquet": files, "delta": delta, "iceberg": iceberg}
        servers = {name: stack.enter_context(engines.alula(program, it, threads)) for name, it in layouts.items()}
        totals, is_right = dict.fromkeys(servers, 0.0), True
        for number in range(1, 23):
            times, problems = measure(servers, tpch.query(number, scale), runs, comparison(f"Q{number}"), "parquet")
            totals = {name: total + times[name] for name, total in totals.items()}
            is_right &= not problems
            print(f"Q{number:<3}", *(f"{name} {time * 1000:7.0f}" for name, time in times.items()), *problems.values())
    print("sum ", *(f"{name} {time * 1000:7.0f} ({time / totals['parquet']:.2f})" for name, time in totals.items()))
    return is_right


def text_file(extension: str) -> Path:
    path = Path(os.environ["BENCH_DATA"]) / f"lineitem.{extension}"
    if not path.exists():
        unfinished = path.with_stem("unfinished")
        engines.duckdb_connection(engines.tpch_files(1), 2).execute(f"COPY lineitem TO '{unfinished}'")
        unfinished.rename(path)
    return path


def polars_on(path: Path, threads: int) -> engines.Engine:
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    import polars

    scan = polars.scan_csv(path) if path.suffix == ".csv" else polars.scan_ndjson(path)
    context = polars.SQLContext({"lineitem": scan})
    return lambda sql: context.execute(sql).collect(engine="streaming").to_arrow()


def text_formats(program: Path, threads: int, runs: int) -> bool:
    print(f"{'':5} {'alula':>8}", *(f"{name:>12} {'ratio':>5}" for name in ["duckdb", "polars"]))
    is_right = True
    for path in map(text_file, ["csv", "jsonl"]):
        with engines.alula(program, {"lineitem": path}, threads) as alula:
            duckdb = engines.duckdb({}, threads, f"CREATE VIEW lineitem AS FROM '{path}'")
            times, problems = measure(
                {"alula": alula, "duckdb": duckdb, "polars": polars_on(path, threads)}, AGGREGATE, runs
            )
        print_row(path.suffix[1:], times)
        for name, problem in problems.items():
            print(f"{name} differs from duckdb: {problem}")
        is_right &= "alula" not in problems
    return is_right


def main() -> None:
    parser = engines.arguments(__doc__, scale=10, runs=3)
    parser.add_argument("--only", choices=["tables", "text"], help="one of the two parts")
    args = parser.parse_args()
    are_tables_right = args.only == "text" or table_formats(args.program, args.scale, args.threads, args.runs)
    is_text_right = args.only == "tables" or text_formats(args.program, args.threads, args.runs)
    sys.exit(not (are_tables_right and is_text_right))


if __name__ == "__main__":
    main()
