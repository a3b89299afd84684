"""ASOF joins and JSON extraction beside DuckDB, with the engines taking turns and every answer checked."""

import re
import sys
from contextlib import ExitStack

import engines
import turns
from everyday import mark_wrong_answers

BY_SYMBOL = """SELECT count(*) AS trades, sum(t.size * q.bid) AS worth
    FROM trades t ASOF JOIN quotes q ON t.symbol = q.symbol AND t.ts >= q.ts"""
BY_TIME = "SELECT count(*) AS trades, sum(t.size * q.bid) AS worth FROM trades t ASOF JOIN quotes q ON t.ts >= q.ts"
EXTRACTIONS = """SELECT doc ->> 'event' AS event, doc ->> '$.device.os' AS os, count(*) AS events,
    sum((doc ->> 'millis')::BIGINT) AS millis FROM events GROUP BY 1, 2"""
# Each query, with Alula's flags for it.
CASES = {
    "ASOF by symbol": (BY_SYMBOL, []),
    "ASOF by symbol, Alula in 256MiB": (BY_SYMBOL, ["--memory-limit=256MiB"]),
    "ASOF with no equality": (BY_TIME, []),
    "The same, Alula in 64MiB": (BY_TIME, ["--memory-limit=64MiB"]),
    "three JSON extractions": (EXTRACTIONS, []),
}


def tables(scale: float) -> dict[str, str]:
    """Trades and quotes are in no order, and no two quotes share a time."""
    trades, quotes, events = (round(scale * rows) for rows in (10_000_000, 1_000_000, 5_000_000))
    start = "TIMESTAMP '2024-03-05 09:00:00'"

    def draw(salt: str, below: int) -> str:
        return f"(hash(i || '{salt}') % {below})::BIGINT"

    return {
        "trades": f"""SELECT 'S' || {draw("traded", 1000)} AS symbol,
            {start} + to_microseconds({draw("ts", quotes * 30_000)}) AS ts, 1 + {draw("size", 500)} AS size
            FROM range({trades}) r(i)""",
        "quotes": f"""SELECT 'S' || {draw("quoted", 1000)} AS symbol, {start} + to_microseconds(i * 30000) AS ts,
            10 + {draw("bid", 50_000)} / 100 AS bid FROM range({quotes}) r(i) ORDER BY hash(i)""",
        "events": f"""SELECT json_object(
            'id', i, 'at', {start} + to_seconds(i // 50), 'user', 'u' || {draw("user", 200_000)},
            'event', ['view', 'click', 'search', 'cart', 'purchase'][1 + {draw("event", 5)}],
            'page', '/products/' || {draw("page", 20_000)} || '?ref=mail',
            'device', {{'os': ['ios', 'android', 'linux', 'windows'][1 + {draw("os", 4)}],
                'version': {draw("version", 18)}, 'mobile': {draw("mobile", 2)} = 0}},
            'tags', ['sale', 'ab-' || {draw("tags", 40)}], 'millis', {draw("millis", 5000)})::VARCHAR AS doc
            FROM range({events}) r(i)""",
    }


def main() -> None:
    parser = engines.arguments(__doc__, scale=1, runs=3)
    parser.set_defaults(threads=2)
    parser.add_argument("--only", default="", help="a regular expression for the queries' names")
    parser.add_argument("--patience", type=float, default=120, help="seconds after which a run is given up")
    args = parser.parse_args()
    files = engines.generated_files(f"analysts-{args.scale:g}", tables(args.scale))
    print(f"scale {args.scale:g} on {args.threads} threads; ms, and Alula's time over DuckDB's")
    print(f"{'':32} {'alula':>10} {'duckdb':>10} {'ratio':>5}")
    problems = []
    for name, (sql, flags) in CASES.items():
        if not re.search(args.only, name):
            continue
        with ExitStack() as stack:
            contenders = {
                "alula": turns.alula(stack, args.program, files, args.threads, args.patience, *flags),
                "duckdb": turns.duckdb(files, args.threads, args.patience),
            }
            results = turns.measure(contenders, sql, 1 + args.runs)
        mark_wrong_answers(results, sql)
        turns.print_row(name, results)
        problems += [f"{name}: {engine}: {runs.error}" for engine, runs in results.items() if runs.error]
    print(*problems, sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
