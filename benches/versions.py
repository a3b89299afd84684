"""The newest versions of 20 million rows in 20 overlapping files, beside the peers' row_number() query."""

import os
import statistics
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq

import engines
from harness.server import Server, rows_of

FILES, FILE_ROWS, HOSTS = 20, 1_000_000, 100
TOTALS = "SELECT count(*), sum(value), max(seq) FROM"
NEWEST = "(SELECT *, row_number() OVER (PARTITION BY host, ts ORDER BY seq DESC) AS place FROM t) n WHERE place = 1"


def files() -> Path:
    """Each file has one key in five, at random, so every file overlaps every other and a key has four versions."""
    folder = Path(os.environ["BENCH_DATA"]) / "versions"
    if not (folder / f"{FILES - 1}.parquet").exists():
        folder.mkdir(parents=True, exist_ok=True)
        connection, ticks = engines.duckdb_connection({}, os.cpu_count() or 1), 5 * FILE_ROWS // HOSTS
        for file in range(FILES):
            rows = connection.sql(
                f"SELECT printf('host-%04d', key // {ticks}) AS host, "
                f"TIMESTAMP '2024-01-01' + INTERVAL 10 SECOND * (key % {ticks}) AS ts, "
                f"{file * FILE_ROWS} + n AS seq, (hash(key, {file}) % 1000000)::BIGINT AS value "
                f"FROM (SELECT range AS n, 5 * range + (hash(range * {FILES} + {file}) % 5)::BIGINT AS key "
                f"FROM range({FILE_ROWS})) ORDER BY n"
            )
            pq.write_table(rows.to_arrow_table(), folder / f"{file}.parquet")
    return folder


def main() -> None:
    args, folder = engines.arguments(__doc__, scale=1, runs=5).parse_args(), files()
    with tempfile.NamedTemporaryFile("w") as config:
        print(f"[tables.t]\npaths = '{folder}'\nsorted_by = ['host', 'ts']\nversion = 'seq'", file=config, flush=True)
        with Server(f"--config={config.name}", f"--threads={args.threads}", program=args.program) as server:
            peers = {name: start({"t": folder}, args.threads) for name, start in engines.PEERS.items()}
            contenders = [("alula", server.table, "t"), *((name, run, NEWEST) for name, run in peers.items())]
            answers = set()
            for name, run, rows in contenders:
                times = []
                for _ in range(1 + args.runs):
                    began = time.perf_counter()
                    answers.add(tuple(map(int, rows_of(run(f"{TOTALS} {rows}"))[0])))
                    times.append(time.perf_counter() - began)
                print(f"{name:10} {statistics.median(times[1:]):6.3f} s", flush=True)
            assert len(answers) == 1, answers
            print(f"{answers.pop()[0]} keys; Alula's peak resident memory was {server.peak_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
