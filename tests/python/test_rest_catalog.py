"""Tables in Apache's reference REST catalog, written by `pyiceberg`, and read through a gateway like a hosted one's."""

import datetime as dt
import json
import random
import subprocess
import threading
import time
import uuid
from contextlib import ExitStack
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_manager import Error
from botocore.credentials import Credentials
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import RESTError

from conftest import on_workers, run
from harness.catalog_gateway import Listener, catalog_gateway, error, once, reply
from harness.cluster import SECRET, Cluster, address, until_idle, until_ready, worker
from harness.rest_catalog import REGION, rest_catalog, s3_properties
from harness.scripted_s3 import Reply
from harness.server import Server, binary, environment, rows_of
from table_formats import check_conditions, conditions, sample

FAILURES = (Error, OSError, pa.ArrowException)
# Every secret has this in it, however it is escaped.
MARK = "s3cr3t"
TOKEN, CLIENT_ID, CLIENT_SECRET = f"token-{MARK}", "alula", f"{MARK}: &=+é"
LOGIN = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
# The server's own keys, which no store knows.
OWN = Credentials("unknown-key", f"unknown-{MARK}", f"session-{MARK}")
ODD = "x y/é%41+?#"
# Each has one row, with its position here.
SMALL = [("a", "t"), ("a", "b", "t"), ("a", "b", "c", "t"), (ODD, ODD), (ODD, ODD, "t")]
SMALL += [("Mixed", "Case"), ("Mixed", "twin"), ("Mixed", "Twin")]
NAMESPACES = sorted({name[:-1] for name in SMALL} | {("empty",), ("sales",), ("scratch",)})
COUNT = "SELECT count(id) FROM prod.sales.orders"
IN_BUCKET = "SELECT * FROM prod.sales.remote ORDER BY id"


@pytest.fixture(scope="module")
def upstream(tmp_path_factory, s3):
    with rest_catalog(tmp_path_factory.mktemp("catalog"), s3) as uri:
        yield uri


@pytest.fixture(scope="module")
def writer(upstream, s3, tmp_path_factory):
    """`pyiceberg`, straight at the catalog. A test that changes a table makes its own, in `scratch`."""
    catalog = RestCatalog("writer", uri=upstream, **s3_properties(s3))
    for namespace in NAMESPACES:
        catalog.create_namespace(namespace)
    for position, name in enumerate(SMALL):
        create(catalog, name, pa.table({"id": [position]}), location=tmp_path_factory.mktemp("small").as_uri())
    commits = [sample(range(first, first + 20)) for first in (0, 20, 40)]
    create(catalog, "sales.orders", *commits)
    create(catalog, "sales.remote", *commits, location=new_location(s3))
    create(catalog, "sales.other", sample(range(50, 70)), location=new_location(s3))
    return catalog


def new_location(s3):
    return f"{s3.root}/{uuid.uuid4().hex}"


def create(catalog, name, *commits, location=None):
    table = catalog.create_table(name, commits[0].schema, location=location)
    for rows in commits:
        table.append(rows)
    return table


def rows_in(catalog, name, **options):
    return rows_of(catalog.load_table(name).scan(**options).to_arrow().sort_by("id"))


def tables_in(catalog):
    return sorted((".".join(space), name[-1]) for space in NAMESPACES for name in catalog.list_tables(space))


@pytest.fixture
def gateway(upstream, writer, s3):
    with catalog_gateway(upstream, s3) as gateway:
        yield gateway


def own_variables(s3):
    keys = {"AWS_ACCESS_KEY_ID": OWN.access_key, "AWS_SECRET_ACCESS_KEY": OWN.secret_key}
    return s3.variables | keys | {"AWS_REGION": REGION}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


def write_config(folder, settings, name="prod"):
    path = folder / f"{uuid.uuid4().hex}.toml"
    lines = [f"{key} = {toml(value)}\n" for key, value in settings.items() if value is not None]
    path.write_text("".join([f"[catalogs.{name}]\n", *lines]))
    return path


