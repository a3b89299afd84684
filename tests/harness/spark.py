"""Writes Delta and Iceberg tables with Spark, and records what Spark reads in them: python -m harness.spark FOLDER

Each table is in FOLDER/NAME, and its rows at each version are in FOLDER/expected/NAME/VERSION.parquet. With names
after FOLDER, it writes no table, and only records the Delta tables of those names.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from harness.install import SPARK_JARS

ROWS = """
    SELECT id, CAST(id % 3 AS INT) AS part, concat('name ', id % 50) AS name, CAST(id AS FLOAT) / 3 AS ratio,
        timestamp_micros(1767225600000000 + id * 600000123) AS ts, named_struct('a', id, 'b', concat('b', id)) AS s
    FROM range({}, {}, 1, 1)"""
NARROW = """
    SELECT CAST(id AS INT) AS i, CAST(id / 10 AS FLOAT) AS f, CAST(id AS DECIMAL(5, 1)) AS d,
        date_add(DATE '2026-01-01', CAST(id AS INT)) AS day, array(named_struct('n', CAST(id AS INT))) AS items
    FROM range(0, 100, 1, 1)"""
# In a script, this stands where Spark's reading is recorded.
READ = "read"


def mapped(mode: str) -> list[str]:
    """A dropped column's name is used again, and two others swap theirs."""
    return [
        f"CREATE TABLE {{t}} USING delta PARTITIONED BY (part) TBLPROPERTIES ('delta.columnMapping.mode' = '{mode}') "
        f"AS {ROWS.format(0, 30)}",
        "ALTER TABLE {t} DROP COLUMNS (name, s.b)",
        "ALTER TABLE {t} ADD COLUMNS (name STRING, s.b STRING)",
        "ALTER TABLE {t} RENAME COLUMN part TO region",
        "INSERT INTO {t} SELECT 100, 7, 0.5, NULL, named_struct('a', 1, 'b', 'new'), 'new'",
        READ,
    ]


DELTA = {
    "vectors": [
        "CREATE TABLE {t} USING delta PARTITIONED BY (part) TBLPROPERTIES ('delta.enableDeletionVectors' = true, "
        "'delta.checkpointPolicy' = 'v2', 'delta.checkpointInterval' = 2, 'delta.enableInCommitTimestamps' = true) "
        f"AS {ROWS.format(0, 30_000)}",
        "DELETE FROM {t} WHERE id % 7 = 0 OR id BETWEEN 9000 AND 21000",
        READ,
        "UPDATE {t} SET name = 'changed' WHERE id % 1000 = 1",
        "DELETE FROM {t} WHERE id > 29990",
        READ,
    ],
    "parts": [
        "SET spark.databricks.delta.checkpoint.partSize = 2",
        "CREATE TABLE {t} USING delta PARTITIONED BY (part) TBLPROPERTIES ('delta.checkpointInterval' = 1) "
        f"AS {ROWS.format(0, 30)}",
        f"INSERT INTO {{t}} {ROWS.format(30, 60)}",
        READ,
        "RESET spark.databricks.delta.checkpoint.partSize",
    ],
    "first_vectors": [
        f"CREATE TABLE {{t}} USING delta TBLPROPERTIES ('delta.enableDeletionVectors' = true) AS {ROWS.format(0, 30)}",
        "DELETE FROM {t} WHERE id % 7 = 0",
        READ,
    ],
    "by_name": mapped("name"),
    "by_id": mapped("id"),
    "widened": [
        f"CREATE TABLE {{t}} USING delta TBLPROPERTIES ('delta.enableTypeWidening' = true, "
        f"'delta.feature.timestampNtz' = 'supported') AS {NARROW}",
        "ALTER TABLE {t} ALTER COLUMN i TYPE DECIMAL(12, 2), f TYPE DOUBLE, d TYPE DECIMAL(20, 3), "
        "day TYPE TIMESTAMP_NTZ, items.element.n TYPE BIGINT",
        READ,
    ],
}


def with_deletes(version: int) -> list[str]:
    modes = ", ".join(f"'write.{kind}.mode' = 'merge-on-read'" for kind in ("delete", "update"))
    return [
        f"CREATE TABLE {{t}} USING iceberg PARTITIONED BY (part) TBLPROPERTIES ('format-version' = {version}, {modes}, "
        f"'write.parquet.row-group-size-bytes' = 40000) AS {ROWS.format(0, 30_000)}",
        "DELETE FROM {t} WHERE id % 7 = 0 OR id BETWEEN 9000 AND 21000",
        READ,
        "ALTER TABLE {t} ADD PARTITION FIELD months(ts)",
        "ALTER TABLE {t} DROP PARTITION FIELD part",
        "ALTER TABLE {t} SET TBLPROPERTIES ('write.delete.granularity' = 'partition')",
        "UPDATE {t} SET name = 'changed' WHERE id % 1000 = 1",
        "DELETE FROM {t} WHERE id % 11 = 1",
        READ,
    ]


ICEBERG = {"positions": with_deletes(2), "puffin": with_deletes(3)}


