"""Scan-bound queries over TPC-H's lineitem in three layouts, beside the peers, with every answer checked."""

import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq

import engines
from tpch import measure, print_row

QUERIES = {
    "full": "SELECT sum(l_orderkey), sum(l_partkey), sum(l_quantity), sum(l_extendedprice), sum(l_discount) FROM {}",
    "selective": "SELECT sum(l_extendedprice), sum(l_orderkey) FROM {} WHERE l_shipdate >= DATE '1994-01-01' "
    "AND l_shipdate < DATE '1995-01-01' AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24",
    "strings": "SELECT count(*), max(l_shipinstruct) FROM {} WHERE l_shipmode <> 'AIR' AND l_comment LIKE '%special%'",
    "top-k": "SELECT l_orderkey, l_linenumber, l_extendedprice, l_comment FROM {} "
    "ORDER BY l_extendedprice DESC, l_orderkey, l_linenumber LIMIT 10",
}
SMALL_FILES = 2000


def layouts(scale: float) -> dict[str, Path]:
    """`many` is tpchgen's own file. The others are its rows as pyarrow writes them."""
    many, folder = engines.tpch_files(scale)["lineitem"], Path(os.environ["BENCH_DATA"]) / f"scan-{scale:g}"
    one, small = folder / "one.parquet", folder / "small"
    if not one.exists():
        rows = pq.read_table(many).combine_chunks()
        small.mkdir(parents=True, exist_ok=True)
        step = -(-len(rows) // SMALL_FILES)
        for file in range(SMALL_FILES):
            pq.write_table(rows.slice(file * step, step), small / f"{file:04}.parquet")
        pq.write_table(rows, one, row_group_size=len(rows))
    return {"one": one, "many": many, "small": small}


def scaling(program: Path, tables: dict[str, Path], runs: int) -> None:
    """The ceiling is what two separate one-thread servers gain over one: the machine's own limit on that query."""
    with (
        engines.alula(program, tables, 1) as single,
        engines.alula(program, tables, 1) as other,
        engines.alula(program, tables, 2) as double,
        ThreadPoolExecutor(2) as pool,
    ):

        def both(sql: str) -> None:
            list(pool.map(lambda run: run(sql), (single, other)))

        for table, (name, sql) in ((table, query) for table in tables for query in QUERIES.items()):
            samples: list[list[float]] = [[], [], []]
            for _ in range(1 + runs):
                for times, run in zip(samples, (single, double, both), strict=True):
                    began = time.perf_counter()
                    run(sql.format(table))
                    times.append(time.perf_counter() - began)
            one, two, pair = (statistics.median(times[1:]) * 1000 for times in samples)
            gains = f"{one / two:.2f}, ceiling {2 * one / pair:.2f}"
            print(f"{table:5} {name:9} {one:5.0f} ms on one thread, {two:5.0f} on two: {gains}", flush=True)


def main() -> None:
    parser = engines.arguments(__doc__, scale=1, runs=5)
    parser.add_argument("--scaling", action="store_true", help="compare one thread with two instead")
    args = parser.parse_args()
    tables = layouts(args.scale)
    if args.scaling:
        return scaling(args.program, tables, args.runs)
    is_right = True
    with engines.alula(args.program, tables, args.threads) as alula:
        contenders = {"alula": alula} | {name: start(tables, args.threads) for name, start in engines.PEERS.items()}
        print(f"{'':15} {'alula':>8}", *(f"{name:>12} {'ratio':>5}" for name in engines.PEERS))
        for table, (name, sql) in ((table, query) for table in tables for query in QUERIES.items()):
            times, problems = measure(contenders, sql.format(table), args.runs)
            print_row(f"{table:5} {name:9}", times)
            for engine, problem in problems.items():
                print(f"{engine} differs from duckdb: {problem}")
            is_right &= "alula" not in problems
    sys.exit(not is_right)


if __name__ == "__main__":
    main()
