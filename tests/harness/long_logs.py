"""Delta and Iceberg tables with much metadata, written far faster than their libraries would.

They have one column, `n`, which is never negative. Their data files do not exist, so they answer only the queries that
the metadata answers: `count(*)`, and those whose condition rules out every file.
"""

import json
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import manifest
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadataV2
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, NestedField

ROWS_PER_FILE = 1000
FILE_BYTES = 8000
ICEBERG_METADATA = "metadata/v1.metadata.json"

DELTA_SCHEMA = {"type": "struct", "fields": [{"name": "n", "type": "long", "nullable": True, "metadata": {}}]}
DELTA_DEFINITION: list[dict[str, Any]] = [
    {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}},
    {
        "metaData": {
            "id": str(uuid.UUID(int=1)),
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json.dumps(DELTA_SCHEMA),
            "partitionColumns": [],
            "configuration": {},
        }
    },
]
TEXT_MAP = pa.map_(pa.string(), pa.string())
CHECKPOINT_COLUMNS = {
    "protocol": {"minReaderVersion": pa.int32(), "minWriterVersion": pa.int32()},
    "metaData": {
        "id": pa.string(),
        "format": pa.struct({"provider": pa.string(), "options": TEXT_MAP}),
        "schemaString": pa.string(),
        "partitionColumns": pa.list_(pa.string()),
        "configuration": TEXT_MAP,
    },
    "add": {
        "path": pa.string(),
        "partitionValues": TEXT_MAP,
        "size": pa.int64(),
        "modificationTime": pa.int64(),
        "dataChange": pa.bool_(),
        "stats": pa.string(),
    },
}


def commit_file(table: Path, version: int) -> Path:
    return table / "_delta_log" / f"{version:020}.json"


def write_commit(table: Path, version: int, actions: Iterable[Mapping[str, Any]]) -> None:
    path = commit_file(table, version)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(action) + "\n" for action in actions))


def add_action(file: int) -> dict[str, Any]:
    bounds = {"minValues": {"n": file}, "maxValues": {"n": file + 1}, "nullCount": {"n": 0}}
    statistics = json.dumps({"numRecords": ROWS_PER_FILE} | bounds)
    # Writers' names are random, so a log is not in the order of its paths.
    path = f"part-{uuid.uuid5(uuid.NAMESPACE_OID, str(file))}.parquet"
    about = {"partitionValues": {}, "size": FILE_BYTES, "modificationTime": 0, "dataChange": True}
    return {"add": {"path": path, "stats": statistics} | about}


def write_delta_commits(table: Path, commits: int, files_each: int) -> None:
    """A log without a checkpoint."""
    write_commit(table, 0, DELTA_DEFINITION)
    for commit in range(commits):
        write_commit(table, commit + 1, map(add_action, range(commit * files_each, (commit + 1) * files_each)))


def write_delta_checkpoint(table: Path, files: int) -> None:
    """A log that has been cleaned up to one checkpoint, of one part."""
    write_commit(table, 1, [{"commitInfo": {}}])
    schema = pa.schema({name: pa.struct(fields) for name, fields in CHECKPOINT_COLUMNS.items()})
    actions = pa.Table.from_pylist([*DELTA_DEFINITION, *map(add_action, range(files))], schema)
    pq.write_table(actions, commit_file(table, 1).with_suffix(".checkpoint.parquet"))
    (table / "_delta_log/_last_checkpoint").write_text(json.dumps({"version": 1, "size": actions.num_rows}))


def manifest_entry(path: str, least: int) -> manifest.ManifestEntry:
    file = manifest.DataFile.from_args(
        content=manifest.DataFileContent.DATA,
        file_path=path,
        file_format=manifest.FileFormat.PARQUET,
        partition=Record(),
        record_count=ROWS_PER_FILE,
        file_size_in_bytes=FILE_BYTES,
        null_value_counts={1: 0},
        lower_bounds={1: least.to_bytes(8, "little")},
        upper_bounds={1: (least + 1).to_bytes(8, "little")},
    )
    return manifest.ManifestEntry.from_args(status=manifest.ManifestEntryStatus.ADDED, snapshot_id=1, data_file=file)


def write_iceberg_manifests(table: Path, manifests: int, files_each: int) -> None:
    """One snapshot. Its manifests are uncompressed copies of the first, in which the files' folder is replaced."""
    schema = Schema(NestedField(1, "n", LongType()))
    disk = PyArrowFileIO()
    first = table / "metadata/manifest-0.avro"
    output = disk.new_output(first.as_uri())
    with manifest.write_manifest(2, UNPARTITIONED_PARTITION_SPEC, schema, output, 1, "null") as writer:
        for file in range(files_each):
            writer.add(manifest_entry(f"{table.as_uri()}/data/batch-000000/part-{file}.parquet", file))
    template = first.read_bytes()

    manifest_list = (table / "metadata/list.avro").as_uri()
    with manifest.write_manifest_list(2, disk.new_output(manifest_list), 1, None, 1, "null") as list_writer:
        for number in range(manifests):
            path = first.with_stem(f"manifest-{number}")
            path.write_bytes(template.replace(b"/batch-000000/", f"/batch-{number:06}/".encode()))
            listed = writer.to_manifest_file()
            listed[0] = path.as_uri()
            list_writer.add_manifests([listed])

    snapshot = {"snapshot-id": 1, "sequence-number": 1, "timestamp-ms": 0, "summary": {"operation": "append"}}
    metadata = {
        "location": table.as_uri(),
        "schemas": [schema],
        "last-column-id": 1,
        "partition-specs": [UNPARTITIONED_PARTITION_SPEC],
        "last-partition-id": 999,
        "snapshots": [snapshot | {"manifest-list": manifest_list, "schema-id": 0}],
        "current-snapshot-id": 1,
        "last-sequence-number": 1,
    }
    (table / ICEBERG_METADATA).write_text(TableMetadataV2.model_validate(metadata).model_dump_json())
