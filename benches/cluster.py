"""What more workers gain, with each process held to one thread, and how soon they are all idle after a cancel."""

import re
import statistics
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import engines
from harness import tpch
from harness.cluster import SECRET, address, cluster, until_idle, until_ready, worker
from harness.server import Server, rows_of
from harness.slow_s3 import BUCKET, Behaviour, slow_s3
from latency import percentiles
from tpch import comparison, measure

ONE_THREAD = "--threads=1"
LINK_BYTES_PER_SECOND = 10e6
SCAN = "SELECT sum(l_extendedprice * l_discount), max(l_partkey + l_suppkey) FROM lineitem WHERE l_tax > 0"
ENDLESS = "SELECT l_partkey, sum(l_tax * o_totalprice) FROM lineitem JOIN orders ON l_tax = o_shippriority GROUP BY 1"
SIZES = {"": 1, "K": 1e3, "M": 1e6, "B": 1e9}


@contextmanager
def on_workers(server: Server) -> Iterator[Any]:
    with server.connect() as connection, connection.cursor() as cursor:
        cursor.execute("SET alula.distribute = 'always'")
        yield cursor


def engine_of(cursor: Any) -> engines.Engine:
    return lambda sql: cursor.execute(sql).fetch_arrow_table()


def bytes_sent(cursor: Any, sql: str) -> float:
    plan = cursor.execute(f"EXPLAIN ANALYZE {sql}").fetchall()[0][1]
    return sum(
        float(number) * SIZES[unit] for number, unit in re.findall(r"bytes_transferred=([\d.]+) ?([KMB]?)", plan)
    )


def queries(args: Any) -> bool:
    tables, counts = engines.tpch_files(args.scale), [1, 2]
    with ExitStack() as stack:
        cursors = {}
        for count in counts:
            started = cluster(ONE_THREAD, workers=count, worker_flags=[ONE_THREAD], tables=tables, program=args.program)
            cursors[f"{count}"] = stack.enter_context(on_workers(stack.enter_context(started).server))
        contenders = {name: engine_of(cursor) for name, cursor in cursors.items()}
        contenders["alone"] = stack.enter_context(engines.alula(args.program, tables, 2))
        print(
            f"TPC-H at scale {args.scale:g}: ms on one worker, on two, and on one server of two threads; gain; MB sent"
        )
        totals, sent, is_right = dict.fromkeys(contenders, 0.0), 0.0, True

        def show(label: str, times: Mapping[str, float], sent: float) -> None:
            shown = (f"{seconds * 1000:7.0f}" for seconds in times.values())
            print(f"{label:4}", *shown, f"{times['1'] / times['2']:5.2f} {sent / 1e6:6.0f}", flush=True)

        for number in args.queries:
            sql = tpch.query(number, args.scale)
            times, problems = measure(contenders, sql, args.runs, comparison(f"Q{number}"), reference="alone")
            own = bytes_sent(cursors["2"], sql)
            show(f"Q{number}", times, own)
            totals, sent = {name: total + times[name] for name, total in totals.items()}, sent + own
            for name, problem in problems.items():
                print(f"{name} differs on Q{number}: {problem}")
                is_right = False
        show("sum", totals, sent)
    return is_right


def capped_scan(args: Any) -> bool:
    file, seconds, answers = engines.tpch_files(1)["lineitem"], {}, set()
    with slow_s3(
        {"lineitem/0.parquet": file.read_bytes()}, Behaviour(link_bytes_per_second=LINK_BYTES_PER_SECOND)
    ) as store:
        for count in [1, 4]:
            with ExitStack() as stack:
                keys = [store.variables | {"AWS_ACCESS_KEY_ID": f"worker-{index}"} for index in range(count)]
                workers = [stack.enter_context(worker(ONE_THREAD, variables=key, program=args.program)) for key in keys]
                flags, tables = (
                    [ONE_THREAD, f"--workers={','.join(map(address, workers))}"],
                    {"lineitem": f"s3://{BUCKET}/lineitem/"},
                )
                server = Server(*flags, tables=tables, variables=store.variables | SECRET, program=args.program)
                until_ready(stack.enter_context(server), count)
                run, times = engine_of(stack.enter_context(on_workers(server))), []
                for _ in range(1 + args.runs):
                    began = time.perf_counter()
                    answers.add(tuple(rows_of(run(SCAN))))
                    times.append(time.perf_counter() - began)
                seconds[count] = statistics.median(times[1:])
    one, four = seconds.values()
    print(f"a scan over capped links: {one:.2f} s on one worker, {four:.2f} s on four; gain {one / four:.2f}")
    return len(answers) == 1


def stopping(args: Any) -> bool:
    """From the client's cancel until the metrics of all three workers show no query, task or memory."""
    tables, milliseconds = engines.tpch_files(1), []
    with (
        cluster(ONE_THREAD, worker_flags=[ONE_THREAD], tables=tables, program=args.program) as running,
        on_workers(running.server) as cursor,
    ):

        def fetch() -> None:
            with suppress(Exception):
                cursor.fetchall()

        for step in range(30):
            cursor.execute(ENDLESS)
            reader = threading.Thread(target=fetch)
            reader.start()
            time.sleep(0.05 + step / 40)
            is_busy = all(each.metric("queries_live") for each in running.workers)
            began = time.perf_counter()
            cursor.adbc_cancel()
            until_idle(*running.workers)
            milliseconds.append((time.perf_counter() - began) * 1000)
            reader.join()
            if not is_busy:
                return False
    print(f"three workers idle after a cancel: {percentiles(milliseconds)}")
    return True


def many_files(args: Any) -> bool:
    sink, files = pa.BufferOutputStream(), 100_000
    pq.write_table(pa.table({"n": [1]}), sink)
    data = sink.getvalue().to_pybytes()
    with (
        slow_s3({f"t/{n:06}.parquet": data for n in range(files)}, Behaviour(0.01, 0.0)) as store,
        cluster(
            ONE_THREAD,
            workers=2,
            worker_flags=[ONE_THREAD],
            tables={"t": f"s3://{BUCKET}/t/"},
            variables=store.variables,
            program=args.program,
        ) as running,
        on_workers(running.server) as cursor,
    ):
        process = psutil.Process(running.server.process.pid)
        before = sum(process.cpu_times()[:2])
        answer = cursor.execute("SELECT count(*) FROM t").fetchall()
        spent, peak = sum(process.cpu_times()[:2]) - before, running.server.peak_megabytes()
    print(
        f"the coordinator of {files:,} files: {spent / files * 1e6:.1f} µs of CPU for each; {peak:.0f} MB at its peak"
    )
    return bool(answer == [(files,)])


def main() -> None:
    parts = {"queries": queries, "scan": capped_scan, "stopping": stopping, "files": many_files}
    parser = engines.arguments(__doc__, scale=10, runs=2)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts), help="the parts to run")
    parser.add_argument("--queries", type=int, nargs="+", default=range(1, 23), help="of TPC-H")
    args = parser.parse_args()
    failed = [name for name in args.only if not parts[name](args)]
    sys.exit(f"wrong: {failed}" if failed else 0)


if __name__ == "__main__":
    main()
