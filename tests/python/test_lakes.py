"""Folders as other tools write them: partitions, names' case, declared columns and freshness, on disk and on S3."""

import datetime
import subprocess

import duckdb
import pyarrow as pa
import pyarrow.dataset
import pytest
from adbc_driver_manager import Error

from folders import Folder, parquet
from harness.server import Server, binary

FAILURE = (Error, OSError, pa.ArrowException)


@pytest.fixture(params=["disk", "s3"])
def folder(request):
    return Folder(request.getfixturevalue(request.param))


def test_partition_values_are_decoded_and_typed_without_loss(folder):
    text = {"a%2Fb": "a/b", "12%3A30": "12:30", "a+b": "a+b", "a b": "a b", "żółć": "żółć", "%C3%A9": "é", "5%": "5%"}
    tables = {
        "text": (pa.string(), text | {"NULL": "NULL", "": "", "__HIVE_DEFAULT_PARTITION__": None}),
        "months": (pa.int64(), {"1": 1, "9": 9, "10": 10, "-2": -2, "__HIVE_DEFAULT_PARTITION__": None}),
        "days": (pa.date32(), {"2024-03-01": datetime.date(2024, 3, 1)}),
        "zips": (pa.string(), {"01234": "01234", "98765": "98765"}),
        "ids": (pa.string(), {"1": "1", "abc": "abc"}),
        "huge": (pa.string(), {"1": "1", "9" * 20: "9" * 20}),
        "undated": (pa.string(), {"2024-02-30": "2024-02-30"}),
        "padded": (pa.string(), {"09": "09", "10": "10"}),
    }
    for table, (_, values) in tables.items():
        folder.put({f"{table}/k={name}/a.parquet": parquet(n=[n]) for n, name in enumerate(values)})
    with folder.serve(**{table: table for table in tables}) as server:
        for table, (kind, values) in tables.items():
            assert server.table(f"SELECT k FROM {table} ORDER BY n")["k"] == pa.chunked_array([values.values()], kind)
        assert server.rows("SELECT k FROM months WHERE k < 10 ORDER BY k") == [(-2,), (1,), (9,)]
        assert server.rows("SELECT k FROM padded WHERE k < 10") == [("09",)]
        assert server.rows("SELECT n FROM text WHERE k = ?", ["a/b"]) == [(0,)]


def test_datasets_as_pyarrow_and_duckdb_write_them(folder, tmp_path):
    days = [datetime.date(2024, 3, day) for day in (1, 1, 2, 3)]
    rows = pa.table({"n": [1, 2, 3, 4], "day": days, "city": ["São Paulo", "a/b=c", None, "100%"]})
    pyarrow.dataset.write_dataset(
        rows, tmp_path / "arrow", format="parquet", partitioning=["day", "city"], partitioning_flavor="hive"
    )
    duckdb.sql(f"COPY rows TO '{tmp_path}/stored' (FORMAT parquet, PARTITION_BY (day, city), WRITE_PARTITION_COLUMNS)")
    folder.put({str(file.relative_to(tmp_path)): file.read_bytes() for file in tmp_path.rglob("*.parquet")})
    with folder.serve(arrow="arrow", stored="stored") as server:
        for table in ("arrow", "stored"):
            assert server.table(f"SELECT * FROM {table} ORDER BY n") == rows
            plan = server.rows(f"EXPLAIN ANALYZE SELECT n FROM {table} WHERE day = '2024-03-02'")[0][1]
            assert "files=1," in plan


def test_a_stored_column_is_not_overruled_by_its_folder(folder):
    noon = datetime.datetime(2024, 3, 1, 12)
    folder.put({"t/at=2024-03-01/a.parquet": parquet(at=[noon]), "twice/k=1/k=2/a.parquet": parquet(n=[1])})
    with folder.serve(t="t", twice="twice") as server:
        assert server.rows("SELECT * FROM t WHERE at > '2024-03-01 11:00:00'") == [(noon,)]
        with pytest.raises(FAILURE, match="k=1/k=2/a.parquet: its folders give 'k' two values"):
            server.rows("SELECT * FROM twice")


def test_partitions_are_the_folders_below_what_the_paths_share(folder):
    folder.put({f"env=prod/t/day={day}/a.parquet": parquet(n=[day]) for day in (1, 2, 3)})
    with folder.serve(one="env=prod/t/day=1", two="env=prod/t/day=1 env=prod/t/day=3", glob="env=prod/t/d*") as server:
        assert server.rows("SELECT * FROM one") == [(1,)]
        assert server.rows("SELECT * FROM two ORDER BY day") == [(1, 1), (3, 3)]
        assert server.rows("SELECT * FROM glob WHERE day = 2") == [(2, 2)]


