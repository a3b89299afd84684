"""A proxy on loopback before a real S3 server, through which a test sees each request and may lose it or its reply."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import Enum, auto
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Fault(Enum):
    LOSE_REQUEST = auto()
    LOSE_REPLY = auto()


Script = Callable[[str, str], Fault | None]
"""Takes a request's method, and its path with the query."""


@contextmanager
def faulty_store(variables: Mapping[str, str], script: Script) -> Iterator[dict[str, str]]:
    """Takes the variables that reach the real store, and yields those that reach it through the proxy."""
    address = variables["AWS_ENDPOINT_URL"].removeprefix("http://")

    class Handler(BaseHTTPRequestHandler):
        def relay(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fault = script(self.command, self.path)
            if fault == Fault.LOSE_REQUEST:
                return
            store = HTTPConnection(address)
            # The Host header is signed, and so stays the proxy's.
            store.request(self.command, self.path, body, dict(self.headers))
            reply = store.getresponse()
            content = reply.read()
            store.close()
            if fault == Fault.LOSE_REPLY:
                return
            with suppress(ConnectionError):
                self.send_response_only(reply.status)
                for name, value in reply.getheaders():
                    if name.lower() not in ("transfer-encoding", "connection"):
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    class Listener(ThreadingHTTPServer):
        request_queue_size = 256

        def handle_error(self, request: object, client_address: object) -> None:
            """A server that is killed cuts its requests short."""

    with Listener(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.01]).start()
        try:
            yield {**variables, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{listener.server_port}"}
        finally:
            listener.shutdown()
