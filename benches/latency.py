"""The round trip of a trivial query, and the time to stop one: alone, and among more endless joins than threads."""

import statistics
import time
from contextlib import ExitStack

import engines
from harness.server import Server, rows_of

ENDLESS = "SELECT sum(a.value + b.value) FROM range(20000) a, range(1000000000000) b"


def round_trips(run: engines.Engine, count: int) -> str:
    """Each statement differs from the last, or the driver would skip preparing it."""
    milliseconds = []
    for number in range(count):
        began = time.perf_counter()
        answer = run("SELECT 1" + " " * (number % 2))
        milliseconds.append((time.perf_counter() - began) * 1000)
        assert rows_of(answer) == [(1,)]
    return percentiles(milliseconds)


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


def main() -> None:
    args = engines.arguments(__doc__, scale=1, runs=2000).parse_args()
    with (
        Server(f"--threads={args.threads}", program=args.program) as server,
        server.connect() as connection,
        connection.cursor() as cursor,
        ExitStack() as load,
    ):
        for joins in (0, 4 * args.threads):
            for _ in range(joins):
                load.enter_context(connection.cursor()).execute(ENDLESS)
            print(f"among {joins} endless joins:")
            print(f"  SELECT 1: {round_trips(lambda sql: cursor.execute(sql).fetch_arrow_table(), args.runs)}")
            print(f"  time to stop: {stops(server, args.runs // 20)}")


if __name__ == "__main__":
    main()
