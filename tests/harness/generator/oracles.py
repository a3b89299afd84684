"""DuckDB and PostgreSQL, each with the tables loaded."""

import multiprocessing
import signal
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any

import duckdb
import psycopg

from harness.generator.answers import Answer, Failure, Result
from harness.generator.tables import TABLES
from harness.postgres import postgres
from harness.server import rows_of

TIMEOUT_SECONDS = 10
DUCKDB_SETTINGS: dict[str, Any] = {
    "threads": 1,
    "memory_limit": "1GB",
    "temp_directory": "",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


def load_tables(connection: Any, placeholder: str) -> None:
    for table in TABLES:
        connection.execute(f"CREATE TABLE {table.name} ({table.definition})")
        for row in rows_of(table.data()):
            connection.execute(f"INSERT INTO {table.name} VALUES ({', '.join([placeholder] * len(row))})", row)


def serve_duckdb(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    connection = None
    with suppress(EOFError):
        while True:
            if not connection:
                connection = duckdb.connect(config=DUCKDB_SETTINGS)
                load_tables(connection, "?")
            try:
                cursor = connection.execute(pipe.recv())
                pipe.send(Result(len(cursor.description), cursor.fetchall()))
            except duckdb.Error as error:
                pipe.send(Failure("refusal", str(error)))
                if isinstance(error, duckdb.FatalException | duckdb.InternalException):
                    connection = None


class DuckDb:
    """Runs in a process of its own, since some queries crash it or never end."""

    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve_duckdb, args=(theirs,), daemon=True)
        self.process.start()
        theirs.close()

    def answer(self, sql: str) -> Answer:
        try:
            self.pipe.send(sql)
            if self.pipe.poll(TIMEOUT_SECONDS):
                answer: Answer = self.pipe.recv()
                return answer
            failure = Failure("hang", f"no answer in {TIMEOUT_SECONDS} s")
        except (EOFError, ConnectionError):
            failure = Failure("death", "DuckDB crashed")
        self.close()
        self.start()
        return failure

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


class PostgreSql:
    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        with ExitStack() as stack:
            address = stack.enter_context(postgres())
            self.connection = psycopg.connect(address, autocommit=True, prepare_threshold=None)
            stack.callback(self.connection.close)
            load_tables(self.connection, "%s")
            self.connection.execute(f"ANALYZE; SET statement_timeout = '{TIMEOUT_SECONDS}s'")
            self.resources = stack.pop_all()

    def answer(self, sql: str) -> Answer:
        try:
            cursor = self.connection.execute(sql.encode())
            return Result(len(cursor.description or ()), cursor.fetchall())
        except psycopg.Error as error:
            if self.connection.broken:
                self.close()
                self.start()
            return Failure("refusal", str(error))

    def close(self) -> None:
        self.resources.close()
