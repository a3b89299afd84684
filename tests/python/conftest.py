import duckdb
import pytest

from harness import stores, tpch
from harness.cluster import until_idle
from harness.java import Java
from harness.server import REPOSITORY, Server, rows_of

SCALE = 0.05
DATA = REPOSITORY / "tests" / "data"


def run(cursor, sql, parameters=None):
    """The rows of a statement; none if it only has an effect."""
    return rows_of(cursor.execute(sql, parameters).fetch_arrow_table())


def on_workers(cluster, sql, *settings):
    """The rows of a query in which workers have had a share."""

    def shares():
        return sum(worker.metric('queries_total{state="finished"}') for worker in cluster.workers)

    before = shares()
    with cluster.server.connect() as connection, connection.cursor() as cursor:
        for setting in ["SET alula.distribute = 'always'", *settings]:
            run(cursor, setting)
        rows = run(cursor, sql)
    until_idle(*cluster.workers)
    assert shares() > before, "the query ran on the server alone"
    return rows


def duckdb_over(tables):
    connection = duckdb.connect()
    for name, path in tables.items():
        connection.read_parquet(str(path)).create_view(name)
    return connection


@pytest.fixture(scope="session")
def tpch_files(tmp_path_factory):
    return tpch.generate(tmp_path_factory.mktemp("tpch") / "files", SCALE)


@pytest.fixture(scope="session")
def server(tpch_files):
    with Server("--threads=3", tables=tpch_files) as server:
        yield server


@pytest.fixture
def cursor(server):
    with server.connect() as connection, connection.cursor() as cursor:
        yield cursor


@pytest.fixture(scope="session")
def file_server(tmp_path_factory):
    """Reads whatever a test writes into its temporary folder."""
    with Server("--threads=2", f"--allow={tmp_path_factory.getbasetemp()}", f"--allow={DATA}") as server:
        yield server


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with stores.minio(tmp_path_factory.mktemp("minio")) as buckets:
        yield buckets


@pytest.fixture(scope="session")
def s3(minio):
    return minio[0]


@pytest.fixture(scope="session")
def gcs(minio):
    return minio[1]


@pytest.fixture(scope="session")
def azure():
    with stores.azurite() as store:
        yield store


@pytest.fixture(scope="session")
def disk(tmp_path_factory):
    return stores.local(tmp_path_factory.mktemp("disk"))


@pytest.fixture(scope="session")
def java():
    with Java() as java:
        yield java


@pytest.fixture
def jdbc(java, server):
    with java.connect(server) as connection:
        yield connection
