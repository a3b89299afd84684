"""External tables and `read_parquet`, and the roots that they are held to."""

import pytest
from adbc_driver_manager import AdbcStatusCode, Error

from folders import Folder, parquet
from harness.server import Server


def refusal(server, sql, parameters=None):
    with pytest.raises(Error) as raised:
        server.rows(sql, parameters)
    return raised.value.status_code, str(raised.value)


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_tables_are_defined_read_and_dropped(request, store):
    folder = Folder(request.getfixturevalue(store))
    folder.put({"a/1.parquet": parquet(k=[1, 2], seq=[1, 1]), "b/1.parquet": parquet(k=[2, 3], seq=[2, 2])})
    a, b = f"'{folder.url}/a/'", f"'{folder.url}/b/*.parquet'"
    with folder.serve(f"--allow={folder.url}") as server:
        for rest, rows in [
            (f"LOCATION {a}", [(1, 1), (2, 1)]),
            (f"STORED AS PARQUET LOCATION {a}, {b}", [(1, 1), (2, 1), (2, 2), (3, 2)]),
            (f"LOCATION ({a}, {b}) OPTIONS (sorted_by 'k', version = 'seq')", [(1, 1), (2, 2), (3, 2)]),
            (f"(k INT, later TEXT) OPTIONS ('sorted_by' ('k')) LOCATION {b};", [(2, None), (3, None)]),
        ]:
            server.rows(f"CREATE OR REPLACE EXTERNAL TABLE public.Events {rest}")
            assert server.rows("SELECT * FROM events ORDER BY 1, 2") == rows
        server.rows("CREATE EXTERNAL TABLE IF NOT EXISTS events LOCATION " + a)
        assert refusal(server, f"CREATE EXTERNAL TABLE events LOCATION {a}")[0] == AdbcStatusCode.ALREADY_EXISTS
        server.rows("REFRESH TABLE events")
        server.rows("DROP TABLE events")

        assert server.rows(f"SELECT count(*), max(read_parquet.k) FROM read_parquet([{a}, {b}])") == [(4, 3)]
        assert server.rows(f"SELECT k FROM read_parquet({a}) JOIN read_parquet(?) USING (k)", [b.strip("'")]) == [(2,)]
        for rest, message in [
            (f"LOCATION '{folder.url}/c/'", "no such file or folder"),
            (f"LOCATION {a} OPTIONS (sorted_by 'kk')", "there is no column 'kk'"),
            (f"LOCATION {a} OPTIONS (sort_by 'k')", "did you mean 'sorted_by'"),
            (f"LOCATION {a} OPTIONS (version 'seq')", "version needs sorted_by"),
            (f"STORED AS ORC LOCATION {a}", "STORED AS PARQUET"),
            ("", "Expected: LOCATION"),
        ]:
            assert message in refusal(server, f"CREATE EXTERNAL TABLE t {rest}")[1]
        assert server.rows("SHOW TABLES FROM public") == []


