"""TLS and mutual TLS, with both drivers, the shell and the page."""

import ssl
import subprocess
import urllib.error
import urllib.request

import pytest
import trustme
from adbc_driver_manager import Error

from harness.java import JavaError
from harness.server import Server, binary, environment

OPTION = "adbc.flight.sql.client_option."


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca")
    for name, issuer in [("server", authority), ("client", authority), ("stranger", trustme.CA())]:
        issued = issuer.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    return folder


def serve(pem, *flags):
    return Server("--tls-cert", pem / "server.crt", "--tls-key", pem / "server.key", *flags)


def select(server, pem, client=None):
    files = {"tls_root_certs": "ca"} | (
        {"mtls_cert_chain": f"{client}.crt", "mtls_private_key": f"{client}.key"} if client else {}
    )
    with server.connect(
        db_kwargs={OPTION + name: (pem / file).read_text() for name, file in files.items()}
    ) as connection:
        return connection.execute("SELECT max(client) FROM system.queries").fetchone()[0].split(":")[0]


def page_status(url, pem, client=None):
    context = ssl.create_default_context(cafile=pem / "ca")
    if client:
        context.load_cert_chain(pem / f"{client}.crt", pem / f"{client}.key")
    try:
        return urllib.request.urlopen(url, context=context).status
    except urllib.error.HTTPError as error:
        return error.code


def shell(url, *flags):
    arguments = [binary(), "sql", "--url", url, "--format=csv", *flags, "SELECT 1 AS n"]
    return subprocess.run(arguments, env=environment(), capture_output=True, text=True)


def test_tls(pem, java):
    with serve(pem) as server:
        assert select(server, pem) == "127.0.0.1"
        assert shell(server.url, "--ca", pem / "ca").stdout == "n\n1\n"
        assert "UnknownIssuer" in shell(server.url).stderr
        assert shell(server.url.replace("+tls", "")).returncode == 1
        url = server.url.replace("grpc+tls", "jdbc:arrow-flight-sql") + "/?useSystemTrustStore=false"
        with java["java.sql.DriverManager"].getConnection(f"{url}&tlsRootCerts={pem / 'ca'}") as connection:
            assert connection.createStatement().executeQuery("SELECT 1").rows() == [(1,)]
        with pytest.raises(JavaError):
            java["java.sql.DriverManager"].getConnection(url).createStatement().executeQuery("SELECT 1")
        plain = server.http.replace("https", "http")
        assert [page_status(url, pem) for url in [server.http, plain, plain + "/readyz"]] == [200, 403, 200]


def test_mutual_tls(pem):
    with serve(pem, "--tls-client-ca", pem / "ca") as server:
        assert select(server, pem, "client") == "127.0.0.1"
        for client in [None, "stranger"]:
            with pytest.raises(Error):
                select(server, pem, client)
        flags = ["--ca", pem / "ca", "--cert", pem / "client.crt", "--key", pem / "client.key"]
        assert shell(server.url, *flags).stdout == "n\n1\n"
        assert [page_status(server.http, pem, client) for client in ["client", None]] == [200, 403]
        assert page_status(server.http + "/healthz", pem) == 200
        with pytest.raises(OSError):
            page_status(server.http, pem, "stranger")


def test_certificates_as_people_save_them(pem, tmp_path):
    text = "subject=CN=alula\n" + (pem / "server.crt").read_text() + (pem / "server.key").read_text()
    (tmp_path / "both").write_text("".join(f"  {line}\r\n" for line in text.splitlines()), encoding="utf-16")
    with Server("--tls-cert", tmp_path / "both", "--tls-key", tmp_path / "both") as server:
        assert select(server, pem) == "127.0.0.1"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"cert": "server.crt"}, "needs both"),
        ({"cert": "server.key", "key": "server.crt"}, "holds no certificate"),
        ({"cert": "server.crt", "key": "server.crt"}, "holds no private key"),
        ({"cert": "server.crt", "key": "client.key"}, "not the key of the first certificate"),
        ({"cert": "server.crt", "key": "server.key", "client-ca": "absent"}, "--tls-client-ca: "),
    ],
)
def test_mistakes_stop_the_start(pem, files, message):
    flags = [
        "--listen=127.0.0.1:0",
        "--http=127.0.0.1:0",
        *(f"--tls-{name}={pem / file}" for name, file in files.items()),
    ]
    done = subprocess.run([binary(), "serve", *flags], env=environment(), capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
