"""Folders of Parquet files, in any store."""

import io
import uuid

import pyarrow as pa
import pyarrow.parquet as pq

from harness.server import Server


def parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


class Folder:
    """A fresh folder in a store."""

    def __init__(self, store):
        self.store, self.name = store, uuid.uuid4().hex
        self.url = f"{store.root}/{self.name}"

    def put(self, files):
        for name, data in files.items():
            self.store.put(f"{self.name}/{name}", data)

    def serve(self, *flags, **tables):
        urls = {name: ",".join(f"{self.url}/{path}" for path in paths.split()) for name, paths in tables.items()}
        return Server(*flags, tables=urls, variables=self.store.variables)
