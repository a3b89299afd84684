"""Cold queries behind a slow S3, each from a fresh server or process, opening the table included."""

import argparse
import datetime
import hashlib
import io
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import engines
from harness import lake_peers
from harness.server import Server, environment, rows_of
from harness.slow_s3 import BUCKET, SlowS3, slow_s3

ROWS = 1000
SUM = sum(range(ROWS))
COUNT = "SELECT count(*) FROM t"


@dataclass
class Case:
    name: str
    paths: list[str]
    sql: str
    answer: Any
    needed_lists: int
    is_partitioned: bool = False
    format: str = "parquet"

    @property
    def urls(self) -> list[str]:
        return [path if path.startswith("/") else f"s3://{BUCKET}/{path}" for path in self.paths]


def small_file() -> bytes:
    buffer = io.BytesIO()
    pq.write_table(pa.table({"one": [1] * ROWS, "n": range(ROWS), "text": [f"row {n}" for n in range(ROWS)]}), buffer)
    return buffer.getvalue()


def keys() -> list[str]:
    def marked(number: int) -> str:
        return f"{'-late' if number % 10_000 == 5000 else ''}.parquet"

    days = [datetime.date(2023, 1, 1) + datetime.timedelta(day) for day in range(365)]
    return [
        *(f"ten/{path}/part-{file}.parquet" for path in range(10) for file in range(10)),
        *(f"many/{path}/part-{file}.parquet" for path in range(200) for file in range(5)),
        *(f"days/day={day}/part-{file:03}.parquet" for day in days for file in range(100)),
        *(f"flat/part-{file:05}{marked(file)}" for file in range(50_000)),
        *(f"random/{hashlib.md5(str(file).encode()).hexdigest()}{marked(file)}" for file in range(50_000)),
        *(f"single/id={folder}/part-0{marked(folder * 5)}" for folder in range(5000)),
    ]


WEEK = "SELECT sum(n) FROM t WHERE day BETWEEN '2023-07-01' AND '2023-07-07'"
CASES = [
    Case("count, 10 paths of 10", [f"ten/{path}/" for path in range(10)], COUNT, 100 * ROWS, 10),
    Case("count, 200 paths of 5", [f"many/{path}/" for path in range(200)], COUNT, 1000 * ROWS, 200),
    Case("a week of 365 x 100", ["days/"], WEEK, 700 * SUM, 2, is_partitioned=True),
    Case("LIMIT 1 of 50,000", ["flat/"], "SELECT one FROM t LIMIT 1", 1, 1),
    Case("5 of 50,000 by ending", ["flat/*-late.parquet"], "SELECT sum(n) FROM t", 5 * SUM, 50),
    Case("the same, random names", ["random/*-late.parquet"], "SELECT sum(n) FROM t", 5 * SUM, 50),
]
# These list a whole table and read next to nothing of it. They are for Alula alone.
LISTINGS = [
    Case("list 365 folders of 100", ["days/**/*-00.parquet", "ten/0/"], COUNT, 10 * ROWS, 38),
    Case("list 5,000 folders of 1", ["single/*/*-late.parquet"], COUNT, 2 * ROWS, 5),
]


def lineitem(file: Path) -> list[Case]:
    """An aggregate over one large file, from the store and then from disk."""
    sql = (
        "SELECT count(*), sum(l_quantity), sum(l_extendedprice), sum(l_discount), sum(l_tax) FROM t "
        "WHERE l_shipdate <= DATE '1998-09-02' GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus"
    )
    answer = engines.duckdb_connection({"t": file}, 1).sql(sql).fetchall()[0][0]
    return [Case("lineitem", ["tpch/"], sql, answer, 1), Case("lineitem, from disk", [str(file)], sql, answer, 0)]


def alula(case: Case, store: SlowS3, program: Path, threads: int) -> tuple[float, Any]:
    tables = {"t": ",".join(case.urls)}
    with (
        Server(f"--threads={threads}", tables=tables, variables=store.variables, program=program) as server,
        server.connect() as connection,
        connection.cursor() as cursor,
    ):
        began = time.perf_counter()
        rows = rows_of(cursor.execute(case.sql).fetch_arrow_table())
        return time.perf_counter() - began, rows[0][0]


