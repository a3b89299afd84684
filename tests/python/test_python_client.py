"""What the dialect and the back end share: URLs, log-ins, TLS, other catalogs, and the examples of docs/python.md."""

import re
import subprocess
import sys
import traceback
from contextlib import closing
from urllib.parse import quote

import ibis
import pyarrow as pa
import pytest
import sqlalchemy as sa
import sqlglot
import trustme
from adbc_driver_manager import Error
from pyiceberg.catalog.rest import RestCatalog

from client_package import packages, writing_server  # noqa: F401
from harness.python_client import url_of
from harness.rest_catalog import REGION, rest_catalog, s3_properties
from harness.server import REPOSITORY, Server, environment
from team import PASSWORDS, TOKEN, team_server
from test_analyst_sql import SCRIPTS, is_same, plain_rows, statements, write_tables

EXAMPLES = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/python.md").read_text(), re.S)
FAILURES = (Error, ValueError, sa.exc.SQLAlchemyError)


def user_by_sqlalchemy(url):
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    with engine.connect() as connection:
        return connection.scalar(sa.select(sa.func.current_user())), repr(engine)


def user_by_ibis(url):
    backend = ibis.connect(url)
    with closing(backend.con):
        return backend.sql("SELECT current_user AS name").name.to_list()[0], f"{backend!r} {backend.db_identity}"


@pytest.fixture(params=[user_by_sqlalchemy, user_by_ibis], ids=["sqlalchemy", "ibis"])
def log_in(request):
    """Gives the user of a URL's connection, and how the connection is shown."""
    return request.param


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with team_server(tmp_path_factory.mktemp("team"), "--threads=1") as server:
        yield server


def test_the_wheel_is_typed(packages):  # noqa: F811
    assert (packages / "alula/py.typed").exists()


def test_a_password_or_a_token_logs_in_and_is_not_shown(log_in, team):
    for user, name, secret in [
        ("root", "root", PASSWORDS["root"]),
        ("ann", "ann", PASSWORDS["ann"]),
        ("bob", "", TOKEN),
    ]:
        found, shown = log_in(url_of(team, f"{name}:{quote(secret, safe='')}@"))
        assert found == user
        assert secret[-4:] not in shown


@pytest.mark.parametrize(
    ("credentials", "rest", "problem"),
    [
        ("ann:s3cr3t@", "", "(?i)unauthenticated"),
        (":s3cr3t@", "", "(?i)unauthenticated"),
        ("", "?token=s3cr3t", "alula://:TOKEN@"),
        ("", "?s3cr3t=1", "unknown option"),
        ("", "?tls=s3cr3t", "true or false"),
        ("ann:s3cr3t@", "/public", "no path"),
        ("ann:s3cr3t@", "?cert=file", "go together"),
    ],
)
def test_a_wrong_url_is_refused_without_its_secret(log_in, team, credentials, rest, problem):
    url = url_of(team, credentials) + rest
    with pytest.raises(FAILURES, match=problem) as failure:
        log_in(url)
    assert "s3cr3t" not in "".join(traceback.format_exception(failure.value))


def test_tls_with_a_private_authority_and_a_client_certificate(log_in, tmp_path):
    authority = trustme.CA()
    ca, both = tmp_path / "ca.pem", tmp_path / "both.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(both)
    with Server("--threads=1", "--tls-cert", both, "--tls-key", both, "--tls-client-ca", ca) as server:
        assert log_in(f"{url_of(server)}?ca={ca}&cert={both}&key={both}")[0] == "anonymous"
        with pytest.raises(FAILURES, match="unknown authority"):
            log_in(f"{url_of(server)}?tls=true")
        with pytest.raises(FAILURES, match="need TLS"):
            log_in(f"{url_of(server)}?tls=false&ca={ca}")


def test_another_catalogs_tables_are_listed_and_read(s3, tmp_path):
    with rest_catalog(tmp_path, s3) as uri:
        writer = RestCatalog("writer", uri=uri, **s3_properties(s3))
        writer.create_namespace("sales")
        writer.create_namespace("sales.eu")
        rows = pa.table({"id": [7]})
        writer.create_table("sales.eu.orders", rows.schema).append(rows)
        (tmp_path / "alula.toml").write_text(f"[catalogs.prod]\ntype = 'iceberg-rest'\nuri = '{uri}'\n")
        variables = s3.variables | {"AWS_REGION": REGION}
        with Server("--threads=1", "--config", tmp_path / "alula.toml", variables=variables) as server:
            with sa.create_engine(url_of(server), poolclass=sa.NullPool).connect() as connection:
                assert "prod.sales.eu" in sa.inspect(connection).get_schema_names()
                metadata = sa.MetaData()
                metadata.reflect(connection, schema="prod.sales.eu")
                assert connection.execute(metadata.tables["prod.sales.eu.orders"].select()).all() == [(7,)]
            backend = ibis.connect(url_of(server))
            with closing(backend.con):
                assert backend.list_catalogs() == ["alula", "prod"]
                assert backend.list_databases(catalog="prod") == ["sales", "sales.eu"]
                assert backend.list_tables(database=("prod", "sales.eu")) == ["orders"]
                assert backend.table("orders", database="prod.sales.eu").id.to_list() == [7]


def test_a_query_that_sqlglot_writes_anew_keeps_its_answer(tmp_path):
    """Superset does that to every statement. A few end in an error, which at least the user sees."""
    from alula._sqlglot import Alula

    def words(sql):
        return [token.text.lower() for token in Alula().tokenize(sql) if token.text.lower() != "as"]

    queries = [each for script in SCRIPTS for each in statements(script) if "error" not in each.notes]
    changed, refused = [], []
    with Server("--threads=1", tables=write_tables(tmp_path)) as server:
        for query in queries:
            try:
                rewritten = sqlglot.parse_one(query.sql, dialect=Alula).sql(Alula)
                if words(rewritten) != words(query.sql):
                    answers = (plain_rows(server.table(sql), query.is_ordered) for sql in (query.sql, rewritten))
                    if not is_same(*answers):
                        changed.append(f"{query.place}: {rewritten}")
            except (sqlglot.errors.SqlglotError, Error):
                refused.append(query.place)
    assert not changed, "\n".join(changed)
    assert len(refused) < len(queries) / 10, refused


@pytest.mark.parametrize("code", EXAMPLES, ids=lambda code: re.findall(r"import (\w+)", code)[-1])
def test_an_example_prints_what_it_says(code, tpch_files, packages, tmp_path):  # noqa: F811
    expected = re.findall(r"print.*  # (.*)", code)
    with writing_server(tmp_path, tables=tpch_files) as server:
        program = code.replace("127.0.0.1:50051", server.url.removeprefix("grpc://"))
        variables = environment({"PYTHONPATH": str(packages)})
        output = subprocess.check_output([sys.executable, "-c", program], env=variables, text=True)
    assert expected
    assert output.splitlines() == expected
