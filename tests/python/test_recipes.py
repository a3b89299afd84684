"""Runs docs/recipes.md. A comment after a line that prints says what it must print."""

import re
import subprocess

from harness.install import JDBC_VERSION
from harness.java import java_command
from harness.server import REPOSITORY

SECTIONS = dict(re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", (REPOSITORY / "docs/recipes.md").read_text(), re.M | re.S))


def test_the_recipe_for_java_prints_what_it_says(server, tmp_path):
    [code] = re.findall(r"```java\n(.*?)```", SECTIONS["Java"], re.S)
    source = tmp_path / "Nations.java"
    source.write_text(code.replace("127.0.0.1:50051", server.url.removeprefix("grpc://")))
    [expected] = re.findall(r"print.*  // (.*)", code)
    assert subprocess.check_output(java_command(source), text=True) == expected + "\n"


def test_the_settings_for_dbeaver_connect(server, java):
    settings = dict(re.findall(r"^\| (.*?) \| `(.*?)` \|$", SECTIONS["DBeaver"], re.M))
    assert settings["Libraries → Add Artifact"].endswith(JDBC_VERSION)
    host, port = server.url.removeprefix("grpc://").split(":")
    url = settings["URL template"].format(host=host, port=port)
    with java[settings["Class name"]].new().connect(url, java["java.util.Properties"].new()) as connection:
        columns = connection.getMetaData().getColumns("alula", "public", "region", "%").rows("COLUMN_NAME")
        assert columns == [("r_regionkey",), ("r_name",), ("r_comment",)]
