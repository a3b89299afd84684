"""Every type reads as it was written, under every encoding, codec and writer, whatever a filter skips."""

import re

import pyarrow as pa
import pytest

from harness.server import Server, rows_of
from parquet_values import COUNT, FLAT, VALUES, values_at
from parquet_writers import WRITERS

# A condition, the indices of the values that it is given, and the same condition on ranks.
COMPARISONS = [
    ("{0} = ?", [30], lambda rank, wanted: rank == wanted),
    ("{0} IN (?, ?, ?)", [0, 11, COUNT - 1], lambda rank, *wanted: rank in wanted),
    ("{0} > ? AND {0} <= ?", [19, 26], lambda rank, low, high: low < rank <= high),
]
# A writer may choose another width, unit or layout for a type, but not another of these.
KINDS = ["bool", "int", "float|double", "decimal", "date", r"time\d", "timestamp", "tz=", "string", "binary"]

each_column = pytest.mark.parametrize(
    ("writer", "column"),
    [pytest.param(writer, column, id=f"{writer.name}-{column}") for writer in WRITERS for column in writer.columns],
)


@pytest.fixture(scope="module")
def cursor(tmp_path_factory):
    root = tmp_path_factory.mktemp("conformance")
    tables = {}
    for writer in WRITERS:
        for file in writer.files:
            file.write(root)
        tables[writer.name] = root / writer.name
        tables[f"{writer.name}_sample"] = ",".join(str(file.path(root)) for file in writer.sample)
    with Server("--threads=2", tables=tables) as server, server.connect() as connection, connection.cursor() as cursor:
        yield cursor


def query(cursor, sql, parameters=None):
    return cursor.execute(sql, parameters).fetch_arrow_table()


def storage(array):
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def kinds(array):
    return [kind for kind in KINDS if re.search(kind, str(array.type))]


def are_same(column, written):
    ours, written = storage(column.combine_chunks()), storage(written)
    if kinds(ours) != kinds(written):
        return False
    if pa.types.is_floating(ours.type):
        # Arrow's own comparison takes a NaN for different from itself, and -0.0 for 0.0.
        return repr(ours.to_pylist()) == repr(written.to_pylist())
    return ours.equals(written if written.type == ours.type else written.cast(ours.type))


def ranks_of(column):
    """For each of a type's values, the index of the first that equals it."""
    values = list(VALUES[column])
    return [values.index(value) for value in values]


@pytest.mark.parametrize(
    "file", [pytest.param(file, id=f"{writer.name}-{file.name}") for writer in WRITERS for file in writer.files]
)
def test_a_file_reads_whole_and_in_part(cursor, file):
    few = [row for row in range(file.rows) if row % 7 == 0 and row >= file.rows // 2]
    for condition, rows in [("true", list(range(file.rows))), (f"id % 7 = 0 AND id >= {file.rows // 2}", few)]:
        ours = query(cursor, f"SELECT * FROM {file.writer.name} WHERE file = '{file.name}' AND {condition}")
        assert sorted(ours["id"].to_pylist()) == rows
        indices = [file.indices[row] for row in ours["id"].to_pylist()]
        wrong = [name for name in file.writer.columns if not are_same(ours[name], values_at(name, indices))]
        assert wrong == [], condition


def check_filter(cursor, writer, column, condition, passing, parameters=None):
    """`passing` are the indices of the values that meet the condition."""
    expected = {
        (file.name, row): index for file in writer.sample for row, index in enumerate(file.indices) if index in passing
    }
    ours = query(cursor, f'SELECT file, id, "{column}" FROM {writer.name}_sample WHERE {condition}', parameters)
    found = rows_of(ours.select(["file", "id"]))
    assert sorted(found) == sorted(expected), condition
    assert are_same(ours[column], values_at(column, [expected[row] for row in found])), condition


@each_column
def test_a_filter_finds_its_rows(cursor, writer, column):
    check_filter(cursor, writer, column, f'"{column}" IS NULL', {None})
    if column not in FLAT:
        return
    ranks = ranks_of(column)
    for condition, indices, holds in COMPARISONS:
        passing = {index for index in range(COUNT) if holds(ranks[index], *(ranks[given] for given in indices))}
        parameters = pa.record_batch({str(index): storage(FLAT[column]).slice(index, 1) for index in indices})
        check_filter(cursor, writer, column, condition.format(f'"{column}"'), passing, parameters)


@each_column
def test_counts_and_extremes(cursor, writer, column):
    """Each column has its own query, since one without exact statistics would have the others decoded too."""
    files = sorted(writer.sample, key=lambda file: file.name)
    present = [[index for index in file.indices if index is not None] for file in files]
    extremes = [min, max] if column in FLAT else []
    calls = [f'{name}("{column}") AS {name}' for name in ["count", *(extreme.__name__ for extreme in extremes)]]
    ours = query(cursor, f"SELECT {', '.join(calls)} FROM {writer.name}_sample GROUP BY file ORDER BY file")
    assert ours["count"].to_pylist() == list(map(len, present))
    for extreme in extremes:
        assert are_same(ours[extreme.__name__], values_at(column, list(map(extreme, present))))


@pytest.mark.parametrize(
    ("writer", "condition", "counter"),
    [
        *[(writer.name, "id = 1000", "row_groups_pruned") for writer in WRITERS],
        *[(writer, "id = 1000", "rows_pruned_by_page_index") for writer in ("pyarrow", "required", "polars")],
        *[(writer, "string = 'b0'", "rows_pruned_by_bloom_filter") for writer in ("pyarrow", "required", "duckdb")],
    ],
)
def test_sound_metadata_still_rules_rows_out(cursor, writer, condition, counter):
    plan = query(cursor, f"EXPLAIN ANALYZE SELECT id FROM {writer}_sample WHERE {condition}")
    assert re.search(f"{counter}=[1-9]", str(plan.to_pylist()))
