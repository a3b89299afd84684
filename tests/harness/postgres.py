"""A real PostgreSQL in a temporary folder, reached by a Unix socket."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg

SETTINGS = ["listen_addresses=", "fsync=off", "jit=off", "autovacuum=off", "max_parallel_workers_per_gather=0"]


def prefix(cache: Path) -> Path:
    """Where to install PostgreSQL. It does not run as root, and no other user can read root's cache."""
    return Path("/opt/alula-postgres") if os.geteuid() == 0 else cache / "postgres"


def programs(cache: Path) -> Path | None:
    """The folder of PostgreSQL's programs: on the PATH, or Debian's, which is not, or the installed one."""
    folders = [*os.get_exec_path(), *Path("/usr/lib/postgresql").glob("*/bin"), prefix(cache) / "bin"]
    found = shutil.which("initdb", path=os.pathsep.join(map(str, folders)))
    return Path(found).resolve().parent if found else None


def unprivileged(folder: Path) -> dict[str, Any]:
    """Options of a process that PostgreSQL agrees to run in, which root's is not. Gives the folder to its user."""
    if os.geteuid() != 0:
        return {"cwd": folder}
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return {"cwd": folder, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@contextmanager
def postgres() -> Iterator[str]:
    """Gives a connection string. Text is UTF-8 in the C collation."""
    installed = programs(Path(os.environ["CACHE"]))
    if not installed:
        raise RuntimeError('PostgreSQL is missing; install it with: python -m harness.install "$CACHE"')
    with tempfile.TemporaryDirectory(prefix="postgres") as name:
        folder = Path(name)
        options = unprivileged(folder)
        initialize = ["--username=alula", "--auth=trust", "--locale=C", "--encoding=UTF8", "--no-sync"]
        subprocess.run([installed / "initdb", *initialize, "data"], stdout=subprocess.DEVNULL, check=True, **options)
        settings = [f"--{setting}" for setting in [*SETTINGS, "port=5432", f"unix_socket_directories={folder}"]]
        process = subprocess.Popen(
            [installed / "postgres", "-D", "data", *settings], stderr=subprocess.DEVNULL, **options
        )
        try:
            address = f"host={folder} port=5432 user=alula dbname=postgres"
            until_accepting(process, address)
            yield address
        finally:
            process.send_signal(signal.SIGQUIT)
            process.wait()


def until_accepting(process: subprocess.Popen[Any], address: str) -> None:
    while process.poll() is None:
        try:
            psycopg.connect(address).close()
            return
        except psycopg.OperationalError:
            time.sleep(0.02)
    raise RuntimeError(f"PostgreSQL exited with status {process.returncode}")
