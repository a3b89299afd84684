"""What three workers make of each kind of table and operator, against the same server alone."""

import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_manager import Error

from conftest import on_workers, run
from harness import tpch
from harness.cluster import address, cluster, until_idle

FAILURE = (Error, OSError, pa.ArrowException)


def write(path, row_group_size=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lake")
    numbers = range(12_000)
    write(
        folder / "one/0.parquet",
        500,
        n=numbers,
        k=[n % 1500 for n in numbers],
        x=[None if n % 7 == 0 else (n % 11 - 5) * 0.5 for n in numbers],
        s=[f"text {n % 37:0{n % 20}}" for n in numbers],
        t=pa.array([n * 3_600_000 for n in numbers], pa.timestamp("ms", "UTC")),
        l=[[n, n % 3][: n % 3] for n in numbers],
    )
    for day in range(60):
        write(folder / f"days/day={day}/0.parquet", n=range(day, day + 50))
    for part in range(4):
        keys = range(part, 3000, part + 1)
        write(folder / f"sorted/{part}.parquet", 200, key=keys, seq=[part] * len(keys))
    (folder / "alula.toml").write_text(
        "allow = '.'\n[tables]\none = 'one'\ndays = 'days'\n"
        "[tables.sorted]\npaths = 'sorted'\nsorted_by = 'key'\n"
        "[tables.newest]\npaths = 'sorted'\nsorted_by = 'key'\nversion = 'seq'\n"
    )
    return folder


@pytest.fixture(scope="module")
def three(folder, tpch_files):
    with cluster("--config", folder / "alula.toml", "--distribute-above=1MiB", tables=tpch_files) as running:
        yield running
        until_idle(running.server, *running.workers)


def alone(cluster, sql, *settings):
    with cluster.server.connect() as connection, connection.cursor() as cursor:
        for setting in ["SET alula.distribute = 'never'", *settings]:
            run(cursor, setting)
        return run(cursor, sql)


def plan_of(cluster, sql, *settings):
    return on_workers(cluster, f"EXPLAIN ANALYZE {sql}", *settings)[0][1]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*), min(n), max(n) FROM one",
        "SELECT count(*), count(DISTINCT k), avg(x), median(n), stddev(n) FROM one WHERE s LIKE '%1%2%'",
        "SELECT median(n), percentile_cont(0.25) WITHIN GROUP (ORDER BY k) FROM one",
        "SELECT sum(key) FROM (SELECT key FROM sorted ORDER BY key OFFSET 100)",
        "SELECT count(*) FROM (SELECT n FROM one WHERE k > 1 LIMIT 4294967296)",
        "SELECT count(*) FROM (SELECT n FROM one LIMIT 9223372036854775807 OFFSET 5)",
        "SELECT a.k, b.k, count(*) FROM one a LEFT JOIN one b ON a.k = b.n AND b.x > 0 GROUP BY 1, 2 ORDER BY 1",
        "SELECT b.n, count(*) FROM one a LEFT JOIN one b ON a.k = b.n AND b.x > 0 GROUP BY 1 ORDER BY 1",
        "SELECT * FROM one ORDER BY n DESC LIMIT 7 OFFSET 3",
        "SELECT s FROM one ORDER BY k, n",
        "SELECT count(*) FROM (SELECT * FROM one LIMIT 700)",
        "SELECT count(*) FROM (SELECT * FROM one WHERE k > 5 LIMIT 700 OFFSET 11000)",
        "SELECT count(*) FROM (SELECT DISTINCT k FROM one LIMIT 9)",
        "SELECT k, max(n) FROM one GROUP BY k ORDER BY 2 DESC LIMIT 3",
        "SELECT k, s, sum(n) FILTER (WHERE x > 0) FROM one GROUP BY ROLLUP (k, s) ORDER BY 1, 2",
        "SELECT k, count(*) FROM one WHERE n < 0 GROUP BY ROLLUP (k)",
        "SELECT x * 0, l IS NULL, count(*) FROM one GROUP BY 1, 2 ORDER BY 3, 1",
        "SELECT k, first_value(n ORDER BY x DESC, n), last_value(s ORDER BY n) FROM one GROUP BY k ORDER BY k",
        "SELECT k, string_agg(s, ',' ORDER BY n DESC), array_agg(n ORDER BY n)::VARCHAR FROM one GROUP BY k ORDER BY k",
        "SELECT n, rank() OVER (PARTITION BY k ORDER BY x), sum(n) OVER (PARTITION BY s) FROM one ORDER BY n",
        "SELECT n, lag(x) IGNORE NULLS OVER (PARTITION BY k ORDER BY n) FROM one ORDER BY n",
        "SELECT n, lead(n) OVER (PARTITION BY k ORDER BY n), lead(n) OVER (PARTITION BY k ORDER BY n DESC) FROM one ORDER BY n",  # noqa: E501
        "SELECT n, bit_or(n) FILTER (WHERE x > 0) OVER (PARTITION BY k) FROM one ORDER BY n",
        "SELECT n, row_number() OVER (PARTITION BY k, s ORDER BY n) FROM one WHERE k = 3 ORDER BY n",
        "SELECT n FROM one QUALIFY row_number() OVER (PARTITION BY k ORDER BY n DESC) <= 2 ORDER BY n",
        "SELECT n, sum(n) OVER (ORDER BY n ROWS 2 PRECEDING) FROM one ORDER BY n",
        "SELECT sum(item) FROM (SELECT unnest(l) AS item FROM one)",
        "SELECT n FROM one WHERE k = 1 UNION ALL SELECT 5 UNION ALL SELECT day FROM days WHERE n = 3 ORDER BY 1",
        "SELECT k FROM one UNION SELECT n FROM days EXCEPT SELECT key FROM newest WHERE seq = 1 ORDER BY 1",
        "SELECT n FROM one WHERE n > (SELECT avg(n) FROM one WHERE k > (SELECT max(day) FROM days)) * 1.9 ORDER BY n",
        "SELECT n + (SELECT max(n) FROM days WHERE false) FROM one WHERE k = 1",
        "SELECT count(*) FROM one WHERE regexp_like(s, '0[12]$') OR upper(s) || 'x' = 'TEXT 5x'",
        "SELECT day, count(*), sum(n) FROM days WHERE day BETWEEN 10 AND 20 GROUP BY day ORDER BY day",
        "SELECT count(*) FROM days JOIN one ON day = one.n AND k < 4",
        "SELECT key FROM sorted",
        "SELECT key, count(*) FROM sorted WHERE seq > 0 GROUP BY key ORDER BY key",
        "SELECT seq FROM newest ORDER BY key",
        "SELECT seq, sum(n) FROM newest JOIN one ON key = k GROUP BY seq ORDER BY seq",
        "SELECT count(*) FROM one a FULL JOIN days b ON a.n < b.day AND b.n < 3",
    ],
)
def test_the_same_answer(three, sql):
    expected = alone(three, sql)
    assert expected and tpch.difference(on_workers(three, sql), expected) is None


