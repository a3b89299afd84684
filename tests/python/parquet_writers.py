"""Files of all types, as pyarrow, DuckDB and Polars write them under each of their encodings and codecs."""

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import duckdb
import polars
import pyarrow as pa
import pyarrow.parquet as pq

from parquet_values import COUNT, VALUES, values_at

CODECS = ["uncompressed", "snappy", "gzip", "zstd", "lz4", "brotli"]
# For each of pyarrow's encodings, what the physical types get that do not stay plain.
ENCODINGS = {
    "dictionary": {},
    "fallback": {},
    "plain": {},
    "delta": {"INT32": "DELTA_BINARY_PACKED", "INT64": "DELTA_BINARY_PACKED", "BYTE_ARRAY": "DELTA_LENGTH_BYTE_ARRAY"},
    "prefix": {"BYTE_ARRAY": "DELTA_BYTE_ARRAY", "FIXED_LEN_BYTE_ARRAY": "DELTA_BYTE_ARRAY", "BOOLEAN": "RLE"},
    "split": dict.fromkeys(["INT32", "INT64", "FLOAT", "DOUBLE", "FIXED_LEN_BYTE_ARRAY"], "BYTE_STREAM_SPLIT"),
}
# The scan reads the page index only for a row group of 4,096 rows or more.
FEW_ROWS, MANY_ROWS = 160, 5120


def write_with_pyarrow(table, path, codec, encoding, pages="1.0", **options):
    pq.write_table(table.slice(0, 0), path, **options)
    leaves = pq.read_metadata(path).schema
    encodings = {leaf.path: ENCODINGS[encoding].get(leaf.physical_type, "PLAIN") for leaf in leaves}
    has_dictionary = encoding in ("dictionary", "fallback")
    pq.write_table(
        table,
        path,
        compression=codec.replace("uncompressed", "none"),
        use_dictionary=has_dictionary,
        column_encoding=None if has_dictionary else encodings,
        dictionary_pagesize_limit=8 if encoding == "fallback" else None,
        data_page_version=pages,
        row_group_size=len(table) * 4 // 5,
        max_rows_per_page=max(1, len(table) // 10),
        write_page_index=True,
        bloom_filter_options={leaf.path: {"ndv": COUNT} for leaf in leaves if leaf.physical_type != "BOOLEAN"},
        **options,
    )


def write_with_duckdb(table, path, codec, encoding, version):
    dictionary_limit = 1000 if encoding == "dictionary" else 0
    options = f"COMPRESSION {codec}, PARQUET_VERSION {version}, DICTIONARY_SIZE_LIMIT {dictionary_limit}"
    with duckdb.connect() as connection:
        connection.register("source", table)
        connection.execute(f"COPY source TO '{path}' ({options}, WRITE_PAGE_INDEX true, DATA_PAGE_SIZE_LIMIT 2000)")


def write_with_polars(table, path, codec):
    options = {"row_group_size": len(table) * 4 // 5, "data_page_size": len(table) // 2}
    polars.from_arrow(table).write_parquet(path, compression=codec, **options)


@dataclass
class File:
    writer: "Writer"
    layout: tuple[str, ...]
    rows: int = FEW_ROWS

    @property
    def name(self):
        return "-".join([*self.layout, str(self.rows)])

    def path(self, root):
        return root / self.writer.name / f"file={self.name}" / "a.parquet"

    @cached_property
    def indices(self):
        """For each row, which of a type's values it has. They roughly ascend, so that bounds rule rows out."""
        rng = random.Random(f"{self.writer.name} {self.name}")
        least, greatest = (0, COUNT - 1) if self.rows == MANY_ROWS else sorted(rng.sample(range(COUNT), 2))
        filled = self.rows * 4 // 5

        def index(row):
            # NULLs fill a page, and the last row group, and are scattered over the rest.
            if self.writer.nullable and (row * 10 // self.rows in (3, 8, 9) or rng.random() < 0.1):
                return None
            return min(max(least + (greatest - least) * row // filled + rng.randint(-3, 3), least), greatest)

        return [index(row) for row in range(self.rows)]

    def table(self):
        columns = {"id": pa.array(range(self.rows))}
        columns |= {name: values_at(name, self.indices) for name in self.writer.columns}
        fields = [pa.field(name, values.type, self.writer.nullable) for name, values in columns.items()]
        return pa.table(columns, pa.schema(fields))

    def write(self, root):
        self.path(root).parent.mkdir(parents=True)
        self.writer.write(self.table(), self.path(root), *self.layout, **self.writer.options)


@dataclass
class Writer:
    name: str
    write: Callable
    layouts: list[tuple[str, ...]]
    columns: list[str]
    options: dict
    nullable: bool = True

    @cached_property
    def files(self):
        """The first layout under Snappy, which Alula decodes itself, and under GZIP also make a large file."""
        large = [File(self, (codec, *self.layouts[0][1:]), MANY_ROWS) for codec in ("snappy", "gzip")]
        return large + [File(self, layout) for layout in self.layouts]

    @property
    def sample(self):
        """The large files and a few small ones. Of pyarrow's, those have each codec and each encoding once."""
        return self.files[:2] + self.files[2 :: len(self.layouts) // 6 + 1]


def pyarrow_layouts(codecs, encodings, versions):
    """Page versions alternate, so that each codec and each encoding meets both."""
    pairs = itertools.product(enumerate(codecs), enumerate(encodings))
    return [(codec, encoding, versions[(i + j) % 2]) for (i, codec), (j, encoding) in pairs]


def without(*names):
    return [name for name in VALUES if name not in names]


WRITERS = [
    Writer("pyarrow", write_with_pyarrow, pyarrow_layouts(CODECS, ENCODINGS, ["1.0", "2.0"]), without(), {}),
    Writer(
        "required",
        write_with_pyarrow,
        pyarrow_layouts(
            ["zstd", "gzip"], ["fallback", "dictionary", "plain", "delta", "prefix", "split"], ["2.0", "1.0"]
        ),
        without(),
        {"store_schema": False, "store_decimal_as_integer": True, "use_compliant_nested_type": False},
        nullable=False,
    ),
    Writer(
        "int96",
        write_with_pyarrow,
        pyarrow_layouts(CODECS, ["dictionary", "plain"], ["1.0", "2.0"]),
        ["timestamp_ms", "timestamp_us", "timestamp_ns", "instant_us", "list_of_structs", "struct_of_required"],
        {"use_deprecated_int96_timestamps": True},
    ),
    Writer(
        "duckdb",
        write_with_duckdb,
        [*itertools.product(CODECS, ["dictionary"], ["v1"]), *itertools.product(CODECS[1:3], ["plain"], ["v1", "v2"])],
        without("float16", "decimal50"),
        {},
    ),
    Writer("polars", write_with_polars, [(codec,) for codec in CODECS], without("decimal50"), {}),
]
