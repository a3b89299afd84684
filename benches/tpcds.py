"""TPC-DS on warm files: the median time of each query, with the engines taking turns and every answer checked."""

import sys

import engines
from harness import tpcds
from tpch import measure, print_row


def main() -> None:
    parser = engines.arguments(__doc__, scale=1, runs=3, released=True)
    parser.add_argument("--queries", type=int, nargs="+", default=range(1, 100), help="the queries to run")
    peers = "the peers beside DuckDB; a query that one cannot answer counts with DuckDB's time"
    parser.add_argument("--peers", nargs="*", choices=["polars", "datafusion"], default=[], help=peers)
    args = parser.parse_args()
    tables, queries = engines.tpcds_files(args.scale)
    with engines.each_alula(engines.programs(args), tables, args.threads) as servers:
        contenders = servers | {"duckdb": engines.duckdb(tables, args.threads, tpcds.DUCKDB_AS_ALULA)}
        contenders |= {name: engines.PEERS[name](tables, args.threads) for name in args.peers}
        print(f"{'':5} {'alula':>8}", *(f"{name:>12} {'ratio':>5}" for name in contenders if name != "alula"))
        totals, is_right = dict.fromkeys(contenders, 0.0), True
        for number in args.queries:
            sql = queries[number]
            able = {name: run for name, run in contenders.items() if name not in args.peers or answers(name, run, sql)}
            times, problems = measure(able, sql, args.runs, tpcds.difference)
            times = {name: times.get(name, times["duckdb"]) for name in contenders}
            print_row(f"Q{number}", times)
            totals = {name: total + times[name] for name, total in totals.items()}
            for name, problem in problems.items():
                print(f"{name} differs from duckdb: {problem}"[:400])
            is_right &= "alula" not in problems
        print_row("sum", totals)
    sys.exit(not is_right)


def answers(name: str, run: engines.Engine, sql: str) -> bool:
    try:
        run(sql)
    except Exception as error:
        print(f"{name} fails: {str(error).splitlines()[0]}"[:120])
        return False
    return True


if __name__ == "__main__":
    main()