def test_a_subquery_in_a_branch_of_case_is_checked_on_workers(three):
    sql = "SELECT sum(CASE WHEN a.k < 50 THEN (SELECT b.k FROM one b WHERE b.n = a.n) END) FROM one a"
    assert on_workers(three, sql) == alone(three, sql) == [(8 * sum(range(50)),)]
    on_the_workers = plan_of(three, sql).partition("Stage:")[2]
    assert re.search(r"Partial.*\$only_row", on_the_workers)


def test_what_cannot_be_serialized_still_gets_its_answer(three):
    sql = "WITH RECURSIVE r AS (SELECT 1 AS k UNION ALL SELECT k + 1 FROM r WHERE k < 5) SELECT sum(n) FROM r JOIN one USING (k)"  # noqa: E501
    assert on_workers(three, sql) == alone(three, sql)


def test_subplans_that_use_each_other_are_not_written_out_for_each_path(three):
    # A LIMIT must run once, so each subquery's domain shares the rows below it, which have used the domain before.
    rows = "SELECT DISTINCT k FROM one"
    for _ in range(30):
        rows = f"SELECT k FROM ({rows} LIMIT 2000) t WHERE (SELECT count(*) FROM nation WHERE n_nationkey < t.k) < 99"
    sql = f"SELECT count(*) FROM ({rows}) t JOIN one USING (k)"
    assert len(set(re.findall(r"SharedExec: subplan=(\d+)", str(alone(three, f"EXPLAIN {sql}"))))) >= 30
    assert on_workers(three, sql) == [(12_000,)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT 1 / (n - 7777) FROM one", "Divide by zero.*InvalidArgument"),
        ("SELECT n FROM one WHERE k = (SELECT day FROM days)", "more than one row"),
        ("SELECT k, sum(1 / (n - 7777)) FROM one GROUP BY k LIMIT 1", "Divide by zero"),
    ],
)
def test_an_error_keeps_its_kind(three, sql, message):
    with pytest.raises(FAILURE, match=message):
        on_workers(three, sql)


def test_size_decides_unless_it_is_set(three):
    def is_distributed(sql, choice):
        return "DistributedExec" in alone(three, f"EXPLAIN {sql}", f"SET alula.distribute = '{choice}'")[-1][1]

    large, small = "SELECT max(l_comment) FROM lineitem WHERE l_tax > 0", "SELECT * FROM nation"
    pruned = "SELECT * FROM lineitem WHERE l_orderkey < 0"
    assert [is_distributed(sql, "auto") for sql in (large, small, pruned)] == [True, False, False]
    assert (is_distributed(large, "never"), is_distributed(small, "always")) == (False, True)


