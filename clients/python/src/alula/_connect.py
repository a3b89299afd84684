"""Turns the parts of an `alula://` URL into an ADBC connection."""

from os import PathLike
from pathlib import Path

import adbc_driver_flightsql.dbapi as flight_sql
from adbc_driver_flightsql import DatabaseOptions

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 50051
URL_OPTIONS = ("tls", "ca", "cert", "key")
# gRPC's greatest. The driver's default of 16 MiB would refuse a larger row.
MAX_MESSAGE_BYTES = 2**31 - 1

File = str | PathLike[str]


def url_arguments(
    host: str | None, port: int | None, user: str | None, password: str | None, path: str | None, query: dict[str, str]
) -> dict[str, object]:
    """The arguments of `connect`. No message quotes the URL, since a mistyped one has its password in any part."""
    if path:
        raise ValueError("an alula:// URL has no path; name the schema with each table")
    if "token" in query:
        raise ValueError("a token in a URL's options would be logged; write alula://:TOKEN@host:port")
    if not query.keys() <= set(URL_OPTIONS):
        raise ValueError(f"the URL has an unknown option; choose from {', '.join(URL_OPTIONS)}")
    arguments: dict[str, object] = {"host": host, "port": port, **query}
    if "tls" in query:
        if query["tls"].lower() not in ("true", "false"):
            raise ValueError("the option tls must be true or false")
        arguments["tls"] = query["tls"].lower() == "true"
    arguments |= {"user": user, "password": password} if user else {"token": password or None}
    return {name: value for name, value in arguments.items() if value is not None}


def connect(
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    user: str | None = None,
    password: str | None = None,
    token: str | None = None,
    tls: bool | None = None,
    ca: File | None = None,
    cert: File | None = None,
    key: File | None = None,
) -> flight_sql.Connection:
    """The connection commits each statement. Naming any of the PEM files turns TLS on."""
    options = _credentials(user, password, token)
    options[DatabaseOptions.WITH_MAX_MSG_SIZE.value] = str(MAX_MESSAGE_BYTES)
    if (cert is None) != (key is None):
        raise ValueError("cert and key go together")
    files = {
        DatabaseOptions.TLS_ROOT_CERTS: ca,
        DatabaseOptions.MTLS_CERT_CHAIN: cert,
        DatabaseOptions.MTLS_PRIVATE_KEY: key,
    }
    pem = {option.value: Path(file).expanduser().read_text() for option, file in files.items() if file is not None}
    if pem and tls is False:
        raise ValueError("ca, cert and key need TLS, but tls is false")
    scheme = "grpc+tls" if tls or pem else "grpc"
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return flight_sql.connect(f"{scheme}://{address}", db_kwargs=options | pem, autocommit=True)


def _credentials(user: str | None, password: str | None, token: str | None) -> dict[str, str]:
    if token is not None:
        if user is not None or password is not None:
            raise ValueError("log in with a token, or with a user and a password, but not with both")
        return {DatabaseOptions.AUTHORIZATION_HEADER.value: f"Bearer {token}"}
    if user is not None:
        return {"username": user, "password": password or ""}
    if password is not None:
        raise ValueError("a password needs a user")
    return {}
