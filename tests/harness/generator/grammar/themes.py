"""A seed's theme decides which tables and types its query has, and which grammar draws it."""

import random
from collections.abc import Mapping
from dataclasses import dataclass

from harness.generator.datatypes import Type

# The clocks of the first three change at the same instants: at two o'clock, at midnight, and by two hours.
ZONES = ["Europe/Paris", "Atlantic/Azores", "Antarctica/Troll", "Asia/Kolkata", "UTC"]
PLAIN_TABLES = {"t1": 10, "t2": 9, "t3": 9, "t4": 6, "t5": 7, "t6": 6, "single": 1, "vacant": 0.8}
PLAIN_TYPES = {Type.INTEGER: 12, Type.TEXT: 3, Type.BOOLEAN: 2, Type.DATE: 1, Type.DECIMAL: 1, Type.DOUBLE: 1}
NUMBER_TYPES = {Type.WIDE_INTEGER: 5, Type.LONG_FRACTION: 2, Type.LONG_WHOLE: 1, Type.DOUBLE: 4, Type.FLOAT: 3}
TIME_TYPES = {Type.TIMESTAMP: 5, Type.INSTANT: 5, Type.INTERVAL: 4, Type.DATE: 1, Type.TIME: 1, Type.NANOSECONDS: 1}
NESTED_TYPES = {Type.TEXT: 3, Type.BINARY: 2, Type.LIST: 2, Type.FLOAT_LIST: 1, Type.STRUCT: 2}
LONG_TABLES = {"clustered": 3, "scattered": 1}


@dataclass(frozen=True)
class Theme:
    name: str
    share: float
    """Of all seeds."""
    tables: Mapping[str, float]
    types: Mapping[Type, float]
    has_zones: bool = False
    constant_share: float = 0.45
    """Of second operands."""


SCANS = Theme("scans", 18, LONG_TABLES, PLAIN_TYPES | NUMBER_TYPES | TIME_TYPES | NESTED_TYPES, True, 0.85)
ARITHMETIC = Theme("arithmetic", 10, {"clustered": 1, "scattered": 3}, NUMBER_TYPES)
THEMES = [
    Theme("plain", 38, PLAIN_TABLES, PLAIN_TYPES),
    Theme("numbers", 11, {"numbers1": 5, "numbers2": 5, "numbers3": 5, "t2": 1, "vacant": 0.2}, NUMBER_TYPES),
    Theme("times", 15, {"times1": 5, "times2": 5, "times3": 4, "intervals": 3, "vacant": 0.2}, TIME_TYPES, True),
    Theme("nested", 8, {"nested1": 5, "nested2": 5, "t3": 1, "vacant": 0.2}, NESTED_TYPES),
    SCANS,
    ARITHMETIC,
]


def theme_of(seed: int) -> Theme:
    return random.Random(f"theme {seed}").choices(THEMES, [theme.share for theme in THEMES])[0]


def zone_of(seed: int) -> str | None:
    """The session's, unless it sets none."""
    return random.Random(f"zone {seed}").choice([None, ZONES[0], *ZONES]) if theme_of(seed).has_zones else None