@pytest.fixture
def serve(gateway, s3, tmp_path):
    """Starts a server with the gateway as its catalog `prod`, and with one table of its own, `near`."""
    pq.write_table(pa.table({"id": [1, 2, 1000]}), tmp_path / "near.parquet")

    def serve(*flags, variables=None, log=None, **settings):
        config = write_config(tmp_path, {"type": "iceberg-rest", "uri": gateway.uri, **settings})
        tables, variables = {"near": tmp_path / "near.parquet"}, own_variables(s3) | (variables or {})
        server = Server("--threads=2", "--config", config, *flags, tables=tables, variables=variables, log=log)
        return stack.enter_context(server)

    with ExitStack() as stack:
        yield serve


def failure(server, sql):
    with pytest.raises(FAILURES) as caught:
        server.rows(sql)
    assert "INTERNAL" not in str(caught.value)
    return str(caught.value)


def statuses(requests):
    return [request.status for request in requests]


def keys_of(reads):
    return {read.access_key for read in reads}


# The gateway itself, with `pyiceberg` as its client


def reader(gateway, **properties):
    keys = {"s3.access-key-id": OWN.access_key, "s3.secret-access-key": OWN.secret_key}
    login = {"oauth2-server-uri": f"{gateway.uri}/v1/oauth/tokens"}
    return RestCatalog("reader", uri=gateway.uri, **s3_properties(gateway.s3) | keys | login | properties)


SIGNING = {
    "rest.sigv4-enabled": "true",
    "rest.signing-name": "glue",
    "rest.signing-region": REGION,
    "client.access-key-id": OWN.access_key,
    "client.secret-access-key": OWN.secret_key,
    "client.session-token": OWN.token,
}


@pytest.mark.parametrize(
    ("setting", "value", "right", "wrong"),
    [
        ("token", TOKEN, {"token": TOKEN}, {"token": "other"}),
        ("client", (CLIENT_ID, CLIENT_SECRET), {"credential": f"{CLIENT_ID}:{CLIENT_SECRET}"}, {"credential": "a:b"}),
        ("prefixes", {"a:b/c": "catalogs/a%3Ab"}, {"warehouse": "a:b/c"}, {"warehouse": "other"}),
        ("required_headers", {"X-Realm": "a"}, {"header.X-Realm": "a"}, {"header.X-Realm": "b"}),
        ("sigv4", (OWN, "glue", REGION), SIGNING, {"client.secret-access-key": "other"}),
    ],
    ids=["token", "oauth2", "prefix", "headers", "sigv4"],
)
def test_the_gateway_admits_and_refuses_pyiceberg(gateway, writer, setting, value, right, wrong):
    setattr(gateway, setting, value)
    gateway.page_size = 2
    catalog = reader(gateway, **right)
    assert sorted(catalog.list_namespaces()) == [name for name in NAMESPACES if len(name) == 1]
    assert sorted(catalog.list_tables("sales")) == sorted(writer.list_tables("sales"))
    assert (len(gateway.seen("namespaces")), len(gateway.seen("tables"))) == (3, 2)
    assert rows_in(catalog, (ODD, ODD, "t")) == [(4,)]
    with pytest.raises(RESTError):
        reader(gateway, **right | wrong)


def test_the_gateway_refuses_expired_and_revoked_tokens(gateway):
    gateway.client = ("id", "secret")
    catalog = reader(gateway, credential="id:secret")
    gateway.revoke_tokens()
    catalog.load_table("a.t")
    gateway.token_seconds = 0
    with pytest.raises(RESTError):
        reader(gateway, credential="id:secret")
    assert (statuses(gateway.seen("load")), statuses(gateway.seen("config"))) == ([401, 200], [200, 401])


