"""The round trip of a trivial query, and the time to stop one: alone, and among more endless joins than threads."""

import statistics
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import engines
from harness.server import Server, rows_of

ENDLESS = "SELECT sum(a.value + b.value) FROM range(20000) a, range(1000000000000) b"


def round_trips(cursors: Mapping[str, Any], count: int) -> dict[str, list[float]]:
    """The servers take turns. Each statement differs from the last, or the driver would skip preparing it."""
    milliseconds: dict[str, list[float]] = {name: [] for name in cursors}
    for number in range(count):
        for name, cursor in cursors.items():
            began = time.perf_counter()
            answer = cursor.execute("SELECT 1" + " " * (number % 2)).fetch_arrow_table()
            milliseconds[name].append((time.perf_counter() - began) * 1000)
            assert rows_of(answer) == [(1,)]
    return milliseconds


def percentiles(milliseconds: list[float]) -> str:
    p99 = statistics.quantiles(milliseconds, n=100, method="inclusive")[98]
    return f"median {statistics.median(milliseconds):.2f} ms, p99 {p99:.2f} ms"


def stops(server: Server, count: int) -> str:
    """By the server's own clock, for joins that have got going."""
    sql = f"{ENDLESS} -- {time.time()}"
    with server.connect() as connection:
        for _ in range(count):
            with connection.cursor() as cursor:
                cursor.execute(sql)
                time.sleep(0.05)
    time.sleep(0.1)
    return percentiles([stop for (stop,) in server.rows("SELECT stop_ms FROM system.queries WHERE sql = ?", (sql,))])


def measure(programs: Mapping[str, Path], threads: int, joins: int, runs: int) -> None:
    with ExitStack() as stack:
        servers, cursors = {}, {}
        for name, program in programs.items():
            servers[name] = stack.enter_context(Server(f"--threads={threads}", program=program))
            connection = stack.enter_context(servers[name].connect())
            cursors[name] = stack.enter_context(connection.cursor())
            for _ in range(joins):
                stack.enter_context(connection.cursor()).execute(ENDLESS)
        for name, milliseconds in round_trips(cursors, runs).items():
            print(f"  {name:8} SELECT 1: {percentiles(milliseconds)}")
        for name, server in servers.items():
            print(f"  {name:8} time to stop: {stops(server, runs // 20)}")


def main() -> None:
    args = engines.arguments(__doc__, scale=1, runs=2000, released=True).parse_args()
    programs = engines.programs(args)
    print("alone:")
    measure(programs, args.threads, 0, args.runs)
    for joins in (args.threads + 1, 4 * args.threads):
        print(f"among {joins} endless joins:")
        # One server at a time, since its joins take every core.
        for name, program in programs.items():
            measure({name: program}, args.threads, joins, args.runs)


if __name__ == "__main__":
    main()
