"""The round trip of a trivial query through ADBC."""

import statistics
import time

import engines
from harness.server import rows_of


def round_trips(run: engines.Engine, count: int) -> str:
    """Each statement differs from the last, or the driver would skip preparing it."""
    milliseconds = []
    for number in range(count):
        began = time.perf_counter()
        answer = run("SELECT 1" + " " * (number % 2))
        milliseconds.append((time.perf_counter() - began) * 1000)
        assert rows_of(answer) == [(1,)]
    p99 = statistics.quantiles(milliseconds, n=100)[98]
    return f"median {statistics.median(milliseconds):.2f} ms, p99 {p99:.2f} ms"


def main() -> None:
    args = engines.arguments(__doc__, scale=1, runs=2000).parse_args()
    with engines.alula(args.program, {}, args.threads) as run:
        print(f"SELECT 1: {round_trips(run, args.runs)}")


if __name__ == "__main__":
    main()
