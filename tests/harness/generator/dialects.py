"""How each engine names a type and writes a value.

PostgreSQL has no timestamp in nanoseconds, so it gets a text of fixed width, and for a struct it gets a list of the
fields. Both compare and sort as the originals do.
"""

import math
from enum import Enum
from typing import Any

from harness.generator.datatypes import HOUR, Interval, Type


class Dialect(Enum):
    ALULA = "Alula"
    DUCKDB = "DuckDB"
    POSTGRES = "PostgreSQL"


OTHER_TYPE_NAMES = {
    (Dialect.DUCKDB, Type.STRUCT): "STRUCT(one BIGINT, two BIGINT)",
    (Dialect.POSTGRES, Type.FLOAT): "FLOAT8",
    (Dialect.POSTGRES, Type.FLOAT_LIST): "FLOAT8[]",
    (Dialect.POSTGRES, Type.NANOSECONDS): "TEXT",
    (Dialect.POSTGRES, Type.STRUCT): "BIGINT[]",
}
ITEM_TYPES = {Type.LIST: Type.INTEGER, Type.FLOAT_LIST: Type.DOUBLE, Type.STRUCT: Type.INTEGER}


def type_name(kind: Type, dialect: Dialect) -> str:
    return OTHER_TYPE_NAMES.get((dialect, kind), kind.value)


def literal_sql(kind: Type, value: Any, dialect: Dialect) -> str:
    def cast(text: str) -> str:
        return f"CAST({text} AS {type_name(kind, dialect)})"

    if value is None:
        return cast("NULL")
    is_postgres = dialect is Dialect.POSTGRES
    match kind:
        case Type.BOOLEAN:
            return str(value).lower()
        case Type.DOUBLE | Type.FLOAT:
            # PostgreSQL reads 1e0 as a decimal.
            return cast(f"'{value}'") if is_postgres else float_sql(value)
        case Type.LONG_FRACTION:
            return f"{value:f}"
        case Type.TEXT:
            # PostgreSQL leaves the type of a string open.
            return cast(f"'{value}'") if is_postgres else f"'{value}'"
        case Type.NANOSECONDS:
            return cast(f"'{value}'")
        case Type.DATE | Type.TIME | Type.TIMESTAMP | Type.INSTANT:
            return f"{kind.value} '{value}'"
        case Type.INTERVAL:
            return f"INTERVAL '{interval_text(value)}'"
        case Type.BINARY:
            forms = {Dialect.ALULA: "X'{}'", Dialect.DUCKDB: "unhex('{}')", Dialect.POSTGRES: "decode('{}', 'hex')"}
            return forms[dialect].format(value.hex())
        case Type.LIST | Type.FLOAT_LIST | Type.STRUCT:
            items = [literal_sql(ITEM_TYPES[kind], item, dialect) for item in value]
            if kind is Type.STRUCT and not is_postgres:
                return f"{{'one': {items[0]}, 'two': {items[1]}}}"
            text = f"ARRAY[{', '.join(items)}]"
            return cast(text) if is_postgres or not items else text
        case _:
            return str(value)


def float_sql(value: float) -> str:
    if math.isfinite(value):
        return str(value) if "e" in str(value) else f"{value}e0"
    sign = "-" if math.copysign(1, value) < 0 else ""
    return f"{sign}CAST('{abs(value)}' AS DOUBLE)"


def interval_text(interval: Interval) -> str:
    hours, microseconds = divmod(interval.microseconds, HOUR)
    counts = {"months": interval.months, "days": interval.days, "hours": hours, "microseconds": microseconds}
    return " ".join(f"{count} {unit}" for unit, count in counts.items() if count) or "0 seconds"
