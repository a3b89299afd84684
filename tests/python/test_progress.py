"""Progress never claims more than is done."""

import pytest

from harness.server import Server
from team import Calls

FEW = "(SELECT DISTINCT l_orderkey AS k FROM lineitem)"
# Each has years of work, of which reading its files is nothing.
ENDLESS = [
    "SELECT sum(a.l_tax + b.l_discount + c.l_quantity) FROM lineitem a, lineitem b, lineitem c",
    "SELECT sum(l_tax + value) FROM lineitem, range(1000000000000)",
    "SELECT sum(r_regionkey + a.l_tax + b.l_tax * c.l_tax) FROM region, lineitem a, lineitem b, lineitem c",
    f"SELECT sum(a.k + b.k + c.k) FROM {FEW} a, {FEW} b, {FEW} c",
    "SELECT sum(l_tax) FROM lineitem UNION ALL SELECT sum(value) FROM range(1000000000000000)",
    "WITH RECURSIVE r AS (SELECT sum(l_partkey) AS n FROM lineitem UNION ALL SELECT n + 1 FROM r) SELECT max(n) FROM r",
]


@pytest.fixture
def server(tpch_files):
    with Server("--threads=2", tables=tpch_files) as server:
        yield server


def figures(server, query_id):
    [row] = server.rows("SELECT progress, bytes_read, state FROM system.queries WHERE id = ?", [query_id])
    return row


@pytest.mark.parametrize("sql", ENDLESS)
def test_endless_work_stays_near_zero(server, sql):
    calls = Calls(server)
    _, ticket, query_id = calls.submit(sql)
    stream = calls.start("DoGet", ticket)
    # Until the scans have come to rest.
    seen = []
    while len(seen) < 20 or seen[-1] == 0 or seen[-1] != seen[-20]:
        progress, bytes_read, state = figures(server, query_id)
        assert progress < 0.05 and state in ("queued", "running")
        seen.append(bytes_read)
    stream.cancel()


@pytest.mark.parametrize(("ending", "head_start"), [("", 0), ("ORDER BY value DESC", 1 / 3)])
def test_it_follows_the_rows_that_are_delivered(server, ending, head_start):
    """Sorting has done a third of its work when it gives the first row."""
    rows, calls = 8_000_000, Calls(server)
    _, ticket, query_id = calls.submit(f"SELECT value FROM range({rows}) {ending}")
    stream, received = calls.start("DoGet", ticket), 0
    while received < rows / 4:
        received += len(next(stream)) / 8
    [(progress, sent)] = server.rows("SELECT progress, rows FROM system.queries WHERE id = ?", [query_id])
    assert 0.2 < progress < head_start + (1 - head_start) * sent / rows + 0.05
    stream.cancel()
