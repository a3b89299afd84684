"""Writes TPC-DS's tables and queries into a folder. Runs in an environment of its own: see `tpcds.py`."""

import importlib.resources
import sys
from pathlib import Path

import duckdb


def main(folder: Path, scale: float) -> None:
    (extension,) = Path(str(importlib.resources.files("duckdb_extension_tpcds"))).rglob("tpcds.duckdb_extension")
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    connection.load_extension(str(extension))
    connection.execute("CALL dsdgen(sf = ?)", [scale])
    for (table,) in connection.sql("SHOW TABLES").fetchall():
        connection.table(table).write_parquet(str(folder / f"{table}.parquet"))
    for number, sql in connection.sql("FROM tpcds_queries()").fetchall():
        (folder / f"{number:02}.sql").write_text(sql)


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
