"""The DB-API module that the dialect runs on. It wraps ADBC's, which lacks what SQLAlchemy relies on: a transaction
that begins with its first statement, no description for a statement without a result, and Python's own types."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import Any

import pyarrow as pa
from adbc_driver_manager import AdbcStatusCode
from adbc_driver_manager import dbapi as adbc

from alula import _connect
from alula._driver import batches, checked
from alula._parameters import parameter_table
from alula._results import python_values

apilevel = "2.0"
threadsafety = 1
paramstyle = "qmark"
Binary = bytes

Warning = adbc.Warning
Error = adbc.Error
InterfaceError = adbc.InterfaceError
DatabaseError = adbc.DatabaseError
DataError = adbc.DataError
OperationalError = adbc.OperationalError
IntegrityError = adbc.IntegrityError
InternalError = adbc.InternalError
ProgrammingError = adbc.ProgrammingError
NotSupportedError = adbc.NotSupportedError

# The server takes 64 MiB of parameters for one update. Rows differ in size, so this leaves room.
PARAMETER_BYTES = 16 << 20

Row = tuple[Any, ...]


def connect(**arguments: Any) -> "Connection":
    return Connection(_connect.connect(**arguments))


class Connection:
    def __init__(self, driver: adbc.Connection) -> None:
        self.driver = driver
        self.autocommit = False
        # Closed, or left unusable by the driver after a commit or a rollback that failed.
        self.broken = False
        self._in_transaction = False

    def cursor(self, *, streaming: bool = False) -> "Cursor":
        self._check_usable()
        return Cursor(self, streaming)

    def set_autocommit(self, autocommit: bool) -> None:
        self.rollback()
        self.autocommit = autocommit

    def begin(self) -> None:
        """Called for each statement. So a connection that waits in a pool has no transaction that could expire."""
        self._check_usable()
        if not self.autocommit and not self._in_transaction:
            self.driver.adbc_connection.set_autocommit(False)
            self._in_transaction = True

    def commit(self) -> None:
        self._check_usable()
        self._end(commit=True)

    def rollback(self) -> None:
        self._check_usable()
        self._end(commit=False)

    @contextmanager
    def atomically(self) -> Iterator[None]:
        """Makes one commit of several statements, even with autocommit."""
        if not self.autocommit:
            yield
            return
        self.autocommit = False
        try:
            yield
        except BaseException:
            self.rollback()
            raise
        else:
            self.commit()
        finally:
            self.autocommit = True

    def ping(self) -> None:
        self._check_usable()
        with self.driver.execute("SELECT 1") as cursor:
            cursor.fetch_arrow_table()

    def close(self) -> None:
        """The server then stops the session's queries, and rolls its transaction back."""
        self.broken = True
        self.driver.close()

    def _end(self, *, commit: bool) -> None:
        if not self._in_transaction:
            return
        self._in_transaction = False
        try:
            if not commit:
                self.driver.adbc_connection.rollback()
            # This commits. Unlike the driver's commit(), it begins no further transaction.
            self.driver.adbc_connection.set_autocommit(True)
        except BaseException:
            self.broken = True
            raise

    def _check_usable(self) -> None:
        if self.broken:
            raise InterfaceError("the connection is closed", status_code=AdbcStatusCode.INVALID_STATE)


class Cursor:
    """Unless it is streaming, `execute` reads the whole result, so that an unread one holds nothing on the server."""

    def __init__(self, connection: Connection, streaming: bool) -> None:
        self.connection = connection
        self.arraysize = 1
        self.rowcount = -1
        self.description: list[Row] | None = None
        self._streaming = streaming
        self._driver: adbc.Cursor | None = None
        self._rows: Iterator[Row] | None = None

    def execute(self, statement: str, parameters: Sequence[Any] | None = None) -> "Cursor":
        bound = _bound([parameters]) if parameters else None
        self._reset()
        self.connection.begin()
        self._driver = driver = self.connection.driver.cursor()
        driver.execute(checked(statement), bound)
        self.rowcount = driver.rowcount
        description = driver.description
        result = batches(driver) if self._streaming and description else driver.fetch_arrow_table().to_batches()
        if description:
            self.description = description
            self._rows = chain.from_iterable(map(_rows_of, result))
        return self

    def executemany(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        rows = list(rows)
        bound = _bound(rows)
        self._reset()
        if bound.num_columns and bound.nbytes <= PARAMETER_BYTES:
            self.rowcount = self._update(statement, bound)
            return
        parts = _split(bound) if bound.num_columns else [None] * len(rows)
        with self.connection.atomically():
            self.rowcount = sum(self._update(statement, part) for part in parts)

    def fetchone(self) -> Row | None:
        return next(self._result(), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        return list(islice(self._result(), self.arraysize if size is None else size))

    def fetchall(self) -> list[Row]:
        return list(self._result())

    def __iter__(self) -> Iterator[Row]:
        return self._result()

    def setinputsizes(self, sizes: object) -> None:
        pass

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        pass

    def close(self) -> None:
        """Cancels a query that is still running."""
        self._rows = None
        if self._driver is not None:
            self._driver.close()
            self._driver = None

    def _reset(self) -> None:
        self.close()
        self.description = None
        self.rowcount = -1

    def _update(self, statement: str, bound: pa.Table | None) -> int:
        self.connection.begin()
        with closing(self.connection.driver.cursor()) as driver:
            driver.executemany(checked(statement), bound)
            return driver.rowcount

    def _result(self) -> Iterator[Row]:
        if self._rows is None:
            raise ProgrammingError("the cursor has no result", status_code=AdbcStatusCode.INVALID_STATE)
        return self._rows


def _bound(rows: Sequence[Sequence[Any]]) -> pa.Table:
    try:
        return parameter_table(rows)
    except (pa.ArrowException, TypeError, ValueError) as error:
        message = f"the parameters cannot be bound: {error}"
        raise DataError(message, status_code=AdbcStatusCode.INVALID_DATA) from error


def _split(bound: pa.Table) -> list[pa.Table]:
    if bound.nbytes <= PARAMETER_BYTES or len(bound) == 1:
        return [bound]
    half = len(bound) // 2
    return _split(bound.slice(0, half)) + _split(bound.slice(half))


def _rows_of(batch: pa.RecordBatch) -> Iterator[Row]:
    return zip(*map(python_values, batch.columns), strict=True)
