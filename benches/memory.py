"""Under a memory limit: TPC-H beside a server without one, and 30 million distinct strings beside DuckDB."""

import os
import sys
from pathlib import Path

import engines
from harness import tpch
from harness.server import Server
from tpch import comparison, measure, print_row

STRINGS = 30_000_000
STRING_QUERIES = {
    "join": "SELECT count(*), sum(a.n + b.n) FROM t a JOIN t b ON a.s = b.s",
    "group": "SELECT count(*), max(c), min(s) FROM (SELECT s, count(*) AS c FROM t GROUP BY s) g",
}


def strings() -> Path:
    file = Path(os.environ["BENCH_DATA"]) / "strings.parquet"
    if not file.exists():
        rows = engines.duckdb_connection({}, 1).sql(f"SELECT md5(range::TEXT) AS s, range AS n FROM range({STRINGS})")
        rows.write_parquet(str(file.with_suffix(".unfinished")))
        file.with_suffix(".unfinished").rename(file)
    return file


def compare(server: Server, other: tuple[str, engines.Engine], queries: dict[str, str], runs: int) -> None:
    contenders = {"alula": server.table, other[0]: other[1]}
    print(f"{'':5} {'limited':>8} {other[0]:>12} {'ratio':>5}")
    totals = dict.fromkeys(contenders, 0.0)
    for label, sql in queries.items():
        times, problems = measure(contenders, sql, runs, comparison(label), reference=other[0])
        if problems:
            sys.exit(f"{label}: {problems}")
        print_row(label, times)
        totals = {name: total + times[name] for name, total in totals.items()}
    print_row("sum", totals)
    print(f"peak resident memory: {server.peak_megabytes() * 1e6 / 2**20:.0f} MiB\n")


def main() -> None:
    parser = engines.arguments(__doc__, scale=10, runs=3)
    parser.add_argument("--only", choices=["tpch", "strings"], help="run one of the two parts")
    args = parser.parse_args()
    threads = f"--threads={args.threads}"
    if args.only != "strings":
        tables = engines.tpch_files(args.scale)
        with (
            Server(threads, "--memory-limit=1GiB", tables=tables, program=args.program) as server,
            engines.alula(args.program, tables, args.threads) as unlimited,
        ):
            queries = {f"Q{number}": tpch.query(number, args.scale) for number in range(1, 23)}
            compare(server, ("unlimited", unlimited), queries, args.runs)
    if args.only != "tpch":
        tables = {"t": strings()}
        duckdb = engines.duckdb_connection(tables, args.threads, memory="256MiB")
        with Server(threads, "--memory-limit=256MiB", tables=tables, program=args.program) as server:
            compare(server, ("duckdb", lambda sql: duckdb.sql(sql).to_arrow_table()), STRING_QUERIES, args.runs)


if __name__ == "__main__":
    main()