@pytest.fixture
def lake(tmp_path):
    for name in ("open/t/a", "open-not/a", "secret/a", "table/a", "table/_staging/a", "glob/a", "glob/b"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.parquet").write_bytes(parquet(name=[name]))
    return tmp_path


def assert_denied(server, url):
    for sql in (
        "SELECT * FROM read_parquet('{}')",
        "CREATE EXTERNAL TABLE t LOCATION '{}'",
        "CREATE VIEW v AS FROM read_parquet('{}')",
    ):
        code, message = refusal(server, sql.format(url))
        assert code == AdbcStatusCode.UNAUTHORIZED, message


def test_by_default_only_the_configured_tables_files_are_within_reach(lake):
    with Server(tables={"table1": lake / "table", "table2": lake / "glob/a*"}) as server:
        for path, name in [("table/a.parquet", "table/a"), ("table", "table/a"), ("glob/a*", "glob/a")]:
            assert server.rows(f"SELECT * FROM read_parquet('{lake}/{path}')") == [(name,)]
        for path in ("", "open", "table/_staging/a.parquet", "glob", "glob/b.parquet", "glob/*"):
            assert_denied(server, f"{lake}/{path}")
        assert "settings" in refusal(server, "DROP TABLE table1")[1]


def test_no_path_leads_outside_the_roots(lake):
    root = lake / "open"
    for link, target in [
        ("folder", "secret"),
        ("linked/a.parquet", "secret/a.parquet"),
        ("deep/x/y", "secret"),
        ("inner", "open/t"),
    ]:
        (root / link).parent.mkdir(parents=True, exist_ok=True)
        (root / link).symlink_to(lake / target)
    outside = [
        *(
            f"{lake}/{path}"
            for path in ("secret", "absent", "open-not", "open*", "*/a.parquet", "{open,secret}/a.parquet")
        ),
        *(f"{root}/{path}" for path in ("../secret", "*/../../secret", "{t,../secret}/*", "t/../../secret/a.parquet")),
        *(
            f"{root}/{path}"
            for path in ("folder", "folder/a.parquet", "linked", "linked/a.parquet", "deep", "f*/*", "**/*")
        ),
        f"file://{root}/%2e%2e/secret",
        "Cargo.toml",
        "~/",
    ]
    with Server(f"--allow={root}") as server:
        for url in outside:
            assert_denied(server, url)
        for url in (f"{root}/inner", f"file://{root}/t/a.parquet", f"{root}/t*/*"):
            assert server.rows("SELECT * FROM read_parquet(?)", [url]) == [("open/t/a",)]

        server.rows(f"CREATE EXTERNAL TABLE t LOCATION '{root}/t'")
        (root / "t/later.parquet").symlink_to(lake / "secret/a.parquet")
        assert refusal(server, "SELECT count(*) FROM t")[0] == AdbcStatusCode.UNAUTHORIZED
        for sql in (
            f"COPY (SELECT 1) TO '{root}/x.csv'",
            "SET allow = '/'",
            f"SELECT * FROM '{lake}/secret/a.parquet'",
        ):
            refusal(server, sql)
        assert not (root / "x.csv").exists()


def test_a_root_in_a_bucket_opens_no_other_prefix_or_bucket(s3):
    folder = Folder(s3)
    folder.put({"open/a.parquet": parquet(n=[1]), "open2/a.parquet": parquet(n=[2])})
    with folder.serve(f"--allow={folder.url}/open") as server:
        for url in (f"{folder.url}/open2/", f"{folder.url}/open*", f"{folder.url}/open/../open2/", "s3://public/"):
            assert_denied(server, url)
        assert_denied(server, f"/{folder.name}/open/")
        assert server.rows(f"SELECT * FROM read_parquet('{folder.url}/open')") == [(1,)]


def test_credentials_in_a_statement_are_refused_and_never_shown(lake):
    with Server(f"--allow={lake}") as server:
        for sql in (
            "SELECT * FROM read_parquet('s3://key:hunter2@lake/t')",
            "CREATE EXTERNAL TABLE t LOCATION 'az://lake/t?sig=hunter2'",
            f"CREATE EXTERNAL TABLE t LOCATION '{lake}' OPTIONS ('aws.secret_access_key' 'hunter2', token = 'hunter2')",
        ):
            assert "hunter2" not in refusal(server, sql)[1]
        shown = server.rows("SELECT sql, reason FROM system.queries WHERE state = 'failed'")
        assert len(shown) == 3 and "hunter2" not in str(shown)


def test_reads_of_different_files_are_not_taken_for_one(disk):
    folder = Folder(disk)
    folder.put({"a/1.parquet": parquet(x=[1, 2]), "b/1.parquet": parquet(x=[10, 20])})
    with folder.serve(f"--allow={folder.url}") as server:
        for name in "ab":
            server.rows(f"CREATE VIEW {name} AS SELECT (SELECT sum(x) FROM read_parquet('{folder.url}/{name}/')) AS s")
        assert server.rows("SELECT s FROM a UNION ALL SELECT s FROM b ORDER BY s") == [(3,), (30,)]
        assert server.rows("SELECT * FROM a, b") == [(3, 30)]
