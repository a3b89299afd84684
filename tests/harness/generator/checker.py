"""Decides whether Alula's answer to a query is right.

PostgreSQL's answer is the right one, and DuckDB's stands in where PostgreSQL refuses. PostgreSQL is asked even when
Alula and DuckDB agree: both unnest subqueries in the same way, and could share a fault.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from harness.generator.alula import Mode
from harness.generator.answers import Answer, Comparison, Failure, Result, show
from harness.generator.grammar.queries import generate
from harness.generator.oracles import DuckDb, PostgreSql
from harness.generator.tables import Type
from harness.generator.tree.node import Context
from harness.generator.tree.query import Query

# Where the oracles differ, PostgreSQL has "refereed". Where only one counts, the other refused or was not asked.
BASES = ["agreed", "refereed", "PostgreSQL only", "DuckDB only", "undecided"]
Subject = Callable[[str, Mode], Answer]


@dataclass(frozen=True)
class Statement:
    sql: str
    postgres_sql: str
    comparison: Comparison

    @staticmethod
    def of(query: Query) -> "Statement":
        types = [output.type for output in query.outputs()]
        inexact_column = types.index(Type.AVERAGE) if Type.AVERAGE in types else None
        comparison = Comparison(query.is_totally_ordered(), inexact_column)
        return Statement(query.sql(Context(is_postgres=False)), query.sql(Context(is_postgres=True)), comparison)


@dataclass(frozen=True)
class Case:
    query: Query
    statement: Statement
    postgres: Answer


@dataclass(frozen=True)
class Verdict:
    """What the oracles say."""

    expected: Result | None
    basis: str
    """One of `BASES`."""


@dataclass(frozen=True)
class Finding:
    sql: str
    mode: Mode
    verdict: Verdict
    actual: Answer

    def kind(self) -> str:
        """The same for findings that probably have one cause, though all wrong answers are of one kind."""
        return f"{self.actual.kind}: {self.actual.pattern()}" if isinstance(self.actual, Failure) else "wrong answer"

    def __str__(self) -> str:
        expected = self.verdict.expected
        lines = [
            f"mode:     {self.mode}",
            f"sql:      {self.sql}",
            f"expected: {expected or 'unknown'} [{self.verdict.basis}]",
            f"actual:   {self.actual}",
        ]
        if expected and isinstance(self.actual, Result):
            lines.append(f"missing:  {show(expected.beyond(self.actual))}")
            lines.append(f"surplus:  {show(self.actual.beyond(expected))}")
        return "\n".join(f"  {line}" for line in lines)


@dataclass
class Checker:
    subject: Subject
    duckdb: DuckDb
    postgres: PostgreSql
    optimizers: Sequence[str] = ("on", "off")
    always_asks_duckdb: bool = True
    """Otherwise it is asked only if PostgreSQL refuses, or for a finding. It takes ten times as long as PostgreSQL."""
    is_swarm: bool = False

    def case(self, seed: int) -> Case:
        """A seed whose query has no rows gets one more try, since an empty result proves little."""
        for attempt in range(2):
            query = generate(seed, attempt, self.is_swarm)
            statement = Statement.of(query)
            postgres = self.postgres.answer(statement.postgres_sql)
            if isinstance(postgres, Failure) or postgres.rows:
                break
        return Case(query, statement, postgres)

    def check(self, case: Case, mode: Mode) -> tuple[Verdict, Finding | None]:
        statement = case.statement
        verdict = self.verdict(case, self.always_asks_duckdb)
        reference = verdict
        for optimizer in self.optimizers:
            setting = replace(mode, optimizer=optimizer)
            actual = self.subject(statement.sql, setting)
            if not is_right(actual, reference, statement):
                if reference is verdict and not self.always_asks_duckdb:
                    reference = self.verdict(case, asks_duckdb=True)
                return verdict, Finding(statement.sql, setting, reference, actual)
            if not reference.expected and isinstance(actual, Result):
                reference = Verdict(actual, f"undecided, so that of optimizer {optimizer}")
        return verdict, None

    def verdict(self, case: Case, asks_duckdb: bool) -> Verdict:
        statement = case.statement
        postgres = case.postgres
        if isinstance(postgres, Result) and not asks_duckdb:
            return Verdict(postgres, "PostgreSQL only")
        duckdb = self.duckdb.answer(statement.sql)
        if isinstance(postgres, Failure):
            return Verdict(duckdb, "DuckDB only") if isinstance(duckdb, Result) else Verdict(None, "undecided")
        if isinstance(duckdb, Failure):
            return Verdict(postgres, "PostgreSQL only")
        return Verdict(postgres, "agreed" if statement.comparison.agree(postgres, duckdb) else "refereed")


def is_right(actual: Answer, verdict: Verdict, statement: Statement) -> bool:
    if isinstance(actual, Failure):
        return False
    return not verdict.expected or statement.comparison.agree(verdict.expected, actual)
