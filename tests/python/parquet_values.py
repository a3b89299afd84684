"""For each type that Parquet has, an array of `COUNT` values with the type's extremes among them.

The values of a flat type ascend, so that a value's index says how it compares.
"""

import math
import random
from decimal import Decimal

import pyarrow as pa

COUNT = 48
DAY = 86_400
YEAR_1, YEAR_10000 = -719_162 * DAY, 2_932_897 * DAY
PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}

rng = random.Random(1)


def ascending(draw, *included):
    values = set(included)
    while len(values) < COUNT:
        values.add(draw())
    return sorted(values)


def integers(least, greatest):
    """Of all magnitudes, and on both sides of where the signed and the unsigned order part."""

    def draw():
        return rng.randint(least, greatest) >> rng.randrange(greatest.bit_length())

    return ascending(draw, least, 0, greatest // 2, greatest // 2 + 1, greatest)


def floats(kind, greatest):
    positive = [greatest * (step / 22) ** 5 for step in range(1, 23)]
    negative = [-value for value in reversed(positive)]
    return pa.array([-math.inf, *negative, -0.0, *positive, math.inf, math.nan]).cast(kind)


def decimals(precision, scale):
    kind = pa.decimal128 if precision <= 38 else pa.decimal256
    unscaled = integers(1 - 10**precision, 10**precision - 1)
    return pa.array([Decimal(f"{number}e-{scale}") for number in unscaled], kind(precision, scale))


def timestamps(unit, zone=None):
    if unit == "ns":
        return pa.array(integers(-9 * 10**18, 9 * 10**18), pa.timestamp(unit, zone))
    return pa.array(integers(YEAR_1 * PER_SECOND[unit], YEAR_10000 * PER_SECOND[unit] - 1), pa.timestamp(unit, zone))


def draw_text():
    """Short enough for a string view to hold, or long enough for a writer to truncate its bounds."""
    return "".join(rng.choices("ab'zé語🦆", k=rng.choice([1, 3, 12, 13, 90])))


def draw_bytes():
    return rng.randbytes(rng.choice([1, 4, 12, 13, 90]))


def fixed_binaries(width):
    return pa.array(ascending(lambda: rng.randbytes(width), b"\0" * width, b"\xff" * width), pa.binary(width))


FLAT = {
    "boolean": pa.array([index >= COUNT // 2 for index in range(COUNT)]),
    **{f"int{n}": pa.array(integers(-(2 ** (n - 1)), 2 ** (n - 1) - 1), f"int{n}") for n in (8, 16, 32, 64)},
    **{f"uint{n}": pa.array(integers(0, 2**n - 1), f"uint{n}") for n in (8, 16, 32, 64)},
    "float16": floats(pa.float16(), 65504),
    "float32": floats(pa.float32(), 3.4e38),
    "float64": floats(pa.float64(), 1.7e308),
    **{f"decimal{digits}": decimals(digits, scale) for digits, scale in [(4, 1), (9, 9), (18, 0), (21, 3), (38, 10)]},
    "decimal50": decimals(50, 5),
    "date": pa.array(integers(YEAR_1 // DAY, YEAR_10000 // DAY - 1), pa.date32()),
    "time_ms": pa.array(integers(0, DAY * 10**3 - 1), pa.time32("ms")),
    **{f"time_{unit}": pa.array(integers(0, DAY * PER_SECOND[unit] - 1), pa.time64(unit)) for unit in ("us", "ns")},
    **{f"timestamp_{unit}": timestamps(unit) for unit in PER_SECOND},
    **{f"instant_{unit}": timestamps(unit, "UTC") for unit in PER_SECOND},
    "string": pa.array(ascending(draw_text, "", "\U0010ffff" * 40)),
    "json": pa.array(ascending(lambda: f'{{"a": "{draw_text()}"}}'), pa.json_()),
    "binary": pa.array(ascending(draw_bytes, b"", b"\xff" * 90)),
    "fixed": fixed_binaries(5),
    "uuid": fixed_binaries(16).cast(pa.uuid()),
}


def with_nulls(values):
    return values.take(pa.array([index if rng.random() < 0.8 else None for index in range(COUNT)], pa.int32()))


def offsets():
    """Of `COUNT` lists, some of them empty, that share `COUNT` items."""
    return [0, *sorted(rng.choices(range(COUNT), k=COUNT - 1)), COUNT]


def lists(items, nullable=True):
    kind = pa.list_(pa.field("element", items.type, nullable))
    return pa.ListArray.from_arrays(offsets(), with_nulls(items) if nullable else items, kind)


def structs(nullable=True, **columns):
    fields = [pa.field(name, values.type, nullable) for name, values in columns.items()]
    children = [with_nulls(values) if nullable else values for values in columns.values()]
    return pa.StructArray.from_arrays(children, fields=fields)


NESTED = {
    "list": lists(FLAT["int64"]),
    "list_of_required": lists(FLAT["decimal21"], nullable=False),
    "list_of_lists": lists(lists(FLAT["string"])),
    "list_of_structs": lists(structs(flag=FLAT["boolean"], at=FLAT["timestamp_ns"])),
    "struct": structs(n=FLAT["uint32"], inner=structs(data=FLAT["binary"]), days=lists(FLAT["date"])),
    "struct_of_required": structs(nullable=False, n=FLAT["int16"], at=FLAT["timestamp_us"]),
    "map": pa.MapArray.from_arrays(offsets(), FLAT["string"], with_nulls(FLAT["decimal9"])),
}

VALUES = FLAT | NESTED


def values_at(name, indices):
    """An index of `None` gives NULL."""
    return VALUES[name].take(pa.array(indices, pa.int32()))
