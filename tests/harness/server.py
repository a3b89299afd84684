"""The real `alula serve` or `alula worker`, on free ports."""

import os
import subprocess
import time
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Self

import adbc_driver_flightsql.dbapi as flight_sql
import pyarrow as pa

REPOSITORY = Path(__file__).parents[2]
# A developer's own settings and cloud credentials must not reach a test.
FOREIGN = ("ALULA_", "AWS_", "AZURE_", "GOOGLE_", "MINIO_")


def binary(profile: str = "debug") -> Path:
    return Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target")) / profile / "alula"


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)} | dict(extra or {})


class Server:
    def __init__(
        self,
        *flags: str | Path,
        tables: Mapping[str, str | Path] | None = None,
        variables: Mapping[str, str] | None = None,
        program: Path | None = None,
        log: IO[str] | int | None = None,
        launcher: Sequence[str | Path] = (),
        role: str = "serve",
    ) -> None:
        """A `launcher` is a command that stands for the program, such as one that runs its image."""
        table_flags = [f"--table={name}={url}" for name, url in (tables or {}).items()]
        addresses = ["--listen=127.0.0.1:0", "--http=127.0.0.1:0"]
        command = [*(launcher or [program or binary()]), role, *addresses, *table_flags, *flags]
        env = environment({"RUST_LOG": "warn", "ALULA_SHUTDOWN_GRACE": "0s", **(variables or {})})
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=env)
        self.url = self.read_line().split(": ")[1]
        self.http = self.read_line().removeprefix("HTTP: ")

    def read_line(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"the server exited with status {self.process.wait()}")
        return line.rstrip("\n")

    def connect(self, **options: Any) -> flight_sql.Connection:
        return flight_sql.connect(self.url, autocommit=True, **options)

    def connect_with_timeout(self, seconds: float) -> flight_sql.Connection:
        """Each call of the driver fails with `DeadlineExceeded` after that long."""
        calls = ("query", "fetch", "update")
        return self.connect(db_kwargs={f"adbc.flight.sql.rpc.timeout_seconds.{call}": str(seconds) for call in calls})

    def log_in(self, user: str, password: str) -> flight_sql.Connection:
        return self.connect(db_kwargs={"username": user, "password": password})

    def table(self, sql: str, parameters: Sequence[Any] | None = None) -> pa.Table:
        """Runs one statement on a connection of its own."""
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            return cursor.fetch_arrow_table()

    def rows(self, sql: str, parameters: Sequence[Any] | None = None) -> list[tuple[Any, ...]]:
        return rows_of(self.table(sql, parameters))

    def get(self, path: str) -> str:
        with urllib.request.urlopen(self.http.replace("https:", "http:") + path) as response:
            return str(response.read().decode())

    def metric(self, name: str) -> int:
        samples = dict(line.split() for line in self.get("/metrics").splitlines() if not line.startswith("#"))
        return int(samples[f"alula_{name}"])

    def until_metric(self, name: str, value: int) -> None:
        while self.metric(name) != value:
            time.sleep(0.005)

    def peak_megabytes(self) -> float:
        """The most that has been resident."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6

    def stop(self) -> int:
        self.process.terminate()
        self.process.communicate()
        return self.process.returncode

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.returncode is None and (status := self.stop()) != 0:
            raise RuntimeError(f"the server exited with status {status}")


def rows_of(table: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def hash_password(password: str, program: Path | None = None) -> str:
    return subprocess.check_output([program or binary(), "hash-password"], input=password, text=True).strip()
