"""The server's peak resident memory while a slow reader takes all of lineitem."""

import time

import pyarrow.parquet

import engines
from harness.server import Server


def main() -> None:
    parser = engines.arguments(__doc__, scale=10, runs=1)
    parser.add_argument("--pause", type=float, default=0.005, help="seconds that the reader rests after each batch")
    args = parser.parse_args()
    tables = engines.tpch_files(args.scale)
    with (
        Server(f"--threads={args.threads}", tables=tables, program=args.program) as server,
        server.connect() as connection,
        connection.cursor() as cursor,
    ):
        rows, began = 0, time.perf_counter()
        for _ in range(args.runs):
            cursor.execute("SELECT * FROM lineitem")
            for batch in cursor.fetch_record_batch():
                rows += batch.num_rows
                time.sleep(args.pause)
        peak = server.peak_megabytes()
    assert rows == args.runs * pyarrow.parquet.read_metadata(tables["lineitem"]).num_rows
    print(f"{rows} rows in {time.perf_counter() - began:.0f} s; peak resident memory {peak:.0f} MB")


if __name__ == "__main__":
    main()
