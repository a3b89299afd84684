"""From a cancel until the engine's process is idle, seen from outside, at seeded random moments of each query.

Alula is cancelled through ADBC, DuckDB by `interrupt()`, and DataFusion by dropping its stream. The peers run in
processes of their own. Alula's own clock is shown too: until its last task ended, and until its memory was freed.
On Delta, Iceberg, CSV and JSON the only peer is the older DuckDB that has the extensions. Writes have no peer.
"""

import asyncio
import contextlib
import multiprocessing
import random
import re
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import engines
import format_shapes
import shapes
from harness import lake_peers
from harness.server import Server

GIVE_UP_SECONDS = 3.0
# A process is idle from the start of the first such window in which it uses under a twentieth of a core.
QUIET_SECONDS = 0.05
# So that a run cannot skip the metadata that an earlier one has read.
LEAST_CACHE = "--cache-size=16MiB"
WRITES = {
    "writing a table": "CREATE OR REPLACE TABLE w AS FROM big",
    "writing partitions": "CREATE OR REPLACE TABLE w PARTITIONED BY (p) AS SELECT r % 100 AS p, * FROM big",
}


@dataclass
class Contender:
    pid: int
    run: Callable[[], object]
    """Returns when the query has ended, in whatever way."""
    cancel: Callable[[], object]
    server: Server | None = None


@contextlib.contextmanager
def alula(
    shape: shapes.Shape, tables: engines.Tables, threads: int, program: Path, is_cold: bool = False, **variables: str
) -> Iterator[Contender]:
    flags = [
        f"--threads={threads}",
        *([LEAST_CACHE] if is_cold else []),
        *([f"--memory-limit={shape.memory}"] if shape.memory else []),
    ]
    server = Server(*flags, tables=tables, program=program, variables=variables)
    with server, server.connect() as link, link.cursor() as cursor:
        cursor.execute(f"SET alula.join = '{shape.join}'")

        def run() -> object:
            # Or else only the first run would infer the columns of a text file.
            if is_cold:
                cursor.execute("REFRESH TABLE t").fetchall()
            return cursor.execute(shape.sql).fetchall()

        yield Contender(server.process.pid, run, cursor.adbc_cancel, server)


@contextlib.contextmanager
def alula_writing(sql: str, threads: int, program: Path) -> Iterator[Contender]:
    # As a variable, which a binary without writes ignores.
    with (
        tempfile.TemporaryDirectory() as folder,
        alula(shapes.Shape(sql), shapes.files(), threads, program, ALULA_WAREHOUSE=folder) as contender,
    ):
        yield contender


def serve_duckdb(
    shape: shapes.Shape, tables: engines.Tables, threads: int
) -> tuple[Callable[[], Any], Callable[[], Any]]:
    connection = engines.duckdb_connection(tables, threads, shape.memory)
    return lambda: connection.sql(shape.sql).fetchall(), connection.interrupt


def serve_duckdb_with_extensions(sql: str, threads: int) -> tuple[Callable[[], Any], Callable[[], Any]]:
    connection = lake_peers.duckdb_connection(threads)
    return lambda: connection.execute(sql).fetchall(), connection.interrupt


def serve_datafusion(
    shape: shapes.Shape, tables: engines.Tables, threads: int
) -> tuple[Callable[[], Any], Callable[[], Any]]:
    context, loop = engines.datafusion_context(tables, threads, shape.memory), asyncio.new_event_loop()
    context.sql(f"SET datafusion.optimizer.prefer_hash_join = {shape.join != 'sort_merge'}")

    async def drain() -> None:
        async for _ in context.sql(shape.sql).execute_stream():
            pass

    def cancel() -> None:
        for task in asyncio.all_tasks(loop):
            task.cancel()

    return lambda: loop.run_until_complete(drain()), lambda: loop.call_soon_threadsafe(cancel)


def peer_process(start: Callable[..., Any], arguments: tuple[Any, ...], runs: Connection, cancels: Connection) -> None:
    run, cancel = start(*arguments)

    def relay_cancels() -> None:
        while cancels.recv():
            cancel()

    threading.Thread(target=relay_cancels, daemon=True).start()
    runs.send("ready")
    while runs.recv():
        with contextlib.suppress(Exception, asyncio.CancelledError):
            run()
        runs.send("ended")


@contextlib.contextmanager
def peer(start: Callable[..., Any], *arguments: Any) -> Iterator[Contender]:
    spawn = multiprocessing.get_context("spawn")
    (runs, their_runs), (cancels, their_cancels) = spawn.Pipe(), spawn.Pipe()
    process = spawn.Process(target=peer_process, args=(start, arguments, their_runs, their_cancels))
    process.start()
    their_runs.close()
    assert process.pid and runs.recv()

    def run() -> None:
        runs.send(True)
        runs.recv()

    try:
        yield Contender(process.pid, run, lambda: cancels.send(True))
    finally:
        process.kill()
        process.join()