@pytest.mark.parametrize("vending", ["config", "storage-credentials"])
def test_the_gateway_vends_to_pyiceberg(gateway, writer, vending):
    gateway.vending = vending
    table = reader(gateway).load_table("sales.remote")
    assert rows_of(table.scan().to_arrow().sort_by("id")) == rows_in(writer, "sales.remote")
    (key,) = keys_of(gateway.reads)
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        table.io.new_input(writer.load_table("sales.other").metadata_location).open()
    gateway.grants[key].expires = 0
    with pytest.raises(OSError, match="400"):
        table.scan().to_arrow()
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        rows_in(reader(gateway, **{"header.X-Iceberg-Access-Delegation": "remote-signing"}), "sales.remote")


# Reading


def test_rows_time_travel_and_history(serve, writer):
    server, table = serve(), writer.load_table("sales.orders")
    wanted = conditions(["id", "s", "tz"], range(60), 6)
    check_conditions(server, "prod.sales.orders", table.scan().to_arrow(), wanted)
    first, second, third = table.snapshots()
    moment = dt.datetime.fromtimestamp(0, dt.UTC) + dt.timedelta(milliseconds=third.timestamp_ms - 1)
    for clause, snapshot in [(f"VERSION AS OF {first.snapshot_id}", first), (f"TIMESTAMP AS OF '{moment}'", second)]:
        expected = rows_in(writer, "sales.orders", snapshot_id=snapshot.snapshot_id)
        assert server.rows(f"FROM prod.sales.orders FOR {clause} ORDER BY id") == expected
    history = server.rows("SELECT version, operation FROM table_history(prod.sales.orders)")
    assert history == [(snapshot.snapshot_id, "append") for snapshot in table.snapshots()]
    assert [row[0] for row in server.rows("DESCRIBE prod.sales.orders")] == table.schema().column_names


def test_a_commit_is_seen_by_the_next_query_through_a_view_and_a_join(serve, writer):
    table = create(writer, "scratch.growing", pa.table({"id": [1, 5]}))
    with serve().connect() as connection, connection.cursor() as cursor:
        run(cursor, "CREATE TEMP VIEW shared AS SELECT id FROM prod.scratch.growing JOIN near USING (id)")
        assert run(cursor, "FROM shared") == [(1,)]
        table.append(pa.table({"id": [1000]}))
        assert run(cursor, "FROM shared ORDER BY id") == [(1,), (1000,)]
        assert run(cursor, "FROM prod.scratch.growing ORDER BY id") == rows_in(writer, "scratch.growing")


def test_names(serve):
    server = serve()
    for position, (*namespace, name) in enumerate(SMALL):
        assert server.rows(f'FROM prod."{".".join(namespace)}"."{name}"') == [(position,)], (namespace, name)
    assert server.rows('FROM PROD.mixed."CASE"') == [(SMALL.index(("Mixed", "Case")),)]
    assert server.rows('FROM prod."A.B".T') == [(SMALL.index(("a", "b", "t")),)]
    near = failure(server, "FROM prod.sales.ordres")
    assert "NOT_FOUND" in near and "did you mean" in near and "orders" in near
    assert "NOT_FOUND" in failure(server, "FROM prod.nowhere.orders")


def test_a_file_outside_the_tables_location_needs_allow(serve, writer, tmp_path):
    table = create(writer, "scratch.imported", pa.table({"id": [1]}), location=(tmp_path / "t").as_uri())
    outside = tmp_path / "t-outside"
    outside.mkdir()
    pq.write_table(pa.table({"id": [2]}), outside / "a.parquet")
    table.add_files([(outside / "a.parquet").as_uri()])
    sql = "FROM prod.scratch.imported ORDER BY id"
    assert "--allow" in failure(serve(), sql)
    assert serve("--allow", outside).rows(sql) == [(1,), (2,)]


