"""What the dialect and the back end both need of an ADBC cursor."""

from collections.abc import Iterator

import pyarrow as pa
from adbc_driver_manager import AdbcStatusCode, ProgrammingError
from adbc_driver_manager.dbapi import Cursor


def checked(statement: str) -> str:
    """The driver would cut the statement off at a NUL, and run what is left: a DELETE without its WHERE, say."""
    if "\0" in statement:
        raise ProgrammingError("a statement cannot hold a NUL character", status_code=AdbcStatusCode.INVALID_ARGUMENT)
    # It also refuses a subclass of str.
    return str(statement)


def batches(cursor: Cursor) -> Iterator[pa.RecordBatch]:
    """The result, as it arrives."""
    try:
        yield from cursor.fetch_record_batch()
    except (pa.ArrowException, OSError):
        # That reader raises PyArrow's errors. This call raises the same failure as the DB-API's.
        cursor.fetch_arrow_table()
        raise