@contextlib.contextmanager
def duckdb_with_extensions(sql: str, threads: int) -> Iterator[Contender]:
    with lake_peers.for_spawned_processes(), peer(serve_duckdb_with_extensions, sql, threads) as contender:
        yield contender


@dataclass
class Case:
    name: str
    alula: Callable[[Path], AbstractContextManager[Contender]]
    peers: list[Callable[[], AbstractContextManager[Contender]]]


def cases(pattern: str, threads: int) -> Iterator[Case]:
    """Those whose names match. A case's files are written when it is first needed."""
    for name, shape in shapes.SHAPES.items():
        if re.search(pattern, name):
            tables = shapes.files()
            peers = (partial(peer, start, shape, tables, threads) for start in (serve_duckdb, serve_datafusion))
            yield Case(name, partial(alula, shape, tables, threads), list(peers))
    for name, (sql, duckdb_scan, _) in format_shapes.SHAPES.items():
        if re.search(pattern, name):
            folder = format_shapes.folder(name)
            ours = partial(alula, shapes.Shape(sql), {"t": folder}, threads, is_cold=True)
            duckdb_sql = sql.replace("FROM t", f"FROM {duckdb_scan.format(folder)}")
            yield Case(name, ours, [partial(duckdb_with_extensions, duckdb_sql, threads)])
    for name, sql in WRITES.items():
        if re.search(pattern, name):
            yield Case(name, partial(alula_writing, sql, threads), [])


def seconds_until_idle(contender: Contender) -> float:
    # Linux's id for another process's CPU clock, as clock_getcpuclockid(3) makes it.
    clock = (~contender.pid << 3) | 2
    samples = [(time.perf_counter(), time.clock_gettime(clock))]
    contender.cancel()
    start = 0
    while samples[start][0] - samples[0][0] < GIVE_UP_SECONDS:
        time.sleep(0.0005)
        samples.append((time.perf_counter(), time.clock_gettime(clock)))
        while samples[-1][1] - samples[start][1] > QUIET_SECONDS / 20:
            start += 1
        if samples[-1][0] - samples[start][0] >= QUIET_SECONDS:
            # The last work within the window belongs to the query too.
            busy = next(when for when, used in samples if used >= samples[-1][1] - 0.0005)
            return busy - samples[0][0]
    return GIVE_UP_SECONDS


def trials(contender: Contender, runs: int, longest: float) -> list[float]:
    """A query that ends before its cancel is not counted, and later moments are drawn from its true length."""
    draw = random.Random(0)
    times: list[float] = []
    while len(times) < runs and GIVE_UP_SECONDS not in times and longest > 0.02:

        def run() -> None:
            with contextlib.suppress(Exception):
                contender.run()

        began, running = time.perf_counter(), threading.Thread(target=run, daemon=True)
        running.start()
        running.join(draw.uniform(0.1, 1) * longest)
        if running.is_alive():
            times.append(seconds_until_idle(contender))
            running.join(GIVE_UP_SECONDS)
        else:
            longest = time.perf_counter() - began
    return times


def summary(seconds: list[float]) -> str:
    if GIVE_UP_SECONDS in seconds:
        return f"> {GIVE_UP_SECONDS * 1000:.0f}"
    return f"{statistics.median(seconds) * 1000:.1f} / {max(seconds) * 1000:.1f}" if seconds else "ends too soon"


def main() -> None:
    parser = engines.arguments(__doc__, scale=1, runs=5, released=True)
    parser.add_argument("--only", default="", help="a regular expression for the shapes' names")
    parser.add_argument("--longest", type=float, default=2, help="the latest moment of a cancel, in seconds")
    parser.add_argument("--no-peers", action="store_true", help="measure Alula alone")
    args = parser.parse_args()
    programs = engines.programs(args)
    all_stops: dict[str, list[float]] = {name: [] for name in programs}
    peers = [] if args.no_peers else ["duckdb", "datafusion"]
    print("milliseconds, median / worst")
    titles = [title for name in programs for title in (f"{name}: stopped", "freed", "idle")]
    print(f"{'':22}", *(f"{title:>17}" for title in [*titles, *peers]))
    for case in cases(args.only, args.threads):
        columns = []
        for label, program in programs.items():
            with case.alula(program) as ours:
                idle = trials(ours, args.runs, args.longest)
                assert ours.server
                own = ours.server.table(
                    "SELECT stop_ms / 1000, release_ms / 1000 FROM system.queries WHERE state = 'cancelled'"
                )
            columns += [own[0].to_pylist(), own[1].drop_null().to_pylist(), idle]
            all_stops[label] += own[0].to_pylist()
        for start in case.peers if peers else []:
            with start() as theirs:
                columns.append(trials(theirs, args.runs, args.longest))
        print(f"{case.name:22}", *(f"{summary(column):>17}" for column in columns), flush=True)
    for label, stops in all_stops.items():
        p99 = statistics.quantiles(stops, n=100, method="inclusive")[98]
        print(f"{label}, {len(stops)} stops: {summary(stops)}, p99 {p99 * 1000:.1f}")


if __name__ == "__main__":
    main()
