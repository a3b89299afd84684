"""Apache's JDBC driver: types, parameters, metadata and sessions."""

import time

import pytest

from harness.java import JavaError, JavaObject
from harness.server import Server


def query(connection, sql):
    with connection.createStatement() as statement:
        return statement.executeQuery(sql).rows()


def update(connection, sql):
    with connection.createStatement() as statement:
        return statement.executeUpdate(sql)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("arrow_cast(-128, 'Int8')", -128),
        ("arrow_cast(255, 'UInt8')", 255),
        ("arrow_cast(65535, 'UInt16')", 65535),
        ("arrow_cast(4294967295, 'UInt32')", 2**32 - 1),
        ("arrow_cast(18446744073709551615, 'UInt64')", str(2**64 - 1)),
        ("arrow_cast(1.5e0, 'Float16')", 1.5),
        ("-1.50", "-1.50"),
        ("arrow_cast(1.5, 'Decimal32(5, 2)')", "1.50"),
        ("arrow_cast(1.5, 'Decimal64(12, 2)')", "1.50"),
        (f"arrow_cast('{'9' * 50}.5', 'Decimal256(60, 1)')", "9" * 50 + ".5"),
        ("true", True),
        ("NULL", None),
        ("arrow_cast('żółć', 'Utf8View')", "żółć"),
        ("arrow_cast('a', 'LargeUtf8')", "a"),
        ("arrow_cast('a', 'Dictionary(Int8, Utf8)')", "a"),
        ("arrow_cast('a', 'RunEndEncoded(\"run_ends\": non-null Int32, \"values\": Utf8)')", "a"),
        ("arrow_cast(X'00ff', 'BinaryView')", b"\x00\xff"),
        ("arrow_cast(X'00ff', 'FixedSizeBinary(2)')", b"\x00\xff"),
        ("DATE '2024-02-29'", "2024-02-29"),
        ("arrow_cast(DATE '1969-02-01', 'Date64')", "1969-02-01"),
        ("TIME '01:02:03.5'", "01:02:03.500"),
        ("TIMESTAMP '1969-12-31 23:59:59.123456789'", "1969-12-31 23:59:59.123456789"),
        ("TIMESTAMP '9999-12-31 23:59:59.123456'", "9999-12-31 23:59:59.123456"),
        ("TIMESTAMPTZ '2024-07-01 12:00:00Z' AT TIME ZONE 'Europe/Berlin'", "2024-07-01 12:00:00.0"),
        ("INTERVAL '-1 month -2 days -3.5 seconds'", "P-1M-2D PT-3.5S"),
        ("arrow_cast('14 months', 'Interval(YearMonth)')", "P14M"),
        ("arrow_cast('2 days 3 seconds', 'Interval(DayTime)')", "PT48H3S"),
        ("TIMESTAMP '2024-01-02' - TIMESTAMP '2024-01-01 00:00:00.5'", "PT23H59M59.5S"),
        (
            "{'u': arrow_cast(60000, 'UInt16'), 's': arrow_cast('é', 'Utf8View'), 'd': 1.50}",
            '{"u":60000,"s":"é","d":1.50}',
        ),
        ("map([arrow_cast('k', 'Dictionary(Int8, Utf8)')], [[arrow_cast(200, 'UInt8')]])", '{"k":[200]}'),
    ],
)
def test_values(jdbc, expression, value):
    assert query(jdbc, f"SELECT {expression}") == [(value,)]


@pytest.mark.parametrize("kind", ["List(UInt8)", "LargeList(UInt8)", "ListView(UInt8)", "FixedSizeList(3 x UInt8)"])
def test_lists(jdbc, kind):
    with jdbc.createStatement().executeQuery(f"SELECT arrow_cast([1, NULL, 200], '{kind}')") as result:
        assert result.next()
        assert result.getArray(1).getArray() == [1, None, 200]


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "+05:30"])
def test_an_instant_survives_its_zone_even_in_the_hour_that_comes_twice(java, jdbc, zone):
    update(jdbc, f"SET TIME ZONE '{zone}'")
    with jdbc.createStatement().executeQuery("SELECT TIMESTAMPTZ '2024-10-27 01:30:00.25Z'") as result:
        assert result.next()
        assert str(result.getObject(1, java["java.time.Instant"])) == "2024-10-27T01:30:00.250Z"
        assert result.getTimestamp(1).getTime() == 1729992600250


