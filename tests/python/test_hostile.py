"""Statements and files that ask for a great deal get their answer or a refusal, within the memory limit."""

import gzip
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_manager import Error

from harness import footers, hostile
from harness.server import Server
from harness.thrift import I16, I64, encode, read_struct, varint

FAILURE = (Error, OSError, pa.ArrowException)
WIDE_ROWS = 3000
LIMIT_MB = 64
# The debug binary's own pages and stacks are large. One batch of the wide rows would take 300 or 600 MB.
MOST_GROWTH_MB = 250
DEEP, LONG, WIDE = hostile.deep_statements(), hostile.long_statements(1500), hostile.wide_statements(WIDE_ROWS)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return hostile.write_tables(tmp_path_factory.mktemp("hostile"), WIDE_ROWS)


@pytest.fixture(scope="module")
def shared_server(tables):
    with Server("--threads=2", tables=tables) as server:
        yield server


def check(server, case):
    if isinstance(case.answer, str):
        with pytest.raises(FAILURE, match=case.answer):
            server.rows(case.sql)
    else:
        assert server.rows(case.sql) == case.answer


def check_within_limit(case, *flags, tables=None):
    with Server("--threads=2", f"--memory-limit={LIMIT_MB}MB", *flags, tables=tables) as server:
        assert server.rows("SELECT 1") == [(1,)]
        before = server.peak_megabytes()
        check(server, case)
        assert server.peak_megabytes() - before < MOST_GROWTH_MB


@pytest.mark.parametrize("name", DEEP)
def test_a_deep_statement(shared_server, name):
    check(shared_server, DEEP[name])


@pytest.mark.parametrize("name", LONG)
def test_a_long_statement(shared_server, name):
    check(shared_server, LONG[name])


@pytest.mark.parametrize("name", WIDE)
def test_wide_rows(tables, name):
    check_within_limit(WIDE[name], tables=tables)


def check_file(path, answer, select="count(c)"):
    check_within_limit(hostile.Case(f"SELECT {select} FROM read_parquet('{path}')", answer), f"--allow={path.parent}")


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "file.parquet"
    pq.write_table(pa.table({"c": [7]}), path, store_schema=False)
    return path


def group(name, children):
    return {footers.REPETITION: footers.OPTIONAL, footers.NAME: name, footers.NUM_CHILDREN: children}


def test_a_schema_that_is_too_deep(path):
    with footers.edit(path) as footer:
        footer.fields[footers.SCHEMA][1:1] = [group(b"g", 1)] * 100_000
    check_file(path, "nested too deeply; the limit is 256")


def test_a_long_name_above_many_columns(path):
    with footers.edit(path) as footer:
        root, leaf = footer.fields[footers.SCHEMA]
        footer.fields[footers.SCHEMA] = [root, group(b"g" * 2**20, 10_000)] + [leaf] * 10_000
    check_file(path, "too many bytes in its columns' paths")


@pytest.mark.parametrize(
    "fields",
    [
        # Each claims 2^31 - 1 items: row groups, and then booleans in a field that nobody knows.
        b"\x09" + encode(footers.ROW_GROUPS) + b"\xfc" + varint(2**31 - 1),
        (b"\x09" + encode(99) + b"\xf1" + varint(2**31 - 1)) * 100,
        # The library would read this text as a list of row groups.
        b"\x08" + encode(footers.ROW_GROUPS) + encode(b"\xff" * 0xFFFC),
    ],
)
def test_a_count_that_the_footer_does_not_bear_out(path, fields):
    footer = footers.Footer(path.read_bytes())
    del footer.fields[footers.ROW_GROUPS]
    encoded = encode(footer.fields)[:-1] + fields + b"\0"
    path.write_bytes(footer.body + encoded + len(encoded).to_bytes(4, "little") + b"PAR1")
    check_file(path, "its footer is malformed")


def test_more_row_groups_than_an_ordinal_can_count(path):
    with footers.edit(path) as footer:
        (only,) = footer.fields[footers.ROW_GROUPS]
        only.pop(7, None)
        footer.fields[footers.ROW_GROUPS] = [only | {7: I16(n)} for n in range(32_768)] + [only]
        footer.fields[footers.NUM_ROWS] = I64(32_769)
    check_file(path, [(32_769, 7)], "count(c), max(c)")


def write(table, path, **options):
    pq.write_table(table, path, data_page_version="1.0", **options)


def replace_first_page(path, header_fields, body=None):
    """The chunk then has that one page."""
    with footers.edit(path) as footer:
        chunk = footer.chunks()[0][footers.META_DATA]
        pages = io.BytesIO(footer.body[4:])
        header = read_struct(pages)
        body = body or pages.read(header[3])
        for number, value in (header_fields | {3: len(body)}).items():
            header[number] = header[number] | value if isinstance(value, dict) else value
        footer.body = b"PAR1" + encode(header) + body
        chunk[7] = I64(len(footer.body) - 4)


@pytest.mark.parametrize("codec", ["snappy", "zstd", "lz4", "gzip", "brotli"])
def test_a_page_that_claims_gigabytes(path, codec):
    write(pa.table({"c": [7, 8]}), path, compression=codec, use_dictionary=False)
    replace_first_page(path, {2: 2**31 - 1})
    check_file(path, "does not decompress", "sum(c)")


def test_a_page_that_holds_more_than_it_claims(path):
    write(pa.table({"c": [7, 8]}), path, compression="gzip", use_dictionary=False)
    replace_first_page(path, {}, gzip.compress(bytes(1 << 24)) * 64)
    check_file(path, "does not decompress", "sum(c)")


def test_a_dictionary_that_claims_billions_of_entries(path):
    write(pa.table({"c": [[7, 8]]}), path, compression="none")
    replace_first_page(path, {7: {1: 2**31 - 1}})
    check_file(path, "fewer values than its header gives", "sum(c[1])")


@pytest.mark.parametrize("encoding", ["DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"])
def test_a_page_that_claims_trillions_of_lengths(path, encoding):
    table = pa.table({"c": ["a", "b"]}, pa.schema([pa.field("c", pa.string(), nullable=False)]))
    write(table, path, compression="none", use_dictionary=False, column_encoding=encoding)
    replace_first_page(path, {}, varint(128) + varint(4) + varint(2**50) + bytes(8))
    check_file(path, "more lengths than values", "max(c || '')")


def test_a_row_of_billions_of_items(path):
    write(pa.table({"c": [[7, 8]]}), path, compression="none", use_dictionary=False)
    items = 2**31 - 1

    def levels(*runs):
        encoded = b"".join(varint(count << 1) + bytes([level]) for count, level in runs)
        return len(encoded).to_bytes(4, "little") + encoded

    replace_first_page(path, {5: {1: items}}, levels((1, 0), (items - 1, 1)) + levels((items, 2)))
    check_file(path, "--memory-limit", "sum(c[1])")


@pytest.mark.parametrize("codec", ["snappy", "zstd", "lz4", "gzip", "brotli"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_dictionary_without_entries_is_no_damage(file_server, path, codec, version):
    table = pa.table({"c": pa.array([[]], pa.list_(pa.string()))})
    pq.write_table(table, path, compression=codec, data_page_version=version)
    assert file_server.rows(f"SELECT c FROM read_parquet('{path}')") == [([],)]
