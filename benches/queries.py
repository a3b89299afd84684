"""Seeded random queries, with Alula's answers checked against DuckDB's and PostgreSQL's.

A seed decides a query, its session's time zone and its mode: one server, two workers or the smallest memory limit,
plain or sorted tables, and a join algorithm. Each query runs with the optional rules on and off. A scan of the long
tables also runs several times, and once on files that cannot be pruned. A hang, a wrong answer or an error is a
finding, and is shrunk, unless the error is an overflow and some value does not fit its type.
"""

import argparse
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.generator.alula import DEPLOYMENTS, JOINS, Mode
from harness.generator.files import write_tables
from harness.generator.runner import Options, Run, engines
from harness.server import binary


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many seeds")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--program", type=Path, default=binary("release"))
    parser.add_argument("--no-shrink", action="store_true")
    parser.add_argument("--max-findings", type=int, default=100, help="stop after about this many")
    parser.add_argument("--optimizer", choices=["on", "off"], help="run only with this setting")
    parser.add_argument("--runs", type=int, default=Options.runs, help="of each scan of the long tables")
    parser.add_argument("--fast", action="store_true", help="ask DuckDB only if PostgreSQL refuses, or for a finding")
    parser.add_argument("--swarm", action="store_true", help="let each seed favour a few features, so rare ones meet")
    parser.add_argument("--no-alula", action="store_true", help="check DuckDB against PostgreSQL instead")
    parser.add_argument("--print", action="store_true", help="only print the seeds' queries, one on a line")
    parser.add_argument("--tables", type=Path, metavar="DIR", help="only write the tables there, and print their flags")
    parser.add_argument("--sql", help="only run this statement, as it is, in all engines")
    parser.add_argument("--deployment", choices=DEPLOYMENTS, default="server", help="for --sql")
    parser.add_argument("--join", choices=JOINS, default="auto", help="for --sql")
    parser.add_argument("--zone", help="the session's time zone, for --sql")
    return parser.parse_args()


def run_statement(args: argparse.Namespace, options: Options) -> None:
    with engines(options) as checker:
        print(f"PostgreSQL: {checker.postgres.answer(args.sql, args.zone)}")
        print(f"DuckDB: {checker.duckdb.answer(args.sql, args.zone)}")
        for optimizer in options.optimizers if options.program else ():
            mode = Mode(args.deployment, args.join, optimizer, args.zone)
            print(f"Alula ({mode}): {checker.subject(args.sql, mode)}")


def run_seeds(seeds: range, options: Options) -> None:
    start = time.monotonic()
    tally = Run(seeds, options, partial(print, flush=True)).finish()
    print(f"{tally}\nseconds: {time.monotonic() - start:.1f}")
    sys.exit(1 if tally.findings else 0)


def main() -> None:
    args = arguments()
    seeds = range(args.first, args.first + args.count)
    options = Options(
        program=None if args.no_alula else args.program,
        processes=args.processes,
        optimizers=[args.optimizer or "on"] if args.optimizer or args.no_alula else ["on", "off"],
        always_asks_duckdb=not args.fast,
        is_swarm=args.swarm,
        runs=args.runs,
        shrinks=not args.no_shrink,
        max_findings=args.max_findings,
    )
    if args.tables:
        print(*(f"--table={name}={folder}" for name, folder in write_tables(args.tables.resolve()).items()))
    elif args.print:
        with engines(replace(options, program=args.program)) as checker:
            for seed in seeds:
                print(checker.case(seed).sql)
    elif options.program and not options.program.is_file():
        sys.exit(f"error: there is no program at {options.program}; build it, or name another with --program")
    elif args.sql:
        run_statement(args, options)
    else:
        run_seeds(seeds, options)


if __name__ == "__main__":
    main()
