"""Delta and Iceberg tables that Spark writes, compared with its own reading, and Spark's reading of Alula's writes."""

import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from conftest import on_workers
from folders import Folder
from harness import lake_peers, spark
from harness.cluster import cluster
from harness.server import rows_of
from table_formats import check_queries, counter, files_of
from writing import EVERY_TYPE, PARTITION_KEYS, by_deltalake, change, location, refused, warehouse_server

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


def test_spark_and_duckdb_read_what_alula_writes(lake, tmp_path):
    out = tmp_path / "out"
    external = {
        name: shutil.copytree(lake / name, out / name) for name in ("first_vectors", "by_name", "by_id", "parts")
    }
    with warehouse_server(tmp_path, tables=external) as server:
        with server.connect() as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("plain", EVERY_TYPE)
        change(server, f"CREATE TABLE parted PARTITIONED BY ({', '.join(PARTITION_KEYS)}) AS FROM plain")
        for name in ("plain", "parted"):
            # So many that the last version is read from a checkpoint.
            change(server, *[f"UPDATE {name} SET tiny = tiny + 1 WHERE flag"] * 11, f"ALTER TABLE {name} ADD n INT")
            shutil.copytree(location(server, name), out / name)
        for name in external:
            before = server.rows(f"SELECT id FROM {name}")
            change(server, f"DELETE FROM {name} WHERE id = 1", f"UPDATE {name} SET name = 'ours' WHERE id = 2")
            change(server, f"ALTER TABLE {name} ADD seen TIMESTAMP")
            if name != "first_vectors":
                change(server, f"OPTIMIZE {name}")
            change(server, *[f"INSERT INTO {name} (id, seen) VALUES (-1, '2026-01-31')"] * 10)
            change(server, f"VACUUM {name} RETAIN 0 HOURS")
            assert sorted(server.rows(f"SELECT id FROM {name}")) == [(-1,)] * 10 + sorted(set(before) - {(1,)})
        expected = {name: server.table(f"FROM {name}") for name in ["plain", "parted", *external]}
    subprocess.run([sys.executable, "-m", "harness.spark", out, *expected], cwd=tmp_path, check=True)
    with lake_peers.duckdb_on_delta({name: out / name for name in expected}, threads=2) as duckdb:
        for name, ours in expected.items():
            rows = sorted(rows_of(ours), key=repr)
            assert by_deltalake(out / name) == rows, name
            # DuckDB reads a renamed partition column as NULL, also before Alula has written to the table.
            for theirs in (latest(out, name), duckdb(f"SELECT COLUMNS(lambda c: c <> 'region') FROM {name}")):
                same = ours.select(theirs.column_names)
                assert len(same.columns) >= len(ours.columns) - ("region" in ours.column_names)
                assert sorted(rows_of(theirs.cast(same.schema)), key=repr) == sorted(rows_of(same), key=repr), name


@pytest.mark.parametrize(("name", "cause"), [("vectors", "'inCommitTimestamp'"), ("puffin", "Iceberg.*read-only")])
def test_what_alula_cannot_write_is_named(lake, tmp_path, name, cause):
    with warehouse_server(tmp_path, f"--allow-write={lake}", tables={"t": lake / name}) as server:
        refused(server, "DELETE FROM t WHERE id = 1", cause)
