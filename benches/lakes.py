"""Writes the Delta and Iceberg tables that the benchmarks read."""

import datetime
import json
import os
import random
import shutil
import struct
import uuid
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import convert_to_deltalake, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import DateType, LongType, NestedField, StringType
from pyroaring import BitMap64

from harness.long_logs import commit_file, write_commit
from harness.slow_s3 import BUCKET

FIRST_DAY = datetime.date(2025, 1, 1)
FILES_PER_COMMIT = 50
ROWS_PER_FILE = 1000
DELETION_VECTOR_MAGIC = 1681511377


def generated_folder(name: str, write: Callable[[Path], None]) -> Path:
    """A folder that is written once. It is written in place, since Iceberg's metadata names it."""
    folder = Path(os.environ["BENCH_DATA"]).resolve() / name
    finished = folder.with_name(f"{folder.name}.finished")
    if not (folder.exists() and finished.exists()):
        finished.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        write(folder)
        finished.touch()
    return folder


def as_delta(file: Path) -> None:
    convert_to_deltalake(file.parent)


def as_iceberg(file: Path) -> None:
    catalog = SqlCatalog("bench", uri="sqlite:///:memory:", warehouse=file.parent.as_uri())
    catalog.create_namespace("lake")
    catalog.create_table("lake.t", pq.read_schema(file), location=file.parent.as_uri()).add_files([file.as_uri()])


def as_delta_with_deletes(file: Path) -> None:
    """A second commit deletes a scattered hundredth of the rows, by a deletion vector as Delta's protocol has it."""
    as_delta(file)
    rows = pq.read_metadata(file).num_rows
    deleted = BitMap64(random.Random(file.name).sample(range(rows), rows // 100))
    if not deleted:
        return
    bitmap = struct.pack("<I", DELETION_VECTOR_MAGIC) + deleted.serialize()
    stored = struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    file.with_name(f"deletion_vector_{uuid.UUID(int=0)}.bin").write_bytes(stored)
    # The UUID of zeros is twenty zeros in Z85.
    location = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1}
    vector = location | {"sizeInBytes": len(bitmap), "cardinality": len(deleted)}

    lines = commit_file(file.parent, 0).read_text().splitlines()
    first = {kind: action for line in lines for kind, action in json.loads(line).items()}
    statistics = json.dumps(json.loads(first["add"]["stats"]) | {"tightBounds": False})
    features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    actions = [
        {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features},
        {"metaData": first["metaData"] | {"configuration": {"delta.enableDeletionVectors": "true"}}},
        {"remove": {"path": first["add"]["path"], "dataChange": True}},
        {"add": first["add"] | {"stats": statistics, "deletionVector": vector}},
    ]
    write_commit(file.parent, 1, actions)


def converted(files: Mapping[str, Path], folder: Path, convert: Callable[[Path], None]) -> dict[str, Path]:
    """Each table links to the very same file, so only the metadata differs."""
    for name, file in files.items():
        link = folder / name / file.name
        link.parent.mkdir(parents=True)
        link.hardlink_to(file)
        convert(link)
    return {name: folder / name for name in files}


def daily_rows(commit: int) -> pa.Table:
    """The rows of one commit. They span 50 days, which makes 50 files, and start a day later than the last commit's."""
    days = [FIRST_DAY + datetime.timedelta(commit + day) for day in range(FILES_PER_COMMIT)]
    rows = FILES_PER_COMMIT * ROWS_PER_FILE
    numbers = pa.array(range(commit * rows, (commit + 1) * rows))
    return pa.table({"day": pa.array(days * ROWS_PER_FILE), "n": numbers, "text": numbers.cast(pa.string())})


def write_daily_delta(bucket: Path, commits: int) -> None:
    for commit in range(commits):
        write_deltalake(bucket / "delta", daily_rows(commit), mode="append", partition_by=["day"])


class BucketOnDisk(PyArrowFileIO):
    """Keeps the bucket's objects in a local folder, so that the metadata names S3 although no store is running."""

    @staticmethod
    def parse_location(location: str, properties: Mapping[str, str] | None = None) -> tuple[str, str, str]:
        assert properties
        return "file", "", location.replace(f"s3://{BUCKET}", properties["folder"])


def write_daily_iceberg(bucket: Path, commits: int) -> None:
    storage = {"py-io-impl": f"{__name__}.{BucketOnDisk.__name__}", "folder": str(bucket)}
    catalog = SqlCatalog("bench", uri="sqlite:///:memory:", warehouse=f"s3://{BUCKET}", **storage)
    catalog.create_namespace("lake")
    schema = Schema(
        NestedField(1, "day", DateType()), NestedField(2, "n", LongType()), NestedField(3, "text", StringType())
    )
    by_day = PartitionSpec(PartitionField(1, 1000, IdentityTransform(), "day"))
    table = catalog.create_table("lake.t", schema, f"s3://{BUCKET}/iceberg", by_day)
    for commit in range(commits):
        table.append(daily_rows(commit))
