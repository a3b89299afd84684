"""What an engine says to a statement, and when two engines say the same."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

TOLERANCE = 1e-4
SHOWN_ROWS = 12
Row = tuple[Any, ...]


@dataclass(frozen=True)
class Result:
    width: int
    rows: list[Row]

    def beyond(self, other: "Result") -> list[Row]:
        return list((Counter(self.rows) - Counter(other.rows)).elements())

    def __str__(self) -> str:
        return f"{len(self.rows)} rows of {self.width} columns: {show(self.rows)}"


@dataclass(frozen=True)
class Failure:
    kind: str
    """A "refusal", a "hang" or a "death"."""
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message[:1000]}"

    def pattern(self) -> str:
        """The message without what differs between two queries with one fault: quotes, brackets, numbers and names."""
        text = re.sub(r"""'[^']*'|"[^"]*"|`[^`]*`|[(\[{].*""", "", self.message.partition("\n")[0])
        words = [word for word in re.findall(r"[\w.#]*\w", text) if word.replace("_", "").isalpha()]
        return " ".join([word for word in words if len(word) > 2][:16])


Answer = Result | Failure


@dataclass(frozen=True)
class Comparison:
    """Numbers are equal across types, since the engines differ in the types of sums."""

    is_ordered: bool = False
    inexact_column: int | None = None

    def agree(self, left: Result, right: Result) -> bool:
        if left.width != right.width or len(left.rows) != len(right.rows):
            return False
        if self.inexact_column is None:
            return left.rows == right.rows if self.is_ordered else Counter(left.rows) == Counter(right.rows)
        ours = by_exact_columns(left.rows, self.inexact_column)
        theirs = by_exact_columns(right.rows, self.inexact_column)
        return ours.keys() == theirs.keys() and all(are_close(ours[key], theirs[key]) for key in ours)


def by_exact_columns(rows: list[Row], inexact: int) -> dict[Row, list[float]]:
    groups: dict[Row, list[float]] = {}
    for row in rows:
        value = math.inf if row[inexact] is None else float(row[inexact])
        groups.setdefault(row[:inexact] + row[inexact + 1 :], []).append(value)
    return groups


def are_close(left: list[float], right: list[float]) -> bool:
    pairs = zip(sorted(left), sorted(right), strict=False)
    return len(left) == len(right) and all(math.isclose(ours, theirs, abs_tol=TOLERANCE) for ours, theirs in pairs)


def show(rows: list[Row]) -> str:
    def field(value: Any) -> str:
        return "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)

    shown = " ".join(f"({', '.join(map(field, row))})" for row in rows[:SHOWN_ROWS])
    return shown + " ..." * (len(rows) > SHOWN_ROWS) or "none"