def test_a_decimal_column_tells_its_digits_before_it_runs(jdbc):
    columns = jdbc.prepareStatement("SELECT l_quantity FROM lineitem").getMetaData()
    assert (columns.getColumnTypeName(1), columns.getPrecision(1), columns.getScale(1)) == ("DECIMAL", 15, 2)


def test_every_common_type_is_bound_in_batches_and_found_again(java, jdbc):
    values = {
        "BOOLEAN": True,
        "SMALLINT": -7,
        "BIGINT": 2**40,
        "INT UNSIGNED": 2**32 - 1,
        "REAL": 0.5,
        "DOUBLE": 0.1,
        "DECIMAL(10, 2)": java["java.math.BigDecimal"].new("12.50"),
        "VARCHAR": "'); DROP TABLE t --",
        "BLOB": b"\x00\xff",
        "DATE": java["java.sql.Date"].valueOf("2024-02-29"),
        "TIME": java["java.sql.Time"].valueOf("01:02:03"),
        "TIMESTAMP": java["java.sql.Timestamp"].valueOf("2024-02-29 01:02:03.456"),
        "TIMESTAMPTZ": java["java.sql.Timestamp"].valueOf("2024-02-29 01:02:03.456"),
    }
    update(jdbc, f"CREATE TEMP TABLE t ({', '.join(f'c{n} {kind}' for n, kind in enumerate(values))})")
    with jdbc.prepareStatement(f"INSERT INTO t VALUES ({', '.join('?' * len(values))})") as insert:
        for row in (values.values(), [None] * len(values)):
            for index, value in enumerate(row, 1):
                insert.setObject(index, value)
            insert.addBatch()
        insert.executeBatch()
    shown = tuple(str(value) if isinstance(value, JavaObject) else value for value in values.values())
    assert query(jdbc, "SELECT * FROM t ORDER BY c0") == [shown, (None,) * len(values)]
    for n, value in enumerate(values.values()):
        with jdbc.prepareStatement(f"SELECT count(*) FROM t WHERE c{n} = ?") as select:
            for bound, count in [(value, 1), (None, 0), (value, 1)]:
                select.setObject(1, bound)
                assert select.executeQuery().rows() == [(count,)], value


@pytest.mark.parametrize(
    ("sql", "values", "answer"),
    [
        ("SELECT ?", ["a"], "a"),
        ("SELECT ? + ?", [1, 2], 3),
        ("SELECT upper(?) || ?", ["a", "b"], "Ab"),
        ("SELECT CAST(? AS INT) * 2", [21], 42),
        ("SELECT n_name FROM nation ORDER BY 1 LIMIT ? OFFSET ?", [1, 2], "BRAZIL"),
        ("SELECT count(*) FROM nation WHERE n_nationkey IN (?, ?)", [1, 2], 2),
        ("SELECT count(*) FROM nation WHERE n_nationkey BETWEEN ? AND ?", [1, 3], 3),
        ("SELECT count(*) FROM nation WHERE n_name LIKE ? AND ?", ["I%", True], 4),
        ("SELECT count(*) FROM nation WHERE substr(n_name, ?, 1) = ?", [2, "R"], 5),
        ("SELECT count(*) FROM nation WHERE $1 IS NULL OR n_regionkey = $1", [1], 5),
        ("SELECT count(*) FROM lineitem WHERE l_linenumber = ?", [2**32 + 1], 0),
        ("SELECT (SELECT r_name FROM region WHERE r_regionkey = ?)", [2], "ASIA"),
        ("SELECT sum(value) FROM generate_series(1, ?)", [4], 10),
    ],
)
def test_each_parameter_has_the_type_that_its_place_suggests(jdbc, sql, values, answer):
    with jdbc.prepareStatement(sql) as statement:
        for index, value in enumerate(values, 1):
            statement.setObject(index, value)
        assert statement.executeQuery().rows() == [(answer,)]


def test_an_effect_is_taken_once_and_not_by_preparing(jdbc):
    update(jdbc, "CREATE TEMP TABLE t (n INT)")
    insert = jdbc.prepareStatement("INSERT INTO t VALUES (1), (2)")
    assert query(jdbc, "SELECT count(*) FROM t") == [(0,)]
    insert.execute()
    insert.executeUpdate()
    assert update(jdbc, "INSERT INTO t SELECT n FROM t") == 4
    assert not jdbc.createStatement().execute("INSERT INTO t VALUES (3)")
    assert query(jdbc, "SELECT count(*) FROM t") == [(9,)]


