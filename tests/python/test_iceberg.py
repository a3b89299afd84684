"""Iceberg tables that `pyiceberg` writes, compared with its own reading."""

import datetime as dt
import gzip
import json
import random
import shutil
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_manager import Error
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.transforms import parse_transform
from pyiceberg.types import LongType, StringType

from folders import Folder
from harness.server import Server, rows_of
from table_formats import COLUMNS, check_conditions, conditions, counter, files_of, literal, sample

FAILURES = (Error, OSError, pa.ArrowException)


@pytest.fixture
def create(tmp_path):
    catalog = SqlCatalog("test", uri="sqlite:///:memory:", warehouse=tmp_path.as_uri())
    catalog.create_namespace("lake")

    def create(schema=None, **properties):
        return catalog.create_table("lake.t", schema or sample([]).schema, properties=properties)

    yield create
    catalog.close()


def path_of(url):
    return Path(url.removeprefix("file://"))


def name_of(table):
    return f"'{path_of(table.location())}'"


def append(table, commits, rows=20):
    for first in range(0, commits * rows, rows):
        table.append(sample(range(first, first + rows)))


def partition_by(table, column, transform):
    with table.update_spec() as spec:
        spec.add_field(column, parse_transform(transform))


@pytest.mark.parametrize(("version", "codec"), [("1", "gzip"), ("2", "zstd"), ("2", "snappy")])
def test_statistics_never_lose_a_row(file_server, create, version, codec):
    table = create(**{"format-version": version, "write.avro.compression-codec": codec})
    assert file_server.rows(f"FROM {name_of(table)}") == []
    append(table, 12)
    table.delete("id > 100 and id < 125")
    wanted = conditions(list(COLUMNS), range(240), 80, seed=codec)
    check_conditions(file_server, name_of(table), table.scan().to_arrow(), wanted)


TRANSFORMS = {
    "identity": ["i", "x", "d", "s", "day", "ts", "tz", "flag"],
    "bucket[5]": ["id", "i", "d", "wide", "s", "day", "ts", "tz"],
    "truncate[4]": ["i", "d", "s"],
    "year": ["day", "tz"],
    "month": ["day", "ts"],
    "day": ["day", "ts"],
    "hour": ["ts"],
}


@pytest.mark.parametrize(
    ("transform", "column"), [(name, it) for name, columns in TRANSFORMS.items() for it in columns]
)
def test_partitions_alone_prune_and_never_lose_a_row(file_server, create, transform, column):
    table = create(**{"write.metadata.metrics.default": "none"})
    partition_by(table, column, transform)
    numbers = range(20, 240, 5)
    for half in numbers[:22], numbers[22:]:
        table.append(sample(half))
    check_conditions(file_server, name_of(table), sample(numbers), conditions([column], numbers, 20))
    every = f"SELECT s, id FROM {name_of(table)}"
    lookup = f"{every} WHERE {column} = {literal(column, 230)}"
    assert 0 < counter(file_server, "files", lookup) < counter(file_server, "files", every)


def test_schemas_and_partitions_evolve(file_server, create):
    rows = pa.table({"id": pa.array([1, 2], pa.int32()), "a": ["a1", "a2"], "b": ["b1", "b2"], "c": ["c1", "c2"]})
    rows = rows.append_column("s", pa.array([[{"x": "x1", "y": "y1"}], []]))
    table = create(rows.schema)
    partition_by(table, "id", "identity")
    table.append(rows)
    first = table.current_snapshot().snapshot_id
    with table.update_schema() as schema:
        schema.rename_column("a", "t").rename_column("b", "a").delete_column("c").update_column("id", LongType())
        schema.delete_column("s.element.y")
    with table.update_schema() as schema:
        schema.rename_column("t", "b").add_column("c", StringType()).add_column(("s", "y"), StringType())
    with table.update_spec() as spec:
        spec.remove_field("id").add_identity("a")
    row = {"id": 1 << 40, "b": "new b", "a": "new a", "s": [{"x": "x", "y": "y"}], "c": "new c"}
    table.append(pa.Table.from_pylist([row], table.schema().as_arrow()))
    old = [(1, "a1", "b1", [{"x": "x1", "y": None}], None), (2, "a2", "b2", [], None)]
    assert file_server.rows(f"FROM {name_of(table)} ORDER BY id") == [*old, tuple(row.values())]
    assert file_server.rows(f"SELECT id FROM {name_of(table)} WHERE a = 'b2' OR id = 1 ORDER BY 1") == [(1,), (2,)]
    assert file_server.rows(f"FROM {name_of(table)} FOR VERSION AS OF {first} ORDER BY id") == rows_of(rows)


def test_other_types(file_server, create):
    values = {
        "u": pa.array([uuid.UUID(int=5).bytes], pa.uuid()),
        "f": pa.array([b"abc"], pa.binary(3)),
        "b": [b"\0\xff"],
        "t": [dt.time(1, 2, 3, 4)],
        "m": pa.array([[("k", [1])]], pa.map_(pa.string(), pa.list_(pa.int64()))),
    }
    table = create(pa.table(values).schema)
    partition_by(table, "f", "identity")
    table.append(pa.table(values))
    expected = [(uuid.UUID(int=5).bytes, b"abc", b"\0\xff", dt.time(1, 2, 3, 4), [("k", [1])])]
    assert file_server.rows(f"SELECT * FROM {name_of(table)} WHERE t = TIME '01:02:03.000004'") == expected


