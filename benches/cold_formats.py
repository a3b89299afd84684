"""Cold queries on a Delta and an Iceberg table behind a slow S3, each from a fresh server or process.

Each table has 50 files from each commit, and is partitioned by day. deltalake and pyiceberg write them with their
default settings. All engines are given Delta's folder, and Iceberg's latest metadata file.
"""

import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

import cold
import lakes
from harness.slow_s3 import slow_s3


def cases(bucket: Path, commits: int) -> list[cold.Case]:
    rows = pa.concat_tables(map(lakes.daily_rows, range(commits)))
    day = lakes.FIRST_DAY + datetime.timedelta(commits // 2)
    one_day = f"SELECT sum(n) FROM t WHERE day = DATE '{day}'"
    one_day_sum = pc.sum(rows.filter(pc.field("day") == day)["n"]).as_py()
    metadata = str(max(bucket.glob("iceberg/metadata/*.metadata.json")).relative_to(bucket))
    return [
        cold.Case(f"{format}, {name}", [path], sql, answer, needed_lists, format=format)
        for format, path, needed_lists in [("delta", "delta", 1), ("iceberg", metadata, 0)]
        for name, sql, answer in [("count", cold.COUNT, rows.num_rows), ("one day", one_day, one_day_sum)]
    ]


def main() -> None:
    parser = cold.arguments(__doc__)
    parser.add_argument("--commits", type=int, default=200, help="the commits of each table")
    args = parser.parse_args()

    def write(bucket: Path) -> None:
        lakes.write_daily_delta(bucket, args.commits)
        lakes.write_daily_iceberg(bucket, args.commits)

    bucket = lakes.generated_folder(f"daily-{args.commits}", write)
    objects = {str(path.relative_to(bucket)): path.read_bytes() for path in bucket.rglob("*") if path.is_file()}
    peers = [("duckdb", args.threads), ("duckdb", 32), ("polars", args.threads)]
    with slow_s3(objects) as store:
        for case in cases(bucket, args.commits):
            if args.only in case.name:
                cold.compare(case, store, peers, args)


if __name__ == "__main__":
    main()
