"""Many clients under a memory limit, with abandoned queries and a faulty store. Every answer is checked."""

import multiprocessing
import random
import re
import statistics
import sys
import threading
import time
import urllib.request
import uuid
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import adbc_driver_flightsql.dbapi as flight_sql
import psutil

import engines
from harness import tpch
from harness.server import Server, rows_of
from harness.slow_s3 import BUCKET, Behaviour, slow_s3
from latency import percentiles
from tpch import comparison

PROCESSES = 4
LOGIN = {"username": "soak", "password": "soak"}
ABANDONED_SHARE, POINT_SHARE, BUCKET_SHARE = 0.2, 0.5, 0.25
FAULTS = Behaviour(faults=("500", "503", "cut", "drop"), fault_share=0.02)
ACCOUNTS = ["queries_live", "queries_running", "queries_queued", "query_tasks", "query_memory_bytes", "spill_bytes"]


@dataclass
class Case:
    label: str
    sql: str
    parameters: tuple[int, ...]
    answer: list[tuple[Any, ...]]


def cases(tables: engines.Tables, scale: float) -> tuple[list[Case], list[Case]]:
    duckdb = engines.duckdb_connection(tables, 2)

    def case(label: str, sql: str, *parameters: int) -> Case:
        return Case(label, sql, parameters, rows_of(duckdb.sql(sql, params=parameters or None).to_arrow_table()))

    keys = random.Random(1).sample(range(1, int(6_000_000 * scale)), 400)
    point = "SELECT * FROM orders WHERE o_orderkey = ?"
    return [case(f"Q{n}", tpch.query(n, scale)) for n in range(1, 23)], [case("point", point, key) for key in keys]


def abandon(cursor: Any, control: Any, mark: str, by_kill: bool) -> None:
    # The query may be over by now.
    with suppress(flight_sql.Error):
        if not by_kill:
            cursor.adbc_cancel()
            return
        live = "SELECT id FROM system.queries WHERE ends_with(sql, ?) AND ended_at IS NULL"
        with control.cursor() as killer:
            for (query_id,) in killer.execute(live, (mark,)).fetchall():
                killer.execute(f"KILL QUERY '{query_id}'")


def client(url: str, seed: int, until: float, analytic: list[Case], points: list[Case]) -> Counter[str]:
    chance, outcomes = random.Random(seed), Counter[str]()
    last_seconds = {"point": 0.0, "Q": 1.0}
    with (
        flight_sql.connect(url, LOGIN, autocommit=True) as connection,
        flight_sql.connect(url, LOGIN, autocommit=True) as control,
    ):
        while time.time() < until:
            case, mark = chance.choice(points if chance.random() < POINT_SHARE else analytic), str(uuid.uuid4())
            kind, sql = case.label.rstrip("0123456789"), f"{case.sql} -- {mark}"
            if chance.random() < BUCKET_SHARE:
                sql = re.sub(rf"\b({'|'.join(tpch.TABLES)})\b", r"s3_\1", sql)
            with connection.cursor() as cursor:
                # Within the first half of what its kind took the last time.
                delay, is_doomed = chance.random() * last_seconds[kind] / 2, chance.random() < ABANDONED_SHARE
                timer = threading.Timer(delay, abandon, (cursor, control, mark, chance.random() < 0.5))
                began = time.monotonic()
                if is_doomed:
                    timer.start()
                try:
                    rows = rows_of(cursor.execute(sql, case.parameters or None).fetch_arrow_table())
                    problem = comparison(case.label)(rows, case.answer)
                    outcomes[f"WRONG {case.label}: {problem}" if problem else f"right ({kind})"] += 1
                    last_seconds[kind] = time.monotonic() - began
                except Exception as error:
                    is_expected = is_doomed and "cancel" in str(error).lower()
                    outcomes["abandoned" if is_expected else f"FAILED {case.label}: {str(error)[:200]}"] += 1
                if is_doomed:
                    timer.cancel()
                    timer.join()
    return outcomes


def clients(url: str, seeds: range, until: float, analytic: list[Case], points: list[Case]) -> Counter[str]:
    with ThreadPoolExecutor(len(seeds)) as threads:
        return sum(threads.map(lambda seed: client(url, seed, until, analytic, points), seeds), Counter())


def start_up(program: Path, tables: engines.Tables) -> None:
    milliseconds, megabytes = [], []
    for _ in range(20):
        began = time.perf_counter()
        with Server(tables=tables, program=program, variables={"ALULA_USER": "a", "ALULA_PASSWORD": "b"}) as server:
            server.get("/readyz")
            milliseconds.append((time.perf_counter() - began) * 1000)
            time.sleep(0.2)
            megabytes.append(psutil.Process(server.process.pid).memory_info().rss / 1e6)
    print(f"ready: median {statistics.median(milliseconds):.0f} ms, worst {max(milliseconds):.0f}")
    print(f"idle: {max(megabytes):.0f} MB")


def watch(server: Server, until: float) -> None:
    process, health, resident = psutil.Process(server.process.pid), [], []
    while time.time() < until:
        began = time.perf_counter()
        urllib.request.urlopen(server.http + "/healthz").read()
        health.append((time.perf_counter() - began) * 1000)
        resident.append(process.memory_info().rss / 2**20)
        time.sleep(0.1)
    fifths = [resident[len(resident) * n // 5 : len(resident) * (n + 1) // 5] for n in range(5)]
    print(f"health checks: {percentiles(health)}")
    print(
        "resident MiB in each fifth, mean/most:", *(f"{statistics.mean(part):.0f}/{max(part):.0f}" for part in fifths)
    )


def main() -> None:
    parser = engines.arguments(__doc__, scale=1, runs=1)
    parser.add_argument("--clients", type=int, default=64, help="connections that each run one query after another")
    parser.add_argument("--minutes", type=float, default=10, help="how long")
    args = parser.parse_args()
    tables = engines.tpch_files(args.scale)
    start_up(args.program, tables)
    analytic, points = cases(tables, args.scale)
    with slow_s3({f"{name}/0.parquet": file.read_bytes() for name, file in tables.items()}, FAULTS) as store:
        both: dict[str, str | Path] = {**tables, **{f"s3_{name}": f"s3://{BUCKET}/{name}/" for name in tables}}
        variables = store.variables | {"ALULA_USER": LOGIN["username"], "ALULA_PASSWORD": LOGIN["password"]}
        flags = [f"--threads={args.threads}", "--memory-limit=2GiB"]
        with (
            Server(*flags, tables=both, variables=variables, program=args.program) as server,
            ProcessPoolExecutor(PROCESSES, multiprocessing.get_context("spawn")) as pool,
        ):
            until = time.time() + 60 * args.minutes
            shares = [range(first, args.clients, PROCESSES) for first in range(min(PROCESSES, args.clients))]
            running = [pool.submit(clients, server.url, seeds, until, analytic, points) for seeds in shares]
            watch(server, until)
            outcomes = sum((each.result() for each in running), Counter[str]())
            time.sleep(1)
            accounts = {name: server.metric(name) for name in ACCOUNTS}
            print(f"peak resident: {server.peak_megabytes() * 1e6 / 2**20:.0f} MiB")
            print(f"spilled: {server.metric('spilled_bytes_total') / 1e9:.1f} GB; store: {dict(store.take_counts())}")
    print(
        f"accounts afterwards: {accounts}", *(f"{count:6} {what}" for what, count in outcomes.most_common()), sep="\n"
    )
    sys.exit(any(accounts.values()) or any(what.startswith(("WRONG", "FAILED")) for what in outcomes))


if __name__ == "__main__":
    main()
