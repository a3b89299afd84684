"""TPC-DS's files and queries, from DuckDB's extension, which PyPI has only for an older DuckDB than our peer."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

GENERATOR = ["duckdb==1.5.5", "duckdb-extension-tpcds==1.5.5"]


def load(scale: float) -> tuple[dict[str, Path], dict[int, str]]:
    """Returns each table's file and each query's text, and makes them on first use."""
    folder = Path(os.environ["BENCH_DATA"]) / f"tpcds-{scale:g}"
    if not (folder / "99.sql").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as packages:
            subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", packages, *GENERATOR], check=True)
            script = Path(__file__).with_name("tpcds_files.py")
            subprocess.run([sys.executable, script, folder, str(scale)], env={"PYTHONPATH": packages}, check=True)
    tables = {file.stem: file for file in folder.glob("*.parquet")}
    return tables, {int(file.stem): file.read_text() for file in sorted(folder.glob("*.sql"))}
