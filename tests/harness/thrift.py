"""As much of Thrift's compact protocol as Parquet's metadata uses.

A struct is a dict from field numbers to values. A plain `int` is an i32, and the other widths have classes.
"""

import io
from typing import Any

Struct = dict[int, Any]


class I8(int):
    pass


class I16(int):
    pass


class I64(int):
    pass


class EmptyList(list[Any]):
    """It remembers the kind of its items, which a reader may check."""

    def __init__(self, code: int) -> None:
        self.code = code


CODES: dict[type, int] = {bool: 1, I8: 3, I16: 4, int: 5, I64: 6, bytes: 8, list: 9, dict: 12}
TRUE, FALSE = 1, 2
TYPES = {code: kind for kind, code in CODES.items()} | {FALSE: bool}
# A list's header holds its length in four bits. This value of them says that the length follows.
LONG_LIST = 15


def read_varint(source: io.BytesIO) -> int:
    byte = source.read(1)[0]
    return byte if byte < 0x80 else byte & 0x7F | read_varint(source) << 7


def read_struct(source: io.BytesIO) -> Struct:
    fields: Struct = {}
    number = 0
    while header := source.read(1)[0]:
        step, code = divmod(header, 16)
        number = number + step if step else read_value(source, I16)
        fields[number] = code == TRUE if TYPES[code] is bool else read_value(source, TYPES[code])
    return fields


def read_value(source: io.BytesIO, kind: type) -> Any:
    if kind is dict:
        return read_struct(source)
    if kind is list:
        length, code = divmod(source.read(1)[0], 16)
        if length == LONG_LIST:
            length = read_varint(source)
        return [read_value(source, TYPES[code]) for _ in range(length)] or EmptyList(code)
    if kind is bytes:
        return source.read(read_varint(source))
    if kind is bool:
        return source.read(1)[0] == TRUE
    if kind is I8:
        return I8.from_bytes(source.read(1), signed=True)
    zigzag = read_varint(source)
    return kind(zigzag >> 1 ^ -(zigzag & 1))


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def encode_field(number: int, value: Any) -> bytes:
    """Always in the long form, which gives the field's number and not its distance from the one before."""
    if isinstance(value, bool):
        return encode(value) + encode(number)
    return bytes([CODES[list if isinstance(value, list) else type(value)]]) + encode(number) + encode(value)


def encode(value: Any) -> bytes:
    if isinstance(value, dict):
        return b"".join(encode_field(number, value[number]) for number in sorted(value)) + b"\0"
    if isinstance(value, list):
        code = value.code if isinstance(value, EmptyList) else CODES[type(value[0]) if value else dict]
        return bytes([LONG_LIST << 4 | code]) + varint(len(value)) + b"".join(map(encode, value))
    if isinstance(value, bytes):
        return varint(len(value)) + value
    if isinstance(value, bool):
        return bytes([TRUE if value else FALSE])
    if isinstance(value, I8):
        return value.to_bytes(signed=True)
    return varint(value << 1 ^ value >> 63)
