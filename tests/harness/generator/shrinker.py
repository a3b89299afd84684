"""Reduces a query to a small one with the same kind of finding.

The tree's nodes offer simpler ones without regard to scope. The oracles weed out the candidates that are not valid.
"""

from collections.abc import Iterator
from contextlib import suppress

from harness.generator.answers import Failure
from harness.generator.checker import Case, Checker, Finding, is_right
from harness.generator.tree.node import Context, InvalidTree, Node, substitute
from harness.generator.tree.query import Query
from harness.generator.tree.select import Star

MOST_CANDIDATES = 2500
# Each candidate that still hangs costs a whole timeout.
MOST_HANGS = 5
STAR_LENGTH = 200


class Shrinker:
    def __init__(self, checker: Checker, case: Case, finding: Finding) -> None:
        self.checker = checker
        self.case = case
        self.query = case.query
        self.finding = finding
        self.tried: set[str] = set()
        self.hangs = 0

    def shrink(self) -> Finding:
        """Passes over the nodes from the root down, until a pass gains nothing."""
        before = None
        while before is not self.query:
            before = self.query
            index = 0
            while index < len(self.query.walk()) and len(self.tried) < MOST_CANDIDATES and self.hangs < MOST_HANGS:
                if not any(map(self.adopt, self.candidates(self.query.walk()[index]))):
                    index += 1
        return self.finding

    def candidates(self, node: Node) -> Iterator[Query]:
        if node is self.query:
            yield from (below for below in node.walk()[1:] if isinstance(below, Query))
        with suppress(InvalidTree):
            for simpler in node.simpler():
                yield substitute(self.query, {node: simpler})

    def adopt(self, query: Query) -> bool:
        """Makes the candidate the current query, if it is smaller and has the finding too."""
        try:
            sql = query.sql(Context(self.checker.dialect))
            if sql in self.tried or size(query, sql) >= size(self.query, self.finding.sql):
                return False
            self.tried.add(sql)
            case = self.checker.case_of(query, self.case.zone, self.case.is_scan)
        except InvalidTree:
            return False
        runs = self.checker.runs if case.is_scan else 1
        finding = next(filter(None, (self.reproduce(case) for _ in range(runs))), None)
        if finding:
            self.query = query
            self.finding = finding
        return finding is not None

    def reproduce(self, case: Case) -> Finding | None:
        """The oracles must be as sure of the candidate as of the current query."""
        basis = self.finding.verdict.basis
        if isinstance(case.postgres, Failure) and basis != "DuckDB only":
            return None
        actual = self.checker.subject(case.sql, self.finding.mode)
        self.hangs += isinstance(actual, Failure) and actual.kind == "hang"
        if Finding(case.sql, self.finding.mode, self.finding.verdict, actual).kind() != self.finding.kind():
            return None
        if is_right(actual, self.checker.verdict(case, asks_duckdb=False), case.comparison):
            return None
        verdict = self.checker.verdict(case, asks_duckdb=True)
        if not verdict.expected or verdict.basis not in ("agreed", basis):
            return None
        return Finding(case.sql, self.finding.mode, verdict, actual)


def size(query: Query, sql: str) -> int:
    """A star counts as many columns, so that writing them out is a step towards dropping some."""
    return len(sql) + STAR_LENGTH * sum(isinstance(node, Star) for node in query.walk())
