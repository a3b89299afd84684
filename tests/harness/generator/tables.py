"""The tables that generated queries read: small ones for whole queries, and two long ones for scans."""

import random
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from harness.generator.datatypes import STORAGE, TYPE_OF, VALUES, holds, to_arrow

DATA_SEED = 3
NULL_SHARE = 0.17
LONG_ROWS = 240
# Of the rows of a clustered column.
STRAY_SHARE = 0.02


@dataclass(frozen=True)
class Table:
    """A column named `id` is unique. A table without one repeats a whole row."""

    name: str
    rows: int
    files: int
    definition: str
    """Each column's name, and perhaps BIGINT, for one that would be an INT, and NOT NULL."""
    rows_per_group: int = 3
    is_clustered: bool = False
    """Equal values of a column are mostly neighbours, so that statistics rule out much."""

    @cached_property
    def schema(self) -> pa.Schema:
        fields = []
        for column in self.definition.split(", "):
            name = column.split()[0]
            storage = pa.int64() if "BIGINT" in column else STORAGE[TYPE_OF[name]][name]
            fields.append(pa.field(name, storage, nullable="NOT NULL" not in column))
        return pa.schema(fields)

    def sort_key(self) -> list[str]:
        return [name for name in self.schema.names if name != "id"][:2]

    @cached_property
    def columns(self) -> list[list[Any]]:
        draw = random.Random(f"{DATA_SEED} {self.name}")
        columns = [self.values(field, draw) for field in self.schema]
        if "id" not in self.schema.names and self.rows > 1:
            columns = [[*column[:-1], column[0]] for column in columns]
        return columns

    @cached_property
    def data(self) -> pa.Table:
        return pa.table(list(map(to_arrow, self.columns, self.schema.types)), schema=self.schema)

    def values(self, field: pa.Field, draw: random.Random) -> list[Any]:
        if field.name == "id":
            return list(range(self.rows)) if self.is_clustered else draw.sample(range(self.rows), self.rows)
        choices = [value for value in VALUES[TYPE_OF[field.name]] if holds(field.type, value)]
        if field.name == "j":
            choices = list(range(LONG_ROWS))
        if self.is_clustered:
            return clustered(choices, field.nullable, self.rows, draw)
        values = draw.choices(choices, k=self.rows)
        if field.nullable and self.rows > 1:
            for row in draw.sample(range(self.rows - 1), round(self.rows * NULL_SHARE)):
                values[row] = None
        return values


def clustered(choices: list[Any], has_nulls: bool, rows: int, draw: random.Random) -> list[Any]:
    """Rising or falling from some row on, with one stretch of NULLs and a few strays."""
    values = [choices[index] for index in sorted(draw.choices(range(len(choices)), k=rows))]
    if draw.random() < 0.5:
        values.reverse()
    start = draw.choice([0, draw.randrange(rows)])
    values = values[start:] + values[:start]
    if has_nulls:
        nulls = round(rows * NULL_SHARE / 2)
        start = draw.randrange(rows - nulls)
        values[start : start + nulls] = [None] * nulls
    for row in draw.sample(range(rows), round(rows * STRAY_SHARE)):
        values[row] = draw.choice(values)
    return values


# All but the intervals, which pyarrow cannot write.
LONG_DEFINITION = ", ".join(
    ["id NOT NULL", "a", "j BIGINT", "k NOT NULL"]
    + [name for name in TYPE_OF if name not in ("id", "a", "j", "k", "b", "i", "p", "g", "e", "mean", "span")]
)
TABLES = [
    Table("t1", 6, 1, "id NOT NULL, a, b, s, f, m"),
    Table("t2", 8, 2, "k, id BIGINT NOT NULL, a BIGINT, s NOT NULL, d, x"),
    Table("t3", 7, 1, "a, k BIGINT, u, f"),
    Table("t4", 12, 3, "b BIGINT, k NOT NULL, s, d, m"),
    Table("t5", 4, 2, "id NOT NULL, b NOT NULL, i, x, g NOT NULL"),
    Table("t6", 5, 1, "a, b BIGINT"),
    Table("single", 1, 1, "k, a NOT NULL, u"),
    Table("vacant", 0, 1, "id NOT NULL, a, k BIGINT, s"),
    Table("numbers1", 10, 2, "id NOT NULL, u64, k, i8, i64, u16, p38, whole25, x, f32", rows_per_group=1),
    Table("numbers2", 9, 3, "id NOT NULL, p18, a, i16, i32 NOT NULL, u8, u32, u64, p4, whole38, y, f64"),
    Table("numbers3", 12, 2, "x, k, y, f64, i64", rows_per_group=2),
    Table("times1", 10, 2, "id NOT NULL, ts_us, k, ts_s, tz_ms, tz_ns, d, tm_s, tm_us, dur_s, nanos", rows_per_group=1),
    Table("times2", 9, 3, "id NOT NULL, tz_us, a, ts_ms NOT NULL, ts_ns, tz_s, tm_ms, tm_ns, dur_ms, dur_ns, nanos"),
    Table("times3", 12, 2, "dur_us, k, ts_us, tz_us, d", rows_per_group=2),
    Table("intervals", 10, 2, "id NOT NULL, k, a, span, ts_us, tz_us"),
    Table("nested1", 10, 2, "id NOT NULL, bin, k, label, ints, floats, pair", rows_per_group=1),
    Table("nested2", 9, 3, "a, k, s, label NOT NULL, bin2, longs, floats, pair"),
    Table("clustered", LONG_ROWS, 4, LONG_DEFINITION, rows_per_group=6, is_clustered=True),
    Table("scattered", 60, 3, LONG_DEFINITION, rows_per_group=2),
]
SCHEMAS = {table.name: table.schema for table in TABLES}
