"""DuckDB and PostgreSQL, each with the tables loaded."""

import multiprocessing
import signal
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any

import duckdb
import psycopg
import pyarrow as pa

from harness.generator.answers import Answer, Failure, Result
from harness.generator.canonical import IntervalLoader, canonical, rows_from_arrow
from harness.generator.datatypes import TYPE_OF
from harness.generator.dialects import Dialect, literal_sql, type_name
from harness.generator.tables import TABLES, Table
from harness.postgres import postgres

TIMEOUT_SECONDS = 10
DEFAULT_ZONE = "UTC"
DUCKDB_SETTINGS: dict[str, Any] = {
    "threads": 1,
    "memory_limit": "1GB",
    "temp_directory": "",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


def definition(table: Table, dialect: Dialect) -> str:
    """Each column has the widest form of its type, so the oracles do not share Alula's conversions between forms."""
    columns = (
        f"{field.name} {type_name(TYPE_OF[field.name], dialect)}{'' if field.nullable else ' NOT NULL'}"
        for field in table.schema
    )
    return f"CREATE TABLE {table.name} ({', '.join(columns)})"


def connect_duckdb() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config=DUCKDB_SETTINGS)
    for table in TABLES:
        connection.execute(definition(table, Dialect.DUCKDB))
        connection.from_arrow(table.data).insert_into(table.name)
    return connection


def load_postgres(connection: psycopg.Connection[Any]) -> None:
    for table in TABLES:
        connection.execute(definition(table, Dialect.POSTGRES).encode())
        columns = [
            [literal_sql(TYPE_OF[name], value, Dialect.POSTGRES) for value in values]
            for name, values in zip(table.schema.names, table.columns, strict=True)
        ]
        if rows := [f"({', '.join(row)})" for row in zip(*columns, strict=True)]:
            connection.execute(f"INSERT INTO {table.name} VALUES {', '.join(rows)}".encode())


def serve_duckdb(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    connection = None
    with suppress(EOFError):
        while True:
            connection = connection or connect_duckdb()
            sql, zone = pipe.recv()
            try:
                table = connection.sql(f"SET TimeZone = '{zone}'; {sql}").to_arrow_table()
                pipe.send(Result(table.num_columns, rows_from_arrow(table)))
            except (duckdb.Error, pa.ArrowException) as error:
                pipe.send(Failure("refusal", str(error)))
                if isinstance(error, duckdb.FatalException | duckdb.InternalException):
                    connection = None


class DuckDb:
    """Runs in a process of its own, since some queries crash it or never end."""

    dialect = Dialect.DUCKDB

    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve_duckdb, args=(theirs,), daemon=True)
        self.process.start()
        theirs.close()

    def answer(self, sql: str, zone: str | None = None) -> Answer:
        try:
            self.pipe.send((sql, zone or DEFAULT_ZONE))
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
    dialect = Dialect.POSTGRES

    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        with ExitStack() as stack:
            address = stack.enter_context(postgres())
            self.connection = psycopg.connect(address, autocommit=True, prepare_threshold=None)
            stack.callback(self.connection.close)
            self.connection.adapters.register_loader("interval", IntervalLoader)
            load_postgres(self.connection)
            self.connection.execute(f"ANALYZE; SET statement_timeout = '{TIMEOUT_SECONDS}s'")
            self.resources = stack.pop_all()

    def answer(self, sql: str, zone: str | None = None) -> Answer:
        try:
            cursor = self.connection.execute(f"SET TIME ZONE '{zone or DEFAULT_ZONE}'; {sql}".encode())
            cursor.nextset()
            return Result(len(cursor.description or ()), [tuple(map(canonical, row)) for row in cursor.fetchall()])
        except psycopg.Error as error:
            if self.connection.broken:
                self.close()
                self.start()
            return Failure("refusal", str(error))

    def close(self) -> None:
        self.resources.close()
