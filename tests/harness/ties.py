"""Finds the rows that an ORDER BY leaves tied, without knowing its keys, which need not be among the outputs.

The query is run twice, with all outputs as further keys: once ascending and once descending. That reverses each run of
tied rows and moves no other row. So a run ends wherever both answers have given the same rows so far.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

Row = TypeVar("Row")
OPPOSITE_DIRECTIONS = ("ASC NULLS LAST", "DESC NULLS FIRST")


def ends_of_ties(ascending: Sequence[Hashable], descending: Sequence[Hashable]) -> tuple[int, ...]:
    """The number of rows up to the end of each run. A LIMIT may have cut the last one short."""
    ends = []
    surplus: Counter[Hashable] = Counter()
    for count, (first, second) in enumerate(zip(ascending, descending, strict=True), 1):
        for row, change in ((first, 1), (second, -1)):
            surplus[row] += change
            if not surplus[row]:
                del surplus[row]
        if not surplus or count == len(ascending):
            ends.append(count)
    return tuple(ends)


def runs(rows: Sequence[Row], ends: Sequence[int]) -> Iterator[Sequence[Row]]:
    return (rows[start:end] for start, end in pairwise([0, *ends]))
