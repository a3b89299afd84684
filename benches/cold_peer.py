"""One cold query by one peer, in a fresh process. Reads its task as JSON, and prints the time and the rows."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Rows = list[tuple[Any, ...]]
Query = Callable[[list[str], bool, str], Rows]


def as_glob(url: str, is_partitioned: bool) -> str:
    return url if "*" in url else url + ("*/*.parquet" if is_partitioned else "*.parquet")


def duckdb(threads: int) -> Query:
    import duckdb
    import duckdb_extension_httpfs

    connection = duckdb.connect(config={"threads": threads, "autoinstall_known_extensions": False})
    connection.load_extension(str(next(Path(duckdb_extension_httpfs.__path__[0]).rglob("*.duckdb_extension"))))
    key, secret = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    endpoint = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
    connection.execute(
        f"SET enable_progress_bar = false; CREATE SECRET (TYPE s3, KEY_ID '{key}', SECRET '{secret}', "
        f"REGION 'us-east-1', ENDPOINT '{endpoint}', URL_STYLE 'path', USE_SSL false)"
    )

    def run(urls: list[str], is_partitioned: bool, sql: str) -> Rows:
        files = f"read_parquet({[as_glob(url, is_partitioned) for url in urls]})"
        return list(connection.execute(sql.replace("FROM t", f"FROM {files}")).fetchall())

    return run


def polars(threads: int) -> Query:
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    import polars

    options = {name.lower(): value for name, value in os.environ.items() if name.startswith("AWS_")}

    def run(urls: list[str], is_partitioned: bool, sql: str) -> Rows:
        table = polars.scan_parquet(
            urls, hive_partitioning=is_partitioned, storage_options=options, credential_provider=None
        )
        return polars.SQLContext(t=table).execute(sql).collect(engine="streaming").rows()

    return run


def datafusion(threads: int) -> Query:
    import datafusion
    import pyarrow as pa
    from datafusion.object_store import AmazonS3

    context = datafusion.SessionContext(datafusion.SessionConfig().with_target_partitions(threads))
    store = AmazonS3(
        bucket_name="lake",
        region="us-east-1",
        access_key_id=os.environ["AWS_ACCESS_KEY_ID"],
        secret_access_key=os.environ["AWS_SECRET_ACCESS_KEY"],
        endpoint=os.environ["AWS_ENDPOINT_URL"],
        allow_http=True,
    )
    context.register_object_store("s3://", store)

    def run(urls: list[str], is_partitioned: bool, sql: str) -> Rows:
        # It takes no glob in a URL, but does take the files' ending. From Python it takes one path for each table.
        partitions = [("day", pa.date32())] if is_partitioned else []
        for number, url in enumerate(urls):
            folder, _, ending = url.partition("*")
            context.register_parquet(f"t{number}", folder, partitions, file_extension=ending or ".parquet")
        union = " UNION ALL ".join(f"SELECT * FROM t{number}" for number in range(len(urls)))
        rows = context.sql(sql.replace("FROM t", f"FROM ({union})")).to_pylist()
        return [tuple(row.values()) for row in rows]

    return run


def main() -> None:
    task = json.load(sys.stdin)
    run = {"duckdb": duckdb, "polars": polars, "datafusion": datafusion}[task["peer"]](task["threads"])
    began = time.perf_counter()
    rows = run(task["urls"], task["is_partitioned"], task["sql"])
    print(json.dumps([time.perf_counter() - began, rows], default=float))


if __name__ == "__main__":
    main()
