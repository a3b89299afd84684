"""What the tests of writes share."""

import time
from pathlib import Path

import pyarrow as pa
import pytest
from adbc_driver_manager import Error
from deltalake import DeltaTable

from harness.server import Server, rows_of

FAILURE = (Error, OSError, pa.ArrowException)


def warehouse_server(folder, *flags, **options):
    return Server("--threads=2", f"--warehouse={folder}/warehouse", f"--allow-write={folder}/out", *flags, **options)


def change(server, *statements):
    """Runs each on a connection of its own, and gives the last one's row count."""
    for sql in statements:
        with server.connect() as connection, connection.cursor() as cursor:
            count = cursor.execute(sql).rowcount
    return count


def refused(server, sql, cause):
    with pytest.raises(FAILURE, match=cause):
        server.rows(sql)


def location(server, name):
    ((url,),) = server.rows("SELECT location FROM system.tables WHERE name = ?", [name])
    return url


def folder_of(server, name):
    return Path(location(server, name))


def data_files(folder):
    return sorted(path for path in Path(folder).rglob("*") if path.is_file() and "_delta_log" not in path.parts)


def versions(server, name):
    return [operation for (operation,) in server.rows(f"SELECT operation FROM table_history('{name}') ORDER BY version")]


def by_deltalake(url, **options):
    return sorted(rows_of(pa.table(DeltaTable(url, **options).scan())), key=repr)


def by_alula(server, name):
    return sorted(server.rows(f"FROM {name}"), key=repr)


def until(is_done):
    while not is_done():
        time.sleep(0.005)
