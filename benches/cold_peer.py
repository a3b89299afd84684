"""One cold query by one peer, in a fresh process. Reads its task as JSON, and prints the time and the rows."""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness import lake_peers

Rows = list[tuple[Any, ...]]
Query = Callable[[str], Rows]


@dataclass
class Table:
    urls: list[str]
    format: str
    is_partitioned: bool


def as_glob(url: str, is_partitioned: bool) -> str:
    return url if "*" in url else url + ("*/*.parquet" if is_partitioned else "*.parquet")


def duckdb(table: Table, threads: int) -> Query:
    connection = lake_peers.duckdb_connection(threads)
    key, secret = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    endpoint = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
    connection.execute(
        f"CREATE SECRET (TYPE s3, KEY_ID '{key}', SECRET '{secret}', "
        f"REGION 'us-east-1', ENDPOINT '{endpoint}', URL_STYLE 'path', USE_SSL false)"
    )
    if table.format == "parquet":
        scan = f"read_parquet({[as_glob(url, table.is_partitioned) for url in table.urls]})"
    else:
        scan = f"{table.format}_scan('{table.urls[0]}')"
    return lambda sql: list(connection.execute(sql.replace("FROM t", f"FROM {scan}")).fetchall())


def polars(table: Table, threads: int) -> Query:
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    import polars

    # Polars would import these on first use, which is no part of a query's time.
    libraries = {"delta": ["deltalake"], "iceberg": ["polars_iceberg", "pyiceberg.table", "pyiceberg.io.pyarrow"]}
    for library in libraries.get(table.format, []):
        importlib.import_module(library)
    options = {name.lower(): value for name, value in os.environ.items() if name.startswith("AWS_")}
    iceberg_options = {
        "s3.endpoint": options["aws_endpoint_url"],
        "s3.region": options["aws_region"],
        "s3.access-key-id": options["aws_access_key_id"],
        "s3.secret-access-key": options["aws_secret_access_key"],
    }

    def scan() -> polars.LazyFrame:
        if table.format == "delta":
            return polars.scan_delta(table.urls[0], storage_options=options, credential_provider=None)
        if table.format == "iceberg":
            return polars.scan_iceberg(table.urls[0], storage_options=iceberg_options)
        return polars.scan_parquet(
            table.urls, hive_partitioning=table.is_partitioned, storage_options=options, credential_provider=None
        )

    return lambda sql: polars.SQLContext(t=scan()).execute(sql).collect(engine="streaming").rows()


def datafusion(table: Table, threads: int) -> Query:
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

    def run(sql: str) -> Rows:
        # It takes no glob in a URL, but does take the files' ending. From Python it takes one path for each table.
        partitions = [("day", pa.date32())] if table.is_partitioned else []
        for number, url in enumerate(table.urls):
            folder, _, ending = url.partition("*")
            context.register_parquet(f"t{number}", folder, partitions, file_extension=ending or ".parquet")
        union = " UNION ALL ".join(f"SELECT * FROM t{number}" for number in range(len(table.urls)))
        rows = context.sql(sql.replace("FROM t", f"FROM ({union})")).to_pylist()
        return [tuple(row.values()) for row in rows]

    return run


def main() -> None:
    task = json.load(sys.stdin)
    start = {"duckdb": duckdb, "polars": polars, "datafusion": datafusion}[task["peer"]]
    run = start(Table(**task["table"]), task["threads"])
    began = time.perf_counter()
    rows = run(task["sql"])
    print(json.dumps([time.perf_counter() - began, rows], default=float))


if __name__ == "__main__":
    main()
