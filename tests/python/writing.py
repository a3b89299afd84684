"""What the tests of writes share."""

import time
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from adbc_driver_manager import Error
from deltalake import DeltaTable

from harness.server import Server, rows_of

FAILURE = (Error, OSError, pa.ArrowException)
MOMENT = datetime(1969, 12, 31, 23, 59, 59, 123456)
PARTITION_KEYS = {
    "text": ["a/../b", "50% é=:?#", None],
    "day": [date(1, 1, 1), date(9999, 12, 31), None],
    "at": pa.array([MOMENT, datetime(2026, 1, 1), None], pa.timestamp("us")),
    "instant": pa.array([MOMENT.replace(tzinfo=UTC), None, None], pa.timestamp("us", "UTC")),
    "flag": [True, False, None],
    "cents": pa.array([Decimal("-0.05"), Decimal("12.00"), None], pa.decimal128(9, 2)),
}
OTHER_COLUMNS = {
    "tiny": pa.array([-128, 0, None], pa.int8()),
    "unsigned": pa.array([2**32 - 1, 0, None], pa.uint32()),
    "real": pa.array([1.5, float("inf"), None], pa.float32()),
    "long text": pa.array(["é" * 100, "", None], pa.large_string()),
    "coded": pa.array(["x", "x", None]).dictionary_encode(),
    "bytes": [b"\0\xff", b"", None],
    "wide": pa.array([Decimal("9" * 30), None, Decimal(-1)], pa.decimal128(38, 0)),
    "items": [[{"a": 1, "b": ["x", None]}], [], None],
    "attributes": pa.array([[("k", 1), ("l", None)], [], None], pa.map_(pa.string(), pa.int64())),
}
EVERY_TYPE = pa.table(PARTITION_KEYS | OTHER_COLUMNS)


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
    return [
        operation for (operation,) in server.rows(f"SELECT operation FROM table_history('{name}') ORDER BY version")
    ]


def by_deltalake(url, **options):
    return sorted(rows_of(pa.table(DeltaTable(url, **options).scan())), key=repr)


def by_alula(server, name):
    return sorted(server.rows(f"FROM {name}"), key=repr)


def until(is_done):
    while not is_done():
        time.sleep(0.005)
