"""Options, isolation and transactions."""

import datetime as dt
import json
import time
import warnings

import adbc_driver_flightsql.dbapi as flight_sql
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_manager import Error

from conftest import run
from harness.server import Server

OPTION = "adbc.flight.sql.session.option."


@pytest.fixture
def transactional(server):
    with warnings.catch_warnings(action="error"):
        connection = flight_sql.connect(server.url)
    with connection, connection.cursor() as cursor:
        yield cursor


def test_options_are_set_shown_and_reset(cursor):
    for sql, name, value in [
        ("SET TIME ZONE 'Asia/Tokyo'", "timezone", "Asia/Tokyo"),
        ("SET SESSION timezone TO '-0330'", "timezone", "-03:30"),
        ("SET time_zone = DEFAULT", "timezone", "UTC"),
        ("USE alula.system", "schema", "system"),
        ("SET search_path = information_schema", "schema", "information_schema"),
        ("RESET schema", "schema", "public"),
        ("SET alula.join = 'nested_loop'", "alula.join", "nested_loop"),
        ("RESET ALL", "alula.join", "auto"),
        ("USE alula", "catalog", "alula"),
    ]:
        cursor.execute(sql)
        assert run(cursor, f"SHOW {name}") == [(name, value)], sql
        assert (name, value) in run(cursor, "SHOW ALL")


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SET TIME ZONE 'Mars/Olympus'", "not a time zone"),
        ("SET timezone = '+99:00'", "not a time zone"),
        ("SET schema = 'publik'", "did you mean 'public'"),
        ("SET timezome = 'UTC'", "did you mean 'timezone'"),
        ("USE other.public", "catalog cannot be 'other'"),
        ("SET timezone = 'UTC' 'UTC'", "end of statement"),
    ],
)
def test_a_wrong_option_is_named(cursor, sql, message):
    with pytest.raises(Error, match=message):
        cursor.execute(sql)


def test_the_session_option_actions(server):
    with server.connect() as connection, connection.cursor() as cursor:
        raw = connection.adbc_connection
        assert (connection.adbc_current_catalog, connection.adbc_current_db_schema) == ("alula", "public")
        connection.adbc_current_db_schema = "system"
        raw.set_options(**{f"{OPTION}timezone": "Europe/Berlin"})
        assert run(cursor, "SELECT DISTINCT current_schema(), current_catalog FROM queries") == [("system", "alula")]
        raw.set_options(**{"adbc.flight.sql.session.optionerase.schema": ""})
        cursor.execute("SET alula.join = hash")
        options = json.loads(raw.get_option("adbc.flight.sql.session.options"))
        assert (options.pop("alula.distribute"), options.pop("alula.optimizer")) == ("auto", "on")
        assert options == {"alula.join": "hash", "catalog": "alula", "schema": "public", "timezone": "Europe/Berlin"}
        for name, value, message in [("colour", "red", "invalid name"), ("catalog", "other", "invalid value")]:
            with pytest.raises(Error, match=message):
                raw.set_options(**{OPTION + name: value})


def test_the_time_zone_reads_shows_and_takes_apart_instants(tmp_path):
    late = dt.datetime(2024, 7, 1, 23, 30, tzinfo=dt.UTC)
    times = pa.array([late - dt.timedelta(days=9), late], pa.timestamp("us", "UTC"))
    pq.write_table(pa.table({"at": times}), tmp_path / "t.parquet", row_group_size=1)
    with Server(tables={"t": tmp_path}) as server, server.connect() as connection, connection.cursor() as cursor:
        sql = "SELECT at, at::DATE, extract(hour FROM at) FROM t WHERE at > '2024-07-01'"
        assert run(cursor, sql) == [(late, dt.date(2024, 7, 1), 23)]
        cursor.execute("SET TIME ZONE 'Europe/Berlin'")
        assert run(cursor, sql) == [(late, dt.date(2024, 7, 2), 1)]
        assert run(cursor, "SELECT at::TIMESTAMP(6) FROM t WHERE at >= DATE '2024-07-02'") == [
            (dt.datetime(2024, 7, 2, 1, 30),)
        ]
        assert "row_groups_pruned=1" in run(cursor, f"EXPLAIN ANALYZE {sql}")[0][1]
        table = cursor.execute("SELECT TIMESTAMPTZ '2024-07-02 01:30:00', now(), at FROM t").fetch_arrow_table()
        assert (table[0][0].as_py(), {kind.tz for kind in table.schema.types}) == (late, {"Europe/Berlin"})


