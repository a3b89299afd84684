"""Fixtures for the tests of clients/python."""

import sys
import time
from functools import cache

import ibis
import pytest

from harness import python_client
from harness.server import Server

# Each is a table's name, a column's name and a value.
HOSTILE = [
    'say "hi"; DROP TABLE t; --',
    "it's \\' a\\",
    "MiXed Case.with a dot",
    "select",
    "$1 ? :x %s 100%",
    "naïve ☕ /* \n */",
]


@cache
def installed(base):
    packages = python_client.install(base / "client")
    sys.path.append(str(packages))
    # ibis remembers the back ends that it found when it was imported.
    ibis.util.backend_entry_points.cache_clear()
    return packages


@pytest.fixture(scope="module", autouse=True)
def packages(tmp_path_factory):
    """The folder that the wheel is installed in. This process imports from there too."""
    return installed(tmp_path_factory.getbasetemp())


def writing_server(folder, *flags, threads=2, **options):
    return Server(f"--threads={threads}", f"--warehouse={folder}/warehouse", f"--allow={folder}", *flags, **options)


def commits(server, table):
    quoted = table.replace("'", "''")
    return server.rows(f"SELECT count(*) FROM table_history('{quoted}')")[0][0]


def until_state(server, marker, state):
    """Waits for the one query that has `marker` in its text."""
    query = "SELECT state FROM system.queries WHERE contains(sql, ?)"
    while server.rows(query, [marker]) != [(state,)]:
        time.sleep(0.01)
