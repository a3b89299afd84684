"""The fields of structs, which a scan reads as columns of their own."""

import random
import re

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 5000
INNER = pa.struct([("n", pa.int16()), ("flag", pa.bool_())])
OUTER = pa.struct([("tags", pa.list_(pa.string())), ("rising", pa.int64()), ("inner", INNER), ("text", pa.string())])


def structs(rows):
    """With NULLs at every level."""
    draw = random.Random(0)

    def maybe(value):
        return None if draw.random() < 0.2 else value

    def struct(row):
        inner = maybe({"n": maybe(row % 9), "flag": maybe(row % 2 == 0)})
        text = maybe(f"a text that is number {row % 7}")
        return maybe({"tags": maybe(["a"] * (row % 3)), "rising": maybe(row), "inner": inner, "text": text})

    return pa.table({"id": range(rows), "s": pa.array(map(struct, range(rows)), OUTER)})


def count_of(server, counter, sql):
    return int(re.search(rf"{counter}=(\d+)", server.rows(f"EXPLAIN ANALYZE {sql}")[0][1])[1])


@pytest.mark.parametrize("codec", ["snappy", "gzip"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_fields_are_those_that_duckdb_reads(file_server, tmp_path, codec, version):
    path = tmp_path / "a.parquet"
    options = {"row_group_size": 2000, "data_page_size": 500, "write_batch_size": 100, "write_page_index": True}
    pq.write_table(structs(ROWS), path, compression=codec, data_page_version=version, **options)
    for query in [
        "SELECT id, s.rising, s.inner.n, s.inner.flag, s.text FROM t ORDER BY id",
        "SELECT id, s.text, s FROM t WHERE s.rising BETWEEN 2100 AND 2200 ORDER BY id",
        "SELECT s.inner.n, count(*) FROM t WHERE s.text = 'a text that is number 3' GROUP BY 1 ORDER BY 1",
        "SELECT count(*), count(s.rising), max(s.rising), min(s.text) FROM t",
        "SELECT count(*) FROM t WHERE s.rising IS NULL",
        "SELECT s.rising FROM t ORDER BY s.rising DESC NULLS LAST LIMIT 3",
        "SELECT a.id, b.s.text FROM t a LEFT JOIN t b ON a.id = b.s.rising + 4000 ORDER BY 1",
        "SELECT g.s.rising FROM (SELECT s FROM t WHERE id < 50 GROUP BY s) g ORDER BY 1",
    ]:
        sql = f"WITH t AS (SELECT * FROM read_parquet('{path}')) {query}"
        assert file_server.rows(sql) == duckdb.sql(sql).fetchall(), query


def test_only_the_field_is_read_and_it_prunes(file_server, tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(structs(ROWS), path, row_group_size=1000)
    sql = f"SELECT s.rising FROM read_parquet('{path}') WHERE s.rising < 500"
    chunk = pq.read_metadata(path).row_group(0).column(2)
    assert chunk.path_in_schema == "s.rising"
    assert count_of(file_server, "row_groups_pruned", sql) == 4
    file_server.rows(sql)
    (read,) = file_server.rows("SELECT bytes_read FROM system.queries WHERE sql = ?", [sql])
    assert read == (chunk.total_compressed_size,)


def test_files_that_differ_in_their_fields(file_server, tmp_path):
    columns = [
        pa.array([{"a": 1, "b": "one"}], pa.struct([("a", pa.int32()), ("b", pa.string())])),
        pa.array([{"b": "two", "a": 2**40}], pa.struct([("b", pa.string()), ("a", pa.int64())])),
        pa.array([{"b": "three"}]),
        pa.array([None]),
    ]
    for number, column in enumerate(columns):
        pq.write_table(pa.table({"id": [number], "s": column, "s.b": ["outside"]}), tmp_path / f"{number}.parquet")
    pq.write_table(pa.table({"id": [4]}), tmp_path / "4.parquet")
    rows = file_server.rows(f"""SELECT t.s.a, t.s.b, "s.b" FROM read_parquet('{tmp_path}') t ORDER BY id""")
    expected = [(1, "one"), (2**40, "two"), (None, "three"), (None, None)]
    assert rows == [*((a, b, "outside") for a, b in expected), (None, None, None)]
