"""Tells Superset how Alula's SQL rounds times, writes them, and names types."""

import re
from datetime import datetime
from typing import Any

import pyarrow as pa
from sqlalchemy import types
from superset.db_engine_specs.base import BaseEngineSpec
from superset.sql.parse import SQLGLOT_DIALECTS
from superset.utils.core import GenericDataType

from alula._sqlglot import Alula
from alula.sqlalchemy._dialect import AlulaDialect
from alula.sqlalchemy._types import moment_literal, reflected_type

# Superset parses each statement and writes it anew. Its generic dialect would rename Alula's functions.
SQLGLOT_DIALECTS.setdefault("alula", Alula)

UNITS = {
    "PT1S": "second",
    "PT1M": "minute",
    "PT1H": "hour",
    "P1D": "day",
    "P1W": "week",
    "P1M": "month",
    "P3M": "quarter",
    "P1Y": "year",
}
BUCKETS = {
    "PT5S": "5 seconds",
    "PT30S": "30 seconds",
    "PT5M": "5 minutes",
    "PT10M": "10 minutes",
    "PT15M": "15 minutes",
    "PT30M": "30 minutes",
    "PT6H": "6 hours",
}


class AlulaEngineSpec(BaseEngineSpec):  # type: ignore[misc]
    engine = "alula"
    engine_name = "Alula"
    drivers = {"adbc": "ADBC over Arrow Flight SQL"}
    default_driver = "adbc"
    sqlalchemy_uri_placeholder = "alula://user:password@host:50051[?tls=true]"

    _time_grain_expressions: dict[str | None, str] = {None: "{col}"}
    _time_grain_expressions |= {grain: f"date_trunc('{unit}', {{col}})" for grain, unit in UNITS.items()}
    _time_grain_expressions |= {grain: f"time_bucket(INTERVAL '{span}', {{col}})" for grain, span in BUCKETS.items()}
    column_type_mappings = (
        # Superset's own patterns read only the start of a name, and would take `INTERVAL` or `INTEGER[]` for a number.
        (re.compile(r".*\[\]$|STRUCT|MAP|INTERVAL", re.I), types.String(), GenericDataType.STRING),
        (re.compile("TINYINT", re.I), types.SmallInteger(), GenericDataType.NUMERIC),
    )

    @classmethod
    def epoch_to_dttm(cls) -> str:
        return "to_timestamp({col})"

    @classmethod
    def epoch_ms_to_dttm(cls) -> str:
        return "to_timestamp_millis({col})"

    @classmethod
    def convert_dttm(cls, target_type: str, dttm: datetime, db_extra: dict[str, Any] | None = None) -> str | None:
        kind = cls.get_sqla_column_type(target_type)
        if isinstance(kind, types.Date):
            return moment_literal(dttm.date())
        return moment_literal(dttm) if isinstance(kind, types.DateTime) else None

    @classmethod
    def get_datatype(cls, type_code: pa.DataType) -> str | None:
        if pa.types.is_null(type_code):
            return None
        return reflected_type(type_code).compile(AlulaDialect())
