"""Delta tables that `deltalake` writes, compared with its own reading."""

import datetime as dt
import json
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_manager import Error
from deltalake import DeltaTable, write_deltalake

from conftest import on_workers, run
from folders import Folder
from harness import long_logs
from harness.cluster import cluster
from harness.server import Server, rows_of
from table_formats import COLUMNS, check_conditions, conditions, counter, files_of, sample

FAILURES = (Error, OSError, pa.ArrowException)


def write(path, commits=6, rows=40, **options):
    for first in range(0, commits * rows, rows):
        write_deltalake(path, sample(range(first, first + rows)), mode="append", **options)
    return DeltaTable(path)


def commit_file(path, version):
    return path / "_delta_log" / f"{version:020}.json"


def commit(path, version, *actions):
    commit_file(path, version).write_text("".join(json.dumps(action) + "\n" for action in actions))


def action_in(path, version, kind):
    actions = map(json.loads, commit_file(path, version).read_text().splitlines())
    return next(action[kind] for action in actions if kind in action)


def test_statistics_never_lose_a_row(file_server, tmp_path):
    table = write(tmp_path, commits=12, rows=20)
    table.create_checkpoint()
    table.delete("id % 9 = 0 AND id > 100")
    table.update({"i": "i + 1"}, predicate="id < 10")
    wanted = conditions(list(COLUMNS), range(240), 250)
    check_conditions(file_server, f"'{tmp_path}'", table.to_pyarrow_table(), wanted)


@pytest.mark.parametrize("column", ["i", "x", "r", "s", "day", "ts", "tz", "flag", "wide"])
def test_partition_values_of_every_type(file_server, tmp_path, column):
    write(tmp_path, commits=1, partition_by=[column])
    check_conditions(file_server, f"'{tmp_path}'", sample(range(40)), conditions([column], range(40), 15))


def test_nested_values_and_added_columns(file_server, tmp_path):
    pairs = pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int64()))
    rows = pa.table({"id": [1, 2], "s": [{"a": 1, "l": ["x", None]}, None], "m": pairs, "b": [b"\0\xff", None]})
    write_deltalake(tmp_path, rows)
    more = pa.table({"id": [3], "s": [{"a": 2, "c": "new"}], "n": [1.5]})
    write_deltalake(tmp_path, more, mode="append", schema_mode="merge")
    expected = DeltaTable(tmp_path).to_pyarrow_table().sort_by("id")
    assert file_server.table(f"FROM read_delta('{tmp_path}') ORDER BY id").to_pylist() == expected.to_pylist()
    assert file_server.rows(f"SELECT s.c, s.a FROM '{tmp_path}' ORDER BY id") == [(None, 1), (None, None), ("new", 2)]


def test_files_are_pruned_and_counted_without_their_footers(file_server, tmp_path):
    write(tmp_path, partition_by=["flag"])
    table = f"'{tmp_path}'"
    assert counter(file_server, "files", f"SELECT s FROM {table} WHERE id = 41") == 1
    assert counter(file_server, "files", f"SELECT s FROM {table} WHERE flag IS NULL AND id < 40") == 1
    expected = file_server.rows(f"SELECT flag, count(id + 0) FROM {table} GROUP BY 1 ORDER BY 1")
    for path in tmp_path.glob("flag=*/*.parquet"):
        path.unlink()
    assert file_server.rows(f"SELECT count(*) FROM {table}") == [(240,)]
    assert file_server.rows(f"SELECT flag, count(*) FROM {table} GROUP BY 1 ORDER BY 1") == expected


