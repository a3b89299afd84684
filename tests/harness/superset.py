"""Apache Superset. It needs an older SQLAlchemy, pandas and PyArrow, so it has a virtual environment of its own."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from http.cookiejar import CookieJar
from pathlib import Path
from typing import Any

from harness.server import REPOSITORY, environment

REQUIREMENTS = REPOSITORY / "tests/superset-requirements.txt"
PASSWORD = "only for this test"


def python() -> Path:
    """The environment's interpreter. The environment is filled on first use."""
    folder = Path(os.environ["CACHE"]) / f"superset-{zlib.crc32(REQUIREMENTS.read_bytes()):08x}"
    complete = folder / "complete"
    if not complete.exists():
        print("installing Superset from PyPI", flush=True)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        options = ["--quiet", "--disable-pip-version-check", "--no-deps", f"--requirement={REQUIREMENTS}"]
        subprocess.run([folder / "bin/pip", "install", *options], check=True)
        complete.touch()
    return folder / "bin/python"


class Api:
    """Superset's REST API, as its administrator."""

    def __init__(self, port: int) -> None:
        self.root = f"http://127.0.0.1:{port}/api/v1/"
        self.headers = {"Content-Type": "application/json"}
        self.opener = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(CookieJar()))
        token = self("security/login", username="admin", password=PASSWORD, provider="db")["access_token"]
        self.headers["Authorization"] = f"Bearer {token}"
        self.headers["X-CSRFToken"] = self("security/csrf_token/")["result"]

    def __call__(self, path: str, **body: Any) -> Any:
        """A POST if there is a body."""
        request = urllib.request.Request(self.root + path, json.dumps(body).encode() if body else None, self.headers)
        try:
            with self.opener.open(request) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            raise RuntimeError(error.read().decode()) from None


@contextmanager
def serve(home: Path, packages: Path) -> Iterator[Api]:
    """`packages` is added to what Superset imports."""
    variables = {
        "PYTHONPATH": str(packages),
        "SCARF_ANALYTICS": "false",
        "SUPERSET_HOME": str(home),
        "SUPERSET_SECRET_KEY": os.urandom(32).hex(),
    }
    # With -P the script's folder is not searched, where this file would hide Superset's package.
    command: list[str | Path] = [python(), "-P", Path(__file__).with_name("superset_server.py"), PASSWORD]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment(variables)) as process:
        try:
            assert process.stdout
            ports = (line.removeprefix("port: ") for line in process.stdout if line.startswith("port: "))
            port = next(ports, None)
            if port is None:
                raise RuntimeError(f"Superset exited with status {process.wait()}")
            yield Api(int(port))
        finally:
            process.terminate()
