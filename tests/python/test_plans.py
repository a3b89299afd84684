"""What the planner makes of joins and limits, as EXPLAIN ANALYZE shows it, and what a join does at the memory limit."""

import re

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_manager import Error

from conftest import SCALE
from harness import tpch
from harness.server import Server

UNITS = {"": 1, " K": 1e3, " M": 1e6}
ONE_KEY = (
    "SELECT count(*), count(b.value), sum(length(a.pad) + length(b.pad)) "
    "FROM (SELECT value / 10000 AS k, lpad(value::TEXT, 4000) AS pad FROM range(10000)) a "
    "LEFT JOIN (SELECT value, lpad(value::TEXT, 4000) AS pad FROM range(14000)) b ON a.k = b.value * (b.value % 5000)"
)


def operators(server, sql):
    return [line.strip() for line in server.rows(f"EXPLAIN ANALYZE {sql}")[0][1].splitlines()]


def count(operator, name="output_rows"):
    number, unit = re.search(rf"[\[ ]{name}=([\d.]+)( [KM])?", operator).groups(default="")
    return float(number) * UNITS[unit]


def joins(server, sql):
    return [operator for operator in operators(server, sql) if "JoinExec" in operator]


@pytest.mark.parametrize("number", [2, 3, 5, 7, 8, 9, 10, 11, 18, 21])
def test_the_order_of_from_does_not_matter(server, number):
    sql = tpch.query(number, SCALE)
    assert tpch.with_tables_reversed(sql) != sql
    written, turned = (joins(server, text) for text in (sql, tpch.with_tables_reversed(sql)))
    assert all(join.startswith("HashJoinExec") for join in written + turned)
    written, turned = (sorted(count(join, "estimated_rows") for join in plan) for plan in (written, turned))
    assert written == turned


def test_a_long_chain_of_joins_needs_no_cross_product(server):
    names = [f"n{number * 7 % 90}" for number in range(90)]
    chain = " AND ".join(f"n{number}.n_nationkey = n{number + 1}.n_nationkey" for number in range(89))
    sql = f"SELECT count(*) FROM {', '.join(f'nation {name}' for name in names)} WHERE {chain}"
    assert server.rows(sql) == [(25,)]
    assert {join.split(":")[0] for join in joins(server, sql)} == {"HashJoinExec"}


def test_the_smaller_side_is_built(server):
    for sql in [
        "SELECT count(*) FROM lineitem LEFT JOIN supplier ON l_suppkey = s_suppkey AND s_acctbal > l_quantity",
        "SELECT count(*) FROM supplier WHERE s_suppkey IN (SELECT l_suppkey FROM lineitem)",
        "SELECT count(*) FROM lineitem WHERE l_suppkey NOT IN (SELECT s_suppkey FROM supplier)",
        "SELECT count(*) FROM lineitem FULL JOIN supplier ON l_suppkey = s_suppkey",
    ]:
        assert re.findall(r"table=(\w+)", "".join(operators(server, sql))) == ["supplier", "lineitem"], sql


def test_keys_filter_a_scan_through_joins_and_aggregates(server):
    sql = (
        "SELECT count(*) FROM (SELECT l_partkey, avg(l_quantity) AS mean FROM lineitem JOIN supplier "
        "ON l_suppkey = s_suppkey GROUP BY 1) JOIN part ON p_partkey = l_partkey WHERE p_size = 1 AND mean > p_size"
    )
    (scan,) = (operator for operator in operators(server, sql) if "table=lineitem" in operator)
    assert 0 < count(scan) < count(scan, "rows_decoded") / 20


def test_a_key_filter_leaves_no_partial_group_to_fail_on(tmp_path):
    """The filter rests in the first row group and prunes the second, which leaves key 7 with a sum of 0."""
    keys, values = [1] * 100_000 + [7, 7], [1] * 100_000 + [0, 5]
    pq.write_table(pa.table({"k": keys, "v": values}), tmp_path / "t.parquet", row_group_size=100_001)
    sql = "SELECT r FROM (VALUES (1)) s(k) JOIN (SELECT k, 500000 / sum(v) AS r FROM t GROUP BY k) g USING (k)"
    with Server("--threads=1", tables={"t": tmp_path}) as server:
        assert server.rows(sql) == [(5,)]
        (aggregate,) = (operator for operator in operators(server, sql) if "HashAggregateExec" in operator)
        assert count(aggregate) == 2


def test_text_keys_filter_by_a_bloom_filter(server):
    sql = "SELECT count(*) FROM lineitem JOIN part ON l_comment = p_comment"
    (scan,) = (operator for operator in operators(server, sql) if "table=lineitem" in operator)
    assert count(scan) < count(scan, "rows_decoded") / 10


