"""The longest stretch without a checkpoint in each query of TPC-H, TPC-DS and the shapes that are hard to stop.

A stretch is wall time, so it includes any time for which the kernel ran something else. Each query therefore runs
several times, and the least of its longest stretches is shown.
"""

import contextlib
import re
from collections.abc import Iterator

import engines
import shapes
from harness import tpch
from harness.server import Server


def measure(server: Server, shape: shapes.Shape) -> tuple[float, str]:
    """Returns the stretch in milliseconds, and the operator with the longest or how the query ended."""
    with server.connect() as connection, connection.cursor() as cursor:
        cursor.execute(f"SET alula.join = '{shape.join}'")
        plan = ""
        with contextlib.suppress(Exception):
            plan = cursor.execute(f"EXPLAIN ANALYZE {shape.sql}").fetch_arrow_table()[1][0].as_py()
    last = "SELECT longest_stretch_ms, reason FROM system.queries WHERE sql LIKE 'EXPLAIN%' ORDER BY started_at DESC"
    stretch, reason = server.rows(last)[0]
    units = {"ns": 1e-6, "µs": 1e-3, "ms": 1, "s": 1e3}
    found = re.findall(r"(\w+Exec).*longest_stretch=([\d.]+)(\w+)", plan)
    time, operator = max(((float(time) * units[unit], name) for name, time, unit in found), default=(0, ""))
    return stretch, reason or f"{operator} {time:.1f}"


def suites(scale: float) -> Iterator[tuple[str, engines.Tables, dict[str, shapes.Shape]]]:
    yield "tpch", engines.tpch_files(scale), {f"Q{n}": shapes.Shape(tpch.query(n, scale)) for n in range(1, 23)}
    tables, queries = engines.tpcds_files(scale)
    yield "tpcds", tables, {f"Q{number}": shapes.Shape(sql) for number, sql in queries.items()}
    yield "shapes", shapes.files(), shapes.SHAPES


def main() -> None:
    parser = engines.arguments(__doc__, scale=1, runs=3)
    parser.add_argument("--only", default="", help="a regular expression for 'suite name', such as 'shapes .*join'")
    parser.add_argument("--timeout", default="10s", help="when an endless query is stopped")
    args = parser.parse_args()
    for suite, tables, queries in suites(args.scale):
        for name, shape in queries.items():
            if re.match(args.only, f"{suite} {name}"):
                flags = [f"--threads={args.threads}", f"--query-timeout={args.timeout}"]
                flags += [f"--memory-limit={shape.memory}"] if shape.memory else []
                with Server(*flags, tables=tables, program=args.program) as server:
                    stretch, where = min(measure(server, shape) for _ in range(args.runs))
                print(f"{stretch:7.1f} ms  {suite} {name}: {where[:100]}", flush=True)


if __name__ == "__main__":
    main()
