"""Seeded random queries against DuckDB and PostgreSQL. `benches/run queries --first SEED --count 1` repeats one."""

from dataclasses import replace

import pytest

from harness.generator.alula import DEPLOYMENTS, JOINS, UNPRUNED, Mode
from harness.generator.answers import Comparison, Failure, Result
from harness.generator.canonical import rows_from_arrow
from harness.generator.datatypes import Type
from harness.generator.grammar.themes import ARITHMETIC, SCANS, THEMES, theme_of
from harness.generator.runner import Options, Run, engines
from harness.generator.shrinker import Shrinker
from harness.generator.tables import SCHEMAS, TABLES
from harness.generator.tree.arithmetic import Operation, Stored, number_literal
from harness.generator.tree.expression import Expression
from harness.generator.tree.query import Query
from harness.generator.tree.select import Item, Select
from harness.generator.tree.source import Relation
from harness.server import binary
from harness.ties import runs

SEEDS = range(400)


def test_generated_queries():
    reports = []
    tally = Run(SEEDS, Options(binary(), processes=2, max_findings=3), reports.append).finish()
    assert not tally.findings, "\n".join([*reports, str(tally)])
    assert tally.counts["queries"] == len(SEEDS)
    assert len(tally.undecided) <= len(SEEDS) / 100
    assert set(tally.modes) == {*DEPLOYMENTS, *(f"join {join}" for join in JOINS)}
    assert set(tally.themes) == {theme.name for theme in THEMES}
    # More of any would mean that the generator has gone wrong.
    assert tally.counts["empty"] < len(SEEDS) / 6
    assert tally.counts["may overflow"] < tally.themes[ARITHMETIC.name] / 2
    assert tally.counts["agreed"] > len(SEEDS) * 0.8


@pytest.fixture(scope="module")
def oracles():
    with engines(Options(program=None)) as checker:
        yield checker


def first_shrunk_finding(checker, text):
    """Of the queries that contain the text, and on which the oracles agree."""
    for case in map(checker.case, SEEDS):
        if text in case.sql:
            verdict, finding = checker.check(case, Mode())
            if finding and verdict.basis == "agreed":
                shrunk = Shrinker(checker, case, finding).shrink()
                assert len(shrunk.sql) < min(len(finding.sql), 250)
                return shrunk
    pytest.fail("the planted fault was not found")


def test_planted_wrong_answer_is_found_and_shrunk(oracles):
    def loses_unmatched_rows(sql, mode):
        return oracles.duckdb.answer(sql.replace("LEFT JOIN", "JOIN") if mode.optimizer == "off" else sql, mode.zone)

    finding = first_shrunk_finding(replace(oracles, subject=loses_unmatched_rows), "LEFT JOIN")
    assert (finding.kind(), finding.mode.optimizer) == ("wrong answer", "off")
    assert "LEFT JOIN" in finding.sql


def test_planted_refusal_is_found_and_shrunk(oracles):
    def refuses_exists(sql, mode):
        return Failure("refusal", f"no EXISTS at {len(sql)}") if "EXISTS" in sql else oracles.subject(sql, mode)

    finding = first_shrunk_finding(replace(oracles, subject=refuses_exists), "EXISTS")
    assert finding.kind() == "refusal: EXISTS"


def cases(checker, theme):
    return (checker.case(seed) for seed in SEEDS if theme_of(seed) is theme)


def finding_for(checker, case, answer):
    return replace(checker, subject=lambda *_: answer).check(case, Mode())[1]


def test_only_ties_may_change_places(oracles):
    case = next(case for case in cases(oracles, SCANS) if 1 < len(case.postgres.ends_of_ties) < len(case.postgres.rows))
    ties = list(runs(case.postgres.rows, case.postgres.ends_of_ties))

    def answer(groups):
        return Result(case.postgres.width, [row for group in groups for row in group])

    reversed_ties = answer(map(reversed, ties))
    assert reversed_ties.rows != case.postgres.rows
    assert not finding_for(oracles, case, reversed_ties)
    assert finding_for(oracles, case, answer(reversed(ties)))


@pytest.mark.parametrize("wrong_run", range(5))
def test_scan_is_checked_in_each_run(oracles, wrong_run):
    case = next(case for case in cases(oracles, SCANS) if case.postgres.rows)
    answers = [case.postgres] * 5
    answers[wrong_run] = Result(case.postgres.width, [])
    _, finding = replace(oracles, subject=lambda *_: answers.pop(0)).check(case, Mode())
    assert (finding.mode.deployment == UNPRUNED) == (wrong_run == 0)


@pytest.mark.parametrize(
    ("operator", "column", "constant", "may_overflow"),
    [
        ("+", "i8", 1, False),
        ("*", "i8", None, True),
        ("+", "i64", 0, False),
        ("+", "i64", 1, True),
        ("-", "u64", 1, False),
        ("*", "whole25", 10**13, False),
        ("*", "whole25", 10**13 + 1, True),
    ],
)
def test_overflow_is_right_only_if_a_value_does_not_fit(oracles, operator, column, constant, may_overflow):
    """Without a constant, the column is both operands."""
    stored = Stored(Type.EXACT, column, stored_as=SCHEMAS["clustered"].field(column).type)
    value = Operation(Type.EXACT, operator, (stored, stored if constant is None else number_literal(constant)))
    select = Select((Item(value),), Relation("t", "clustered"))
    case = oracles.case_of(Query(select), zone=None, is_scan=False)
    overflow = Failure("refusal", "overflow")
    assert (finding_for(oracles, case, overflow) is None) == may_overflow
    assert finding_for(oracles, case, Failure("refusal", "another error"))
    only_zeros = replace(select, where=Expression(Type.BOOLEAN, f"{column} = 0"))
    assert finding_for(oracles, oracles.case_of(Query(only_zeros), zone=None, is_scan=False), overflow)


@pytest.mark.parametrize("table", TABLES, ids=lambda table: table.name)
def test_oracles_hold_the_values_of_the_files(oracles, table):
    stored = Result(table.data.num_columns, rows_from_arrow(table.data))
    for oracle in (oracles.postgres, oracles.duckdb):
        assert Comparison().agree(stored, oracle.answer(f"SELECT * FROM {table.name}"))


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
