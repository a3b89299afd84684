"""Stands in front of the reference REST catalog, and adds what hosted catalogs do: logins, prefixes, pages and vended
credentials. It records every request, and fails when told to.

MinIO's temporary credentials last for at least 15 minutes. So the gateway issues its own, and has a second port that
is an S3 endpoint for them: it checks each read's signature, expiry and path, and only then fetches from MinIO.
"""

import http.client
import json
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal
from urllib.parse import parse_qsl, quote, unquote, urlencode

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.rest_catalog import REGION
from harness.scripted_s3 import Reply, refusal
from harness.stores import Store

ROUTES = {
    "config": "config",
    "token": "oauth/tokens",
    "namespaces": "(.*/)?namespaces",
    "tables": "(.*/)?namespaces/[^/]+/tables",
    "load": "(.*/)?namespaces/[^/]+/tables/[^/]+",
}
# A client that does not escape a page token gets it wrong.
PAGE_TOKEN = "+/ &%="


@dataclass
class Request:
    method: str
    path: str
    """As it was sent, with its escapes."""
    query: dict[str, str]
    headers: dict[str, str]
    """With names in lower case."""
    body: bytes
    status: int | None = None
    """None until it is answered."""

    @property
    def route(self) -> str:
        rest = self.path.partition("/v1/")[2]
        return next((name for name, pattern in ROUTES.items() if re.fullmatch(pattern, rest)), "other")

    @property
    def access_key(self) -> str:
        return self.headers.get("authorization", "").partition("Credential=")[2].partition("/")[0]


@dataclass
class Grant:
    """Credentials that were vended for one table."""

    credentials: Credentials
    location: str
    expires: float


Fault = Callable[[Request], Reply | None]
"""Answers in the catalog's place, unless it returns None."""


def reply(content: object, status: int = 200) -> Reply:
    return Reply(status, json.dumps(content).encode(), {"Content-Type": "application/json"})


def error(status: int, kind: str, message: str) -> Reply:
    return reply({"error": {"message": message, "type": kind, "code": status}}, status)


def once(answer: Reply) -> Fault:
    answers = [answer]
    return lambda _: answers.pop() if answers else None


def is_signed(request: Request, credentials: Credentials, service: str, region: str) -> bool:
    authorization = request.headers.get("authorization", "")
    found = re.fullmatch(r"AWS4-HMAC-SHA256 Credential=(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)", authorization)
    if not found or request.headers.get("x-amz-security-token") != credentials.token:
        return False
    headers = {name: request.headers.get(name, "") for name in found[2].split(";")}
    url = f"http://{request.headers['host']}{request.path}"
    copy = AWSRequest(request.method, url, headers, request.body, request.query)
    copy.context["timestamp"] = request.headers.get("x-amz-date", "")
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(credentials, service, region)
    signature = signer.signature(signer.string_to_sign(copy, signer.canonical_request(copy)), copy)
    return (found[1], found[3]) == (signer.scope(copy), signature)


def forward(origin: str, method: str, target: str, headers: Mapping[str, str], body: bytes = b"") -> Reply:
    connection = http.client.HTTPConnection(origin.removeprefix("http://"))
    try:
        connection.request(method, target, body or None, dict(headers))
        response = connection.getresponse()
        names = ["Content-Type", "Content-Range", "ETag", "Last-Modified"] + ["Content-Length"] * (method == "HEAD")
        kept = {name: response.headers[name] for name in names if name in response.headers}
        return Reply(response.status, response.read(), kept)
    finally:
        connection.close()


class Listener(ThreadingHTTPServer):
    """Has its port from the start, but refuses connections until it is started."""

    request_queue_size = 256

    def __init__(self, answer: Callable[[Request], Reply], log: list[Request]) -> None:
        class Handler(BaseHTTPRequestHandler):
            def respond(self) -> None:
                path, _, query = self.path.partition("?")
                headers = {name.lower(): value for name, value in self.headers.items()}
                body = self.rfile.read(int(headers.get("content-length", 0)))
                request = Request(self.command, path, dict(parse_qsl(query, keep_blank_values=True)), headers, body)
                log.append(request)
                response = answer(request)
                request.status = response.status
                with suppress(ConnectionError):
                    self.send_response_only(response.status)
                    for name, value in {"Content-Length": len(response.body), **response.headers}.items():
                        self.send_header(name, str(value))
                    self.send_header("Connection", "close")
                    self.end_headers()
                    if self.command != "HEAD":
                        self.wfile.write(response.body)

            do_GET = do_HEAD = do_POST = do_DELETE = respond

        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.thread = threading.Thread(target=self.serve_forever, args=[0.01])

    def start(self) -> None:
        self.server_activate()
        self.thread.start()

    def stop(self) -> None:
        if self.thread.is_alive():
            self.shutdown()
        self.server_close()


