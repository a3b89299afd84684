"""TPC-DS's files and queries, from DuckDB's extension, which PyPI has only for an older DuckDB than our reference."""

import math
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb

from harness.ties import OPPOSITE_DIRECTIONS, ends_of_ties, runs

GENERATOR = ["duckdb==1.5.5", "duckdb-extension-tpcds==1.5.5"]
# SQL leaves both to the engine.
DUCKDB_AS_ALULA = "SET integer_division = true; SET default_null_order = 'nulls_last_on_asc_first_on_desc'"


def generate(folder: Path, scale: float) -> tuple[dict[str, Path], dict[int, str]]:
    """Returns each table's file and each query's text, and makes them unless they are there from an earlier run."""
    if not (folder / "99.sql").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as packages:
            subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", packages, *GENERATOR], check=True)
            script = Path(__file__).with_name("tpcds_files.py")
            subprocess.run([sys.executable, "-P", script, folder, str(scale)], env={"PYTHONPATH": packages}, check=True)
    tables = {file.stem: file for file in folder.glob("*.parquet")}
    return tables, {int(file.stem): file.read_text() for file in sorted(folder.glob("*.sql"))}


def difference(actual: Sequence[Sequence[Any]], expected: Sequence[Sequence[Any]]) -> str | None:
    """Ignores the order: each row is matched with the nearest that equals it."""
    if len(actual) != len(expected):
        return f"{len(actual)} rows, not {len(expected)}"
    unmatched = list(expected)
    for row in actual:
        twins = (index for index, other in enumerate(unmatched) if same_row(row, other))
        index = next(twins, None)
        if index is None:
            return f"{row} is not expected; the next that is, is {unmatched[0]}"
        del unmatched[index]
    return None


def ordered_difference(actual: Sequence[Sequence[Any]], reference: duckdb.DuckDBPyConnection, sql: str) -> str | None:
    """Only rows that the query's ORDER BY leaves tied may come in another order than the reference's."""
    expected = reference.sql(sql).fetchall()
    if len(actual) == len(expected) and all(map(same_row, actual, expected)):
        return None
    if problem := difference(actual, expected):
        return problem
    variants = [with_ties_broken(sql, len(expected[0]), direction) for direction in OPPOSITE_DIRECTIONS]
    if variants[0] == sql:
        return None
    ends = ends_of_ties(*(list(map(rounded, reference.sql(variant).fetchall())) for variant in variants))
    for end, ours, theirs in zip(ends, runs(actual, ends), runs(expected, ends), strict=True):
        if problem := difference(ours, theirs):
            return f"out of order before row {end}: {problem}"
    return None


def with_ties_broken(sql: str, width: int, direction: str) -> str:
    """Adds all outputs to the outermost ORDER BY, if there is one."""
    found = re.fullmatch(r"(.*\bORDER\s+BY\b)(.*?)(\s+LIMIT\s+\d+)?[\s;]*", sql, re.DOTALL | re.IGNORECASE)
    if not found or found[2].count(")") > found[2].count("("):
        return sql
    keys = "".join(f", {ordinal} {direction}" for ordinal in range(1, width + 1))
    return f"{found[1]}{found[2]}{keys}{found[3] or ''}"


def rounded(row: Sequence[Any]) -> tuple[Any, ...]:
    """A float's last digits can differ from run to run."""
    return tuple(f"{value:.9g}" if isinstance(value, float) else value for value in row)


def same_row(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and all(map(same_value, a, b))


def same_value(a: Any, b: Any) -> bool:
    """DuckDB divides decimals as floats. Alula cuts the quotient off after six places or more."""
    if isinstance(a, int | float | Decimal) and isinstance(b, int | float | Decimal):
        return math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-4)
    return bool(a == b)
