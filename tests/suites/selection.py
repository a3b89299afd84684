"""A plugin for pytest that chooses among a suite's tests.

It skips those that the suite's exclusions.toml names, where each key is a reason. Of a test that has many sets of
parameters it runs an even sample, unless WHOLE_SUITES is set.
"""

import math
import os
import tomllib
from collections import defaultdict

import pytest

MOST_CASES = 5


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    exclusions = tomllib.loads(config.inipath.with_name("exclusions.toml").read_text())
    for reason, names in exclusions.items():
        for name in names:
            # A name is a test's, with or without the start of its parameters, and perhaps after its class.
            owner, _, test = name.rpartition("::")
            matches = [item for item in items if f"::{owner}" in item.nodeid and is_named(item, test)]
            if not matches and not config.option.keyword:
                raise pytest.UsageError(f"no test is named {name}")
            for item in matches:
                item.add_marker(pytest.mark.skip(reason=reason))
    if not os.environ.get("WHOLE_SUITES"):
        items[:] = sample(items)


def sample(items):
    cases = defaultdict(list)
    for item in items:
        cases[item.nodeid.partition("[")[0]].append(item.nodeid)
    kept = {name for names in cases.values() for name in sorted(names)[:: math.ceil(len(names) / MOST_CASES)]}
    return [item for item in items if item.nodeid in kept]


def is_named(item, name):
    return item.name.startswith(name) if "[" in name else item.name.partition("[")[0] == name
