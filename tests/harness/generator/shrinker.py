"""Reduces a query to a small one with the same kind of finding.

The tree's nodes offer simpler ones without regard to scope. The oracles weed out the candidates that are not valid.
"""

from collections.abc import Iterator
from contextlib import suppress

from harness.generator.answers import Failure
from harness.generator.checker import Case, Checker, Finding, Statement, is_right
from harness.generator.tree.node import InvalidTree, Node, substitute
from harness.generator.tree.query import Query
from harness.generator.tree.select import Star

MOST_CANDIDATES = 2500
# Each candidate that still hangs costs a whole timeout.
MOST_HANGS = 5
STAR_LENGTH = 200


class Shrinker:
    def __init__(self, checker: Checker, query: Query, finding: Finding) -> None:
        self.checker = checker
        self.query = query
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
            statement = Statement.of(query)
        except InvalidTree:
            return False
        if statement.sql in self.tried or size(query, statement.sql) >= size(self.query, self.finding.sql):
            return False
        self.tried.add(statement.sql)
        finding = self.reproduce(Case(query, statement, self.checker.postgres.answer(statement.postgres_sql)))
        if finding:
            self.query = query
            self.finding = finding
        return finding is not None

    def reproduce(self, case: Case) -> Finding | None:
        """The oracles must be as sure of the candidate as of the current query."""
        basis = self.finding.verdict.basis
        statement = case.statement
        if isinstance(case.postgres, Failure) and basis != "DuckDB only":
            return None
        actual = self.checker.subject(statement.sql, self.finding.mode)
        self.hangs += isinstance(actual, Failure) and actual.kind == "hang"
        if Finding(statement.sql, self.finding.mode, self.finding.verdict, actual).kind() != self.finding.kind():
            return None
        if is_right(actual, self.checker.verdict(case, asks_duckdb=False), statement):
            return None
        verdict = self.checker.verdict(case, asks_duckdb=True)
        if not verdict.expected or verdict.basis not in ("agreed", basis):
            return None
        return Finding(statement.sql, self.finding.mode, verdict, actual)


def size(query: Query, sql: str) -> int:
    """A star counts as many columns, so that writing them out is a step towards dropping some."""
    return len(sql) + STAR_LENGTH * sum(isinstance(node, Star) for node in query.walk())