def test_tables_are_read_only(serve, gateway):
    server = serve()
    for sql in ["INSERT INTO prod.a.t VALUES (7)", "DROP TABLE prod.a.t"]:
        assert "read-only" in failure(server, sql)
    assert server.rows("FROM prod.a.t") == [(0,)]
    assert {request.method for request in gateway.requests} <= {"GET", "HEAD"}


# Logging in


def test_a_warehouse_chooses_the_prefix_and_headers_go_with_each_request(serve, gateway):
    gateway.prefixes = {"other": "other", "arn:aws:s3tables:bucket/a b": "catalogs/arn%3Abucket%2Fa"}
    gateway.required_headers = {"X-Realm": "a"}
    server = serve(uri=f"{gateway.uri}/", warehouse="arn:aws:s3tables:bucket/a b", headers={"X-Realm": "a"})
    assert server.rows(COUNT) == [(60,)]
    paths = {request.path for request in gateway.seen("load")}
    assert paths == {"/base/v1/catalogs/arn%3Abucket%2Fa/namespaces/sales/tables/orders"}
    assert set(statuses(gateway.requests)) == {200}
    assert "Unable to find warehouse gone" in failure(serve(warehouse="gone", headers={"X-Realm": "a"}), COUNT)


@pytest.mark.parametrize(
    "settings",
    [
        {"token": TOKEN},
        {"token_variable": "THE_TOKEN"},
        LOGIN,
        {"client_id": CLIENT_ID, "client_secret_variable": "THE_SECRET"},
        {"credential": f"{CLIENT_ID}:{CLIENT_SECRET}"},
    ],
    ids="+".join,
)
def test_each_way_to_log_in(serve, gateway, settings):
    gateway.token, gateway.client = TOKEN, (CLIENT_ID, CLIENT_SECRET)
    server = serve(variables={"THE_TOKEN": TOKEN, "THE_SECRET": CLIENT_SECRET}, **settings)
    assert server.rows(COUNT) == [(60,)]
    assert set(statuses(gateway.requests)) == {200}
    assert {request.path for request in gateway.seen("token")} <= {"/base/v1/oauth/tokens"}


def test_a_token_is_shared_and_a_revoked_one_is_renewed_once(serve, gateway):
    gateway.client, gateway.scope = (CLIENT_ID, CLIENT_SECRET), "PRINCIPAL_ROLE:ALL"
    server = serve(oauth2_server_uri=f"{gateway.catalog.origin}/idp/v1/oauth/tokens", scope=gateway.scope, **LOGIN)
    assert server.rows(COUNT) == server.rows(COUNT) == [(60,)]
    assert [request.path for request in gateway.seen("token")] == ["/idp/v1/oauth/tokens"]
    gateway.revoke_tokens()
    assert server.rows(COUNT) == [(60,)]
    assert (len(gateway.tokens), statuses(gateway.requests).count(401)) == (2, 1)
    gateway.faults["load"] = lambda _: error(401, "NotAuthorizedException", "No token will do")
    assert "catalog 'prod'" in failure(server, COUNT)
    assert len(gateway.tokens) == 3


def test_a_token_is_renewed_before_it_expires(serve, gateway):
    gateway.client, gateway.token_seconds = (CLIENT_ID, CLIENT_SECRET), 3
    server = serve(**LOGIN)
    assert server.rows(COUNT) == [(60,)]
    time.sleep(max(0, max(gateway.tokens.values()) - time.time()))
    assert server.rows(COUNT) == [(60,)]
    assert len(gateway.tokens) > 1
    assert set(statuses(gateway.requests)) == {200}


