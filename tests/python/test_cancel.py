"""Abandoning a query from real clients. Tests wait for states, and never for a time."""

import base64
import json
import subprocess
import sys
import threading
import uuid

import psutil
import pyarrow as pa
import pytest
from adbc_driver_manager import Error

from harness.java import java_command, jdbc_url
from harness.server import REPOSITORY, Server

SILENT = "SELECT sum(a.value + b.value) FROM range(20000) a, range(1000000000000) b"


class Watched:
    """A statement that can be found in system.queries."""

    def __init__(self, server, sql=SILENT):
        self.server, self.sql = server, f"{sql} -- {uuid.uuid4()}"

    def until(self, condition):
        while True:
            found = self.server.table(f"SELECT * FROM system.queries WHERE sql = ? AND {condition}", (self.sql,))
            if found.num_rows:
                return found.to_pylist()[0]

    def running(self):
        return self.until("state = 'running' AND (memory_bytes > 0 OR rows > 0)")

    def assert_cancelled(self, reason):
        query = self.until("release_ms IS NOT NULL")
        assert (query["state"], query["tasks"], query["memory_bytes"]) == ("cancelled", 0, 0)
        assert reason in query["reason"]


def test_adbc_cancel(server, cursor):
    query = Watched(server)
    cursor.execute(query.sql)
    threading.Thread(target=lambda: query.running() and cursor.adbc_cancel()).start()
    with pytest.raises((Error, OSError, pa.ArrowException), match="(?i)cancel"):
        cursor.fetchall()
    query.assert_cancelled("the client aborted the call")


def test_a_closed_cursor(server):
    query = Watched(server, "SELECT * FROM range(1000000000000)")
    with server.connect() as connection:
        with connection.cursor() as cursor:
            cursor.execute(query.sql)
            assert cursor.fetchone() == (0,)
        query.assert_cancelled("the client aborted the call")


def test_a_killed_client(server):
    query = Watched(server)
    script = "import sys, adbc_driver_flightsql.dbapi as f; f.connect(sys.argv[1], autocommit=True).execute(sys.argv[2]).fetchall()"  # noqa: E501
    with subprocess.Popen([sys.executable, "-c", script, server.url, query.sql]) as client:
        query.running()
        client.kill()
    query.assert_cancelled("went away")


def test_adbcs_fetch_timeout(server):
    query = Watched(server)
    options = {"adbc.flight.sql.rpc.timeout_seconds.fetch": "2"}
    with server.connect(db_kwargs=options) as connection, pytest.raises(Exception, match="DeadlineExceeded"):
        connection.execute(query.sql).fetchall()
    query.assert_cancelled("")


def test_jdbc_cancel(server):
    query = Watched(server)
    command = java_command(REPOSITORY / "tests/java/Cancel.java", jdbc_url(server), query.sql)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:
        query.running()
        assert client.communicate("\n")[0].split("\n") == ["no row", "sort_merge", ""]
    query.assert_cancelled("the client aborted the call")


def test_grpcurl_cancels_by_id_through_reflection(server, cursor):
    query = Watched(server)
    cursor.execute(query.sql)
    # CancelFlightInfoRequest { info { app_metadata: id } }, as the manual spells it.
    body = base64.b64encode(b"\x0a\x26\x3a\x24" + query.running()["id"].encode()).decode()
    action = json.dumps({"type": "CancelFlightInfo", "body": body})
    address, method = server.url.removeprefix("grpc://"), "arrow.flight.protocol.FlightService/DoAction"
    answer = json.loads(subprocess.check_output(["grpcurl", "-plaintext", "-d", action, address, method]))
    assert base64.b64decode(answer["body"]) in (b"\x08\x01", b"\x08\x02"), "CANCELLED or CANCELLING"
    query.assert_cancelled("CancelFlightInfo")


def test_each_join_is_reachable_by_set(cursor):
    def join_in(condition):
        cursor.execute(f"EXPLAIN ANALYZE SELECT max(n_name || r_name) FROM nation JOIN region ON {condition}")
        (line,) = (line for line in cursor.fetchone()[1].splitlines() if "JoinExec" in line)
        assert "longest_stretch=" in line
        return line.split(":")[0].strip()

    assert (join_in("true"), join_in("n_regionkey < r_regionkey")) == ("CrossJoinExec", "RangeJoinExec")
    assert join_in("n_regionkey * r_regionkey > 3") == "NestedLoopJoinExec"
    for choice in ["sort_merge", "symmetric_hash", "nested_loop", "hash"]:
        cursor.execute(f"SET alula.join = '{choice}'")
        assert join_in("n_regionkey = r_regionkey") == choice.title().replace("_", "") + "JoinExec"


def test_the_symmetric_join_emits_while_both_sides_arrive(cursor):
    cursor.execute("SET alula.join = 'symmetric_hash'")
    cursor.execute("SELECT * FROM range(1000000000000) a JOIN range(1000000000000) b USING (value) LIMIT 3")
    assert len(cursor.fetchall()) == 3


def test_a_large_query_gives_its_memory_back_to_the_kernel():
    with Server() as server, server.connect() as connection:
        process = psutil.Process(server.process.pid)
        query = Watched(server, "SELECT * FROM range(1000000000000) a, range(2000000000000) b")
        with connection.cursor() as cursor:
            cursor.execute(query.sql)
            query.until("memory_bytes > 400000000")
            held = process.memory_info().rss
        query.assert_cancelled("aborted")
        assert process.memory_info().rss < held - 300_000_000


def test_a_thousand_cancelled_queries_leave_nothing(tpch_files):
    sql = "SELECT a.value FROM range(70000) a, lineitem"
    with Server(tables=tpch_files) as server, server.connect() as connection:
        process = psutil.Process(server.process.pid)

        def after_cancelling(count):
            for _ in range(count):
                with connection.cursor() as cursor:
                    cursor.execute(sql)
                    cursor.fetchone()
            with connection.cursor() as cursor:
                unreleased = "SELECT count(*) FROM system.queries WHERE sql = ? AND release_ms IS NULL"
                while cursor.execute(unreleased, (sql,)).fetchall() != [(0,)]:
                    pass
                cursor.execute("SELECT DISTINCT state, tasks, memory_bytes FROM system.queries WHERE sql = ?", (sql,))
                assert cursor.fetchall() == [("cancelled", 0, 0)]
            return process.num_fds(), process.num_threads(), process.memory_info().rss

        descriptors, threads, resident = after_cancelling(100)
        later = after_cancelling(1000)
    # Each query holds over 500 kB, so keeping even a tenth of them would show.
    assert later[0] <= descriptors and later[1] <= threads + 8 and later[2] <= resident + 50_000_000, later
