"""A scan-bound aggregate over one file, on one thread and on all."""

import statistics
import time

import engines
from harness.server import rows_of

QUERY = "SELECT sum(l_extendedprice), sum(l_quantity), max(l_shipdate), count(l_comment) FROM lineitem"


def main() -> None:
    args = engines.arguments(__doc__, scale=1, runs=61).parse_args()
    tables = engines.tpch_files(args.scale)
    with engines.alula(args.program, tables, 1) as one, engines.alula(args.program, tables, args.threads) as many:
        assert rows_of(one(QUERY)) == rows_of(many(QUERY)) == rows_of(engines.duckdb(tables, 1)(QUERY))
        times: tuple[list[float], list[float]] = ([], [])
        for _ in range(args.runs):
            for run, samples in zip((one, many), times, strict=True):
                began = time.perf_counter()
                run(QUERY)
                samples.append(time.perf_counter() - began)
    alone, together = map(statistics.median, times)
    print(f"1 thread: {alone * 1000:.0f} ms; {args.threads} threads: {together * 1000:.0f} ms; {alone / together:.2f}x")


if __name__ == "__main__":
    main()