@pytest.mark.parametrize(("service", "region"), [("glue", None), ("s3tables", "eu-west-1")])
def test_sigv4(serve, gateway, service, region):
    gateway.sigv4, gateway.page_size = (OWN, service, region or REGION), 2
    gateway.prefixes = {"arn:aws:s3tables:bucket/a": "arn%3Aaws%3As3tables%3Abucket%2Fa"}
    settings = {"sigv4_service": service, "region": region, "warehouse": "arn:aws:s3tables:bucket/a"}
    session = {"AWS_SESSION_TOKEN": OWN.token}
    server = serve(variables=session, **settings)
    assert server.rows(f'FROM prod."{ODD}.{ODD}".t') == [(4,)]
    schemas = server.rows("SELECT schema_name FROM information_schema.schemata WHERE catalog_name = 'prod'")
    assert (f"{ODD}.{ODD}",) in schemas
    assert 403 not in statuses(gateway.requests)
    message = failure(serve(variables=session | {"AWS_SECRET_ACCESS_KEY": "other"}, **settings), COUNT)
    assert "catalog 'prod'" in message and "signature does not match" in message


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"token": f"bad-{MARK}"}, "Not authorized"), (LOGIN | {"client_secret": f"bad {MARK}&"}, "invalid_client")],
    ids=["token", "client_secret"],
)
def test_wrong_credentials_are_reported_but_not_repeated(serve, gateway, tmp_path, settings, reason):
    gateway.token, gateway.client = TOKEN, (CLIENT_ID, CLIENT_SECRET)
    with (tmp_path / "log").open("w") as log, serve(log=log, variables={"RUST_LOG": "debug"}, **settings) as server:
        message = failure(server, COUNT)
        recorded = str(server.rows("FROM system.queries"))
    assert "catalog 'prod'" in message and reason in message
    logged = (tmp_path / "log").read_text()
    assert logged and MARK not in message + recorded + logged


def test_issued_secrets_are_in_no_plan_error_or_log(serve, gateway, tmp_path):
    gateway.client, gateway.vending = (CLIENT_ID, CLIENT_SECRET), "config"
    with (tmp_path / "log").open("w") as log, serve(log=log, variables={"RUST_LOG": "debug"}, **LOGIN) as server:
        shown = [str(server.rows(f"EXPLAIN {kind} {IN_BUCKET}")) for kind in ["", "VERBOSE", "ANALYZE"]]
        gateway.faults["load"] = lambda request: error(403, "ForbiddenException", f"Not for {request.headers}")
        shown.append(failure(server, COUNT))
    assert "Not for" in shown[-1] and gateway.tokens and gateway.grants
    vended = [it for grant in gateway.grants.values() for it in (grant.credentials.secret_key, grant.credentials.token)]
    text = "".join(shown) + (tmp_path / "log").read_text()
    assert [secret for secret in [MARK, *gateway.tokens, *vended] if secret in text] == []


# Vended credentials


@pytest.mark.parametrize("vending", ["config", "storage-credentials"])
def test_each_table_is_read_with_its_own_vended_credentials(serve, gateway, writer, vending):
    gateway.vending = vending
    server = serve()
    assert server.rows(IN_BUCKET) == rows_in(writer, "sales.remote")
    join = "SELECT id FROM prod.sales.remote JOIN prod.sales.other USING (id) ORDER BY id"
    assert server.rows(join) == [(n,) for n in range(50, 60)]
    assert len({gateway.grants[key].location for key in keys_of(gateway.reads)}) == 2
    assert set(statuses(gateway.reads)) <= {200, 206}


@pytest.mark.parametrize("is_asked", [True, False], ids=["not offered", "not asked for"])
def test_without_vended_credentials_the_server_uses_its_own(serve, gateway, writer, s3, is_asked):
    gateway.vending = None if is_asked else "config"
    server = serve(variables=s3.variables, vended_credentials=is_asked)
    assert server.rows(IN_BUCKET) == rows_in(writer, "sales.remote")
    assert {"x-iceberg-access-delegation" in request.headers for request in gateway.seen("load")} == {is_asked}
    assert gateway.reads == []


