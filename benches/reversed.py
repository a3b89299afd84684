"""TPC-H as written, and with the tables of every FROM list in the opposite order."""

import sys

import engines
from harness import tpch
from tpch import comparison, measure, print_row


def main() -> None:
    args = engines.arguments(__doc__, scale=10, runs=3).parse_args()
    tables = engines.tpch_files(args.scale)
    with engines.alula(args.program, tables, args.threads) as alula:
        contenders = {"alula": lambda sql: alula(tpch.with_tables_reversed(sql)), "as written": alula}
        print(f"{'':5} {'reversed':>8} {'as written':>12} {'ratio':>5}")
        totals = dict.fromkeys(contenders, 0.0)
        for number in range(1, 23):
            sql = tpch.query(number, args.scale)
            times, problems = measure(contenders, sql, args.runs, comparison(f"Q{number}"), reference="as written")
            if problems:
                sys.exit(f"Q{number}: {problems}")
            print_row(f"Q{number}", times)
            totals = {name: total + times[name] for name, total in totals.items()}
        print_row("sum", totals)


if __name__ == "__main__":
    main()
