"""What the peers need to read buckets, Delta and Iceberg. It includes an older DuckDB than is used elsewhere, so
it is installed in a folder of its own, and only other processes import it."""

import importlib
import multiprocessing
import os
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

# The last DuckDB whose extensions are on PyPI.
DUCKDB = "1.5.5"
EXTENSIONS = ["httpfs", "delta", "avro", "iceberg"]
PACKAGES = [
    f"duckdb=={DUCKDB}",
    *(f"duckdb-extension-{name}=={DUCKDB}" for name in EXTENSIONS),
    # Without it Polars plans a scan with pyiceberg, which is slower.
    "polars-iceberg==0.1.1",
]


def packages() -> Path:
    """The folder, which is filled on first use."""
    folder = Path(os.environ["CACHE"]) / f"peers-{zlib.crc32(str(PACKAGES).encode()):08x}"
    if not folder.exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", f"--target={folder}"]
        subprocess.run([*install, *PACKAGES], check=True)
    return folder


@contextmanager
def for_spawned_processes() -> Iterator[None]:
    """A process that `multiprocessing` spawns meanwhile imports these packages before any others."""
    sys.path.insert(0, str(packages()))
    try:
        yield
    finally:
        del sys.path[0]


@cache
def duckdb_connection(threads: int) -> Any:
    import duckdb

    connection = duckdb.connect(config={"threads": threads, "autoinstall_known_extensions": False})
    for name in EXTENSIONS:
        package = importlib.import_module(f"duckdb_extension_{name}")
        connection.load_extension(str(next(Path(package.__path__[0]).rglob("*.duckdb_extension"))))
    connection.execute("SET enable_progress_bar = false")
    return connection


def duckdb_result(threads: int, sql: str) -> Any:
    return duckdb_connection(threads).execute(sql).to_arrow_table()


@contextmanager
def duckdb_on_delta(tables: Mapping[str, Path], threads: int) -> Iterator[Callable[[str], Any]]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:

        def run(sql: str) -> Any:
            return process.submit(duckdb_result, threads, sql).result()

        with for_spawned_processes():
            run("SET parquet_metadata_cache = true")
        for name, path in tables.items():
            run(f"CREATE VIEW {name} AS FROM delta_scan('{path}')")
        yield run
