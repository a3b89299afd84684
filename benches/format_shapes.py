"""Queries that spend their time on a table's metadata or on text, and the tables that they read."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import lakes
from harness import long_logs

TEXT_FILES = 200
WIDE_COLUMNS = 2000
# It rules out every file, so the metadata is all that is read.
NO_FILE = "SELECT count(*) FROM t WHERE n < 0"
NO_ROW = "SELECT * FROM t LIMIT 0"
EVERY_ROW = "SELECT sum(c0), max(c1), max(c2), max(c3) FROM t"


class FormatShape(NamedTuple):
    sql: str
    duckdb_scan: str
    """What stands for `t` in DuckDB, with `{}` for the table's folder."""
    write: Callable[[Path], None]


def as_csv(rows: list[dict[str, object]]) -> Iterable[str]:
    yield ",".join(rows[0])
    yield from (",".join(map(str, row.values())) for row in rows)


def write_text(folder: Path, extension: str, columns: int) -> None:
    """Many links to one file of half a million values, which is more than inference reads of a file."""

    def value(row: int, column: int) -> object:
        return [row, row / 8, f"2026-01-{row % 28 + 1:02}", f"name {row}"][column % 4]

    rows = [{f"c{column}": value(row, column) for column in range(columns)} for row in range(500_000 // columns)]
    lines = as_csv(rows) if extension == "csv" else map(json.dumps, rows)
    first = folder / f"part-0.{extension}"
    first.write_text("".join(f"{line}\n" for line in lines))
    for number in range(1, TEXT_FILES):
        first.with_stem(f"part-{number}").hardlink_to(first)


DELTA = "delta_scan('{}')"
ICEBERG = f"iceberg_scan('{{}}/{long_logs.ICEBERG_METADATA}')"
CSV = "read_csv('{}/*.csv')"
JSON = "read_json('{}/*.jsonl')"
SHAPES = {
    "delta commits": FormatShape(
        NO_FILE, DELTA, partial(long_logs.write_delta_commits, commits=10_000, files_each=100)
    ),
    "delta checkpoint": FormatShape(NO_FILE, DELTA, partial(long_logs.write_delta_checkpoint, files=1_000_000)),
    "iceberg manifests": FormatShape(
        NO_FILE, ICEBERG, partial(long_logs.write_iceberg_manifests, manifests=200, files_each=5000)
    ),
    "csv inference": FormatShape(NO_ROW, CSV, partial(write_text, extension="csv", columns=WIDE_COLUMNS)),
    "json inference": FormatShape(NO_ROW, JSON, partial(write_text, extension="jsonl", columns=WIDE_COLUMNS)),
    "csv scan": FormatShape(EVERY_ROW, CSV, partial(write_text, extension="csv", columns=4)),
    "json scan": FormatShape(EVERY_ROW, JSON, partial(write_text, extension="jsonl", columns=4)),
}


def folder(name: str) -> Path:
    return lakes.generated_folder(f"format-shapes/{name.replace(' ', '-')}", SHAPES[name].write)
