"""A server with workers: real processes on loopback."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.server import Server

SECRET = {"ALULA_CLUSTER_SECRET": "what the tests' processes share"}
ACCOUNTS = ["queries_live", "query_tasks", "query_memory_bytes", "spill_bytes"]


@dataclass
class Cluster:
    server: Server
    workers: list[Server]


def worker(*flags: str | Path, variables: Mapping[str, str] | None = None, **options: Any) -> Server:
    return Server(*flags, role="worker", variables={**SECRET, **(variables or {})}, **options)


def address(process: Server) -> str:
    return process.url.split("://")[1]


def until_idle(*processes: Server) -> None:
    """Returns once every account of theirs is at zero."""
    for process in processes:
        for account in ACCOUNTS:
            process.until_metric(account, 0)


def until_ready(server: Server, workers: int) -> None:
    while server.rows("SELECT count(*) FROM system.workers WHERE state = 'ready'") != [(workers,)]:
        pass


@contextmanager
def cluster(
    *flags: str | Path,
    workers: int = 3,
    worker_flags: Sequence[str | Path] = ("--threads=2",),
    tables: Mapping[str, str | Path] | None = None,
    variables: Mapping[str, str] | None = None,
    program: Path | None = None,
) -> Iterator[Cluster]:
    with ExitStack() as stack:
        started = [
            stack.enter_context(worker(*worker_flags, variables=variables, program=program)) for _ in range(workers)
        ]
        named = f"--workers={','.join(map(address, started))}"
        server = Server(named, *flags, tables=tables, variables={**SECRET, **(variables or {})}, program=program)
        until_ready(stack.enter_context(server), workers)
        yield Cluster(server, started)
