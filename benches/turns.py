"""Times engines in turns on queries that one of them may fail, or take very long over."""

import statistics
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

import engines
from harness.server import Server

# A run that takes longer is not repeated.
SLOW_SECONDS = 10


def alula(
    stack: ExitStack, program: Path, tables: engines.Tables, threads: int, patience: float, *flags: str
) -> engines.Engine:
    server = stack.enter_context(Server(f"--threads={threads}", *flags, tables=tables, program=program))
    connection = stack.enter_context(server.connect_with_timeout(patience))

    def run(sql: str) -> pa.Table:
        with connection.cursor() as cursor:
            return cursor.execute(sql).fetch_arrow_table()

    return run


def duckdb(tables: engines.Tables, threads: int, patience: float) -> engines.Engine:
    connection = engines.duckdb_connection(tables, threads)

    def run(sql: str) -> pa.Table:
        timer = threading.Timer(patience, connection.interrupt)
        timer.start()
        try:
            return connection.sql(sql).to_arrow_table()
        finally:
            timer.cancel()

    return run


@dataclass
class Runs:
    seconds: list[float] = field(default_factory=list)
    answers: list[pa.Table] = field(default_factory=list)
    error: str = ""

    @property
    def median(self) -> float:
        """The first run only warms up, unless it was too slow to repeat."""
        return statistics.median(self.seconds[1:] or self.seconds)


def measure(contenders: Mapping[str, engines.Engine], sql: str, rounds: int) -> dict[str, Runs]:
    results = {name: Runs() for name in contenders}
    for _ in range(rounds):
        for name, runs in results.items():
            if runs.error or min(runs.seconds, default=0) > SLOW_SECONDS:
                continue
            began = time.perf_counter()
            try:
                runs.answers.append(contenders[name](sql))
            except Exception as error:
                runs.error = " ".join(str(error).split())[:200]
            runs.seconds.append(time.perf_counter() - began)
    return results


def print_row(label: str, results: Mapping[str, Runs]) -> None:
    ours = results["alula"]
    cells = []
    for runs in results.values():
        cells.append(f"{'fails':>10}" if runs.error else f"{runs.median * 1000:10.0f}")
        if runs is not ours:
            cells.append(f"{'':5}" if runs.error or ours.error else f"{ours.median / runs.median:5.2f}")
    print(f"{label:32}", *cells, flush=True)
