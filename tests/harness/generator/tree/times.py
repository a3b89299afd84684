"""Comparisons between dates, timestamps and instants."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.generator.datatypes import Type
from harness.generator.dialects import Dialect, type_name
from harness.generator.tree.expression import Expression
from harness.generator.tree.node import Context, Node


def common_type(operands: Sequence[Node]) -> Type | None:
    """The type to which the others give way, if there are others and the oracles need to be told."""
    types = {operand.type for operand in operands if isinstance(operand, Expression)}
    return next((kind for kind in (Type.INSTANT, Type.NANOSECONDS) if kind in types and len(types) > 1), None)


@dataclass(eq=False)
class TimeComparison(Expression):
    """The oracles get the casts that Alula must add by itself.

    Without them, PostgreSQL may merge sorted timestamps with sorted instants, which goes wrong in a skipped hour.
    """

    def operand(self, index: int, context: Context) -> str:
        operand = self.operands[index]
        common = common_type(self.operands)
        if context.dialect is Dialect.ALULA or not common or getattr(operand, "type", None) is common:
            return super().operand(index, context)
        if common is Type.NANOSECONDS and context.is_postgres:
            return f"to_char(CAST({operand.sql(context)} AS TIMESTAMP), 'YYYY-MM-DD HH24:MI:SS.US\"000\"')"
        return f"CAST({operand.sql(context)} AS {type_name(common, context.dialect)})"
