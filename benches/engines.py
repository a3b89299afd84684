"""Alula through ADBC, and its peers in process, on the same files and the same number of threads."""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from harness import tpcds, tpch
from harness.server import Server, binary

Engine = Callable[[str], pa.Table]
Tables = Mapping[str, Path]


def arguments(description: str | None, scale: float, runs: int, released: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--scale", type=float, default=scale, help="the scale factor")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="threads for each engine")
    parser.add_argument("--runs", type=int, default=runs, help="timed runs")
    parser.add_argument("--program", type=Path, default=binary("release"), help="the alula binary")
    if released:
        parser.add_argument("--released", type=Path, help="an earlier alula binary, to measure as a peer")
    return parser


def programs(args: argparse.Namespace) -> dict[str, Path]:
    """The binaries to measure, by the names that they have in the output."""
    return {"alula": args.program} | ({"released": args.released} if args.released else {})


def tpch_files(scale: float) -> dict[str, Path]:
    return tpch.generate(Path(os.environ["BENCH_DATA"]) / f"tpch-{scale:g}", scale)


def tpcds_files(scale: float) -> tuple[dict[str, Path], dict[int, str]]:
    return tpcds.generate(Path(os.environ["BENCH_DATA"]) / f"tpcds-{scale:g}", scale)


def generated_files(name: str, queries: Mapping[str, str]) -> dict[str, Path]:
    """A Parquet file for each query's result, which DuckDB writes once."""
    folder = Path(os.environ["BENCH_DATA"]) / name
    folder.mkdir(parents=True, exist_ok=True)
    tables = {table: folder / f"{table}.parquet" for table in queries}
    for table, file in tables.items():
        if not file.exists():
            unfinished = file.with_suffix(".unfinished")
            duckdb_connection({}, 1).sql(queries[table]).write_parquet(str(unfinished))
            unfinished.rename(file)
    return tables


@contextmanager
def alula(program: Path, tables: Tables, threads: int) -> Iterator[Engine]:
    with (
        Server(f"--threads={threads}", tables=tables, program=program) as server,
        server.connect() as connection,
        connection.cursor() as cursor,
    ):

        def run(sql: str) -> pa.Table:
            cursor.execute(sql)
            return cursor.fetch_arrow_table()

        yield run


@contextmanager
def each_alula(programs: Mapping[str, Path], tables: Tables, threads: int) -> Iterator[dict[str, Engine]]:
    with ExitStack() as stack:
        yield {name: stack.enter_context(alula(program, tables, threads)) for name, program in programs.items()}


def duckdb_connection(tables: Tables, threads: int, memory: str = "") -> Any:
    import duckdb

    connection = duckdb.connect(config={"threads": threads, "autoinstall_known_extensions": False})
    connection.execute("SET parquet_metadata_cache = true; SET enable_progress_bar = false")
    if memory:
        connection.execute("SET temp_directory = ?", [tempfile.gettempdir()])
        connection.execute("SET memory_limit = ?", [memory])
    for name, path in tables.items():
        connection.read_parquet(str(path)).create_view(name)
    return connection


def duckdb(tables: Tables, threads: int, settings: str = "") -> Engine:
    connection = duckdb_connection(tables, threads)
    connection.execute(settings)
    return lambda sql: connection.sql(sql).to_arrow_table()


def polars(tables: Tables, threads: int) -> Engine:
    # Read once, on import.
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    import polars

    context = polars.SQLContext({name: polars.scan_parquet(path) for name, path in tables.items()})
    return lambda sql: context.execute(sql).collect(engine="streaming").to_arrow()


def datafusion_context(tables: Tables, threads: int, memory: str = "") -> Any:
    os.environ["TOKIO_WORKER_THREADS"] = str(threads)
    import datafusion

    config = datafusion.SessionConfig().with_target_partitions(threads)
    # Without this its answer to query 6 is wrong.
    context = datafusion.SessionContext(config.set("datafusion.sql_parser.parse_float_as_decimal", "true"))
    for name, path in tables.items():
        context.register_parquet(name, path)
    if memory:
        context.sql(f"SET datafusion.runtime.memory_limit = '{memory.removesuffix('B')}'")
    return context


def datafusion(tables: Tables, threads: int) -> Engine:
    context = datafusion_context(tables, threads)
    return lambda sql: context.sql(sql).to_arrow_table()


PEERS = {"duckdb": duckdb, "polars": polars, "datafusion": datafusion}
