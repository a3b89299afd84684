"""Browsing the catalog, by Flight SQL's commands and by SQL."""

import pyarrow as pa
import pytest
from adbc_driver_manager import Error

from folders import parquet
from harness.server import Server
from harness.slow_s3 import slow_s3


def tables_of(connection, **filters):
    """Each table's name, with its columns' if they were asked for."""
    (catalog,) = connection.adbc_get_objects(db_schema_filter="public", **filters).read_all().to_pylist()
    tables = catalog["catalog_db_schemas"][0]["db_schema_tables"]
    return {table["table_name"]: [column["column_name"] for column in table["table_columns"] or []] for table in tables}


def test_the_server_describes_itself(server):
    with server.connect() as connection:
        assert connection.adbc_get_info()["vendor_name"] == "Alula"
        assert connection.adbc_get_table_types() == ["LOCAL TEMPORARY", "SYSTEM TABLE", "TABLE", "VIEW"]
        assert connection.adbc_get_table_schema("orders") == server.table("SELECT * FROM orders LIMIT 0").schema
        assert connection.adbc_get_table_schema("queries", db_schema_filter="system").field("id").type == pa.string()
        assert tables_of(connection, table_name_filter="r_gion") == {"region": ["r_regionkey", "r_name", "r_comment"]}
        with pytest.raises(Error, match="NOT_FOUND"):
            connection.adbc_get_table_schema("nowhere")


def test_get_schema_runs_nothing(cursor):
    statement = cursor.adbc_statement
    for sql, names in [("SELECT 1 / 0 AS never", ["never"]), ("CREATE TEMP TABLE t (n INT)", [])]:
        statement.set_sql_query(sql)
        assert pa.schema(statement.execute_schema()).names == names
    assert cursor.execute("SHOW TABLES LIKE 't'").fetchall() == []


def test_browsing_1000_tables_lists_only_those_whose_columns_are_asked_for():
    names = [f"T{n:03}" for n in range(1000)]
    objects = {f"{name}/a.parquet": parquet(n=[1]) for name in names} | {"T001/a.parquet": b"not Parquet at all"}
    del objects["T002/a.parquet"]
    columns = {name: [] if name in ("T001", "T002") else ["n"] for name in names}
    tables, quiet = {name: f"s3://lake/{name}/" for name in names}, {"RUST_LOG": "error"}
    with slow_s3(objects) as store, Server(tables=tables, variables=store.variables | quiet) as server:
        with server.connect() as connection:
            assert list(tables_of(connection, depth="tables")) == names
            assert len(server.rows("SHOW TABLES FROM public")) == 1000
            assert len(server.rows("SELECT * FROM information_schema.tables WHERE table_type = 'BASE TABLE'")) == 1000
            assert server.rows("SHOW SCHEMAS") == [("information_schema",), ("public",), ("system",)]
            assert not store.take_counts()["LIST"]

            assert len(tables_of(connection, table_name_filter="T99%")) == 10
            assert server.rows("SHOW COLUMNS FROM t500") == [("alula", "public", "T500", "n", "Int64", "YES")]
            assert server.rows("SELECT column_name FROM information_schema.columns WHERE table_name = ?", ["T600"]) == [
                ("n",)
            ]
            assert store.take_counts()["LIST"] == 12

            assert tables_of(connection) == columns
            assert server.rows("SELECT count(*) FROM information_schema.columns WHERE table_schema = 'public'") == [
                (998,)
            ]
            assert b"not a readable Parquet" in connection.adbc_get_table_schema("T001").metadata[b"alula.error"]
        for sql in ("DESCRIBE T001", "SHOW COLUMNS FROM T001"):
            with pytest.raises(Error, match="not a readable Parquet"):
                server.rows(sql)


def test_information_schema_tells_a_columns_digits(server):
    sql = """SELECT ordinal_position, numeric_precision, numeric_scale FROM information_schema.columns
             WHERE table_name = 'orders' AND column_name = 'o_totalprice'"""
    assert server.rows(sql) == [(4, 15, 2)]
    assert ("upper",) in server.rows("SELECT routine_name FROM information_schema.routines")
    assert server.table("SHOW FUNCTIONS LIKE 'upper'").num_rows > 0
