"""An S3 on loopback whose replies a test may replace, one by one. It runs in the test's own process."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

from harness.slow_s3 import CREDENTIALS, Behaviour, Bucket


@dataclass
class Request:
    method: str
    key: str
    """Empty for a listing."""
    query: dict[str, str]
    headers: dict[str, str]


@dataclass
class Reply:
    status: int
    body: bytes
    headers: Mapping[str, object] = field(default_factory=dict)
    pieces: Iterable[bytes] | None = None
    """What is sent in place of the body, a piece at a time. The connection is then closed."""


Script = Callable[[Request, Reply], Reply | None]
"""Takes a request and S3's reply to it, and may give another."""


def refusal(status: int, code: str, message: str = "", more: str = "") -> Reply:
    return Reply(status, f"<Error><Code>{code}</Code><Message>{message}</Message>{more}</Error>".encode())


@contextmanager
def scripted_s3(objects: Mapping[str, bytes], script: Script) -> Iterator[dict[str, str]]:
    """Serves the objects in a bucket of any name, and yields the variables that a server needs to reach it."""
    bucket = Bucket(objects, Behaviour())

    class Handler(BaseHTTPRequestHandler):
        def answer(self) -> None:
            path, _, query = self.path.partition("?")
            key = unquote(path)[1:].partition("/")[2]
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = Request(self.command, key, dict(parse_qsl(query)), headers)
            status, about, body = bucket.get(key, headers) if key else bucket.page(request.query)
            usual = Reply(int(status[:3]), bytes(body), about)
            reply = script(request, usual) or usual
            with suppress(ConnectionError):
                self.send_response_only(reply.status)
                for name, value in {**reply.headers, "Content-Length": len(reply.body)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                if self.command == "GET":
                    self.wfile.writelines(reply.pieces or [reply.body])

        do_GET = do_HEAD = answer

    class Listener(ThreadingHTTPServer):
        request_queue_size = 256

    with Listener(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.01]).start()
        try:
            yield {**CREDENTIALS, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{listener.server_port}"}
        finally:
            listener.shutdown()
