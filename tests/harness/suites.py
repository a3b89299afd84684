"""Runs another library's own tests, as set up in tests/suites, in a process of their own."""

import subprocess
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from harness.server import REPOSITORY, environment


def run(settings: str, *arguments: str | Path, packages: Path, folder: Path, variables: Mapping[str, str]) -> int:
    """Fails if a test does, and otherwise gives the number that passed. Their files go into `folder`."""
    report = folder / "report.xml"
    # pytest's own tracebacks take seconds each in these long files.
    options = ["--quiet", "--tb=native", "-p", "no:cacheprovider", f"--junitxml={report}", f"--basetemp={folder}/tests"]
    command = [sys.executable, "-m", "pytest", "-c", REPOSITORY / "tests/suites" / settings, *options, *arguments]
    env = environment({"PYTHONPATH": f"{packages}:{REPOSITORY / 'tests'}", **variables})
    subprocess.run(command, cwd=folder, env=env, check=True)
    skips = [case.find("skipped") for case in ElementTree.parse(report).iter("testcase")]
    outcomes = Counter("passed" if skip is None else f"skipped: {skip.get('message')}" for skip in skips)
    print(*(f"{count} {outcome}" for outcome, count in outcomes.most_common()), sep="\n")
    return outcomes["passed"]
