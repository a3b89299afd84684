"""`POST /v1/sql`, from curl and from a plain HTTP client."""

import csv
import http.client
import io
import json
import socket
import subprocess
from dataclasses import dataclass
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.server import Server
from team import ENDLESS, PASSWORDS, TOKEN, Calls, basic, team_server

JSON, CSV = "application/x-ndjson", "text/csv"
ARROW, PARQUET = "application/vnd.apache.arrow.stream", "application/vnd.apache.parquet"
READERS = {
    JSON: lambda body: [json.loads(line) for line in body.splitlines()],
    CSV: lambda body: list(csv.DictReader(io.StringIO(body.decode(), newline=""), strict=True)),
    ARROW: lambda body: pa.ipc.open_stream(body).read_all().to_pylist(),
    PARQUET: lambda body: pq.read_table(io.BytesIO(body)).to_pylist(),
}
# The rows before the bad one fill more than a row group.
FAILS_LATE = "SELECT md5(value::TEXT) AS a, 1 / (value - 300000) AS b FROM range(400000)"


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes


def send(server, sql, path="/v1/sql", **headers):
    connection = http.client.HTTPConnection(urlsplit(server.http).netloc)
    body = sql.encode() if isinstance(sql, str) else sql
    connection.request("POST", path, body, {name.replace("_", "-"): value for name, value in headers.items()})
    return connection


def post(server, sql, **headers):
    with send(server, sql, **headers).getresponse() as response:
        return Answer(response.status, response.headers, response.read())


def rows(server, sql, kind=JSON, **headers):
    answer = post(server, sql, accept=kind, **headers)
    assert (answer.status, answer.headers.get_content_type()) == (200, kind), answer.body
    return READERS[kind](answer.body)


def raw_socket(server):
    address = urlsplit(server.http)
    return socket.create_connection((address.hostname, address.port))


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    with team_server(folder, f"--warehouse={folder / 'warehouse'}") as server:
        yield server


def test_curl_needs_no_header(server):
    sql = "SELECT r_regionkey AS k, r_name || ' & é+' AS name FROM region ORDER BY 1 LIMIT 2"
    output = subprocess.check_output(["curl", "--silent", "--fail", f"{server.http}/v1/sql", "-d", sql], text=True)
    assert output == '{"k":0,"name":"AFRICA & é+"}\n{"k":1,"name":"AMERICA & é+"}\n'


@pytest.mark.parametrize("kind", READERS)
def test_each_format_has_the_rows_of_flight_sql(server, kind):
    sql = "SELECT l_orderkey, l_linenumber, l_shipinstruct FROM lineitem WHERE l_tax > 0.03 ORDER BY 1, 2"
    expected = server.table(sql).to_pylist()
    assert len(expected) > 1 << 17
    if kind == CSV:
        expected = [{name: str(value) for name, value in row.items()} for row in expected]
    assert rows(server, sql, kind) == expected
    assert rows(server, "SELECT 1 AS n WHERE false", kind) == []


def test_types_survive(server):
    sql = """SELECT 1.50 AS d, DATE '2026-01-31' AS day, TIMESTAMPTZ '2026-01-31 10:00:00Z' AS at, ['a', NULL] AS l,
        {'x': [1]} AS s, MAP {1: 'one'} AS m, 'a'::BYTEA AS b, NULL AS n,
        arrow_cast('v', 'Dictionary(Int8, Utf8)') AS v"""
    expected = server.table(sql)
    assert pa.ipc.open_stream(post(server, sql, accept=ARROW).body).read_all() == expected
    assert rows(server, sql, PARQUET) == expected.to_pylist()
    plain = {"d": 1.5, "day": "2026-01-31", "at": "2026-01-31T10:00:00Z", "b": "61", "n": None, "v": "v"}
    assert rows(server, sql) == [plain | {"l": ["a", None], "s": {"x": [1]}, "m": {"1": "one"}}]
    floats = "SELECT ['nan'::DOUBLE, 'inf', '-inf', NULL, 0.1] AS d, 0.1::REAL AS r"
    assert rows(server, floats) == [{"d": ["NaN", "Infinity", "-Infinity", None, 0.1], "r": 0.1}]
    refused = post(server, "SELECT INTERVAL '1 day' AS gap", accept=PARQUET)
    assert refused.status == 400 and b"column 'gap' is of type INTERVAL" in refused.body
    query_id = refused.headers["x-alula-query-id"]
    assert "Parquet cannot hold" in server.rows("SELECT reason FROM system.queries WHERE id = ?", [query_id])[0][0]


