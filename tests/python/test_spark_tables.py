"""Delta and Iceberg tables that Spark writes, compared with its own reading."""

import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from conftest import on_workers
from folders import Folder
from harness import spark
from harness.cluster import cluster
from harness.server import rows_of
from table_formats import check_queries, counter, files_of

TABLES = [*spark.DELTA, *spark.ICEBERG, "equal", "defaults"]
WITH_DELETED_ROWS = ["vectors", "positions", "puffin"]
# Each could be answered wrongly from a footer, or fail on a deleted row.
QUERIES = [
    "SELECT count(*) FROM {t}",
    "SELECT part, count(*) FROM {t} GROUP BY 1 ORDER BY 1",
    "SELECT min(id), max(id), count(name) FROM {t}",
    "SELECT count(*) FROM (SELECT id FROM {t} LIMIT 12000)",
    "SELECT id FROM {t} ORDER BY id DESC LIMIT 5",
    "SELECT id, s.b FROM {t} WHERE id BETWEEN 8990 AND 21010 ORDER BY id",
    "SELECT count(*) FROM {t} WHERE name = 'name 7' AND ts > TIMESTAMPTZ '2026-02-01 00:00:00+00'",
    "SELECT count(*) FROM {t} WHERE CAST(CASE WHEN id % 7 = 0 THEN name ELSE '1' END AS INT) = 1",
    "SELECT count(*) FROM {t} a JOIN (SELECT id FROM {t} WHERE id < 100) b ON a.id = b.id + 1",
]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark")
    subprocess.run([sys.executable, "-m", "harness.spark", folder], cwd=folder, check=True)
    return folder


def readings(lake, name):
    """By version, from the first to the last."""
    paths = sorted((lake / "expected" / name).iterdir(), key=lambda path: path.stat().st_mtime_ns)
    return {path.stem: pq.read_table(path) for path in paths}


def latest(lake, name):
    return list(readings(lake, name).values())[-1]


def in_order(table):
    return sorted(rows_of(table), key=lambda row: repr(row[:3]))


def test_spark_has_written_what_these_tests_are_for(lake):
    for pattern in [
        "vectors/deletion_vector_*.bin",
        "vectors/_delta_log/_sidecars/*.parquet",
        "parts/_delta_log/*.checkpoint.0000000002.*.parquet",
        "positions/data/**/*-deletes.parquet",
        "puffin/data/**/*.puffin",
        "equal/data/equal-*.parquet",
    ]:
        assert list(lake.glob(pattern)), pattern


@pytest.mark.parametrize("name", TABLES)
def test_each_version_has_the_rows_that_spark_reads(file_server, lake, name):
    tables = {f"'{lake / name}' FOR VERSION AS OF {version}": rows for version, rows in readings(lake, name).items()}
    for table, expected in {**tables, f"'{lake / name}'": latest(lake, name)}.items():
        found = file_server.table(f"FROM {table}")
        assert found.column_names == expected.column_names
        assert in_order(found) == in_order(expected), table


@pytest.mark.parametrize("name", WITH_DELETED_ROWS)
def test_no_shortcut_sees_a_deleted_row(file_server, lake, name):
    check_queries(file_server, f"'{lake / name}'", latest(lake, name), QUERIES)


@pytest.mark.parametrize("name", ["vectors", "puffin"])
def test_vectors_are_counted_without_being_read(file_server, lake, name):
    assert counter(file_server, "files", f"SELECT count(*) FROM '{lake / name}'") == 0


def test_filters_on_changed_columns(file_server, lake):
    for name, conditions in {
        "widened": ["i = 99", "f >= 9.8e0 AND f < 10", "d > 98.5", "day = TIMESTAMP '2026-01-02 00:00:00'"],
        "by_id": ["name IS NULL", "region = 7", "s.b IS NULL", "s.a > 5"],
        "by_name": ["name IS NOT NULL", "region < 2", "s.b = 'b1'"],
        "equal": ["title = 'n2'", "id = 2"],
        "defaults": ["country = 'NO'", "n <> 7", "day IS NULL"],
    }.items():
        queries = [f"SELECT count(*) FROM {{t}} WHERE {condition}" for condition in conditions]
        check_queries(file_server, f"'{lake / name}'", latest(lake, name), queries)


def test_time_travel_goes_by_the_times_in_the_commits(file_server, lake):
    table = f"'{lake / 'vectors'}'"
    history = file_server.rows(f"SELECT committed_at, operation FROM table_history({table})")
    assert [operation for _, operation in history[1:]] == ["DELETE", "UPDATE", "DELETE"]
    count = file_server.rows(f"SELECT count(*) FROM {table} FOR TIMESTAMP AS OF ?", [history[1][0]])
    assert count == [(readings(lake, "vectors")["1"].num_rows,)]


def test_from_a_bucket_on_workers(s3, lake):
    folder = Folder(s3)
    for name in TABLES:
        folder.put({f"{name}/{path}": data for path, data in files_of(lake / name).items()})
    tables = {f"t_{name}": f"{folder.url}/{name}" for name in TABLES}
    with cluster(workers=2, tables=tables, variables=s3.variables) as processes:
        for name in TABLES:
            rows = on_workers(processes, f"SELECT * FROM t_{name}")
            assert sorted(rows, key=lambda row: repr(row[:3])) == in_order(latest(lake, name)), name
