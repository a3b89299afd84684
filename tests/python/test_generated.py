"""Seeded random queries against DuckDB and PostgreSQL. `benches/run queries --first SEED --count 1` repeats one."""

from dataclasses import replace

import pytest

from harness.generator.alula import DEPLOYMENTS, JOINS, Mode
from harness.generator.answers import Comparison, Failure, Result
from harness.generator.runner import Options, Run, engines
from harness.generator.shrinker import Shrinker
from harness.server import binary

SEEDS = range(400)


def test_generated_queries():
    reports = []
    tally = Run(SEEDS, Options(binary(), processes=2, max_findings=3), reports.append).finish()
    assert not tally.findings, "\n".join([*reports, str(tally)])
    assert tally.counts["queries"] == len(SEEDS)
    assert len(tally.undecided) <= len(SEEDS) / 100
    assert set(tally.modes) == {*DEPLOYMENTS, *(f"join {join}" for join in JOINS)}
    # More of either would mean that the generator has gone wrong.
    assert tally.counts["empty"] < len(SEEDS) / 6
    assert tally.counts["agreed"] > len(SEEDS) * 0.8


@pytest.fixture(scope="module")
def oracles():
    with engines(Options(program=None)) as checker:
        yield checker


def first_shrunk_finding(checker, text):
    """Of the queries that contain the text, and on which the oracles agree."""
    for case in map(checker.case, SEEDS):
        if text in case.statement.sql:
            verdict, finding = checker.check(case, Mode())
            if finding and verdict.basis == "agreed":
                shrunk = Shrinker(checker, case.query, finding).shrink()
                assert len(shrunk.sql) < min(len(finding.sql), 250)
                return shrunk
    pytest.fail("the planted fault was not found")


def test_planted_wrong_answer_is_found_and_shrunk(oracles):
    def loses_unmatched_rows(sql, mode):
        return oracles.duckdb.answer(sql.replace("LEFT JOIN", "JOIN") if mode.optimizer == "off" else sql)

    finding = first_shrunk_finding(replace(oracles, subject=loses_unmatched_rows), "LEFT JOIN")
    assert (finding.kind(), finding.mode.optimizer) == ("wrong answer", "off")
    assert "LEFT JOIN" in finding.sql


def test_planted_refusal_is_found_and_shrunk(oracles):
    def refuses_exists(sql, _):
        return Failure("refusal", f"no EXISTS at {len(sql)}") if "EXISTS" in sql else oracles.duckdb.answer(sql)

    finding = first_shrunk_finding(replace(oracles, subject=refuses_exists), "EXISTS")
    assert finding.kind() == "refusal: EXISTS"


@pytest.mark.parametrize(
    ("comparison", "rows", "is_same"),
    [
        (Comparison(), [(2, None), (1, 0.5), (1, 0.5)], True),
        (Comparison(), [(1, 0.5), (2, None), (2, None)], False),
        (Comparison(), [(1, 0.5), (1, 0.50001), (2, None)], False),
        (Comparison(is_ordered=True), [(2, None), (1, 0.5), (1, 0.5)], False),
        (Comparison(inexact_column=1), [(2, None), (1, 0.50001), (1, 0.5)], True),
        (Comparison(inexact_column=1), [(1, 0.5), (1, 0.501), (2, None)], False),
        (Comparison(inexact_column=1), [(1, 0.5), (1, 0.5), (2, 0)], False),
    ],
)
def test_comparison(comparison, rows, is_same):
    assert comparison.agree(Result(2, [(1, 0.5), (1, 0.5), (2, None)]), Result(2, rows)) == is_same


def test_empty_results_differ_by_their_column_count():
    assert not Comparison().agree(Result(1, []), Result(2, []))