def test_csv_keeps_text_as_text(server):
    sql = """SELECT '=1+1' AS "@a", -5 AS n, '' AS empty, NULL AS nothing, ['a, b', 'it''s', NULL, 'NULL'] AS l,
        arrow_cast('+1', 'Dictionary(Int8, Utf8)') AS d"""
    assert post(server, sql, accept=CSV).body.decode().splitlines() == [
        '"\'@a",n,empty,nothing,l,d',
        "\"'=1+1\",-5,\"\",,\"['a, b', 'it''s', NULL, 'NULL']\",\"'+1\"",
    ]
    assert post(server, "SELECT '=1+1' AS a", accept="text/csv; verbatim=true").body == b"a\n=1+1\n"


@pytest.mark.parametrize(
    ("accept", "kind"),
    [
        ("*/*", JSON),
        ("application/json, text/plain, */*", JSON),
        ("*/*, TEXT/CSV", CSV),
        (f"text/csv;q=0.5, {ARROW}", ARROW),
        (f"{PARQUET}, text/csv", PARQUET),
        ("text/html, nonsense, text/csv;q=0", "text/plain"),
    ],
)
def test_accept_chooses(server, accept, kind):
    answer = post(server, "SELECT 1", accept=accept)
    assert (answer.status, answer.headers.get_content_type()) == (406 if kind == "text/plain" else 200, kind)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_statement_as_editors_save_it(server, encoding):
    assert rows(server, "-- a note\r\nSELECT 'é' AS a;\r\n".encode(encoding)) == [{"a": "é"}]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_every_line_end_closes_a_comment_and_stays_in_a_string(server, end):
    lines = [
        "-- it's é",
        "SELECT '--",
        "' AS a /* --",
        "*/, n -- b",
        "FROM (VALUES (1), (2)) t(n) -- '",
        "WHERE n = 2 --",
    ]
    assert rows(server, end.join(lines).encode()) == [{"a": f"--{end}", "n": 2}]