def test_names_match_without_regard_to_case_unless_ambiguous(folder):
    folder.put(
        {
            "t/Year=2023/a.parquet": parquet(UserId=[1], Point=[{"X": 1}], Größe=[1]),
            "t/year=2024/a.parquet": parquet(userid=[2], point=[{"x": 2}], GRÖßE=[2]),
            "u/a.parquet": parquet(USERID=[2], Name=["b"]),
            "both/a.parquet": parquet(Id=[1], ID=[2]),
        }
    )
    answers = {
        "SELECT userid, YEAR, point.x, t.point.X, größe FROM t ORDER BY USERID": [
            (1, 2023, 1, 1, 1),
            (2, 2024, 2, 2, 2),
        ],
        "SELECT year, sum(userid) AS userid FROM t WHERE year > 2023 GROUP BY year ORDER BY userid": [(2024, 2)],
        "SELECT name FROM t JOIN u ON t.userid = u.userid": [("b",)],
        "SELECT userid FROM t EXCEPT SELECT userid FROM u": [(1,)],
        "SELECT count(*) FROM t a JOIN t b USING (userid)": [(2,)],
        'SELECT * EXCLUDE (name) FROM u WHERE "userid" = 2': [(2,)],
        'SELECT "Id", "ID" FROM both': [(1, 2)],
    }
    with folder.serve(t="t", u="u", both="both") as server:
        assert {sql: server.rows(sql) for sql in answers} == answers
        assert server.table("SELECT * FROM t").column_names == ["UserId", "Point", "Größe", "Year"]
        assert server.table("SELECT userid, name AS name FROM u").column_names == ["USERID", "name"]
        with pytest.raises(Error, match='\'id\' is ambiguous; write "ID" or "Id"'):
            server.rows("SELECT id FROM both")


def test_declared_columns(folder, tmp_path):
    folder.put(
        {
            "t/zip=98765/month=01/a.parquet": parquet(n=pa.array([1], pa.int64()), other=["x"]),
            "t/zip=12345/month=12/a.parquet": parquet(N=pa.array([2], pa.int16()), other=[0.5]),
            "empty/_SUCCESS": b"",
        }
    )
    tables = {
        "t": ("t", ["month INT", "n INTEGER", "zip TEXT", "absent DECIMAL(9, 2)"]),
        "empty": ("empty", "n BIGINT, tags VARCHAR[]"),
        "wrong": ("t", ["other BIGINT", "zip DATE"]),
    }
    config = tmp_path / "alula.toml"
    config.write_text(
        "".join(f"[tables.{name}]\npaths = '{folder.url}/{p}'\ncolumns = {c!r}\n" for name, (p, c) in tables.items())
    )
    with Server(f"--config={config}", variables=folder.store.variables) as server:
        assert server.rows("SELECT * FROM t ORDER BY n") == [(1, 1, "98765", None), (12, 2, "12345", None)]
        assert server.rows("SELECT count(*), max(n) FROM empty") == [(0, None)]
        with pytest.raises(FAILURE, match=r"a.parquet: column 'other' is \w+, but is declared Int64"):
            server.rows("SELECT other FROM wrong")
        with pytest.raises(FAILURE, match=r"a.parquet: the folder 'zip=\d+' does not fit its column's type"):
            server.rows("SELECT zip FROM wrong")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ('["n"]', "'n': syntax error"),
        ('["n BIGIT"]', "BIGIT"),
        ('["n INT", "n TEXT"]', "'n' is declared twice"),
        ('{ n = "INT" }', "columns: write a list such as"),
    ],
)
def test_a_wrong_declaration_stops_the_server(tmp_path, columns, message):
    (tmp_path / "alula.toml").write_text(f"[tables.t]\npaths = 't'\ncolumns = {columns}")
    command = [binary(), "serve", "--listen=127.0.0.1:0", "--http=127.0.0.1:0", "--config", tmp_path / "alula.toml"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode != 0
    assert message in result.stderr


def test_new_files_are_seen_after_a_refresh_or_without_a_cache(folder):
    folder.put({"t/a.parquet": parquet(n=[1])})
    with folder.serve("--listing-lifetime=1h", t="t") as cached, folder.serve("--listing-lifetime=0s", t="t") as fresh:
        assert cached.rows("SELECT sum(n) FROM t") == fresh.rows("SELECT sum(n) FROM t") == [(1,)]
        folder.put({"t/k=1/b.parquet": parquet(n=[2])})
        assert fresh.rows("SELECT sum(n), max(k) FROM t") == [(3, 1)]
        assert cached.rows("SELECT sum(n) FROM t") == [(1 if "://" in folder.url else 3,)]
        cached.rows("REFRESH TABLE t")
        assert cached.rows("SELECT sum(n), max(k) FROM t") == [(3, 1)]
