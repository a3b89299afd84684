"""Prepared statements through ADBC."""

import datetime as dt
import re
from decimal import Decimal

import pyarrow as pa
import pyarrow.dataset
import pytest
from adbc_driver_manager import Error

from conftest import run
from harness.server import Server

ARRAYS = [
    pa.array([True]),
    pa.array([-128], pa.int8()),
    pa.array([2**64 - 1], pa.uint64()),
    pa.array([0.1]),
    pa.array([1.5], pa.float16()),
    pa.array([Decimal("-1.25")]),
    pa.array([Decimal("9" * 50)]),
    pa.array(["'; DROP TABLE nation --"]),
    pa.array(["żółć"], pa.large_string()),
    pa.array(["a view that is longer than twelve bytes"], pa.string_view()),
    pa.array(["a"]).dictionary_encode(),
    pa.array([b"\x00\xff"]),
    pa.array([dt.date(2024, 2, 29)]),
    pa.array([dt.time(1, 2, 3, 456789)]),
    pa.array([dt.datetime(9999, 12, 31, 1, 2, 3, 456789)]),
    pa.array([dt.datetime(2024, 7, 1, tzinfo=dt.UTC)], pa.timestamp("ms", "Europe/Berlin")),
    pa.array([dt.timedelta(days=-1, microseconds=1)]),
    pa.array([pa.MonthDayNano([1, 2, 3])]),
    pa.array([[1, None]]),
    pa.array([{"a": 1, "b": ["c"]}]),
    pa.array([None]),
]


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: str(array.type))
def test_a_value_of_each_type_and_its_null_come_back(cursor, array):
    rows = pa.record_batch([pa.concat_arrays([array, pa.nulls(1, array.type)])], ["0"])
    assert run(cursor, "SELECT ?", rows) == [(array[0].as_py(),), (None,)]


def test_a_question_mark_in_a_string_or_comment_is_no_parameter(cursor):
    sql = "SELECT n_name, '?' /* ? */ FROM nation WHERE n_nationkey IN (?, ?) ORDER BY 1 LIMIT ? -- ?"
    assert run(cursor, sql, (1, 2, 1)) == [("ARGENTINA", "?")]


def test_numbered_parameters_may_repeat_and_come_in_any_order(cursor):
    assert run(cursor, "SELECT $2 || $1 || $2, $3 IS NULL", ("a", "b", None)) == [("bab", True)]


def test_a_statement_is_reused_with_values_of_any_fitting_type(cursor):
    for bound, count in [(2, 2), (2.5, 3), (None, 0), ("7", 7), (Decimal("0.5"), 1), (100, 25), (2, 2)]:
        assert run(cursor, "SELECT count(*) FROM nation WHERE n_nationkey < ?", (bound,)) == [(count,)]


def test_the_wrong_number_of_parameters_is_refused(cursor):
    with pytest.raises(Error, match="has 2 parameters, but 1 values"):
        cursor.execute("SELECT ? + ?", (1,))


def test_a_query_runs_for_each_row_of_parameters(cursor):
    sql = "SELECT n_name FROM nation WHERE n_regionkey = ? ORDER BY 1 LIMIT ?"
    rows = pa.concat_tables([pa.table({"0": [1, 9], "1": [2, 1]}), pa.table({"0": [0], "1": [1]})])
    assert run(cursor, sql, rows) == [("ARGENTINA",), ("BRAZIL",), ("ALGERIA",)]


def test_executemany_inserts_all_rows_or_none(cursor):
    cursor.execute("CREATE TEMP TABLE t (n INT NOT NULL, s TEXT)")
    cursor.executemany("INSERT INTO t (s, n) VALUES ($2, $1)", [(n, str(n)) for n in range(100_000)])
    assert cursor.rowcount == 100_000
    cursor.executemany("INSERT INTO t VALUES (-1 * ?, upper(?))", [(1, "a"), (2, None)])
    for sql in ("INSERT INTO t (n) VALUES (?)", "INSERT INTO t (n) SELECT ? + 0"):
        for wrong, message in [(None, "NOT NULL"), (2**40, "overflow"), (0.5, "fraction")]:
            with pytest.raises(Error, match=f"column 'n'.*{message}"):
                cursor.executemany(sql, [(1,), (wrong,)])
    assert run(cursor, "SELECT count(*), count(*) FILTER (WHERE n::TEXT = s), max(s) FROM t") == [
        (100_002, 100_000, "A")
    ]


def test_preparing_tells_the_types(cursor):
    sql = "SELECT l_tax, ? AS text FROM lineitem WHERE l_shipdate > ? AND l_tax = ? AND now() > ? LIMIT ?"
    parameters = cursor.adbc_prepare(sql)
    assert parameters.types == [pa.string(), pa.date32(), pa.decimal128(15, 2), pa.timestamp("ms", "UTC"), pa.int64()]
    assert all(field.nullable for field in parameters)
    assert cursor.adbc_statement.execute_schema() is not None
    assert cursor.adbc_execute_schema(sql).types == [pa.decimal128(15, 2), pa.string()]


def test_a_bound_value_prunes_as_a_literal_does(tmp_path):
    days = [dt.date(2024, 1, 1 + n // 1000) for n in range(10_000)]
    at = [dt.datetime(2024, 1, 1) + dt.timedelta(seconds=n) for n in range(10_000)]
    rows = pa.table(
        {"day": days, "n": pa.array(range(10_000), pa.int32()), "s": [f"{n:05}" for n in range(10_000)], "at": at}
    )
    options = {
        "partitioning": ["day"],
        "partitioning_flavor": "hive",
        "max_rows_per_group": 100,
        "preserve_order": True,
    }
    pyarrow.dataset.write_dataset(rows, tmp_path, format="parquet", **options)
    cases = [
        ("day", "DATE '2024-01-03'", dt.date(2024, 1, 3), ["1", "10"]),
        ("day", "'2024-01-03'", "2024-01-03", ["1", "10"]),
        ("n", "2500", 2500, ["10", "1"]),
        ("s", "'02500'", "02500", ["10", "1"]),
        ("at", "TIMESTAMP '2024-01-01 00:01:00'", at[60], ["10", "1"]),
    ]
    with Server(tables={"t": tmp_path}) as server:
        for column, literal, value, read in cases:
            for text, values in [(literal, None), ("?", (value,))]:
                plan = server.rows(f"EXPLAIN ANALYZE SELECT n FROM t WHERE {column} = {text}", values)[0][1]
                assert [re.search(rf"\b{name}=(\d+)", plan)[1] for name in ("files", "row_groups_read")] == read, column