def test_time_travel_and_history(file_server, tmp_path):
    write(tmp_path, commits=3).delete("id < 100")
    for version in range(4):
        moment = dt.datetime(2026, 1, 1 + version, tzinfo=dt.UTC).timestamp()
        os.utime(commit_file(tmp_path, version), (moment, moment))
    with file_server.connect() as connection, connection.cursor() as cursor:
        run(cursor, f"CREATE TEMP EXTERNAL TABLE t STORED AS DELTA LOCATION '{tmp_path}'")
        run(cursor, "CREATE TEMP VIEW v AS SELECT * FROM t FOR VERSION AS OF 1")
        for table, rows in {
            "t": 20,
            "t FOR VERSION AS OF 0": 40,
            "t VERSION AS OF 2 AS old WHERE old.id >= 0": 120,
            "v": 80,
            f"read_delta('{tmp_path}') FOR VERSION AS OF 1": 80,
            f"'{tmp_path}' FOR TIMESTAMP AS OF '2026-01-02 23:59:59'": 80,
            "t FOR TIMESTAMP AS OF TIMESTAMP '2026-01-03 00:00:00'": 120,
            "t FOR TIMESTAMP AS OF '2026-01-03T00:30:00+01:00'": 80,
            "t FOR VERSION AS OF 2 LEFT JOIN t AS now USING (id) WHERE now.id IS NULL AND t.id >= 0": 100,
        }.items():
            assert run(cursor, f"SELECT count(*) FROM {table}") == [(rows,)], table
        assert run(cursor, "SELECT count(*) FROM t FOR VERSION AS OF ?", [1]) == [(80,)]
        history = run(cursor, "SELECT version, extract(day FROM committed_at), operation FROM table_history(t)")
        assert history == [(0, 1, "WRITE"), (1, 2, "WRITE"), (2, 3, "WRITE"), (3, 4, "DELETE")]
        for table, message in {
            "t FOR VERSION AS OF 4": "it has no version 4; its latest is 3",
            "t FOR VERSION AS OF 'main'": "version is a number",
            "t FOR TIMESTAMP AS OF '2025-01-01'": "no version at that time; its history starts at 2026-01-01",
            "t FOR TIMESTAMP AS OF 'noon'": "'noon' is no timestamp",
            "v FOR VERSION AS OF 0": "'v' is no Delta Lake or Iceberg table",
            "range(3) FOR VERSION AS OF 0": "has no versions",
            f"read_iceberg('{tmp_path}')": "there is no Iceberg table at",
            f"read_parquet('{tmp_path}')": "would return deleted rows",
        }.items():
            with pytest.raises(FAILURES, match=message):
                run(cursor, f"SELECT count(*) FROM {table}")


def test_a_log_that_has_been_cleaned_up(file_server, tmp_path):
    write(tmp_path, commits=3).create_checkpoint()
    write_deltalake(tmp_path, sample([500]), mode="append")
    for version in range(3):
        commit_file(tmp_path, version).unlink()
    assert file_server.rows(f"SELECT count(s) FROM '{tmp_path}' VERSION AS OF 2") == [(115,)]
    with pytest.raises(FAILURES, match="version 1 has been cleaned up; the earliest that is left is 2"):
        file_server.rows(f"FROM '{tmp_path}' VERSION AS OF 1")
    (tmp_path / "_delta_log" / "_last_checkpoint").write_text('{"vers')
    assert file_server.rows(f"SELECT max(id) FROM '{tmp_path}'") == [(500,)]


def test_a_commit_changes_only_later_queries(file_server, tmp_path):
    for _ in range(20):
        write_deltalake(tmp_path, pa.table({"n": range(50_000)}), mode="append")
    with file_server.connect() as connection, connection.cursor() as cursor:
        batches = cursor.execute(f"FROM '{tmp_path}'").fetch_record_batch()
        first = batches.read_next_batch()
        write_deltalake(tmp_path, pa.table({"n": [7]}), mode="overwrite")
        assert first.num_rows + batches.read_all().num_rows == 1_000_000
    assert file_server.rows(f"FROM '{tmp_path}'") == [(7,)]


def test_a_table_that_takes_the_place_of_another(file_server, tmp_path):
    path = tmp_path / "t"
    for value in [1, 2]:
        write_deltalake(path, pa.table({"n": [value]}))
        assert file_server.rows(f"FROM '{path}'") == file_server.rows(f"FROM '{path}' VERSION AS OF 0") == [(value,)]
        shutil.rmtree(path)
    path.mkdir()
    pq.write_table(pa.table({"n": [3]}), path / "a.parquet")
    assert file_server.rows(f"FROM '{path}'") == [(3,)]


@pytest.mark.parametrize("store", ["s3", "gcs", "azure"])
def test_in_a_bucket_a_query_reads_only_the_new_log(request, tmp_path, store):
    folder = Folder(request.getfixturevalue(store))
    write(tmp_path, commits=20, rows=5, partition_by=["s"])
    folder.put({f"t/{name}": data for name, data in files_of(tmp_path).items()})
    with folder.serve(t="t") as server:
        assert server.rows("SELECT * FROM t ORDER BY id") == rows_of(sample(range(100)))
        assert counter(server, "list_requests", "SELECT count(*) FROM t") == 0
        known = files_of(tmp_path)
        write_deltalake(tmp_path, sample([500]), mode="append")
        folder.put({f"t/{name}": data for name, data in files_of(tmp_path).items() if name not in known})
        assert counter(server, "get_requests", "SELECT count(*) FROM t") == 3
        assert server.rows("SELECT count(*), max(id) FROM t") == [(101, 500)]