def test_vended_credentials_are_not_used_for_a_path(serve, gateway, writer, s3):
    gateway.vending = "config"
    server = serve("--allow", s3.root, variables={"AWS_ENDPOINT_URL": gateway.storage.origin})
    assert server.rows(IN_BUCKET) == rows_in(writer, "sales.remote")
    table = writer.load_table("sales.remote")
    gateway.reads.clear()
    for path in [next(iter(table.scan().plan_files())).file.file_path, table.metadata_location, table.location()]:
        failure(server, f"FROM '{path}'")
    assert keys_of(gateway.reads) == {OWN.access_key}


def test_vended_credentials_are_renewed_within_a_query(serve, gateway, writer, s3):
    """The footer arrives once the credentials have expired, and the file is too large to have come with it."""
    draw = random.Random(0)
    values = [draw.getrandbits(40) for _ in range(1_000_000)]
    create(writer, "scratch.large", pa.table({"id": values}), location=new_location(s3))
    held = []

    def hold_the_footer(request, grant):
        if request.path.endswith(".parquet") and not held:
            held.append(request)
            time.sleep(max(0, grant.expires - time.time()))

    gateway.vending, gateway.grant_seconds, gateway.before_read = "storage-credentials", 3, hold_the_footer
    assert serve().rows("SELECT sum(id % 1000) FROM prod.scratch.large") == [(sum(n % 1000 for n in values),)]
    assert gateway.reads[-1].access_key != held[0].access_key
    assert set(statuses(gateway.reads)) <= {200, 206}


