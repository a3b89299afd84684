"""What a client waits for: prepared point queries, and all of lineitem beside pyarrow reading the file itself."""

import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import engines
from harness.server import Server
from latency import percentiles

POINT_QUERIES = [
    ("orders", "o_orderkey", "o_totalprice"),
    ("orders", "o_orderkey", "*"),
    ("customer", "c_custkey", "*"),
    ("lineitem", "l_orderkey", "*"),
]


def point_queries(cursor: Any, tables: dict[str, Path], count: int) -> None:
    """Keys are drawn from the whole table. The first quarter of the runs warms it."""
    for table, key, columns in POINT_QUERIES:
        sql, milliseconds = f"SELECT {columns} FROM {table} WHERE {key} = ?", []
        keys = pq.read_table(tables[table], columns=[key]).column(0).to_numpy()
        cpu_before = time.process_time()
        for value in random.Random(7).choices(keys, k=count):
            began = time.perf_counter()
            answer = cursor.execute(sql, (int(value),)).fetch_arrow_table()
            milliseconds.append((time.perf_counter() - began) * 1000)
            assert answer.num_rows == keys.searchsorted(value, "right") - keys.searchsorted(value)
        own = (time.process_time() - cpu_before) / count * 1000
        print(f"{sql}: {percentiles(milliseconds[count // 4 :])}; the client's own CPU time {own:.1f} ms")


def whole_table(cursor: Any, file: Path, runs: int) -> None:
    """The two take turns, after one run each that is not timed."""
    readers: dict[str, Callable[[], pa.Table]] = {
        "pyarrow": lambda: pq.read_table(file),
        "alula": lambda: cursor.execute("SELECT * FROM lineitem").fetch_arrow_table(),
    }
    seconds: dict[str, list[float]] = {name: [] for name in readers}
    own: dict[str, list[float]] = {name: [] for name in readers}
    for _ in range(runs + 1):
        for name, read in readers.items():
            began, cpu_before = time.perf_counter(), time.process_time()
            table = read()
            own[name].append(time.process_time() - cpu_before)
            seconds[name].append(time.perf_counter() - began)
            assert table.num_rows == pq.read_metadata(file).num_rows
            del table
    theirs, ours = (statistics.median(times[1:]) for times in seconds.values())
    print(f"all of lineitem: {ours:.2f} s; pyarrow {theirs:.2f} s; ratio {ours / theirs:.2f}")
    print("the client's own CPU seconds:", {name: round(statistics.median(times), 2) for name, times in own.items()})


def main() -> None:
    parser = engines.arguments(__doc__, scale=1, runs=7)
    parser.add_argument("--points", type=int, default=2000, help="runs of each point query")
    args = parser.parse_args()
    tables = engines.tpch_files(args.scale)
    pa.set_cpu_count(args.threads)
    with (
        Server(f"--threads={args.threads}", tables=tables, program=args.program) as server,
        server.connect() as connection,
        connection.cursor() as cursor,
    ):
        if args.points:
            point_queries(cursor, tables, args.points)
        if args.runs:
            whole_table(cursor, tables["lineitem"], args.runs)


if __name__ == "__main__":
    main()
