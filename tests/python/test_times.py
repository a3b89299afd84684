"""Seeded times around changes of the clocks, and `to_char`'s patterns, against PostgreSQL."""

import random
from datetime import datetime, timedelta

import psycopg
import pytest

from harness.postgres import postgres

# Each with days on which its clocks changed.
ZONES = {
    "UTC": ["2024-12-30", "1999-12-31"],
    "Europe/Paris": ["2025-03-30", "2025-10-26"],
    "America/Sao_Paulo": ["2017-10-15", "2018-02-17"],
    "Australia/Lord_Howe": ["2024-04-07", "2024-10-06"],
    "Pacific/Apia": ["2011-12-29", "2011-12-30"],
}
FIELDS = """HH HH12 HH24 MI SS MS US FF2 SSSS AM p.m. Y,YYY YYYY YYY YY Y IYYY IY BC MONTH Month mon MM DAY Day Dy DDD
    IDDD DD D ID W WW IW CC J Q RM rm TZH TZM OF FMMonth FMDD DDth FMDDTH yyyy hh24 "YY" T""".split()  # noqa: SIM905
SPANS = ["1 day", "24 hours", "-1 day", "1 month", "1 month 1 day 90 minutes", "-36 hours", "0.25 seconds"]
SHOWN = "'YYYY-MM-DD HH24:MI:SS.US OF'"


@pytest.fixture(scope="module")
def oracle():
    with postgres() as address, psycopg.connect(address, autocommit=True) as connection:
        yield connection


def expressions(draw, days):
    start = datetime.fromisoformat(draw.choice(days))
    time = start + timedelta(minutes=30 * draw.choice([*range(-2, 8), 46, 47]), microseconds=draw.choice([0, 120_034]))
    day_before, span = time - timedelta(days=1), f"INTERVAL '{draw.choice(SPANS)}'"
    pattern = draw.choice([" ", "-", ""]).join(draw.choices(FIELDS, k=4))
    return [
        f"to_char(TIMESTAMPTZ '{time + timedelta(days=draw.randrange(400))}', '{pattern}')",
        f"to_char(TIMESTAMPTZ '{time}', {SHOWN})",
        f"to_char(TIMESTAMP '{time}'::TIMESTAMPTZ, {SHOWN})",
        f"to_char(DATE '{time.date()}'::TIMESTAMPTZ, {SHOWN})",
        f"to_char(TIMESTAMPTZ '{time}Z'::TIMESTAMP, {SHOWN})",
        f"to_char(TIMESTAMPTZ '{time}Z'::DATE, 'YYYY-MM-DD')",
        f"to_char(TIMESTAMPTZ '{day_before}' + {span}, {SHOWN})",
        f"to_char(TIMESTAMPTZ '{time}' - {span}, {SHOWN})",
        f"to_char(DATE '{time.date()}' + {span}, {SHOWN})",
        f"to_char((TIMESTAMPTZ '{time}Z' AT TIME ZONE 'Europe/Paris')::TIMESTAMP, {SHOWN})",
        f"TIMESTAMP '{time}' <= TIMESTAMPTZ '{start}Z' + INTERVAL '1 hour'",
        f"TIMESTAMPTZ '{time}' - TIMESTAMP '{day_before}' >= {span}",
    ]


@pytest.mark.parametrize("zone", ZONES)
def test_times_are_as_in_postgresql(cursor, oracle, zone):
    draw = random.Random(zone)
    for session in (cursor, oracle):
        session.execute(f"SET TIME ZONE '{zone}'")
    for _ in range(25):
        asked = expressions(draw, ZONES[zone])
        sql = "SELECT " + ", ".join(f"{expression} AS c{number}" for number, expression in enumerate(asked))
        cursor.execute(sql)
        ours, theirs = cursor.fetchone(), oracle.execute(sql).fetchone()
        assert dict(zip(asked, ours, strict=True)) == dict(zip(asked, theirs, strict=True))
