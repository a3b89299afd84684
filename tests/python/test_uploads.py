"""A session's own tables: `adbc_ingest`, `CREATE TEMP TABLE` and `INSERT`."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from adbc_driver_manager import AdbcStatusCode, Error

from conftest import run
from folders import parquet
from harness.scripted_s3 import scripted_s3
from harness.server import Server
from test_parameters import ARRAYS

MEGABYTE = pa.record_batch({"n": range(1024), "s": ["x" * 1012] * 1024})


def until_nothing_is_held(server):
    while server.metric("queries_live") or server.metric("session_table_bytes"):
        time.sleep(0.01)


def test_a_data_frame_joins_the_lake(cursor):
    frame = pa.table({"Nation": pa.array(["PERU", "CHINA", "ATLANTIS"]).dictionary_encode(), "weight": [1, 2, 3]})
    assert cursor.adbc_ingest("My Frame", frame) == 3
    sql = (
        'SELECT r_name, weight FROM "My Frame" JOIN nation ON nation = n_name JOIN region ON n_regionkey = r_regionkey'
    )
    cursor.execute(f"CREATE TEMP TABLE joined AS {sql} WHERE weight < ?", (9,))
    assert run(cursor, "SELECT * FROM joined ORDER BY 1") == [("AMERICA", 1), ("ASIA", 2)]


def test_every_type_is_kept(cursor):
    table = pa.table({str(array.type): pa.concat_arrays([array, pa.nulls(1, array.type)] * 5000) for array in ARRAYS})
    table = table.append_column("place", [range(table.num_rows)])
    cursor.adbc_ingest("t", table.to_reader(max_chunksize=3333))
    assert cursor.execute("SELECT * FROM t ORDER BY place").fetch_arrow_table().to_pylist() == table.to_pylist()


def test_the_modes(cursor):
    one = pa.table({"a": [1], "b": ["x"]})
    for name, data, mode, code, message in [
        ("t", one, "append", "NOT_FOUND", "there is no table 't'"),
        ("t", one, "create_append", None, None),
        ("T", one, "create", "ALREADY_EXISTS", "table 't' already exists"),
        ("t", pa.table({"c": [1]}), "append", "ALREADY_EXISTS", "there is no column 'c'"),
        ("t", pa.table({"a": ["one"]}), "append", "INVALID_ARGUMENT", "column 'a'.*'one'"),
        ("t", pa.table({"B": ["y"], "a": pa.array([2], pa.int8())}), "create_append", None, None),
        ("t", pa.table({"a": [3]}), "append", None, None),
        ("nation", one, "replace", "ALREADY_EXISTS", "Alula only reads it"),
        ("u", pa.table([[1], [2]], ["a", "a"]), "create", "INVALID_ARGUMENT", "'a' is declared twice"),
    ]:
        if code is None:
            assert cursor.adbc_ingest(name, data, mode) == 1
            continue
        with pytest.raises(Error, match=message) as raised:
            cursor.adbc_ingest(name, data, mode)
        assert raised.value.status_code == AdbcStatusCode[code]
    assert run(cursor, "SELECT * FROM t ORDER BY a") == [(1, "x"), (2, "y"), (3, None)]
    assert cursor.adbc_ingest("t", pa.record_batch({"z": pa.nulls(0, "double")}), "replace") == 0
    assert run(cursor, "DESCRIBE t") == [("z", "Float64", "YES")]


def test_tables_stay_within_the_memory_limit_and_give_it_back():
    with Server("--memory-limit=64MiB") as server:
        with server.connect() as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("t", pa.Table.from_batches([MEGABYTE] * 20))
            held = server.metric("session_table_bytes")
            assert 20 << 20 <= held < 21 << 20
            with pytest.raises(Error, match="half of --memory-limit"):
                cursor.adbc_ingest("t", pa.RecordBatchReader.from_batches(MEGABYTE.schema, [MEGABYTE] * 2000), "append")
            with pytest.raises(Error, match="half of --memory-limit"):
                cursor.execute("CREATE TEMP TABLE endless AS SELECT * FROM generate_series(1, 1000000000000)")
            assert run(cursor, "SELECT count(*), count(DISTINCT s || n) FROM t") == [(20 * 1024, 1024)]
            while server.metric("session_table_bytes") != held:
                time.sleep(0.01)
            assert server.peak_megabytes() < 400
        until_nothing_is_held(server)


@pytest.mark.parametrize("ending", ["cancel", "raise"])
def test_an_upload_that_does_not_end_leaves_nothing(ending):
    with Server("--idle-timeout=5s") as server, server.connect() as connection, connection.cursor() as cursor:

        def batches():
            yield from [MEGABYTE] * 3
            while not server.metric("session_table_bytes"):
                time.sleep(0.01)
            if ending == "raise":
                raise OSError("the source broke")
            canceller = threading.Thread(target=cursor.adbc_cancel)
            canceller.start()
            canceller.join()
            yield MEGABYTE

        with pytest.raises(Error):
            cursor.adbc_ingest("t", pa.RecordBatchReader.from_batches(MEGABYTE.schema, batches()))
        until_nothing_is_held(server)
        assert run(cursor, "SHOW TABLES FROM public") == []
        assert server.rows("SELECT state FROM system.queries WHERE sql LIKE '-- an upload%'") == [("cancelled",)]


def test_many_small_inserts_take_little_memory():
    with Server() as server, server.connect() as connection, connection.cursor() as cursor:
        cursor.execute("CREATE TEMP TABLE t (n BIGINT, s TEXT)")
        for n in range(300):
            cursor.execute("INSERT INTO t VALUES (?, ?)", (n, "some text that is not short"))
        assert run(cursor, "SELECT n FROM t") == [(n,) for n in range(300)]
        assert server.metric("session_table_bytes") < 64 << 10


@pytest.mark.parametrize(
    ("meanwhile", "failure", "rows"),
    [
        (["INSERT INTO x VALUES (2)"], None, [(1,), (2,), (3,)]),
        (["DROP TABLE x"], "dropped or replaced", None),
        (["DROP TABLE x", "CREATE TEMP TABLE x AS SELECT 2::BIGINT AS n"], "dropped or replaced", [(2,)]),
        (["CREATE OR REPLACE TEMP TABLE x AS SELECT 2::BIGINT AS n"], "dropped or replaced", [(2,)]),
        (["BEGIN", "DROP TABLE x", "ROLLBACK"], None, [(1,), (3,)]),
    ],
)
def test_what_happens_to_a_table_during_an_insert(meanwhile, failure, rows):
    has_begun, may_go_on = threading.Event(), threading.Event()

    def hold(request, reply):
        has_begun.set()
        may_go_on.wait()

    with (
        scripted_s3({"t/a.parquet": parquet(n=[3])}, hold) as variables,
        Server(tables={"held": "s3://lake/t/"}, variables=variables) as server,
        server.connect() as connection,
        connection.cursor() as cursor,
        connection.cursor() as inserting,
        ThreadPoolExecutor() as threads,
    ):
        cursor.execute("CREATE TEMP TABLE x AS SELECT 1::BIGINT AS n")
        insert = threads.submit(inserting.execute, "INSERT INTO x SELECT n FROM held")
        has_begun.wait()
        try:
            for sql in meanwhile:
                cursor.execute(sql)
        finally:
            may_go_on.set()
        assert failure in str(insert.exception()) if failure else insert.exception() is None
        exists = run(cursor, "SHOW TABLES LIKE 'x'")
        assert (run(cursor, "SELECT n FROM x ORDER BY n") if exists else None) == rows
