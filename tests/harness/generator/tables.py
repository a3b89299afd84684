"""The small tables that generated queries read, and the types of their columns."""

import random
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

DATA_SEED = 3
NULL_SHARE = 0.17


class Type(Enum):
    """Each value is the type's name in a cast."""

    INTEGER = "BIGINT"
    """Of any width, since the engines differ in the width of a sum."""
    TEXT = "TEXT"
    BOOLEAN = "BOOLEAN"
    DATE = "DATE"
    DECIMAL = "DECIMAL(18, 2)"
    DOUBLE = "DOUBLE PRECISION"
    """Only multiples of a quarter, so a sum does not depend on the order of its terms."""
    AVERAGE = "FLOAT8"
    """Inexact, so a query returns it but never compares it."""


# A name has one type in every table and query, so any two columns of one name can be joined by USING.
NAMES = {
    Type.INTEGER: ["a", "b", "k", "id", "i", "j"],
    Type.TEXT: ["s", "u"],
    Type.BOOLEAN: ["f", "g"],
    Type.DATE: ["d", "e"],
    Type.DECIMAL: ["m", "p"],
    Type.DOUBLE: ["x", "y"],
    Type.AVERAGE: ["mean"],
}
TYPE_OF = {name: kind for kind, names in NAMES.items() for name in names}
# Few values, so that equalities often hold. The long text does not fit inline in an Arrow string view.
VALUES: dict[Type, list[Any]] = {
    Type.INTEGER: [-1, 0, 1, 1, 1, 2, 2, 2, 3, 3, 4],
    Type.TEXT: ["", "a", "a", "ab", "b", "b", "B", "a rather long text"],
    Type.BOOLEAN: [True, True, False],
    Type.DATE: [date(1969, 12, 31), date(2024, 2, 29), date(2024, 2, 29), date(2024, 3, 1)],
    Type.DECIMAL: [Decimal(text) for text in ["-0.10", "0.00", "1.00", "1.00", "1.25", "2.00"]],
    Type.DOUBLE: [-1.5, 0.0, 0.25, 1.0, 1.0, 2.0],
}
ARROW_TYPES = {
    "INT": pa.int32(),
    "BIGINT": pa.int64(),
    "TEXT": pa.string(),
    "BOOLEAN": pa.bool_(),
    "DATE": pa.date32(),
    "DECIMAL(9,2)": pa.decimal128(9, 2),
    "FLOAT8": pa.float64(),
}


@dataclass(frozen=True)
class Table:
    """A column named `id` is unique. A table without one repeats a whole row."""

    name: str
    rows: int
    files: int
    definition: str

    def schema(self) -> pa.Schema:
        columns = [column.split() for column in self.definition.split(", ")]
        return pa.schema(pa.field(name, ARROW_TYPES[kind], nullable=not rest) for name, kind, *rest in columns)

    def sort_key(self) -> list[str]:
        return [name for name in self.schema().names if name != "id"][:2]

    def data(self) -> pa.Table:
        draw = random.Random(f"{DATA_SEED} {self.name}")
        schema = self.schema()
        columns = [self.values(field, draw) for field in schema]
        if "id" not in schema.names and self.rows > 1:
            columns = [[*column[:-1], column[0]] for column in columns]
        return pa.table(columns, schema=schema)

    def values(self, field: pa.Field, draw: random.Random) -> list[Any]:
        if field.name == "id":
            return draw.sample(range(self.rows), self.rows)
        values = draw.choices(VALUES[TYPE_OF[field.name]], k=self.rows)
        if field.nullable and self.rows > 1:
            for row in draw.sample(range(self.rows - 1), round(self.rows * NULL_SHARE)):
                values[row] = None
        return values


TABLES = [
    Table("t1", 6, 1, "id INT NOT NULL, a INT, b INT, s TEXT, f BOOLEAN, m DECIMAL(9,2)"),
    Table("t2", 8, 2, "k INT, id BIGINT NOT NULL, a BIGINT, s TEXT NOT NULL, d DATE, x FLOAT8"),
    Table("t3", 7, 1, "a INT, k BIGINT, u TEXT, f BOOLEAN"),
    Table("t4", 12, 3, "b BIGINT, k INT NOT NULL, s TEXT, d DATE, m DECIMAL(9,2)"),
    Table("t5", 4, 2, "id INT NOT NULL, b INT NOT NULL, i INT, x FLOAT8, g BOOLEAN NOT NULL"),
    Table("t6", 5, 1, "a INT, b BIGINT"),
    Table("single", 1, 1, "k INT, a INT NOT NULL, u TEXT"),
    Table("vacant", 0, 1, "id INT NOT NULL, a INT, k BIGINT, s TEXT"),
]


def write_parquet(folder: Path, is_sorted: bool = False) -> dict[str, Path]:
    """Returns each table's folder. Row groups hold up to three rows."""
    for table in TABLES:
        (folder / table.name).mkdir(parents=True, exist_ok=True)
        data = table.data()
        rows_per_file = table.rows // table.files
        for file in range(table.files):
            part = data.slice(file * rows_per_file, rows_per_file)
            if is_sorted:
                part = part.sort_by([(name, "ascending") for name in table.sort_key()])
            pq.write_table(part, folder / table.name / f"{file}.parquet", row_group_size=3)
    return {table.name: folder / table.name for table in TABLES}


def write_sorted_tables(folder: Path) -> Path:
    """Returns the configuration file that declares them sorted."""
    write_parquet(folder, is_sorted=True)
    sections = (f"[tables.{table.name}]\npaths = '{table.name}'\nsorted_by = {table.sort_key()}\n" for table in TABLES)
    (folder / "alula.toml").write_text("".join(sections))
    return folder / "alula.toml"
