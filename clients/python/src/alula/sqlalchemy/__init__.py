"""The column types that Alula has and SQLAlchemy lacks."""

from alula.sqlalchemy._types import MAP, STRUCT, TINYINT

__all__ = ["MAP", "STRUCT", "TINYINT"]
