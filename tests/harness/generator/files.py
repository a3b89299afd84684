"""Writes the tables as Parquet files: in tiny row groups, sorted or not, or with nothing to prune by."""

from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from harness.generator.tables import TABLES, Table

ROWS_PER_PAGE = 2


def write_tables(folder: Path, is_sorted: bool = False) -> dict[str, Path]:
    """Returns each table's folder."""
    for table in TABLES:
        (folder / table.name).mkdir(parents=True, exist_ok=True)
        rows_per_file = table.rows // table.files
        for file in range(table.files):
            part = table.data.slice(file * rows_per_file, rows_per_file)
            if is_sorted:
                part = part.sort_by([(name, "ascending") for name in table.sort_key()])
            write_file(table, part, folder / table.name / f"{file}.parquet", file)
    return {table.name: folder / table.name for table in TABLES}


def write_file(table: Table, rows: pa.Table, path: Path, number: int) -> None:
    """A table's files differ in their encoding and codec. Alula leaves GZIP to its second decoder."""
    if has_intervals(table):
        write_with_duckdb(rows, path)
        return
    filtered = [field.name for field in table.schema if not pa.types.is_nested(field.type) and field.type != pa.bool_()]
    pq.write_table(
        rows,
        path,
        row_group_size=table.rows_per_group,
        max_rows_per_page=ROWS_PER_PAGE,
        write_page_index=True,
        bloom_filter_options={name: {"ndv": table.rows_per_group, "fpp": 0.01} for name in filtered},
        use_dictionary=number != 1,
        compression="gzip" if number == 2 else "snappy",
    )


def write_sorted_tables(folder: Path) -> Path:
    """Returns the configuration file that declares them sorted."""
    write_tables(folder, is_sorted=True)
    sections = (f"[tables.{table.name}]\npaths = '{table.name}'\nsorted_by = {table.sort_key()}\n" for table in TABLES)
    (folder / "alula.toml").write_text("".join(sections))
    return folder / "alula.toml"


def write_unprunable_tables(folder: Path) -> dict[str, Path]:
    """Each is one row group, without statistics unless DuckDB writes it. No setting of Alula's turns pruning off."""
    paths = {table.name: folder / f"{table.name}.parquet" for table in TABLES}
    for table in TABLES:
        if has_intervals(table):
            write_with_duckdb(table.data, paths[table.name])
        else:
            pq.write_table(table.data, paths[table.name], write_statistics=False, use_dictionary=False)
    return paths


def has_intervals(table: Table) -> bool:
    """pyarrow cannot write those."""
    return any(map(pa.types.is_interval, table.schema.types))


def write_with_duckdb(rows: pa.Table, path: Path) -> None:
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        connection.from_arrow(rows).write_parquet(str(path))