@dataclass
class Gateway:
    """A test may change the settings at any time. With the defaults, requests only pass through."""

    upstream: str
    s3: Store
    base: str = "/base"
    prefixes: Mapping[str, str] = field(default_factory=dict)
    """Each warehouse's prefix, as it stands in a URL. If there are any, a client must name one."""
    required_headers: Mapping[str, str] = field(default_factory=dict)
    token: str | None = None
    client: tuple[str, str] | None = None
    """The id and secret that get an OAuth2 token."""
    scope: str = "catalog"
    token_seconds: int = 3600
    sigv4: tuple[Credentials, str, str] | None = None
    """The credentials, service and region that requests must be signed with."""
    page_size: int | None = None
    """Like Glue's, these pages come whether or not the client asks for them."""
    vending: Literal["config", "storage-credentials"] | None = None
    grant_seconds: float = 3600
    faults: dict[str, Fault] = field(default_factory=dict)
    """By the name of the route."""
    before_read: Callable[[Request, Grant], object] = lambda *_: None
    """Runs once the S3 endpoint has accepted a read, and may delay the answer."""

    def __post_init__(self) -> None:
        self.requests: list[Request] = []
        self.reads: list[Request] = []
        self.tokens: dict[str, float] = {}  # Each OAuth2 token, and when it expires.
        self.grants: dict[str, Grant] = {}  # By access key.
        self.hanging, self.closing = threading.Event(), threading.Event()
        self.catalog, self.storage = Listener(self.answer, self.requests), Listener(self.read, self.reads)

    @property
    def uri(self) -> str:
        return self.catalog.origin + self.base

    def seen(self, route: str) -> list[Request]:
        return [request for request in self.requests if request.route == route]

    def revoke_tokens(self) -> None:
        self.tokens = dict.fromkeys(self.tokens, 0)

    def hang(self, _: Request) -> Reply:
        """A fault."""
        self.hanging.set()
        self.closing.wait()
        return error(503, "ServiceUnavailableException", "The gateway is closing")

    def answer(self, request: Request) -> Reply:
        if (fault := self.faults.get(request.route)) and (scripted := fault(request)):
            return scripted
        if request.route == "token":
            return self.issue_token(request)
        if not request.path.startswith(f"{self.base}/v1/"):
            return error(404, "NotFoundException", f"No route for {request.path}")
        if any(request.headers.get(name.lower()) != value for name, value in self.required_headers.items()):
            return error(400, "BadRequestException", "A required header is missing")
        if self.sigv4 and not is_signed(request, *self.sigv4):
            return reply({"message": "The request signature does not match"}, 403)
        if not self.has_valid_token(request):
            return error(401, "NotAuthorizedException", f"Not authorized: {request.headers.get('authorization')}")
        if request.route == "config":
            return self.configure(request)
        path = request.path.removeprefix(f"{self.base}/v1/")
        if self.prefixes:
            prefix = next((it for it in self.prefixes.values() if path.startswith(f"{it}/")), None)
            if prefix is None:
                return error(404, "NotFoundException", f"No route for {request.path}")
            path = path.removeprefix(f"{prefix}/")
        return self.pass_on(request, path)

    def has_valid_token(self, request: Request) -> bool:
        if not self.token and not self.client:
            return True
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return scheme == "Bearer" and (token == self.token or time.time() < self.tokens.get(token, 0))

    def issue_token(self, request: Request) -> Reply:
        """A refusal repeats the request, secret and all, as a careless server's would."""
        form = dict(parse_qsl(request.body.decode()))
        is_form = request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded")
        checks = {
            "invalid_request": request.method == "POST" and is_form,
            "unsupported_grant_type": form.get("grant_type") == "client_credentials",
            "invalid_client": (form.get("client_id"), form.get("client_secret")) == self.client,
            "invalid_scope": form.get("scope") == self.scope,
        }
        for problem, passed in checks.items():
            if not passed:
                content = {"error": problem, "error_description": f"Refused {form} in {request.body.decode()}"}
                return reply(content, 401 if problem == "invalid_client" else 400)
        token = secrets.token_hex()
        self.tokens[token] = time.time() + self.token_seconds
        return reply({"access_token": token, "token_type": "bearer", "expires_in": self.token_seconds})

    def configure(self, request: Request) -> Reply:
        content = json.loads(forward(self.upstream, "GET", "/v1/config", {}).body)
        if self.prefixes:
            warehouse = request.query.get("warehouse", "")
            if warehouse not in self.prefixes:
                return error(404, "NoSuchWarehouseException", f"Unable to find warehouse {warehouse}")
            content["overrides"]["prefix"] = self.prefixes[warehouse]
        return reply(content)

    def pass_on(self, request: Request, path: str) -> Reply:
        is_paged = request.method == "GET" and request.route in ("namespaces", "tables") and self.page_size
        query = {name: value for name, value in request.query.items() if not (is_paged and name.startswith("page"))}
        target = f"/v1/{path}?{urlencode(query, quote_via=quote)}"
        answer = forward(self.upstream, request.method, target, {"Content-Type": "application/json"}, request.body)
        if answer.status != 200:
            return answer
        if is_paged:
            return self.page(request, json.loads(answer.body))
        delegations = request.headers.get("x-iceberg-access-delegation", "")
        if request.route == "load" and self.vending and "vended-credentials" in delegations:
            return self.vend(json.loads(answer.body))
        return answer

    def page(self, request: Request, content: dict[str, Any]) -> Reply:
        assert self.page_size
        position = (request.query.get("pageToken") or "0").removeprefix(PAGE_TOKEN)
        if not position.isdigit():
            return error(400, "BadRequestException", f"Invalid page token {position}")
        key = "namespaces" if request.route == "namespaces" else "identifiers"
        items, end = sorted(content[key], key=str), int(position) + self.page_size
        following = f"{PAGE_TOKEN}{end}" if end < len(items) else None
        return reply({key: items[int(position) : end], "next-page-token": following})

    def vend(self, table: dict[str, Any]) -> Reply:
        location = table["metadata"]["location"]
        if not location.startswith("s3://"):
            return reply(table)
        if self.vending == "config":
            return reply(table | {"config": self.grant(location)})
        # Only the longest prefix that matches has credentials that work, and it goes before `config`.
        useless = self.grant("s3://nowhere")
        prefixes = {"s3": useless, location: self.grant(location), f"{location}-other/data": useless}
        entries = [{"prefix": prefix, "config": config} for prefix, config in prefixes.items()]
        return reply(table | {"config": useless, "storage-credentials": entries})

    def grant(self, location: str) -> dict[str, str]:
        credentials = Credentials(f"ASIA{secrets.token_hex(8).upper()}", secrets.token_hex(20), secrets.token_hex())
        expires = time.time() + self.grant_seconds
        self.grants[credentials.access_key] = Grant(credentials, location, expires)
        return {
            "s3.access-key-id": credentials.access_key,
            "s3.secret-access-key": credentials.secret_key,
            "s3.session-token": credentials.token,
            "s3.session-token-expires-at-ms": str(int(expires * 1000)),
            "s3.endpoint": self.storage.origin,
            "s3.path-style-access": "true",
            "client.region": REGION,
        }

    def read(self, request: Request) -> Reply:
        grant = self.grants.get(request.access_key)
        if grant is None:
            return refusal(403, "InvalidAccessKeyId")
        if not is_signed(request, grant.credentials, "s3", REGION):
            return refusal(403, "SignatureDoesNotMatch")
        if time.time() > grant.expires:
            return refusal(400, "ExpiredToken")
        if request.method not in ("GET", "HEAD") or not f"s3:/{unquote(request.path)}".startswith(f"{grant.location}/"):
            return refusal(403, "AccessDenied")
        self.before_read(request, grant)
        variables = self.s3.variables
        headers = {name: request.headers[name] for name in ("range", "if-match") if name in request.headers}
        signed = AWSRequest(request.method, variables["AWS_ENDPOINT_URL"] + request.path, headers)
        owner = Credentials(variables["AWS_ACCESS_KEY_ID"], variables["AWS_SECRET_ACCESS_KEY"])
        S3SigV4Auth(owner, "s3", REGION).add_auth(signed)
        return forward(variables["AWS_ENDPOINT_URL"], request.method, request.path, signed.headers)


@contextmanager
def catalog_gateway(upstream: str, s3: Store, *, is_up: bool = True) -> Iterator[Gateway]:
    """One that is not up refuses connections until `gateway.catalog.start()`."""
    gateway = Gateway(upstream, s3)
    try:
        gateway.storage.start()
        if is_up:
            gateway.catalog.start()
        yield gateway
    finally:
        gateway.closing.set()
        gateway.catalog.stop()
        gateway.storage.stop()