def test_no_session_sees_anothers_options_or_tables(server):
    login = {"db_kwargs": {"username": "ann", "password": "secret"}}
    token = {"db_kwargs": {"adbc.flight.sql.authorization_header": "Bearer fixed"}}
    for settings in ({}, login, token):
        with server.connect(**settings) as one, server.connect(**settings) as two, one.cursor() as a, two.cursor() as b:
            a.execute("SET TIME ZONE 'Asia/Tokyo'")
            a.execute("CREATE TEMP TABLE nation AS SELECT 1 AS n")
            a.execute("CREATE TEMP VIEW mine AS SELECT * FROM nation")
            assert (run(a, "SELECT count(*) FROM mine"), run(b, "SELECT count(*) FROM nation")) == ([(1,)], [(25,)])
            assert run(b, "SHOW TIME ZONE") == [("timezone", "UTC")]
            assert run(b, "SHOW TABLES LIKE 'mine'") == []
            with pytest.raises(Error, match="there is no table 'mine'"):
                b.execute("SELECT * FROM mine")
            a.execute("DROP TABLE nation")
            assert run(a, "SELECT count(*) FROM mine") == [(25,)]


def test_pythons_default_connection_reads_commits_and_rolls_back(transactional):
    for end in (transactional.connection.commit, transactional.connection.rollback) * 2:
        assert run(transactional, "SELECT count(*) FROM nation") == [(25,)]
        end()


def test_a_rollback_undoes_all_that_the_transaction_did(server, transactional):
    cursor, connection = transactional, transactional.connection
    for sql in ("CREATE TEMP TABLE t AS SELECT 1 AS n", "CREATE VIEW kept AS SELECT 1"):
        cursor.execute(sql)
    connection.commit()
    for end in (connection.rollback, lambda: cursor.execute("ROLLBACK"), connection.rollback):
        cursor.adbc_ingest("t", pa.table({"n": [2]}), "append")
        for sql in (
            "SET timezone = 'CET'",
            "DROP VIEW kept",
            "CREATE VIEW kept AS SELECT 2",
            "CREATE VIEW v AS SELECT 3",
        ):
            cursor.execute(sql)
        connection.adbc_connection.set_options(**{f"{OPTION}alula.join": "hash"})
        end()
        assert run(cursor, "SELECT * FROM t") == server.rows("SELECT * FROM kept") == [(1,)]
        assert run(cursor, "SHOW timezone") + run(cursor, "SHOW alula.join") == [
            ("timezone", "UTC"),
            ("alula.join", "hash"),
        ]
        assert server.rows("SHOW TABLES LIKE 'v'") == []
    server.rows("DROP VIEW kept")


def test_a_rollback_that_cannot_undo_says_so(server, cursor):
    cursor.execute("ROLLBACK")
    cursor.execute("CREATE TEMP TABLE t (n INT)")
    with pytest.raises(Error, match="nothing was rolled back: no transaction is open"):
        cursor.execute("ROLLBACK WORK")
    for sql in ("BEGIN", "INSERT INTO t VALUES (1)", "CREATE VIEW contested AS SELECT 1"):
        cursor.execute(sql)
    server.rows("CREATE OR REPLACE VIEW contested AS SELECT 2")
    with pytest.raises(Error, match="nothing was rolled back: another session has changed 'contested'"):
        cursor.execute("ROLLBACK")
    assert run(cursor, "SELECT * FROM t, contested") == [(1, 2)]
    cursor.execute("DROP VIEW contested")


def test_a_forgotten_sessions_tables_expire_but_not_a_busy_ones():
    with (
        Server("--session-timeout=2s") as server,
        server.connect() as one,
        server.connect() as two,
        one.cursor() as forgotten,
        two.cursor() as busy,
        two.cursor() as reading,
    ):
        busy.execute("CREATE TEMP TABLE t AS SELECT 1")
        reading.execute("SELECT * FROM generate_series(1, 1000000000000)")
        kept = server.metric("session_table_bytes")
        forgotten.execute("SET TIME ZONE 'CET'")
        forgotten.execute("CREATE TEMP TABLE t AS SELECT 1")
        while server.metric("session_table_bytes") > kept:
            time.sleep(0.05)
        assert run(busy, "SELECT * FROM t") == [(1,)]
        assert run(forgotten, "SHOW TABLES LIKE 't'") + run(forgotten, "SHOW timezone") == [("timezone", "CET")]
