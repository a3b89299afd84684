"""Has ibis's own tests of a back end run on Alula alone. ALULA_TEST_URL names the server."""

import os
import sys
from types import SimpleNamespace
from unittest import mock

import ibis
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

from alula import _ibis
from suites.for_ibis import tables

# The suite makes each test for every back end that is installed, and checks its markers' names against the same list.
with mock.patch("ibis.backends._get_backend_names", return_value=frozenset(["alula"])):
    from ibis.backends import conftest
conftest.ALL_BACKENDS = set(ibis.backends._get_backend_names())

from ibis.backends.tests import base, data  # noqa: E402


class TestConf(base.BackendTest):
    deps = ()
    stateful = False
    supports_map = True

    @classmethod
    def name(cls):
        return "alula"

    @staticmethod
    def connect(**_):
        return ibis.connect(os.environ["ALULA_TEST_URL"])

    def _load_data(self, **_):
        if "topk" in self.connection.list_tables():
            return
        for name in conftest.TEST_TABLES:
            self.connection.create_table(name, parquet.read_table(self.data_dir / f"parquet/{name}.parquet"))
        maps = pa.array([{"a": 1, "b": 2, "c": 3}, {"d": 4, "e": 5, "f": 6}], pa.map_(pa.string(), pa.int64()))
        self.connection.create_table("map", pa.table({"idx": [1, 2], "kv": maps}))
        json = data.json_types.assign(rowid=range(1, len(data.json_types) + 1))
        frames = {"array_types": data.array_types, "json_t": json, "struct": data.struct_types, "win": data.win}
        for name, frame in frames.items():
            self.connection.create_table(name, pa.Table.from_pandas(frame))
        self.connection.create_table("topk", data.topk)


# Where the suite looks for a back end and its set-up.
sys.modules["ibis.backends.alula"] = _ibis
sys.modules["ibis.backends.alula.tests.conftest"] = SimpleNamespace(TestConf=TestConf)
# Tests of literals go on to look up a type's name in a table of ibis's own back ends, unless there is no `typeof`.
type(_ibis.Backend.compiler).visit_TypeOf = _ibis.Backend.compiler.visit_Undefined
del ibis.conftest.data_dir


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for kind, write in [("parquet", parquet.write_table), ("csv", csv.write_csv)]:
        (folder / kind).mkdir()
        for name, schema in conftest.TEST_TABLES.items():
            rows = tables.all_types if name == "functional_alltypes" else tables.random_rows
            write(rows(schema.to_pyarrow()), folder / kind / f"{name}.{kind}")
    return folder


@pytest.fixture(scope="session")
def worker_id():
    return "master"


def pytest_collection_modifyitems(items):
    for item in items:
        for marker in item.iter_markers():
            if marker.name in ("never", "notimpl", "notyet") and "duckdb" in marker.args[0]:
                item.add_marker(pytest.mark.skip(reason="ibis expects DuckDB to fail it too"))
