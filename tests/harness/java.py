"""Apache's JDBC driver in a JVM of its own, whose objects tests call as if they were Python's."""

import base64
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from harness.install import JDBC_DRIVER
from harness.server import REPOSITORY, Server


def java_command(source: Path, *arguments: str) -> list[str]:
    jar = Path(os.environ["CACHE"]) / JDBC_DRIVER
    options = ["--add-opens=java.base/java.nio=ALL-UNNAMED", "-Duser.timezone=UTC", "-cp", str(jar)]
    options.append("-Djava.util.logging.config.file=/dev/null")
    return ["java", *options, str(source), *arguments]


def jdbc_url(server: Server) -> str:
    return server.url.replace("grpc", "jdbc:arrow-flight-sql") + "/?useEncryption=false"


class JavaError(Exception):
    """What a call threw, with its causes."""


class JavaObject:
    def __init__(self, java: "Java", number: int) -> None:
        self.java, self.number = java, number

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *arguments: self.java.call(self, method, *arguments)

    def __str__(self) -> str:
        return str(self.toString())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def rows(self, *columns: str) -> list[tuple[Any, ...]]:
        """Reads and closes a result set. Objects come as their text."""
        wanted = columns or range(1, self.getMetaData().getColumnCount() + 1)
        rows = []
        with self:
            while self.next():
                values = (self.getObject(column) for column in wanted)
                rows.append(tuple(str(value) if isinstance(value, JavaObject) else value for value in values))
        return rows


class Java:
    def __init__(self) -> None:
        command = java_command(REPOSITORY / "tests/java/Remote.java")
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __getitem__(self, name: str) -> JavaObject:
        """A class, for its static methods and `new`."""
        found: JavaObject = JavaObject(self, 0).forName(name)
        return found

    def connect(self, server: Server, settings: str = "") -> JavaObject:
        connection: JavaObject = self["java.sql.DriverManager"].getConnection(jdbc_url(server) + settings)
        return connection

    def call(self, *values: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        print(*map(write, values), file=self.process.stdin, flush=True)
        return self.read(self.process.stdout.readline().rstrip("\n"))

    def read(self, value: str) -> Any:
        text = value[1:]
        readers: dict[str, Callable[[], Any]] = {
            "n": lambda: None,
            "b": lambda: text == "true",
            "i": lambda: int(text),
            "d": lambda: float(text),
            "s": lambda: base64.b64decode(text).decode(),
            "x": lambda: base64.b64decode(text),
            "a": lambda: [self.read(item) for item in text.split(",") if item],
            "o": lambda: JavaObject(self, int(text)),
        }
        if value[:1] not in readers:
            raise JavaError(base64.b64decode(text).decode() or "the JVM has ended")
        return readers[value[0]]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()


def write(value: Any) -> str:
    match value:
        case None:
            return "n"
        case bool():
            return f"b{value}"
        case int():
            return f"i{value}" if abs(value) < 2**31 else f"l{value}"
        case float():
            return f"d{value}"
        case str():
            return "s" + base64.b64encode(value.encode()).decode()
        case bytes():
            return "x" + base64.b64encode(value).decode()
        case list():
            return "a" + ",".join(map(write, value))
        case _:
            return f"o{value.number}"
