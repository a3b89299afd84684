"""The back end, which ibis offers as `ibis.alula`."""

from alula._ibis.backend import Backend

__all__ = ["Backend"]
