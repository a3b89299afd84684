"""Edits a Parquet file's metadata, to make what old, faulty or uncommon writers make.

The constants are the numbers that `parquet.thrift` gives to fields and to the members of enums.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.thrift import I64, Struct, encode, read_struct

# FileMetaData
SCHEMA, NUM_ROWS, ROW_GROUPS, KEY_VALUE_METADATA, CREATED_BY, COLUMN_ORDERS = 2, 3, 4, 5, 6, 7
# SchemaElement
REPETITION, NAME, NUM_CHILDREN, CONVERTED_TYPE, SCALE, PRECISION, LOGICAL_TYPE = 3, 4, 5, 6, 7, 8, 10
# FieldRepetitionType
OPTIONAL = 1
# ConvertedType
ENUM, DECIMAL, UINT_32, BSON, INTERVAL = 4, 5, 13, 20, 21
# RowGroup
COLUMNS = 1
# ColumnChunk
META_DATA, COLUMN_INDEX_OFFSET, COLUMN_INDEX_LENGTH = 3, 6, 7
# ColumnMetaData
PATH_IN_SCHEMA, DATA_PAGE_OFFSET, DICTIONARY_PAGE_OFFSET, STATISTICS = 3, 9, 11, 12
# Statistics
DEPRECATED_MAX, DEPRECATED_MIN, NULL_COUNT, MAX, MIN, IS_MAX_EXACT, IS_MIN_EXACT = 1, 2, 3, 5, 6, 7, 8
# ColumnIndex
PAGE_MINS, PAGE_MAXES, PAGE_NULL_COUNTS = 2, 3, 5


class Footer:
    def __init__(self, file: bytes) -> None:
        start = len(file) - 8 - int.from_bytes(file[-8:-4], "little")
        self.body = file[:start]
        self.fields = read_struct(io.BytesIO(file[start:]))

    def chunks(self) -> list[Struct]:
        return [chunk for row_group in self.fields[ROW_GROUPS] for chunk in row_group[COLUMNS]]

    def element(self, name: str) -> Struct:
        elements: list[Struct] = self.fields[SCHEMA]
        (element,) = (element for element in elements if element[NAME] == name.encode())
        return element

    def annotate(self, name: str, converted_type: int) -> None:
        """Gives a column another type, in the form that came before logical types."""
        self.element(name).pop(LOGICAL_TYPE, None)
        self.element(name)[CONVERTED_TYPE] = converted_type

    @contextmanager
    def column_index(self, chunk: Struct) -> Iterator[Struct]:
        """The edited index goes after all that the file holds, so that nothing else moves."""
        index = read_struct(io.BytesIO(self.body[chunk[COLUMN_INDEX_OFFSET] :]))
        yield index
        encoded = encode(index)
        chunk[COLUMN_INDEX_OFFSET] = I64(len(self.body))
        chunk[COLUMN_INDEX_LENGTH] = len(encoded)
        self.body += encoded


def change(struct: Struct, fields: Struct) -> None:
    """Sets the fields, and removes those given as `None`."""
    for number, value in fields.items():
        if value is None:
            del struct[number]
        else:
            struct[number] = value


@contextmanager
def edit(path: Path) -> Iterator[Footer]:
    footer = Footer(path.read_bytes())
    yield footer
    encoded = encode(footer.fields)
    path.write_bytes(footer.body + encoded + len(encoded).to_bytes(4, "little") + b"PAR1")
