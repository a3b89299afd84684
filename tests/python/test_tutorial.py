"""Runs the Python of docs/tutorial.md. A comment after a line that prints says what it must print."""

import re
import subprocess
import sys

from harness.server import REPOSITORY, Server

TUTORIAL = (REPOSITORY / "docs/tutorial.md").read_text()


def run_python(code, folder):
    command = [sys.executable, "-W", "error", "-c", code]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_tutorial_prints_what_it_says(tmp_path):
    write_files, *cells = re.findall(r"```python\n(.*?)```", TUTORIAL, re.S)
    [(table, folder)] = re.findall(r"^alula serve --table (\w+)=(\S+)$", TUTORIAL, re.M)
    notebook = "\n".join(cells)
    run_python(write_files, tmp_path)
    with Server(tables={table: tmp_path / folder}) as server:
        printed = run_python(notebook.replace("grpc://127.0.0.1:50051", server.url), tmp_path)
    assert printed.splitlines() == re.findall(r"print.*  # (.*)", notebook)