def test_settings_temporary_tables_and_parameters(three):
    settings = ["SET timezone = 'Asia/Kolkata'", "CREATE TEMP TABLE t AS SELECT n AS k FROM days WHERE day = 4"]
    sql = "SELECT extract(hour FROM t::TIMESTAMPTZ), to_timestamp(n)::VARCHAR FROM one JOIN t USING (k) ORDER BY n"
    assert on_workers(three, sql, *settings) == alone(three, sql, *settings) != alone(three, sql, settings[1])
    with three.server.connect() as connection, connection.cursor() as cursor:
        run(cursor, "SET alula.distribute = 'always'")
        assert run(cursor, "SELECT sum(n) FROM one WHERE k = ?", (1,)) == [(sum(range(1, 12_000, 1500)),)]


@pytest.mark.parametrize(("table", "files", "row_groups"), [("one", 1, 24), ("days", 60, 60)])
def test_each_row_group_is_read_once_and_each_worker_has_some(three, table, files, row_groups):
    sql = f"SELECT sum(n) FROM {table}"
    plan = plan_of(three, sql)
    assert all(re.search(rf"Stage: number=1, .*{address(worker)} \(", plan) for worker in three.workers)
    assert re.search(rf"NetworkCoalesceExec.*output_rows=\d.*ScanExec.*row_groups_read={row_groups}\b", plan, re.S)
    shown = "SELECT files_read, row_groups_read, progress FROM system.queries WHERE sql = ?"
    assert three.server.rows(shown, (f"EXPLAIN ANALYZE {sql}",)) == [(files, row_groups, 1.0)]


def test_small_build_sides_are_broadcast_and_large_joins_partitioned(three):
    small = plan_of(three, "SELECT sum(n) FROM one JOIN nation ON k = n_nationkey")
    assert "NetworkBroadcastExec" in small and "NetworkShuffleExec" not in small and "key_filters=[k]" in small
    large = plan_of(three, "SELECT sum(a.k + b.k) FROM one a JOIN one b USING (n)")
    assert large.count("NetworkShuffleExec") == 2 and "NetworkBroadcastExec" not in large
    assert "in key order" in plan_of(three, "SELECT sum(seq) FROM newest").split("Stage")[1]


def test_keys_filter_the_scans_of_lower_stages(three):
    sql = "SELECT sum(100 / (c - 1)) FROM nation JOIN (SELECT k, count(n) c FROM one GROUP BY k) ON k = n_nationkey"
    assert on_workers(three, sql) == [(25 * (100 // 7),)]
    assert re.search(r"NetworkShuffleExec.*table=one.*key_filters=\[k\]", plan_of(three, sql), re.S)


def test_a_sort_above_a_join_of_one_partition_gets_all_rows(three):
    table = "CREATE TEMP TABLE t AS SELECT n AS k FROM one WHERE n < 5000"
    sql = "SELECT n FROM one JOIN t USING (k) WHERE n < 100 ORDER BY n"
    assert on_workers(three, sql, table) == [(n,) for n in range(100)]


def test_a_partition_that_is_not_read_holds_up_no_other(three):
    sql = "SELECT count(l_comment) FROM lineitem JOIN (SELECT n FROM one WHERE n * 2 = 2) ON l_orderkey = n"
    assert on_workers(three, sql, "SET alula.join = 'sort_merge'") == [(6,)]


def test_a_file_beyond_the_sample_widens_the_table(three, folder):
    for number in range(400):
        write(folder / f"wide/{number:03}.parquet", n=pa.array([number], pa.int32()))
    write(folder / "wide/200.parquet", n=pa.array([2**40], pa.int64()))
    (folder / "wide/399.parquet").touch()
    sql = f"SELECT sum(n) FROM read_parquet('{folder}/wide/')"
    assert on_workers(three, sql) == [(sum(range(400)) - 200 + 2**40,)]


def test_a_file_goes_to_the_worker_that_has_its_footer(s3):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"n": [1]}), sink)
    for number in range(30):
        s3.put(f"footers/{number}.parquet", sink.getvalue().to_pybytes())
    with cluster(tables={"t": f"{s3.root}/footers/"}, variables=s3.variables) as running:

        def requests():
            return sum(map(int, re.findall(r"get_requests=(\d+)", plan_of(running, "SELECT count(*) FROM t"))))

        assert [requests(), requests()] == [30, 0]


def test_what_streams_may_buffer_counts_against_the_memory_limit():
    with cluster("--memory-limit=4GiB", workers=2) as running:
        on_workers(running, "SELECT value FROM range(10)")
        peak = "SELECT max(peak_memory_bytes) FROM system.queries WHERE sql LIKE 'SELECT value%'"
        assert running.server.rows(peak)[0][0] >= 1 << 20
        until_idle(running.server, *running.workers)


def test_workers_keep_their_own_memory_limits():
    with cluster(workers=2, worker_flags=["--memory-limit=16MiB"]) as running:
        assert on_workers(running, "SELECT count(*) FROM (SELECT DISTINCT value FROM range(2000000))") == [(2_000_000,)]
        assert sum(worker.metric("spilled_bytes_total") for worker in running.workers) > 0
        with pytest.raises(FAILURE, match="on the worker 127.0.0.1:.*--memory-limit.*ResourceExhausted"):
            on_workers(running, "SELECT sum(value) OVER (), value FROM range(100000000)")
        until_idle(running.server, *running.workers)
