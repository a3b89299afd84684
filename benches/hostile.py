"""Deep or long statements and wide rows under `--memory-limit 256MiB`, each on a new server: time and peak memory."""

import os
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
from adbc_driver_manager import Error

import engines
from harness import hostile
from harness.server import Server

LONG_ITEMS = 4000
WIDE_ROWS = 20_000
LIMIT_MIB = 256
TARGET_MIB = 1.25 * LIMIT_MIB + 200
CLIENTS = 64
CLIENT_QUERIES = {
    "sort": "SELECT * FROM orders ORDER BY o_comment OFFSET 1499999",
    "join": "SELECT count(*), max(l_comment), max(o_comment) FROM lineitem JOIN orders ON l_orderkey = o_orderkey",
    "group": "SELECT count(*) FROM (SELECT o_comment FROM orders GROUP BY 1 HAVING count(*) > 1)",
    "scan": "SELECT max(length(l::TEXT)) FROM (SELECT concat(l_comment, l_tax, l_shipdate, l_partkey) l FROM lineitem)",
}


def fault_of(server: Server, case: hostile.Case) -> str:
    try:
        rows = server.rows(case.sql)
    except (Error, OSError, pa.ArrowException) as error:
        return "" if isinstance(case.answer, str) and re.search(case.answer, str(error)) else str(error)[:200]
    return "" if rows == case.answer else f"gave {rows}"[:200]


def run(name: str, server: Server, cases: list[hostile.Case]) -> bool:
    """All at once. Returns whether they were right, and within the target."""
    began = time.perf_counter()
    with ThreadPoolExecutor(len(cases)) as clients:
        faults = [fault for fault in clients.map(lambda case: fault_of(server, case), cases) if fault]
    seconds = time.perf_counter() - began
    peak_mib = server.peak_megabytes() * 1e6 / 2**20 if server.process.poll() is None else float("inf")
    print(f"{name:30} {seconds:7.2f} s {peak_mib:6.0f} MiB", *([len(faults), faults[0]] if faults else []), flush=True)
    return not faults and peak_mib <= TARGET_MIB


def main() -> None:
    parser = engines.arguments(__doc__, scale=1, runs=1)
    parser.add_argument("--only", default="", help="a pattern for the names of the cases to run")
    args = parser.parse_args()
    folder = Path(os.environ["BENCH_DATA"]) / "hostile"
    folder.mkdir(exist_ok=True)
    tables = hostile.write_tables(folder, WIDE_ROWS) | engines.tpch_files(1)

    def start(*flags: str) -> Server:
        return Server(f"--threads={args.threads}", *flags, tables=tables, program=args.program)

    verdicts = []
    limit = f"--memory-limit={LIMIT_MIB}MiB"
    cases = hostile.deep_statements() | hostile.long_statements(LONG_ITEMS) | hostile.wide_statements(WIDE_ROWS)
    for name, case in cases.items():
        if re.search(args.only, name):
            with start(limit, "--query-timeout=60s") as server:
                verdicts.append(run(name, server, [case]))
    for name, sql in CLIENT_QUERIES.items():
        if re.search(args.only, name := f"{CLIENTS} clients: {name}"):
            with start() as unlimited:
                case = hostile.Case(sql, unlimited.rows(sql))
            with start(limit) as server:
                verdicts.append(run(name, server, [case] * CLIENTS))
    if not all(verdicts):
        sys.exit(f"{verdicts.count(False)} of {len(verdicts)} were wrong, or took over {TARGET_MIB:.0f} MiB")


if __name__ == "__main__":
    main()
