"""Cancelling a query whose store does not answer, while it reads a table's metadata or infers its columns."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa
import pytest
from adbc_driver_manager import Error

from conftest import run
from harness import long_logs
from harness.scripted_s3 import scripted_s3
from harness.server import Server
from table_formats import files_of
from test_cancel import Watched

# A query has at most so many requests in flight. With more commits or manifests, one that went on would ask for more.
QUERY_REQUESTS = 256
FILES = 300
ROWS = FILES * long_logs.ROWS_PER_FILE
# Inference reads all of so few files.
TEXT_FILES = 10


def write_text_files(folder, extension, header, row):
    for number in range(TEXT_FILES):
        (folder / f"part-{number}.{extension}").write_text(header + row * (ROWS // TEXT_FILES))


# How to write the table, a part of the keys that the store holds back, and how many of those the query then asks for.
PHASES = {
    "commits": (partial(long_logs.write_delta_commits, commits=FILES, files_each=1), "_log/0", QUERY_REQUESTS),
    "checkpoint": (partial(long_logs.write_delta_checkpoint, files=FILES), ".checkpoint.", 1),
    "manifests": (
        partial(long_logs.write_iceberg_manifests, manifests=FILES, files_each=1),
        "manifest-",
        QUERY_REQUESTS,
    ),
    "csv": (partial(write_text_files, extension="csv", header="n\n", row="1\n"), "part-", TEXT_FILES),
    "json": (partial(write_text_files, extension="jsonl", header="", row='{"n": 1}\n'), "part-", TEXT_FILES),
}


@pytest.mark.parametrize("phase", PHASES)
def test_a_held_query_is_cancelled_and_sends_no_more_requests(tmp_path, phase):
    write, held_part, held_requests = PHASES[phase]
    write(tmp_path)
    objects = {f"t/{name}": data for name, data in files_of(tmp_path).items()} | {"other.csv": b"n\n1\n"}
    requests, arrivals, may_answer = [], threading.Semaphore(0), threading.Event()

    def hold(request, reply):
        if (request.key or request.query.get("prefix", "")).startswith("t/"):
            requests.append(request)
        if held_part in request.key:
            arrivals.release()
            may_answer.wait()

    with (
        scripted_s3(objects, hold) as variables,
        Server(tables={"t": "s3://lake/t/", "other": "s3://lake/other.csv"}, variables=variables) as server,
        server.connect() as connection,
        connection.cursor() as cursor,
        ThreadPoolExecutor() as threads,
    ):
        # With a condition, the count needs the manifests.
        query = Watched(server, "SELECT count(*) FROM t WHERE n >= 0")
        try:
            answer = threads.submit(run, cursor, query.sql)
            for _ in range(held_requests):
                arrivals.acquire()
            cursor.adbc_cancel()
            with pytest.raises((Error, OSError, pa.ArrowException), match="(?i)cancel"):
                answer.result()
            query.assert_cancelled("the client aborted the call")
        finally:
            may_answer.set()
        sent = len(requests)
        # The held replies go out before this query's, so whatever still waited for them has time to go on.
        assert server.rows("FROM other") == [(1,)]
        assert requests[sent:] == []
        assert sum(held_part in request.key for request in requests) == held_requests
        assert server.rows("SELECT count(*) FROM t") == [(ROWS,)]