@pytest.mark.parametrize("cloud", ["gcs", "azure"])
def test_vended_credentials_of_other_clouds(serve, gateway, writer, cloud):
    """A count needs only the manifest list, which is all that this store has."""
    table = writer.load_table("sales.orders")
    manifests = table.io.new_input(table.current_snapshot().manifest_list).open().read()
    reads = []
    headers = {"ETag": '"1"', "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
    store = Listener(lambda _: Reply(200, manifests, headers), reads)
    location, config = {
        "gcs": ("gs://lake/t", {"gcs.oauth2.token": "vended", "gcs.service.host": store.origin}),
        "azure": (
            "abfss://lake@acme.dfs.core.windows.net/t",
            {"adls.sas-token.acme.dfs.core.windows.net": "sig=a%2Bb"},
        ),
    }[cloud]
    metadata = json.loads(table.metadata.model_dump_json()) | {"location": location}
    metadata["snapshots"] = [it | {"manifest-list": f"{location}/list.avro"} for it in metadata["snapshots"]]
    gateway.faults["load"] = lambda _: reply({"metadata": metadata, "config": config})
    account = {"gcs_base_url": store.origin, "disable_oauth": True, "client_email": "", "private_key": ""}
    own = {
        "AZURE_STORAGE_ENDPOINT": store.origin,
        "AZURE_STORAGE_ACCOUNT_NAME": "own",
        "AZURE_STORAGE_ACCOUNT_KEY": "b3du",
    }
    own["GOOGLE_SERVICE_ACCOUNT_KEY"] = json.dumps(account | {"private_key_id": ""})
    with ExitStack() as stack:
        store.start()
        stack.callback(store.stop)
        assert serve(variables=own).rows("SELECT count(*) FROM prod.sales.orders") == [(table.scan().count(),)]
    proofs = [(unquote(read.path), read.headers.get("authorization"), read.query.get("sig")) for read in reads]
    assert proofs == [("/lake/t/list.avro", *(("Bearer vended", None) if cloud == "gcs" else (None, "a+b")))]


def test_a_worker_asks_for_its_own_vended_credentials(serve, gateway, writer, s3, tmp_path):
    """The worker has a header of its own only so that its requests can be told from the server's."""
    gateway.vending, gateway.token = "storage-credentials", TOKEN
    settings = {"type": "iceberg-rest", "uri": gateway.uri, "token": TOKEN, "headers": {"X-Role": "worker"}}
    with worker("--threads=2", "--config", write_config(tmp_path, settings), variables=own_variables(s3)) as one:
        server = serve(f"--workers={address(one)}", variables=SECRET, token=TOKEN)
        until_ready(server, 1)
        assert on_workers(Cluster(server, [one]), IN_BUCKET) == rows_in(writer, "sales.remote")
    assert {request.headers.get("x-role") for request in gateway.seen("load")} == {None, "worker"}
    assert len(keys_of(gateway.reads)) > 1


# Faults


def test_a_catalog_that_is_down_fails_only_its_own_queries_and_recovers(serve, upstream, s3):
    with catalog_gateway(upstream, s3, is_up=False) as late:
        server = serve(uri=late.uri)
        assert "catalog 'prod'" in failure(server, COUNT)
        assert server.rows("SELECT max(id) FROM near") == [(1000,)]
        assert ("near",) in server.rows("SELECT table_name FROM information_schema.tables")
        with server.connect() as connection:
            assert ("public", "near") in tables_of(objects(connection, depth="tables")["alula"])
        late.catalog.start()
        assert server.rows(COUNT) == [(60,)]


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_catalog_is_asked_again(serve, gateway, status):
    gateway.client = (CLIENT_ID, CLIENT_SECRET)
    gateway.faults = {route: once(error(status, "SlowDown", "Not now")) for route in ["token", "config", "load"]}
    assert serve(**LOGIN).rows(COUNT) == [(60,)]
    assert [statuses(gateway.seen(route))[:2] for route in gateway.faults] == [[status, 200]] * 3


@pytest.mark.parametrize("route", ["token", "config", "load"])
def test_garbage_is_an_error_that_passes(serve, gateway, route):
    gateway.client = (CLIENT_ID, CLIENT_SECRET)
    gateway.faults[route] = lambda _: Reply(200, b'<html>{"metadata": ')
    server = serve(**LOGIN)
    assert "catalog 'prod'" in failure(server, COUNT)
    gateway.faults.clear()
    assert server.rows(COUNT) == [(60,)]


def test_an_endless_page_token_is_an_error(serve, gateway):
    page = {"identifiers": [{"namespace": ["sales"], "name": "orders"}], "next-page-token": "again"}
    gateway.faults["tables"] = lambda _: reply(page)
    message = failure(serve(), "SHOW TABLES FROM prod.sales")
    assert "catalog 'prod'" in message and "page" in message


@pytest.mark.parametrize("route", ["token", "config", "load"])
def test_a_query_that_waits_for_the_catalog_can_be_cancelled(serve, gateway, route):
    gateway.client, gateway.faults[route] = (CLIENT_ID, CLIENT_SECRET), gateway.hang
    server = serve(**LOGIN)

    def kill():
        gateway.hanging.wait()
        live = "SELECT id FROM system.queries WHERE sql = ? AND release_ms IS NULL"
        while not (found := server.rows(live, [COUNT])):
            pass
        server.rows(f"KILL QUERY '{found[0][0]}'")

    killer = threading.Thread(target=kill, daemon=True)
    killer.start()
    assert "cancel" in failure(server, COUNT).lower()
    killer.join()
    until_idle(server)
    assert None in statuses(gateway.seen(route))


# Browsing


def objects(connection, **filters):
    """Each catalog's schemas."""
    catalogs = connection.adbc_get_objects(**filters).read_all().to_pylist()
    return {catalog["catalog_name"]: catalog["catalog_db_schemas"] for catalog in catalogs}


def tables_of(schemas):
    return sorted((it["db_schema_name"], table["table_name"]) for it in schemas for table in it["db_schema_tables"])


def browse_by_adbc(server, _):
    with server.connect() as connection:
        assert sorted(objects(connection, depth="catalogs")) == ["alula", "prod"]
        schemas = [schema["db_schema_name"] for schema in objects(connection, depth="db_schemas")["prod"]]
        return schemas, tables_of(objects(connection, depth="tables")["prod"])


def browse_by_jdbc(server, java):
    with java.connect(server) as connection:
        metadata = connection.getMetaData()
        assert metadata.getCatalogs().rows() == [("alula",), ("prod",)]
        schemas = [name for (name,) in metadata.getSchemas("prod", None).rows("TABLE_SCHEM")]
        return schemas, metadata.getTables("prod", None, "%", None).rows("TABLE_SCHEM", "TABLE_NAME")


def browse_by_sql(server, _):
    assert server.table("SHOW TABLES FROM prod.sales")["table_name"].to_pylist() == ["orders", "other", "remote"]
    schemas = server.rows("SELECT schema_name FROM information_schema.schemata WHERE catalog_name = 'prod'")
    tables = server.rows("SELECT table_schema, table_name FROM information_schema.tables WHERE table_catalog = 'prod'")
    return [name for (name,) in schemas], tables


@pytest.mark.parametrize("browse", [browse_by_adbc, browse_by_jdbc, browse_by_sql])
def test_browsing_follows_pages_and_loads_no_table(serve, gateway, writer, java, browse):
    gateway.page_size = 2
    schemas, tables = browse(serve(), java)
    assert sorted(schemas) == sorted(map(".".join, NAMESPACES))
    assert sorted(tables) == tables_in(writer)
    assert gateway.seen("load") == []


def test_browsing_alulas_own_catalog_asks_no_other(serve, gateway, java):
    server = serve()
    assert ("near",) in server.rows("SELECT table_name FROM information_schema.tables WHERE table_catalog = 'alula'")
    assert ("public",) in server.rows("SELECT schema_name FROM information_schema.schemata WHERE catalog_name='alula'")
    with java.connect(server) as connection:
        metadata = connection.getMetaData()
        assert ("public", "alula") in metadata.getSchemas("alula", None).rows()
        assert ("near",) in metadata.getTables("alula", None, "%", None).rows("TABLE_NAME")
    assert gateway.requests == []


def test_the_columns_of_one_table_load_only_that_table(serve, gateway, writer, java):
    server, names = serve(), writer.load_table("sales.orders").schema().column_names
    with server.connect() as connection:
        filters = {"catalog_filter": "prod", "db_schema_filter": "sales", "table_name_filter": "orders"}
        (schema,) = objects(connection, **filters)["prod"]
        assert [column["column_name"] for column in schema["db_schema_tables"][0]["table_columns"]] == names
    with java.connect(server) as connection:
        columns = connection.getMetaData().getColumns("prod", "sales", "orders", "%")
        assert columns.rows("COLUMN_NAME") == [(name,) for name in names]
    sql = "SELECT column_name FROM information_schema.columns WHERE table_name = 'orders' ORDER BY ordinal_position"
    assert server.rows(sql) == [(name,) for name in names]
    assert {request.path for request in gateway.seen("load")} == {"/base/v1/namespaces/sales/tables/orders"}


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("prod", {"wharehouse": "a"}, ["wharehouse"]),
        ("prod", {"uri": None}, ["uri"]),
        ("prod", {"type": "hive"}, ["type", "iceberg-rest"]),
        ("alula", {}, ["catalogs.alula"]),
        ("prod", {"token": TOKEN, **LOGIN}, ["token", "client_id"]),
    ],
    ids=["unknown key", "missing uri", "unknown type", "reserved name", "two logins"],
)
def test_a_wrong_section_stops_the_server(gateway, s3, tmp_path, name, changes, words):
    config = write_config(tmp_path, {"type": "iceberg-rest", "uri": gateway.uri, **changes}, name)
    command = [binary(), "serve", "--listen=127.0.0.1:0", "--http=127.0.0.1:0", "--config", config]
    result = subprocess.run(command, capture_output=True, text=True, env=environment(own_variables(s3)), timeout=60)
    message = result.stderr.replace(str(config), "")
    assert result.returncode != 0
    assert [word for word in words if word not in message] == []
    assert MARK not in message
