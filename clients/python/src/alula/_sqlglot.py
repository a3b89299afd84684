"""Alula's SQL for sqlglot, with which ibis writes its queries and Superset rewrites those of its users.

It starts from DuckDB's dialect. That one replaces calls by what it takes to mean the same in DuckDB, so here a call
stays as it is written.
"""

from typing import Any

from sqlglot import exp, generator
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.tokens import TokenType

from alula._quoting import quote_text

# These have keywords between their arguments, or are types or operators in a function's form.
SPECIAL_CALLS = {"CAST", "EXTRACT", "OVERLAY", "POSITION", "SUBSTRING", "TRIM", "TRY_CAST"}
PARSED_CALLS = {"ARRAY", "COLUMNS"}

_Plain = generator.Generator


class Alula(DuckDB):
    NULL_ORDERING = "nulls_are_large"
    TYPED_DIVISION = True

    def to_json_path(self, path: Any) -> Any:
        return path

    class Tokenizer(DuckDB.Tokenizer):
        HEX_STRINGS = [("x'", "'"), ("X'", "'")]

    class Parser(DuckDB.Parser):
        FUNCTIONS = {name: build for name, build in DuckDB.Parser.FUNCTIONS.items() if name in PARSED_CALLS}
        FUNCTION_PARSERS = {
            name: parse for name, parse in DuckDB.Parser.FUNCTION_PARSERS.items() if name in SPECIAL_CALLS
        }
        TYPE_CONVERTERS = {}
        EXPONENT = {TokenType.DSTAR: exp.Pow}
        BITWISE = {**DuckDB.Parser.BITWISE, TokenType.CARET: exp.BitwiseXor}

    class Generator(DuckDB.Generator):
        LIMIT_FETCH = "ALL"
        MULTI_ARG_DISTINCT = True
        TYPE_MAPPING = {**DuckDB.Generator.TYPE_MAPPING, exp.DataType.Type.UINT: "INT UNSIGNED"}
        TRANSFORMS = {
            **DuckDB.Generator.TRANSFORMS,
            exp.DataType: lambda self, kind: self.alula_type(kind),
            exp.JSONBExtract: lambda self, path: self.binary(path, "#>"),
            exp.JSONBExtractScalar: lambda self, path: self.binary(path, "#>>"),
            exp.CurrentTimestamp: lambda *_: "CURRENT_TIMESTAMP",
        }

        def alula_type(self, kind: exp.DataType) -> str:
            if kind.is_type("array"):
                return f"{self.expressions(kind, flat=True)}[]"
            return _Plain.datatype_sql(self, kind)

        def literal_sql(self, expression: exp.Literal) -> str:
            if expression.is_string and "\0" in expression.name:
                return quote_text(expression.name)
            return _Plain.literal_sql(self, expression)

        def hexstring_sql(self, expression: exp.HexString, binary_function_repr: str | None = None) -> str:
            return f"X'{expression.name}'"

        def bitwisenot_sql(self, expression: exp.BitwiseNot) -> str:
            return f"XOR({self.sql(expression, 'this')}, -1)"

        def extract_sql(self, expression: exp.Extract) -> str:
            return _Plain.extract_sql(self, expression)

        def ignorenulls_sql(self, expression: exp.IgnoreNulls) -> str:
            return f"{self.sql(expression, 'this')} IGNORE NULLS"

        def respectnulls_sql(self, expression: exp.RespectNulls) -> str:
            return f"{self.sql(expression, 'this')} RESPECT NULLS"

        def withingroup_sql(self, expression: exp.WithinGroup) -> str:
            return _Plain.withingroup_sql(self, expression)
