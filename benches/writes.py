"""`COPY`, `CREATE TABLE AS` and `MERGE` beside the peers, with the engines taking turns and the written rows checked.

All write zstd at their default level. Alula syncs its files before it answers; the peers do not.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, WriterProperties, write_deltalake

import engines
from harness.server import Server

# Fills an empty folder, and gives the seconds that it took.
Writer = Callable[[Path], float]
MATCHES = "t.o_orderkey = s.o_orderkey"


def digest(files: str, threads: int) -> object:
    """The same for the same rows, in any order."""
    connection = engines.duckdb_connection({}, threads)
    return connection.execute("SELECT count(*), sum(hash(t)) FROM read_parquet(?) t", [files]).fetchall()


def run_alula(program: Path, tables: engines.Tables, threads: int, folder: Path, sql: str) -> float:
    flags = [
        f"--threads={threads}",
        "--memory-limit=1GiB",
        f"--allow-write={folder}",
        f"--warehouse={folder}/warehouse",
    ]
    with Server(*flags, tables=tables, program=program) as server:
        seconds = timed(lambda: server.rows(sql))
        print(f"  {sql.split()[0]}: at most {server.peak_megabytes():.0f} MB were resident", flush=True)
        return seconds


def timed(work: Callable[[], object]) -> float:
    # So that no engine waits for the files of the one before it.
    os.sync()
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def in_turns(writers: Mapping[str, Writer], runs: int, is_right: Callable[[Path], bool]) -> bool:
    seconds: dict[str, list[float]] = {name: [] for name in writers}
    sizes, wrong = {}, []
    for run in range(runs):
        for name, write in writers.items():
            with tempfile.TemporaryDirectory(dir=os.environ["BENCH_DATA"]) as folder:
                seconds[name].append(write(Path(folder)))
                sizes[name] = sum(file.stat().st_size for file in Path(folder).rglob("*.parquet"))
                wrong += [name] if run == 0 and not is_right(Path(folder)) else []
    for name, times in seconds.items():
        verdict = "  WRONG ROWS" if name in wrong else ""
        print(f"{name:24} {statistics.median(times) * 1000:8.0f} ms {sizes[name] / 1e6:8.1f} MB{verdict}", flush=True)
    return not wrong


def copies(program: Path, lineitem: Path, threads: int, runs: int) -> bool:
    # Read once, on import.
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    import polars

    tables, expected = {"lineitem": lineitem}, digest(str(lineitem), threads)
    duckdb, copy = engines.duckdb_connection(tables, threads), "COPY lineitem TO '{}/a.parquet' (COMPRESSION zstd)"
    rows = polars.scan_parquet(lineitem)
    writers: dict[str, Writer] = {
        "alula COPY": lambda to: run_alula(program, tables, threads, to, copy.format(to)),
        "alula CREATE TABLE AS": lambda to: run_alula(program, tables, threads, to, "CREATE TABLE t AS FROM lineitem"),
        "duckdb": lambda to: timed(lambda: duckdb.execute(copy.format(to))),
        "polars": lambda to: timed(lambda: rows.sink_parquet(to / "a.parquet", compression="zstd")),
    }
    return in_turns(writers, runs, lambda folder: digest(f"{folder}/**/*.parquet", threads) == expected)


def merges(program: Path, orders: Path, threads: int, runs: int, has_vectors: bool) -> bool:
    """Of the 1%, half change orders from all over the table and half are new."""
    duckdb, zstd = engines.duckdb_connection({"orders": orders}, threads), WriterProperties(compression="ZSTD")
    changes = """SELECT * REPLACE (o_orderkey * CASE hash(o_orderkey) % 200 WHEN 0 THEN 1 ELSE -1 END AS o_orderkey,
        'changed' AS o_comment) FROM orders WHERE hash(o_orderkey) % 200 < 2"""
    after = f"FROM orders ANTI JOIN ({changes}) USING (o_orderkey) UNION ALL {changes}"
    expected = duckdb.sql(f"SELECT count(*), sum(hash(t)) FROM ({after}) t").fetchall()
    with tempfile.TemporaryDirectory() as temporary:
        source, original = Path(temporary) / "changes.parquet", Path(temporary) / "t"
        duckdb.sql(changes).write_parquet(str(source))
        properties = {"delta.enableDeletionVectors": "true"} if has_vectors else None
        write_deltalake(original, pq.read_table(orders), writer_properties=zstd, configuration=properties)

        def alula(folder: Path) -> float:
            sql = f"MERGE INTO t USING s ON {MATCHES} WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
            tables = {"t": shutil.copytree(original, folder / "t"), "s": source}
            return run_alula(program, tables, threads, folder, sql)

        def deltalake(folder: Path) -> float:
            def merge() -> object:
                merger = DeltaTable(table).merge(pq.read_table(source), MATCHES, "s", "t", writer_properties=zstd)
                return merger.when_matched_update_all().when_not_matched_insert_all().execute()

            table = shutil.copytree(original, folder / "t")
            return timed(merge)

        def is_right(folder: Path) -> bool:
            merged = duckdb.from_arrow(pa.table(DeltaTable(folder / "t").scan()))
            return bool(merged.query("t", "SELECT count(*), sum(hash(t)) FROM t").fetchall() == expected)

        print("a table with deletion vectors" if has_vectors else "a table without")
        return in_turns({"alula MERGE": alula, "deltalake MERGE": deltalake}, runs, is_right)


def main() -> None:
    parser = engines.arguments(__doc__, scale=10, runs=3)
    parser.add_argument("--only", choices=["copy", "merge"], help="one of the two parts")
    args = parser.parse_args()
    are_right = []
    if args.only != "merge":
        are_right.append(copies(args.program, engines.tpch_files(args.scale)["lineitem"], args.threads, args.runs))
    if args.only != "copy":
        orders, runs = engines.tpch_files(1)["orders"], 2 * args.runs + 1
        are_right += [merges(args.program, orders, args.threads, runs, has_vectors) for has_vectors in (True, False)]
    sys.exit(not all(are_right))


if __name__ == "__main__":
    main()