def test_files_without_ids_are_read_by_the_name_mapping(file_server, create):
    rows = pa.table({"id": [1], "a": ["old"], "s": [{"x": 5}]})
    table = create(rows.schema)
    path = path_of(table.location()) / "imported.parquet"
    pq.write_table(rows, path)
    table.add_files([path.as_uri()])
    with table.update_schema() as schema:
        schema.rename_column("id", "key").rename_column("s.x", "y")
    assert file_server.rows(f"SELECT key, a, s, s.y FROM {name_of(table)}") == [(1, "old", {"y": 5}, 5)]
    table.transaction().remove_properties("schema.name-mapping.default").commit_transaction()
    with pytest.raises(FAILURES, match="imported.parquet: it uses no field ids, in a table without a name mapping"):
        file_server.rows(f"FROM {name_of(table)}")


def test_time_travel_and_history(file_server, create):
    table = create()
    append(table, 3)
    first, second, third = table.snapshots()
    table.manage_snapshots().create_tag(first.snapshot_id, "audited").commit()
    moment = dt.datetime.fromtimestamp(0, dt.UTC) + dt.timedelta(milliseconds=third.timestamp_ms - 1)
    for clause, rows in {
        f"FOR VERSION AS OF {second.snapshot_id}": 40,
        "FOR VERSION AS OF 'audited'": 20,
        "FOR VERSION AS OF 'main'": 60,
        f"FOR TIMESTAMP AS OF '{moment}'": 40,
    }.items():
        assert file_server.rows(f"SELECT count(id) FROM {name_of(table)} {clause}") == [(rows,)], clause
    history = file_server.rows(f"SELECT version, operation FROM table_history({name_of(table)})")
    assert history == [(snapshot.snapshot_id, "append") for snapshot in table.snapshots()]
    for clause, message in {"5": "it has no snapshot 5", "'draft'": "it has no branch or tag 'draft'"}.items():
        with pytest.raises(FAILURES, match=message):
            file_server.rows(f"FROM {name_of(table)} FOR VERSION AS OF {clause}")


def test_the_metadata_file_is_named_hinted_at_or_the_latest(file_server, create):
    table = create()
    append(table, 1)
    older = path_of(table.metadata_location)
    append(table, 2)
    latest, count = path_of(table.metadata_location), f"SELECT count(*) FROM read_iceberg({name_of(table)})"
    with Server(tables={"t": older}) as server:
        assert server.rows("SELECT count(s) FROM t") == file_server.rows(f"SELECT count(s) FROM '{older}'") == [(19,)]
    assert file_server.rows(count) == [(60,)]
    rival = shutil.copy(older, latest.with_name(latest.name[:6] + "rival.metadata.json"))
    with pytest.raises(FAILURES, match="could be its latest Iceberg metadata"):
        file_server.rows(count)
    rival.rename(latest.with_name("v7.metadata.json"))
    latest.with_name("version-hint.text").write_text("7\n")
    assert file_server.rows(count) == [(20,)]
    latest.with_name("v8.gz.metadata.json").write_bytes(gzip.compress(latest.read_bytes()))
    assert file_server.rows(count) == [(60,)]


def test_in_a_bucket_only_what_is_needed_is_fetched(s3, create):
    table = create()
    partition_by(table, "tz", "month")
    append(table, 10, rows=30)
    folder = Folder(s3)
    folder.put({f"t/{name}": data for name, data in files_of(path_of(table.location())).items()})
    shutil.rmtree(path_of(table.location()))
    with folder.serve(t="t") as server:
        assert server.rows("DESCRIBE t")[0][0] == "id"
        # The hint that is not there, the two manifests that have that month, and one data file.
        assert counter(server, "get_requests", f"SELECT id FROM t WHERE tz = {literal('tz', 110)}") == 4
        assert counter(server, "files", "SELECT count(*) FROM t") == 0
        assert server.rows("SELECT * FROM t ORDER BY id") == rows_of(sample(range(300)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format-version": 2', '"format-version": 4', "version 4 of Iceberg's format"),
        ('"type": "boolean"', '"type": "geometry"', "column 'flag': it uses the type 'geometry'"),
        ('"manifest-list": "', '"key-id": "k", "manifest-list": "', "it uses encryption"),
        ('"manifest-list": "file://', '"manifest-list": "file:///elsewhere', "names a file elsewhere"),
        ('.avro"', '.gone"', "gone is missing"),
        ('"schemas": [', '"schemas": ', "not readable Iceberg metadata"),
    ],
)
def test_what_cannot_be_read_is_named(file_server, create, old, new, message):
    table = create()
    append(table, 1)
    path = path_of(table.metadata_location)
    path.write_text(json.dumps(json.loads(path.read_text())).replace(old, new))
    with pytest.raises(FAILURES, match=message):
        file_server.rows(f"FROM {name_of(table)}")


@pytest.mark.parametrize("pattern", ["snap-*.avro", "*-m0.avro"])
def test_a_damaged_manifest_is_never_an_internal_error(file_server, create, tmp_path, pattern):
    table = create(**{"write.avro.compression-codec": "null"})
    partition_by(table, "ts", "month")
    append(table, 1)
    draw, failures = random.Random(0), []
    for attempt in range(100):
        copy = shutil.copytree(path_of(table.location()), tmp_path / str(attempt))
        (path,) = (copy / "metadata").glob(pattern)
        data = bytearray(path.read_bytes())
        for _ in range(3):
            data[draw.randrange(data.index(data[-16:]) if attempt % 4 else 0, len(data))] = draw.randrange(256)
        path.write_bytes(data)
        try:
            file_server.rows(f"SELECT max(id) FROM '{copy}' WHERE ts > TIMESTAMP '1969-01-01 00:00:00'")
        except FAILURES as error:
            failures.append(str(error))
    assert len(failures) > 20
    assert [failure for failure in failures if "INTERNAL" in failure] == []
