"""Decides whether Alula's answer to a query is right.

PostgreSQL's answer is the right one, and DuckDB's stands in where PostgreSQL refuses. PostgreSQL is asked even when
Alula and DuckDB agree: both unnest subqueries in the same way, and could share a fault.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from harness.generator.alula import UNPRUNED, Mode
from harness.generator.answers import Answer, Comparison, Failure, Result, show
from harness.generator.datatypes import Type
from harness.generator.dialects import Dialect
from harness.generator.grammar.seeds import generate
from harness.generator.grammar.themes import SCANS, theme_of, zone_of
from harness.generator.oracles import DuckDb, PostgreSql
from harness.generator.tree.arithmetic import overflow_query
from harness.generator.tree.node import Context
from harness.generator.tree.query import Query
from harness.ties import OPPOSITE_DIRECTIONS, ends_of_ties

# Where the oracles differ, PostgreSQL has "refereed". Where only one counts, the other refused or was not asked.
BASES = ["agreed", "refereed", "PostgreSQL only", "DuckDB only", "undecided"]
Subject = Callable[[str, Mode], Answer]


@dataclass(frozen=True)
class Case:
    query: Query
    zone: str | None
    sql: str
    comparison: Comparison
    postgres: Answer
    is_scan: bool
    """Its scans have much to skip, and what they skip can depend on timing."""


@dataclass(frozen=True)
class Verdict:
    """What the oracles say."""

    expected: Result | None
    basis: str
    """One of `BASES`."""
    may_overflow: bool = False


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
            f"expected: {expected or 'unknown'} [{self.verdict.basis}]" + " or an overflow" * self.verdict.may_overflow,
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
    runs: int = 3
    """Of a scan in its seed's mode."""
    dialect: Dialect = Dialect.ALULA
    """The subject's."""

    def case(self, seed: int) -> Case:
        """A seed whose query has no rows gets one more try, since an empty result proves little."""
        for attempt in range(2):
            case = self.case_of(generate(seed, attempt, self.is_swarm), zone_of(seed), theme_of(seed) is SCANS)
            if isinstance(case.postgres, Failure) or case.postgres.rows:
                break
        return case

    def case_of(self, query: Query, zone: str | None, is_scan: bool) -> Case:
        types = [output.type for output in query.outputs()]
        inexact_column = types.index(Type.AVERAGE) if Type.AVERAGE in types else None
        comparison = Comparison(query.is_totally_ordered(), inexact_column)
        return Case(query, zone, query.sql(Context(self.dialect)), comparison, ask(self.postgres, query, zone), is_scan)

    def modes(self, case: Case, mode: Mode) -> list[Mode]:
        """A scan first runs where nothing can be pruned, so a finding in a later mode points at the pruning."""
        modes = [replace(mode, optimizer=optimizer, zone=case.zone) for optimizer in self.optimizers]
        if not case.is_scan:
            return modes
        return [replace(modes[0], deployment=UNPRUNED), *modes, *[modes[0]] * (self.runs - 1)]

    def check(self, case: Case, seed_mode: Mode) -> tuple[Verdict, Finding | None]:
        verdict = self.verdict(case, self.always_asks_duckdb)
        reference = verdict
        for mode in self.modes(case, seed_mode):
            actual = self.subject(case.sql, mode)
            if not is_right(actual, reference, case.comparison):
                if reference is verdict and not self.always_asks_duckdb:
                    reference = self.verdict(case, asks_duckdb=True)
                return verdict, Finding(case.sql, mode, reference, actual)
            if not reference.expected and isinstance(actual, Result):
                reference = replace(verdict, expected=actual, basis=f"undecided, so that of {mode}")
        return verdict, None

    def verdict(self, case: Case, asks_duckdb: bool) -> Verdict:
        return replace(self.expectation(case, asks_duckdb), may_overflow=self.may_overflow(case))

    def expectation(self, case: Case, asks_duckdb: bool) -> Verdict:
        postgres = case.postgres
        if isinstance(postgres, Result) and not asks_duckdb:
            return Verdict(postgres, "PostgreSQL only")
        duckdb = ask(self.duckdb, case.query, case.zone)
        if isinstance(postgres, Failure):
            return Verdict(duckdb, "DuckDB only") if isinstance(duckdb, Result) else Verdict(None, "undecided")
        if isinstance(duckdb, Failure):
            return Verdict(postgres, "PostgreSQL only")
        return Verdict(postgres, "agreed" if case.comparison.agree(postgres, duckdb) else "refereed")

    def may_overflow(self, case: Case) -> bool:
        sql = overflow_query(case.query)
        answer = self.postgres.answer(sql) if sql else None
        return isinstance(answer, Result) and bool(answer.rows)


def ask(oracle: PostgreSql | DuckDb, query: Query, zone: str | None) -> Answer:
    """Where ORDER BY leaves ties, the answer says which rows those are."""
    context = Context(oracle.dialect)
    if not query.order or query.is_totally_ordered():
        return oracle.answer(query.sql(context), zone)
    first, second = (oracle.answer(query.with_ties_broken(way).sql(context), zone) for way in OPPOSITE_DIRECTIONS)
    if isinstance(first, Failure) or isinstance(second, Failure):
        return first if isinstance(first, Failure) else second
    if len(first.rows) != len(second.rows):
        return Failure("refusal", "the number of rows depends on their order")
    return replace(first, ends_of_ties=ends_of_ties(first.rows, second.rows))


def is_right(actual: Answer, verdict: Verdict, comparison: Comparison) -> bool:
    if isinstance(actual, Failure):
        return verdict.may_overflow and actual.kind == "refusal" and "overflow" in actual.message
    return not verdict.expected or comparison.agree(verdict.expected, actual)