@pytest.mark.parametrize("is_joined_first", [False, True])
def test_later_commits_apply_to_a_large_checkpoint(file_server, tmp_path, is_joined_first):
    """Its files are counted by their statistics, and none exists."""
    table, files, rows = tmp_path / "t", 30_000, long_logs.ROWS_PER_FILE
    long_logs.write_delta_checkpoint(table, files)
    pq.write_table(pa.table({"one": [1]}), tmp_path / "one.parquet")
    gone, again, back = (long_logs.add_action(file) for file in (5, 6, 7))
    again["add"]["stats"] = json.dumps({"numRecords": 1})
    commit(table, 2, {"remove": gone["add"]}, {"remove": back["add"]}, again)
    commit(table, 3, back, long_logs.add_action(files))
    count = f"SELECT count(*) FROM '{table}'"
    if is_joined_first:
        file_server.rows(f"EXPLAIN {count}, '{tmp_path}/one.parquet'")
    assert file_server.rows(count) == [((files - 1) * rows + 1,)]
    assert file_server.rows(f"{count} FOR VERSION AS OF 1") == [(files * rows,)]
    commit(table, 4, {"remove": long_logs.add_action(8)["add"]})
    long_logs.commit_file(table, 1).with_suffix(".checkpoint.parquet").unlink()
    assert file_server.rows(count) == [((files - 2) * rows + 1,)]


def test_on_workers(tmp_path):
    write(tmp_path, partition_by=["flag"]).delete("id % 2 = 0")
    with cluster(workers=2, tables={"t": tmp_path}) as processes:
        expected = rows_of(sample(range(1, 240, 2)))
        assert on_workers(processes, "SELECT * FROM t ORDER BY id") == expected


def with_protocol(path, **protocol):
    commit(path, 1, {"protocol": {"minWriterVersion": 7, **protocol}})


def with_column(path, kind):
    metadata = action_in(path, 0, "metaData")
    schema = {"type": "struct", "fields": [{"name": "v", "type": kind, "nullable": True, "metadata": {}}]}
    commit(path, 1, {"metaData": metadata | {"schemaString": json.dumps(schema)}})


def with_file(path, /, **changes):
    commit(path, 1, {"add": action_in(path, 0, "add") | changes})


def vector(kind, text):
    return {"storageType": kind, "pathOrInlineDv": text, "sizeInBytes": 4, "cardinality": 1, "offset": 1}


PROBLEMS = {
    "the Delta Lake feature 'catalogManaged'": lambda path: with_protocol(
        path, minReaderVersion=3, readerFeatures=["catalogManaged"]
    ),
    "version 4 of Delta Lake's protocol": lambda path: with_protocol(path, minReaderVersion=4),
    "column 'v': it uses the type 'variant'": lambda path: with_column(path, "variant"),
    "log lacks _delta_log/0+1.json": lambda path: commit(path, 2, {"commitInfo": {}}),
    "0+1.json: not a readable part of a Delta Lake log": lambda path: commit_file(path, 1).write_text('{"add": {"pa'),
    "holds '..'": lambda path: with_file(path, path="%2E%2E/a.parquet"),
    "names a file elsewhere: /elsewhere/a.parquet is outside": lambda path: with_file(
        path, path="file:///elsewhere/a.parquet"
    ),
    "names a file elsewhere: s3://other/a.bin is outside": lambda path: with_file(
        path, deletionVector=vector("p", "s3://other/a.bin")
    ),
    "deletion_vector_.*bin is missing": lambda path: with_file(path, deletionVector=vector("u", "0" * 20)),
    "a deletion vector is malformed": lambda path: with_file(path, deletionVector=vector("i", "00000")),
}


@pytest.mark.parametrize("message", PROBLEMS)
def test_what_cannot_be_read_is_named(file_server, tmp_path, message):
    write(tmp_path, commits=1)
    PROBLEMS[message](tmp_path)
    with pytest.raises(FAILURES, match=message):
        file_server.rows(f"FROM '{tmp_path}'")


def test_a_log_reaches_other_folders_only_within_the_allowed_roots(tmp_path):
    source, clone = tmp_path / "source", tmp_path / "clone"
    write(source, commits=1)
    shutil.copytree(source / "_delta_log", clone / "_delta_log")
    name = action_in(clone, 0, "add")["path"]
    commit(
        clone, 1, {"remove": {"path": name}}, {"add": action_in(clone, 0, "add") | {"path": (source / name).as_uri()}}
    )
    with Server(tables={"t": clone}) as server, pytest.raises(FAILURES, match="is outside"):
        server.rows("SELECT max(id) FROM t")
    with Server(f"--allow={source}", tables={"t": clone}) as server:
        assert server.rows("SELECT max(id) FROM t") == server.rows(f"SELECT max(id) FROM '{clone}'") == [(39,)]
