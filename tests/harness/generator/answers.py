"""What an engine says to a statement, and when two engines say the same."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from harness.generator.canonical import NAN, Row
from harness.ties import runs

TOLERANCE = 1e-4
SHOWN_ROWS = 12


@dataclass(frozen=True)
class Result:
    width: int
    rows: list[Row]
    ends_of_ties: tuple[int, ...] = ()
    """In an oracle's answer to a query whose ORDER BY leaves the order of some rows open."""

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
        """The left one says which rows tie."""
        if left.width != right.width or len(left.rows) != len(right.rows):
            return False
        if self.inexact_column is None:
            if self.is_ordered:
                return left.rows == right.rows
            ends = left.ends_of_ties or [len(left.rows)]
            return list(map(Counter, runs(left.rows, ends))) == list(map(Counter, runs(right.rows, ends)))
        ours = by_exact_columns(left.rows, self.inexact_column)
        theirs = by_exact_columns(right.rows, self.inexact_column)
        return ours.keys() == theirs.keys() and all(are_close(ours[key], theirs[key]) for key in ours)


def by_exact_columns(rows: list[Row], inexact: int) -> dict[Row, list[float]]:
    groups: dict[Row, list[float]] = {}
    for row in rows:
        if row[inexact] in (None, NAN):
            groups.setdefault(row, []).append(0)
        else:
            groups.setdefault(row[:inexact] + row[inexact + 1 :], []).append(float(row[inexact]))
    return groups


def are_close(left: list[float], right: list[float]) -> bool:
    pairs = zip(sorted(left), sorted(right), strict=False)
    return len(left) == len(right) and all(math.isclose(ours, theirs, abs_tol=TOLERANCE) for ours, theirs in pairs)


def show(rows: list[Row]) -> str:
    def field(value: Any) -> str:
        return "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)

    shown = " ".join(f"({', '.join(map(field, row))})" for row in rows[:SHOWN_ROWS])
    return shown + " ..." * (len(rows) > SHOWN_ROWS) or "none"