def test_every_method_of_the_metadata_answers(java, jdbc):
    samples = {"java.lang.String": "nation", "int": 1, "boolean": True}
    codes = {"supportsResultSetType": 1003, "supportsTransactionIsolationLevel": 0}
    metadata, failures = jdbc.getMetaData(), {}
    methods = java["java.sql.DatabaseMetaData"].getDeclaredMethods()
    for method in methods:
        name = method.getName()
        arguments = [codes.get(name, samples.get(kind.getName())) for kind in method.getParameterTypes()]
        try:
            answer = java.call(metadata, name, *arguments)
            if method.getReturnType().getSimpleName() == "ResultSet":
                answer.rows()
        except JavaError as error:
            failures[name] = str(error)
    assert len(methods) > 170
    # These throw within the driver, whatever the server says.
    unwritten = {name for name in failures if name.endswith(("AreVisible", "AreDetected", "AllCursors", "Holdability"))}
    assert {name: error for name, error in failures.items() if "todo: implement" not in error} == {}
    assert set(failures) - unwritten == set()
    assert (metadata.getDatabaseProductName(), metadata.getIdentifierQuoteString()) == ("Alula", '"')
    assert "UPPER" in metadata.getStringFunctions().split(", ")
    assert metadata.supportsFullOuterJoins() and metadata.supportsUnionAll() and not metadata.supportsSavepoints()


def test_browsing(jdbc):
    update(jdbc, "CREATE TEMP TABLE parts_of_mine (n INT)")
    metadata = jdbc.getMetaData()
    assert metadata.getCatalogs().rows() == [("alula",)]
    assert metadata.getSchemas("alula", "%s%").rows() == [("information_schema", "alula"), ("system", "alula")]
    assert metadata.getTableTypes().rows() == [("LOCAL TEMPORARY",), ("SYSTEM TABLE",), ("TABLE",), ("VIEW",)]

    def tables(*arguments):
        return [name for (name,) in metadata.getTables(*arguments).rows("TABLE_NAME")]

    assert tables(None, None, "part%", None) == ["part", "parts_of_mine", "partsupp"]
    assert tables("alula", "pub_ic", "parts\\_%", None) == ["parts_of_mine"]
    assert tables(None, None, "part%", ["TABLE", "VIEW"]) == ["part", "partsupp"]
    assert tables("other", None, "%", None) == tables(None, "system", "part", None) == []
    columns = metadata.getColumns(None, "public", "orders", "%price")
    assert columns.rows("COLUMN_NAME", "TYPE_NAME", "COLUMN_SIZE", "DECIMAL_DIGITS")[0] == (
        "o_totalprice",
        "DECIMAL",
        15,
        2,
    )


@pytest.mark.parametrize("settings", ["", "&user=ann&password=secret", "&token=fixed"])
def test_a_tool_may_log_in_set_options_and_commit(java, server, settings):
    with java.connect(server, settings) as connection, java.connect(server, settings) as other:
        connection.setAutoCommit(False)
        update(connection, "SET schema = 'system'")
        assert query(connection, "SELECT count(*) > 0 FROM queries") == [(True,)]
        connection.commit()
        assert query(other, "SELECT current_schema()") == [("public",)]


def test_a_catalog_in_the_url_is_checked_and_has_the_session_closed(java):
    with Server() as server:
        with pytest.raises(JavaError, match="catalog"):
            java.connect(server, "&catalog=nowhere")
        connection = java.connect(server, "&catalog=alula")
        update(connection, "CREATE TEMP TABLE t AS SELECT 1")
        assert server.metric("session_table_bytes") > 0
        # This version of the driver closes the session, then its channel, and then tries the session again.
        with pytest.raises(JavaError, match="Channel shutdown invoked"):
            connection.close()
        assert server.metric("session_table_bytes") == 0


def test_the_driver_is_told_of_no_transactions_since_its_rollback_reaches_nobody(jdbc):
    assert not jdbc.getMetaData().supportsTransactions()
    for sql in ("CREATE TEMP TABLE t (n INT)", "BEGIN", "INSERT INTO t VALUES (1)", "ROLLBACK"):
        update(jdbc, sql)
    assert query(jdbc, "SELECT * FROM t") == []


def test_a_result_that_is_left_open_loses_its_query(java):
    with Server("--idle-timeout=1s") as server:
        statement = java.connect(server).createStatement()
        statement.setQueryTimeout(30)
        assert statement.executeQuery("SELECT value FROM generate_series(1, 1000000000000)").next()
        while server.metric("queries_live"):
            time.sleep(0.05)
        assert "--idle-timeout" in server.rows("SELECT reason FROM system.queries WHERE state = 'cancelled'")[0][0]