def test_a_repeated_subplan_is_computed_once(server):
    plan = operators(server, tpch.query(15, SCALE))
    assert sum(operator.startswith("SharedExec: number=1, uses=2") for operator in plan) == 2
    # The copies of the scan count together.
    assert [count(scan, "files") for scan in plan if "table=lineitem" in scan] == [1, 1]


def test_joins_that_differ_only_in_their_columns_are_computed_once(server):
    assert sum(operator.startswith("SharedExec") for operator in operators(server, tpch.query(11, SCALE))) == 2


def test_a_limit_above_columns_of_one_name_prunes_by_the_right_one(server):
    sql = (
        "SELECT s.k, b.k, s.k + b.k FROM (SELECT l_orderkey AS k, l_linenumber AS n FROM lineitem) b "
        "JOIN (SELECT r_regionkey AS k FROM region) s ON b.n = s.k ORDER BY s.k, b.k DESC LIMIT 1"
    )
    ((last,),) = server.rows("SELECT max(l_orderkey) FROM lineitem")
    assert server.rows(sql) == [(1, last, last + 1)]


def test_nested_not_in_does_not_multiply(server):
    sql = "SELECT n_nationkey FROM nation"
    regions = dict(server.rows("SELECT n_nationkey, n_regionkey FROM nation"))
    keys = set(regions)
    for _ in range(41):
        sql = f"SELECT n_nationkey FROM nation WHERE n_regionkey = 1 OR nullif(n_nationkey, 0) NOT IN ({sql})"
        keys = {key for key, region in regions.items() if region == 1 or (key != 0 and key not in keys)}
    assert sorted(server.rows(sql)) == [(key,) for key in sorted(keys)]


def test_subplans_that_differ_or_are_random_are_not_shared(server):
    part = "(SELECT n_regionkey AS k, {} AS a FROM nation GROUP BY 1)"
    differing = f"SELECT count(*) FROM {part} x JOIN {part} y ON x.k = y.k AND x.a <> y.a"
    for first, second, rows in [
        ("sum(random())", "sum(random())", 5),
        ("count(n_regionkey)", "count(n_regionkey) FILTER (WHERE n_regionkey < 0)", 5),
        ("min(n_nationkey)", "max(n_nationkey)", 5),
        ("min(n_nationkey)", "min(n_nationkey)", 0),
    ]:
        assert server.rows(differing.format(first, second)) == [(rows,)]


def test_estimates_are_near_the_truth(server):
    for operator in operators(server, tpch.query(5, SCALE)):
        assert " time=" in operator
        if "JoinExec" in operator:
            assert 0.5 < count(operator, "estimated_rows") / count(operator) < 2, operator


def test_one_key_may_exceed_the_memory_limit():
    with Server("--memory-limit=16MiB") as server:
        assert server.rows(ONE_KEY) == [(30_000, 30_000, 30_000 * 8000)]
        assert count(joins(server, ONE_KEY)[0], "spilled_rows") >= 20_000


def test_a_full_disk_fails_the_query_alone(tmp_path):
    with Server("--memory-limit=16MiB", f"--spill-dir={tmp_path}") as server:
        process = psutil.Process(server.process.pid)
        process.rlimit(psutil.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        with pytest.raises(Error, match="cannot spill to --spill-dir"):
            server.rows(ONE_KEY)
        assert server.rows("SELECT 1") == [(1,)]
        assert not list(tmp_path.iterdir())


def test_a_sort_key_within_another_leaves_the_first_rows_right(tmp_path):
    """The bound of the sort reaches the scan, whose columns have other positions."""
    ids = range(40_000)
    columns = {"a": [0] * len(ids), "id": ids, "b": [2 * n for n in ids]}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet", row_group_size=500)
    with Server("--threads=1", tables={"t": tmp_path}) as server:
        assert server.rows("SELECT id, b, a + 1 FROM t ORDER BY id - b, id, 3 LIMIT 1") == [(39_999, 79_998, 1)]
        assert server.rows("SELECT id, a + 1 FROM t ORDER BY id - b, id, 2 LIMIT 1") == [(39_999, 1)]


def test_rows_without_columns_need_no_sort(tmp_path):
    for name in "ab":
        pq.write_table(pa.table({"id": range(3)}), tmp_path / f"{name}.parquet")
    with Server("--threads=2", tables={"t": tmp_path}) as server:
        assert server.rows("SELECT rank() OVER (ORDER BY true) FROM t") == [(1,)] * 6
        assert server.rows("SELECT row_number() OVER (ORDER BY true) FROM t") == [(n + 1,) for n in range(6)]


def test_a_limit_reaches_the_sort_of_a_window(server):
    frame = "ORDER BY o_orderkey ROWS BETWEEN 5 PRECEDING AND 2 FOLLOWING"
    plan = operators(server, f"SELECT sum(o_totalprice) OVER ({frame}) FROM orders LIMIT 10")
    assert any("TopK(fetch=12)" in operator for operator in plan)
