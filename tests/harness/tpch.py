"""TPC-H: its files, its queries, and a comparison of answers."""

import json
import math
import re
import shutil
import subprocess
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

from harness.server import REPOSITORY

TABLES = ["lineitem", "orders", "partsupp", "part", "customer", "supplier", "nation", "region"]

# The specification's validation values for each query's :1, :2…
PARAMETERS = {
    1: "90",
    2: "15|BRASS|EUROPE",
    3: "BUILDING|1995-03-15",
    4: "1993-07-01",
    5: "ASIA|1994-01-01",
    6: "1994-01-01|0.06|24",
    7: "FRANCE|GERMANY",
    8: "BRAZIL|AMERICA|ECONOMY ANODIZED STEEL",
    9: "green",
    10: "1993-10-01",
    11: "GERMANY|{fraction}",
    12: "MAIL|SHIP|1994-01-01",
    13: "special|requests",
    14: "1995-09-01",
    15: "1996-01-01",
    16: "Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9",
    17: "Brand#23|MED BOX",
    18: "300",
    19: "Brand#12|Brand#23|Brand#34|1|10|20",
    20: "forest|1994-01-01|CANADA",
    21: "SAUDI ARABIA",
    22: "13|31|23|29|30|18|17",
}
ROW_LIMITS = {2: 100, 3: 10, 10: 20, 18: 100, 21: 100}


def generate(folder: Path, scale: float) -> dict[str, Path]:
    """Makes one file for each table, unless the folder is there from an earlier run."""
    if not folder.exists():
        unfinished = folder.with_name(folder.name + "-unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        subprocess.run(["tpchgen-cli", "parquet", "--quiet", "-s", str(scale), "--output-dir", unfinished], check=True)
        unfinished.rename(folder)
    return {table: folder / f"{table}.parquet" for table in TABLES}


@cache
def templates() -> dict[int, str]:
    """The queries as the locked version of the tpchgen crate ships them."""
    command = ["cargo", "metadata", "--locked", "--format-version=1", "--filter-platform=host-tuple"]
    packages = json.loads(subprocess.check_output(command, cwd=REPOSITORY))["packages"]
    manifest = next(Path(package["manifest_path"]) for package in packages if package["name"] == "tpchgen")
    source = (manifest.parent / "src/q_and_a/queries.rs").read_text()
    return {int(number): sql for number, sql in re.findall(r'const Q(\d+): &str = r#"(.*?)"#', source, re.DOTALL)}


def query(number: int, scale: float) -> str:
    values = PARAMETERS[number].format(fraction=f"{0.0001 / scale:.10f}").split("|")
    sql = re.sub(r":(\d+)", lambda match: values[int(match[1]) - 1], templates()[number])
    sql = " ".join(sql.replace("day (3)", "day").replace("revenue:s", "revenue").split()).rstrip(";")
    if number == 15:
        # The specification's variant with WITH, which needs no CREATE VIEW.
        view, select, _ = sql.split(";")
        name, _, definition = view.removeprefix("create view ").partition(" as ")
        sql = f"with {name} as ({definition}){select}"
    return f"{sql} limit {ROW_LIMITS[number]}" if number in ROW_LIMITS else sql


def with_tables_reversed(sql: str) -> str:
    table = r"\w+(?: \w+)?"
    return re.sub(
        rf"(?<=from )({table}(?:, {table})+)(?= where)", lambda found: ", ".join(found[1].split(", ")[::-1]), sql
    )


def difference(actual: Sequence[Sequence[Any]], expected: Sequence[Sequence[Any]]) -> str | None:
    """Compares rows in order. Engines round a division to different scales, so the sixth place may differ."""
    if len(actual) != len(expected):
        return f"{len(actual)} rows, not {len(expected)}"
    for position, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        if len(ours) != len(theirs) or not all(map(same_value, ours, theirs)):
            return f"row {position} is {ours}, not {theirs}"
    return None


def same_value(a: Any, b: Any) -> bool:
    if isinstance(a, Decimal) and isinstance(b, Decimal) and a.as_tuple().exponent == b.as_tuple().exponent:
        return a == b
    if isinstance(a, int | float | Decimal) and isinstance(b, int | float | Decimal):
        return math.isclose(a, b, rel_tol=1e-12, abs_tol=1e-6)
    return bool(a == b)
