"""`PollFlightInfo`, which ADBC calls in its incremental mode."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from adbc_driver_manager import Error


def poll(cursor, sql, parameters=None):
    cursor.adbc_statement.set_options(**{"adbc.statement.exec.incremental": "true"})
    (partition,), _ = cursor.adbc_execute_partitions(sql, parameters)
    return partition


def progress(cursor):
    return cursor.adbc_statement.get_option_float("adbc.statement.exec.progress")


@pytest.mark.parametrize("rows", [0, 1, 3_000_000])
def test_a_polled_result_is_whole(cursor, rows):
    partition = poll(cursor, "SELECT value FROM generate_series(1, 3000000) WHERE value <= ?", (rows,))
    assert progress(cursor) == 1
    cursor.adbc_read_partition(partition)
    assert cursor.fetch_arrow_table().num_rows == rows


def test_a_failure_ends_the_polling(cursor):
    with pytest.raises(Error, match="Divide by zero"):
        poll(cursor, "SELECT sum(1 / (n_nationkey - 3)) FROM nation")


def test_progress_is_seen_and_a_cancel_stops_the_query(server, cursor):
    endless = "SELECT sum(l_tax * value) FROM (SELECT sum(l_tax) AS l_tax FROM lineitem), range(1000000000000000)"
    with ThreadPoolExecutor() as threads:
        polling = threads.submit(poll, cursor, endless)
        while not 0 < progress(cursor) < 1:
            assert not polling.done()
            time.sleep(0.01)
        cursor.adbc_cancel()
        with pytest.raises(Error, match="CANCELLED"):
            polling.result()
    while server.rows("SELECT state FROM system.queries WHERE sql = ?", [endless]) != [("cancelled",)]:
        time.sleep(0.05)
