"""Alula in each mode that a query can run in, reached by plain Flight calls, which cost less than a driver's."""

import random
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import flight

from harness.cluster import SECRET, address, until_ready, worker
from harness.generator.answers import Answer, Failure, Result
from harness.generator.canonical import rows_from_arrow
from harness.generator.files import write_sorted_tables, write_unprunable_tables
from harness.server import Server

UNPRUNED = "unpruned"
DEPLOYMENTS = {"server": 12, "workers": 3, "low memory": 2, "sorted": 2, "sorted on workers": 1, UNPRUNED: 1}
JOINS = {"auto": 14, "hash": 1, "nested_loop": 2, "sort_merge": 2, "symmetric_hash": 2}
SMALLEST_MEMORY_LIMIT = "16MiB"
TIMEOUT_SECONDS = 30
LOG_TAIL_BYTES = 600


@dataclass(frozen=True)
class Mode:
    deployment: str = "server"
    join: str = "auto"
    optimizer: str = "on"
    zone: str | None = None

    @staticmethod
    def of_seed(seed: int) -> "Mode":
        draw = random.Random(f"mode {seed}")
        deployment, join = (draw.choices(list(shares), list(shares.values()))[0] for shares in (DEPLOYMENTS, JOINS))
        return Mode(deployment, join)

    def settings(self) -> list[str]:
        options = {"distribute": "always"} if "workers" in self.deployment else {}
        if self.join != "auto":
            options["join"] = self.join
        if self.optimizer != "on":
            options["optimizer"] = self.optimizer
        settings = [f"SET alula.{name} = '{value}'" for name, value in options.items()]
        return [*settings, f"SET TIME ZONE '{self.zone}'"] if self.zone else settings

    def __str__(self) -> str:
        return f"{self.deployment}, join {self.join}, optimizer {self.optimizer}, zone {self.zone or 'unset'}"


def protobuf_field(number: int, content: bytes) -> bytes:
    encoded = bytearray([number << 3 | 2])
    length = len(content)
    while length > 127:
        encoded.append(length & 127 | 128)
        length >>= 7
    return bytes([*encoded, length]) + content


def statement_query(sql: str) -> flight.FlightDescriptor:
    name = protobuf_field(1, b"type.googleapis.com/arrow.flight.protocol.sql.CommandStatementQuery")
    return flight.FlightDescriptor.for_command(name + protobuf_field(2, protobuf_field(1, sql.encode())))


def new_session_token(url: str) -> str:
    headers: dict[str, Any] = {}

    class Reader(flight.ClientMiddleware):  # type: ignore[misc]
        def received_headers(self, received: Mapping[str, Any]) -> None:
            headers.update(received)

    class Factory(flight.ClientMiddlewareFactory):  # type: ignore[misc]
        def start_call(self, _: object) -> Reader:
            return Reader()

    with flight.connect(url, middleware=[Factory()]) as client:
        list(client.list_actions())
    return str(headers["authorization"][0])


class Deployment:
    """The processes of one kind of deployment, one connection to them, and a session for each mode."""

    def __init__(self, kind: str, program: Path, tables: Mapping[str, Path]) -> None:
        self.processes: list[Server] = []
        self.sessions: dict[Mode, flight.FlightCallOptions] = {}
        with ExitStack() as stack:
            self.log = stack.enter_context(tempfile.TemporaryFile("a+", errors="replace"))
            stack.callback(self.kill)
            flags = ["--threads=2"]
            if "workers" in kind:
                for _ in range(2):
                    self.processes.append(worker(*flags, program=program, log=self.log))
                flags.append(f"--workers={','.join(map(address, self.processes))}")
            elif kind == "low memory":
                flags.append(f"--memory-limit={SMALLEST_MEMORY_LIMIT}")
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tables")))
            if "sorted" in kind:
                flags, tables = [*flags, f"--config={write_sorted_tables(folder)}"], {}
            elif kind == UNPRUNED:
                tables = write_unprunable_tables(folder)
            variables = SECRET if "workers" in kind else None
            self.server = Server(*flags, tables=tables, variables=variables, program=program, log=self.log)
            self.processes.append(self.server)
            if "workers" in kind:
                until_ready(self.server, 2)
            self.client = stack.enter_context(flight.connect(self.server.url))
            self.resources = stack.pop_all()

    def session(self, mode: Mode) -> flight.FlightCallOptions:
        if mode not in self.sessions:
            headers = [(b"authorization", new_session_token(self.server.url).encode())]
            options = flight.FlightCallOptions(timeout=TIMEOUT_SECONDS, headers=headers)
            for setting in mode.settings():
                self.fetch(setting, options)
            self.sessions[mode] = options
        return self.sessions[mode]

    def fetch(self, sql: str, session: flight.FlightCallOptions) -> Sequence[pa.Table]:
        info = self.client.get_flight_info(statement_query(sql), session)
        return [self.client.do_get(endpoint.ticket, session).read_all() for endpoint in info.endpoints]

    def answer(self, sql: str, mode: Mode) -> Answer:
        try:
            parts = self.fetch(sql, self.session(mode))
            for part in parts:
                # This finds a decimal with more digits than its type has.
                part.validate(full=True)
            rows = [row for part in parts for row in rows_from_arrow(part)]
        except (pa.ArrowException, OSError) as error:
            return self.failure(error)
        # A server survives the loss of a worker, and still answers.
        return self.death() or Result(parts[0].num_columns if parts else 0, rows)

    def death(self) -> Failure | None:
        for process in self.processes:
            if (status := process.process.poll()) is not None:
                self.log.seek(0)
                return Failure("death", f"a process exited with status {status}\n{self.log.read()[-LOG_TAIL_BYTES:]}")
        return None

    def failure(self, error: Exception) -> Failure:
        if isinstance(error, flight.FlightUnavailableError):
            with suppress(subprocess.TimeoutExpired):
                self.server.process.wait(1)
        if death := self.death():
            return death
        if isinstance(error, flight.FlightTimedOutError):
            return Failure("hang", f"no answer in {TIMEOUT_SECONDS} s")
        message = str(error).partition(". gRPC client debug context")[0]
        return Failure("refusal", message.partition("with message: ")[2] or message)

    def kill(self) -> None:
        for process in self.processes:
            process.process.kill()
            process.process.communicate()


class Alula:
    """Starts each deployment at its first query, and again after a hang or a death."""

    def __init__(self, program: Path, tables: Mapping[str, Path]) -> None:
        self.program = program
        self.tables = tables
        self.deployments: dict[str, Deployment] = {}

    def answer(self, sql: str, mode: Mode) -> Answer:
        if mode.deployment not in self.deployments:
            self.deployments[mode.deployment] = Deployment(mode.deployment, self.program, self.tables)
        answer = self.deployments[mode.deployment].answer(sql, mode)
        if isinstance(answer, Failure) and answer.kind != "refusal":
            self.deployments.pop(mode.deployment).resources.close()
        return answer

    def close(self) -> None:
        while self.deployments:
            self.deployments.popitem()[1].resources.close()
