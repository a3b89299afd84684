"""Cancels the query generator's statements on large tables, each at a seeded moment that may fall within its planning.

A statement that ends before its moment is not counted. Times are as in `cancel.py`.
"""

import contextlib
import math
import os
import random
import statistics
import threading
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import engines
from cancel import GIVE_UP_SECONDS, Contender, seconds_until_idle
from harness.generator.alula import Mode
from harness.generator.dialects import Dialect
from harness.generator.files import has_intervals, write_with_duckdb
from harness.generator.grammar.seeds import generate
from harness.generator.tables import TABLES
from harness.generator.tree.node import Context
from harness.server import Server

ROWS = 3_000_000
EARLIEST_SECONDS = 0.0005
IDLE_MS, IDLE_MS_PER_GIB = 50, 50


@dataclass
class Cancel:
    seed: int
    stop_ms: float
    idle_ms: float
    given_back_gib: float

    def idle_share(self) -> float:
        """Of the time that the target allows."""
        return self.idle_ms / (IDLE_MS + IDLE_MS_PER_GIB * self.given_back_gib)


def large_tables() -> engines.Tables:
    """Each of the generator's tables over and over, with ids that stay unique."""
    folder = Path(os.environ["BENCH_DATA"]) / "generated"
    folder.mkdir(exist_ok=True)
    paths = {table.name: folder / f"{table.name}.parquet" for table in TABLES}
    for table in (table for table in TABLES if not paths[table.name].exists()):
        numbers = pa.array(range(ROWS if table.rows > 1 else table.rows), pa.int64())
        rows = table.data.take(pc.subtract(numbers, pc.multiply(pc.divide(numbers, table.rows or 1), table.rows)))
        if (index := table.schema.get_field_index("id")) >= 0:
            rows = rows.set_column(index, table.schema[index], numbers.cast(table.schema[index].type))
        (write_with_duckdb if has_intervals(table) else pq.write_table)(rows, folder / "unfinished")
        (folder / "unfinished").rename(paths[table.name])
    return paths


def resident_gib(server: Server) -> float:
    pages = Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]
    return int(pages) * os.sysconf("SC_PAGE_SIZE") / 2**30


def cancel_one(server: Server, cursor: Any, seed: int, longest: float) -> Cancel | None:
    sql = f"/* {seed} */ {generate(seed).sql(Context(Dialect.ALULA))}"
    cursor.execute(f"SET alula.join = '{Mode.of_seed(seed).join}'")

    def run() -> None:
        with contextlib.suppress(Exception):
            for _ in cursor.execute(sql).fetch_record_batch():
                pass

    running = threading.Thread(target=run, daemon=True)
    running.start()
    running.join(math.exp(random.Random(seed).uniform(math.log(EARLIEST_SECONDS), math.log(longest))))
    if not running.is_alive():
        return None
    before_gib = resident_gib(server)
    idle = seconds_until_idle(Contender(server.process.pid, run, cursor.adbc_cancel))
    given_back_gib = max(before_gib - resident_gib(server), 0)
    # The driver forgets a cancel that comes between two of its calls. Such a one never reached the server.
    was_lost = False
    while running.is_alive():
        was_lost = True
        cursor.adbc_cancel()
        running.join(0.05)
    cancelled = f"SELECT stop_ms FROM system.queries WHERE sql LIKE '/* {seed} */%' AND reason LIKE '%was cancelled%'"
    while (stops := server.rows(cancelled)) == [(None,)]:
        pass
    return Cancel(seed, stops[0][0], idle * 1000, given_back_gib) if stops and not was_lost else None


def main() -> None:
    parser = engines.arguments(__doc__, scale=1, runs=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--longest", type=float, default=1, help="the latest moment of a cancel, in seconds")
    args = parser.parse_args()
    cancels: list[Cancel] = []
    with Server(f"--threads={args.threads}", tables=large_tables(), program=args.program) as server:
        for seed in count(args.first):
            with server.connect() as connection, connection.cursor() as cursor:
                cancels += filter(None, [cancel_one(server, cursor, seed, args.longest)])
            if len(cancels) == args.runs:
                break
    print(f"{len(cancels)} cancels, of seeds {args.first} to {seed}; idle is not waited for past {GIVE_UP_SECONDS} s")
    figures = {
        "ms until stopped": lambda cancel: cancel.stop_ms,
        "ms until idle": lambda cancel: cancel.idle_ms,
        "idle, as a share of its target": Cancel.idle_share,
    }
    for title, figure in figures.items():
        ranked = sorted(cancels, key=figure, reverse=True)
        percentiles = statistics.quantiles(map(figure, cancels), n=100, method="inclusive")
        worst = ", ".join(f"{figure(cancel):.1f} (seed {cancel.seed})" for cancel in ranked[:12])
        print(f"{title}: median {percentiles[49]:.2f}, p99 {percentiles[98]:.2f}; the worst: {worst}")


if __name__ == "__main__":
    main()
