"""The package in clients/python, installed from a wheel as a user would install it."""

import subprocess
import sys
from pathlib import Path

from harness.server import REPOSITORY, Server


def install(folder: Path) -> Path:
    """Builds the wheel and installs it in `folder`. The result belongs on the path of Python's imports."""
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    offline = ["--no-index", "--no-deps"]
    source = REPOSITORY / "clients/python"
    subprocess.run([*pip, "wheel", *offline, "--no-build-isolation", f"--wheel-dir={folder}", source], check=True)
    [wheel] = folder.glob("alula-*.whl")
    packages = folder / "packages"
    subprocess.run([*pip, "install", *offline, "--root-user-action=ignore", f"--target={packages}", wheel], check=True)
    return packages


def url_of(server: Server, credentials: str = "") -> str:
    return f"alula://{credentials}{server.url.split('://')[1]}"