@pytest.mark.parametrize(
    ("sql", "status", "message"),
    [
        ("SELEC 1", 400, "SELEC"),
        ("FROM regoin", 404, "did you mean 'region'"),
        ("SELECT sum(1 / (n_nationkey - 3)) FROM nation", 400, "Divide by zero"),
        ("SELECT 1; SELECT 2", 400, "one statement"),
        ('{"sql": "SELECT 1"}', 400, "not JSON"),
        ("SELECT 'é'".encode("latin-1"), 400, "not UTF-8"),
        ("SELECT '" + "x" * (1 << 20) + "'", 429, "the limit is 1048576"),
        (" " * ((4 << 20) + 1), 413, "1048576 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_early_error_has_its_status(server, sql, status, message):
    answer = post(server, sql)
    assert answer.status == status and message in answer.body.decode()


@pytest.mark.parametrize("kind", READERS)
def test_a_late_error_cannot_pass_for_success(server, kind):
    command = ["curl", "--silent", f"{server.http}/v1/sql", "-H", f"Accept: {kind}", "-d", FAILS_LATE]
    # The error may overtake the first rows, and then it has a status.
    done = subprocess.run([*command, "--fail"], capture_output=True)
    assert done.returncode in (18, 22)
    # Behind a proxy that speaks HTTP/1.0, a broken connection looks like the end of the body.
    with raw_socket(server) as client:
        head = f"POST /v1/sql HTTP/1.0\r\naccept: {kind}\r\ncontent-length: {len(FAILS_LATE)}\r\n\r\n"
        client.sendall((head + FAILS_LATE).encode())
        body = client.makefile("rb").read().partition(b"\r\n\r\n")[2]
    assert b"Divide by zero" in body[-200:]
    with pytest.raises((ValueError, csv.Error, OSError)):
        READERS[kind](body)


def test_it_streams_and_hanging_up_cancels():
    with Server() as server:
        connection = send(server, "SELECT * FROM range(1000000000000000)")
        with connection.getresponse() as response:
            assert response.readline() == b'{"value":0}\n'
            query_id = response.headers["x-alula-query-id"]
        connection.close()
        server.until_metric("queries_live", 0)
        assert server.rows("SELECT state FROM system.queries WHERE id = ?", [query_id]) == [("cancelled",)]

        silent = send(server, ENDLESS)
        server.until_metric("queries_running", 1)
        silent.close()
        server.until_metric("queries_live", 0)


def test_it_shares_the_queue_and_the_limits():
    with Server("--max-queries=1", "--max-queued=1") as server:
        running = Calls(server).run()
        server.until_metric("queries_running", 1)
        waiting = send(server, "SELECT 1 AS n")
        server.until_metric("queries_queued", 1)
        assert post(server, "SELECT 2").status == 429
        running.cancel()
        assert waiting.getresponse().read() == b'{"n":1}\n'
    with Server("--idle-timeout=1s") as server:
        unread = send(server, "SELECT * FROM range(1000000000000000)")
        server.until_metric('queries_total{state="cancelled"}', 1)
        unread.close()


def test_it_has_the_same_log_in(team):
    refused = post(team, "SELECT 1")
    assert refused.status == 401 and refused.headers["www-authenticate"].startswith("Basic")
    assert post(team, "SELECT 1", authorization=basic("ann", "guess")).status == 401
    assert rows(team, "SELECT current_user AS u", authorization=f"Bearer {TOKEN}") == [{"u": "bob"}]
    assert post(team, "CREATE TABLE t (n INT)", authorization=basic("ann")).status == 403
    command = ["curl", "--silent", "-u", f"ann:{PASSWORDS['ann']}", f"{team.http}/v1/sql", "-d", "SELECT 1 AS n"]
    assert subprocess.check_output(command) == b'{"n":1}\n'


def test_writes_count_their_rows_and_a_token_keeps_the_session(team):
    first = post(team, "SET timezone = 'Asia/Tokyo'", authorization=basic("root"))
    token = first.headers["authorization"]
    assert rows(team, "SHOW timezone", authorization=token) == [{"name": "timezone", "value": "Asia/Tokyo"}]
    assert rows(team, "CREATE TABLE kept AS FROM range(3)", authorization=token) == [{"rows_changed": 3}]
    assert rows(team, "DELETE FROM kept WHERE value = 0", CSV, authorization=token) == [{"rows_changed": "1"}]

    # The start of this statement would delete every row.
    with raw_socket(team) as client:
        head = f"POST /v1/sql HTTP/1.1\r\nhost: a\r\nauthorization: {token}\r\ncontent-length: 40\r\n\r\n"
        client.sendall(f"{head}DELETE FROM kept".encode())
        client.shutdown(socket.SHUT_WR)
        assert b" 200 " not in client.makefile("rb").read()
    assert rows(team, "SELECT count(*) AS n FROM kept", authorization=token) == [{"n": 2}]


def test_only_programs_and_its_own_page_may_call_it(server):
    own = urlsplit(server.http).netloc
    assert post(server, "SELECT 1", origin=f"http://{own}").status == 200
    assert post(server, "SELECT 1", host="alula.data.svc:8080").status == 200
    for origin in ["https://other.example", "null", "http://127.0.0.1:1", ""]:
        assert post(server, "SELECT 1", origin=origin).status == 403
    assert post(server, "SELECT 1", host="rebound.example", origin="http://rebound.example").status == 403


def page_call(server, path, body, token):
    return post(
        server, json.dumps(body), path=path, authorization=token, x_alula_page="1", content_type="application/json"
    )


def test_logging_out_ends_the_token_everywhere_on_the_server(team):
    token, other = (post(team, "SELECT 1", authorization=basic("ann")).headers["authorization"] for _ in range(2))
    running = Calls(team, token).run()
    assert page_call(team, "/api/logout", {}, token).status == 200
    with pytest.raises(Exception, match="its session was closed"):
        list(running)
    refused = post(team, "SELECT 1", authorization=token)
    assert refused.status == 401 and b"logged out" in refused.body
    assert Calls(team, token).code("Handshake", b"") == "UNAUTHENTICATED"
    assert post(team, "SELECT 1", authorization=other).status == 200


def test_a_link_to_a_result_works_once_and_runs_no_change(team):
    refused = page_call(team, "/api/downloads", {"sql": "CREATE TABLE no (n INT)", "format": "csv"}, basic("root"))
    assert b"no rows to save" in refused.body
    assert post(team, "FROM no", authorization=basic("root")).status == 404
    link = json.loads(page_call(team, "/api/downloads", {"sql": "SELECT 1 AS n", "format": "csv"}, basic("ann")).body)
    assert team.get(f"/{link['url']}") == "n\n1\n"
    with pytest.raises(OSError, match="404"):
        team.get(f"/{link['url']}")
