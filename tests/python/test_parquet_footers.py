"""Footers that are odd, but that other readers accept."""

import base64

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from conftest import DATA
from harness import footers
from harness.thrift import I64

TABLE = pa.table({"a": [1, 2, None], "s": ["x", "y", "x"], "p": [{"x": 1, "y": 2}, None, {"x": 3, "y": 4}]})

both_paths = pytest.mark.parametrize("codec", ["snappy", "gzip"])


def check_against_pyarrow(server, path):
    """Every file here has a column `a` with a 1."""
    expected = pq.ParquetFile(path).read().to_pylist()
    source = f"read_parquet('{path}')"
    assert server.table(f"SELECT * FROM {source}").to_pylist() == expected
    assert server.table(f"SELECT * FROM {source} WHERE a = 1").to_pylist() == [row for row in expected if row["a"] == 1]
    assert server.rows(f"SELECT count(*), min(a) FROM {source}") == [(len(expected), 1)]


@pytest.mark.parametrize("name", ["empty-group", "dictionary-offset-zero", "stale-arrow-schema"])
def test_a_stored_file(file_server, name):
    check_against_pyarrow(file_server, DATA / f"{name}.parquet")


def zero_dictionary_offsets(footer):
    for chunk in footer.chunks():
        metadata = chunk[footers.META_DATA]
        metadata[footers.DATA_PAGE_OFFSET] = metadata[footers.DICTIONARY_PAGE_OFFSET]
        metadata[footers.DICTIONARY_PAGE_OFFSET] = I64(0)


def drop_dictionary_offsets(footer):
    """Old parquet-mr gave the dictionary's offset as that of the first data page."""
    for chunk in footer.chunks():
        metadata = chunk[footers.META_DATA]
        metadata[footers.DATA_PAGE_OFFSET] = metadata.pop(footers.DICTIONARY_PAGE_OFFSET)


def zero_the_row_count(footer):
    footer.fields[footers.NUM_ROWS] = I64(0)


def give_leaves_zero_children(footer):
    for element in footer.fields[footers.SCHEMA]:
        element.setdefault(footers.NUM_CHILDREN, 0)


def use_an_unknown_logical_type(footer):
    footer.element("a")[footers.LOGICAL_TYPE] = {2555: {}}


def add_unknown_fields(footer):
    for struct in [footer.fields, footer.element("a"), *footer.chunks()]:
        struct[99] = {1: [b"from", b"the future"], 2: True}


@both_paths
@pytest.mark.parametrize(
    "alter",
    [
        zero_dictionary_offsets,
        drop_dictionary_offsets,
        zero_the_row_count,
        give_leaves_zero_children,
        use_an_unknown_logical_type,
        add_unknown_fields,
    ],
)
def test_an_altered_footer(file_server, tmp_path, alter, codec):
    path = tmp_path / "a.parquet"
    pq.write_table(TABLE, path, compression=codec, store_schema=False)
    with footers.edit(path) as footer:
        alter(footer)
    check_against_pyarrow(file_server, path)


@both_paths
def test_row_groups_without_rows(file_server, tmp_path, codec):
    with pq.ParquetWriter(tmp_path / "a.parquet", TABLE.schema, compression=codec) as writer:
        for rows in (0, 3, 0):
            writer.write_table(TABLE.slice(0, rows))
    check_against_pyarrow(file_server, tmp_path / "a.parquet")


STALE_SCHEMAS = {
    "a column less": TABLE.schema.remove(0),
    "a column more": TABLE.schema.append(pa.field("gone", pa.int8())),
    "other names": TABLE.rename_columns(["b", "t", "q"]).schema,
    "another order": TABLE.select(["s", "a", "p"]).schema,
    "other types": pa.schema({"a": pa.string(), "s": pa.float64(), "p": pa.list_(pa.int64())}),
    "a field less": TABLE.schema.set(2, pa.field("p", pa.struct({"x": pa.int64()}))),
    "not nullable": TABLE.schema.set(0, pa.field("a", pa.int64(), nullable=False)),
}


@pytest.mark.parametrize("case", STALE_SCHEMAS)
def test_an_arrow_schema_that_does_not_fit_is_ignored(file_server, tmp_path, case):
    """A tool that rewrites a file may copy its key-value metadata."""
    path = tmp_path / "a.parquet"
    with pq.ParquetWriter(path, TABLE.schema, store_schema=False) as writer:
        writer.write_table(TABLE)
        writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(STALE_SCHEMAS[case].serialize())})
    assert file_server.table(f"SELECT * FROM read_parquet('{path}')").to_pylist() == TABLE.to_pylist()


def write_numbered(path, names, **options):
    """The first column holds 1 and 10, the second 2 and 20, and so on."""
    columns = [pa.array([n, 10 * n]) for n in range(1, len(names) + 1)]
    pq.write_table(pa.Table.from_arrays(columns, names), path, **options)


@both_paths
@pytest.mark.parametrize("store_schema", [True, False])
def test_two_columns_of_one_name(file_server, tmp_path, codec, store_schema):
    for name in "ab":
        write_numbered(tmp_path / f"{name}.parquet", ["v", "v"], compression=codec, store_schema=store_schema)
    source = f"read_parquet('{tmp_path}')"
    assert file_server.table(f"SELECT * FROM {source} WHERE v = 1").to_pylist() == [{"v": 1, "v_1": 2}] * 2
    assert file_server.rows(f"SELECT v FROM {source} WHERE v_1 = 20") == [(10,)] * 2
    assert file_server.rows(f"SELECT max(v), max(v_1) FROM {source}") == [(10, 20)]


@pytest.mark.parametrize(
    ("names", "numbered"),
    [("v v v", "v v_1 v_2"), ("v w v w", "v w v_1 w_1"), ("v v_1 v", "v v_1 v_2"), ("v v v_1", "v v_2 v_1")],
)
def test_repeated_names_get_numbers_that_are_free(file_server, tmp_path, names, numbered):
    write_numbered(tmp_path / "a.parquet", names.split())
    sql = f"SELECT * FROM read_parquet('{tmp_path}/a.parquet')"
    assert file_server.table(sql).column_names == numbered.split()
    assert file_server.rows(sql) == duckdb.sql(sql).fetchall()


def test_two_fields_of_one_name(file_server, tmp_path):
    pair = pa.StructArray.from_arrays([pa.array([1]), pa.array(["x"])], ["v", "v"])
    pq.write_table(pa.table({"p": pair}), tmp_path / "a.parquet")
    pairs = file_server.table(f"SELECT p FROM read_parquet('{tmp_path}')")["p"]
    assert [field.to_pylist() for field in pairs.flatten()] == [[1], ["x"]]