def start(folder: Path) -> Any:
    from pyspark.sql import SparkSession

    jars = [Path(os.environ["CACHE"]) / jar for jar in SPARK_JARS.values()]
    extensions = [
        "io.delta.sql.DeltaSparkSessionExtension",
        "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    ]
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraClassPath": os.pathsep.join(map(str, jars)),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.ui.enabled": "false",
        "spark.sql.extensions": ",".join(extensions),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.warehouse.dir": str(folder),
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.catalog.iceberg": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.iceberg.type": "hadoop",
        "spark.sql.catalog.iceberg.cache-enabled": "false",
        # It keeps a file's equality deletes in the types that the columns had, so they miss after a widening.
        "spark.sql.iceberg.executor-cache.enabled": "false",
        "spark.sql.catalog.iceberg.warehouse": str(folder),
    }
    return SparkSession.builder.master("local[2]").config(map=dict(settings)).getOrCreate()


class Writer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.spark = start(folder)
        self.iceberg = self.spark._jvm.org.apache.iceberg

    def run(self, table: str, script: Sequence[str]) -> None:
        for sql in script:
            if sql == READ:
                self.record(table)
            else:
                self.spark.sql(sql.replace("{t}", table))

    def record(self, table: str) -> None:
        name = table.removeprefix("iceberg.")
        if name == table:
            version = max(int(commit.stem) for commit in (self.folder / name).glob("_delta_log/" + "?" * 20 + ".json"))
        else:
            version = self.load(name).currentSnapshot().snapshotId()
        self.record_as(name, version, self.spark.table(table))

    def record_as(self, name: str, version: int | str, rows: Any) -> None:
        path = self.folder / "expected" / name / f"{version}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(rows.toArrow(), path)

    def load(self, name: str) -> Any:
        return self.iceberg.spark.Spark3Util.loadIcebergTable(self.spark._jsparkSession, f"iceberg.{name}")

    def array(self, kind: Any, items: Sequence[Any]) -> Any:
        array = self.spark.sparkContext._gateway.new_array(kind, len(items))
        for position, item in enumerate(items):
            array[position] = item
        return array

    def delete_equal(self, name: str, columns: Sequence[str], rows: Sequence[Sequence[Any]], part: int | None) -> None:
        """Spark's SQL writes no equality deletes, so this calls Iceberg's library as Flink does."""
        jvm, iceberg, table = self.spark._jvm, self.iceberg, self.load(name)
        schema = table.schema().select(list(columns))
        ids = self.array(jvm.int, [field.fieldId() for field in schema.columns()])
        partition = None
        if part is not None:
            partition = iceberg.data.GenericRecord.create(table.spec().partitionType())
            partition.set(0, part)
        path = self.folder / name / "data" / f"equal-{table.currentSnapshot().snapshotId()}.parquet"
        output = iceberg.encryption.EncryptedFiles.plainAsEncryptedOutput(table.io().newOutputFile(str(path)))
        builder = iceberg.data.GenericFileWriterFactory.Builder(table)
        factory = builder.equalityFieldIds(ids).equalityDeleteRowSchema(schema).build()
        writer = factory.newEqualityDeleteWriter(output, table.spec(), partition)
        for row in rows:
            record = iceberg.data.GenericRecord.create(schema)
            for position, value in enumerate(row):
                record.set(position, value)
            writer.write(record)
        writer.close()
        table.newRowDelta().addDeletes(writer.toDeleteFile()).commit()

    def write_equality_deletes(self) -> None:
        rows = "SELECT CAST(id AS INT) AS id, CAST(id % 3 AS INT) AS part, nullif(concat('n', id % 5), 'n0') AS name"
        table, insert = "iceberg.equal", f"INSERT INTO {{t}} {rows} FROM range(60)"
        self.run(table, [f"CREATE TABLE {{t}} USING iceberg PARTITIONED BY (part) AS {rows} FROM range(60)"])
        self.delete_equal("equal", ["name"], [["n1"], [None]], part=1)
        self.run(table, [READ, insert, "ALTER TABLE {t} DROP PARTITION FIELD part"])
        self.delete_equal("equal", ["id", "name"], [[2, "n2"], [3, "other"], [5, None]], part=None)
        self.run(table, [READ, insert, "ALTER TABLE {t} ALTER COLUMN id TYPE BIGINT"])
        self.run(table, ["ALTER TABLE {t} RENAME COLUMN name TO title", "INSERT INTO {t} VALUES (2, 2, 'n2')", READ])

    def write_defaults(self) -> None:
        create = "CREATE TABLE {t} USING iceberg TBLPROPERTIES ('format-version' = 3) AS SELECT id FROM range(3)"
        self.run("iceberg.defaults", [create])
        types, literal = self.iceberg.types.Types, self.iceberg.expressions.Expressions.lit
        update = self.load("defaults").updateSchema()
        update.addColumn("country", types.StringType.get(), literal("NO"))
        update.addColumn("n", types.IntegerType.get(), literal(7))
        update.addColumn("day", types.DateType.get(), literal("2026-01-31"))
        update.commit()
        self.run("iceberg.defaults", ["INSERT INTO {t} VALUES (10, NULL, 8, NULL)", READ])


def main(folder: Path, names: Sequence[str]) -> None:
    writer = Writer(folder)
    for name in names:
        writer.record_as(name, "latest", writer.spark.read.format("delta").load(str(folder / name)))
    if names:
        return
    for name, script in DELTA.items():
        writer.run(name, script)
    for name, script in ICEBERG.items():
        writer.run(f"iceberg.{name}", script)
    writer.write_equality_deletes()
    writer.write_defaults()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