def peer(case: Case, store: SlowS3, name: str, threads: int, patience: float) -> tuple[float, Any]:
    variables = store.variables | {"AWS_ALLOW_HTTP": "true", "AWS_EC2_METADATA_DISABLED": "true"}
    variables["PYTHONPATH"] = str(lake_peers.packages())
    table = {"urls": case.urls, "format": case.format, "is_partitioned": case.is_partitioned}
    task = {"peer": name, "threads": threads, "table": table, "sql": case.sql}
    command = [sys.executable, str(Path(__file__).with_name("cold_peer.py"))]
    output = subprocess.check_output(
        command, input=json.dumps(task).encode(), env=environment(variables), timeout=patience
    )
    seconds, rows = json.loads(output)
    return seconds, rows[0][0]


def measure(
    case: Case, store: SlowS3, contenders: Mapping[str, Callable[[], tuple[float, Any]]], threads: int, runs: int
) -> None:
    """The contenders take turns."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    counts: dict[str, list[Mapping[str, int]]] = {name: [] for name in contenders}
    for _ in range(runs):
        for name, run in contenders.items():
            store.take_counts()
            seconds, answer = run()
            assert answer == case.answer, f"{name} answered {answer}"
            times[name].append(seconds)
            counts[name].append(store.take_counts())
    for name, samples in times.items():
        lists, gets = (max(count[kind] for count in counts[name]) for kind in ("LIST", "GET"))
        spread = f"{statistics.median(samples):6.3f} s ({min(samples):.3f} to {max(samples):.3f})"
        print(f"  {name:10} {threads:2} threads  {spread}  {lists:4} LIST {gets:6} GET", flush=True)


def million(program: Path, threads: int) -> None:
    data = small_file()
    names = (f"part-{file:07}-{hashlib.md5(str(file).encode()).hexdigest()}.snappy.parquet" for file in range(10**6))
    with slow_s3({f"million/{name}": data for name in names} | {"million/z-late.parquet": data}) as store:
        tables = {"listed": f"s3://{BUCKET}/million/*-late.parquet", "counted": f"s3://{BUCKET}/million/"}
        for table, files in (("listed", 1), ("counted", 10**6 + 1)):
            with Server(f"--threads={threads}", tables=tables, variables=store.variables, program=program) as server:
                began = time.perf_counter()
                assert server.rows(f"SELECT count(*) FROM {table}") == [(files * ROWS,)]
                seconds, peak = time.perf_counter() - began, server.peak_megabytes()
                print(f"a million files {table}: {seconds:.1f} s, {peak:.0f} MB, {dict(store.take_counts())}")


def compare(case: Case, store: SlowS3, peers: Sequence[tuple[str, int]], args: argparse.Namespace) -> None:
    """Measures Alula, and then each of the `peers` on its number of threads."""
    print(f"{case.name} (needs {case.needed_lists} LISTs)")
    programs = engines.programs(args)
    servers = {name: partial(alula, case, store, program, args.threads) for name, program in programs.items()}
    measure(case, store, servers, args.threads, args.runs)
    for name, threads in peers if args.peer_runs else []:
        run = partial(peer, case, store, name, threads, args.patience)
        try:
            measure(case, store, {name: run}, threads, args.peer_runs)
        except subprocess.TimeoutExpired:
            counts = store.take_counts()
            so_far = f"{counts['LIST']} LIST and {counts['GET']} GET"
            print(f"  {name:10} {threads:2} threads  over {args.patience:g} s, after {so_far}", flush=True)


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = engines.arguments(description, scale=1, runs=7, released=True)
    parser.add_argument("--peer-runs", type=int, default=1, help="timed runs of each peer; 0 leaves them out")
    parser.add_argument("--patience", type=float, default=60, help="seconds after which a peer is given up")
    parser.add_argument("--only", default="", help="a part of the names of the cases to run")
    return parser


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--million", action="store_true", help="measure memory on a million files instead")
    args = parser.parse_args()
    if args.million:
        for name, program in engines.programs(args).items():
            print(f"{name}:")
            million(program, args.threads)
        return
    peers = [("duckdb", args.threads), ("duckdb", 32), ("polars", args.threads), ("datafusion", args.threads)]
    large = engines.tpch_files(args.scale)["lineitem"]
    remote, local = lineitem(large)
    with slow_s3(dict.fromkeys(keys(), small_file()) | {"tpch/lineitem.parquet": large.read_bytes()}) as store:
        for case in (case for case in [*CASES, *LISTINGS, remote, local] if args.only in case.name):
            compare(case, store, peers if case in [*CASES, remote] else [], args)


if __name__ == "__main__":
    main()
