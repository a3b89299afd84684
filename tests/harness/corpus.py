"""A corpus of SQL statements, what a binary answers to them, and a record of what the released binary answered.

A corpus file holds statements with blank lines between, which run in order in one session over the TPC-H tables.
A statement with parameters is prepared. It also runs if it has a comment such as `-- values: [1, "a"]`.
"""

import bisect
import hashlib
import json
import re
import subprocess
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
from adbc_driver_manager import Error

from harness.server import REPOSITORY, Server

FOLDER = REPOSITORY / "tests/corpus"
RECORD = FOLDER / "released.jsonl"
SCALE = 0.01
PATIENCE_SECONDS = 30

QUOTES_AND_COMMENTS = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/""", re.DOTALL)
EFFECT = re.compile(r"\s*(create|insert|drop|set|reset|use)\b", re.IGNORECASE)
# These depend on the moment or on the version, so only their columns are compared.
VOLATILE = re.compile(
    r"^\s*(explain|show\s+(all|functions))\b|\bcurrent_(date|time|timestamp)\b|\bsystem\.queries\b"
    r"|\b(now|today|rand|random|uuid|version)\s*\(",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Statement:
    file: Path
    line: int
    sql: str

    @property
    def code(self) -> str:
        """The text without its comments and quoted parts."""
        return QUOTES_AND_COMMENTS.sub(" ", self.sql)

    @property
    def key(self) -> str:
        """Finds the statement in the record, wherever it moves within its file."""
        return f"{self.file.stem} {digest([self.sql])}"

    @property
    def has_parameters(self) -> bool:
        return bool(re.search(r"\?|\$\d", self.code))

    @property
    def values(self) -> list[Any] | None:
        comment = re.search(r"^-- values: (.*)", self.sql, re.MULTILINE)
        return json.loads(comment[1]) if comment else None

    @property
    def is_ordered(self) -> bool:
        outermost, brackets = self.code, 1
        while brackets:
            outermost, brackets = re.subn(r"\([^()]*\)", " ", outermost)
        return bool(re.search(r"\border\s+by\b", outermost, re.IGNORECASE))

    def __str__(self) -> str:
        return f"{self.file.name}:{self.line}: {' '.join(self.sql.split())}"


@dataclass
class Answer:
    # The types of a statement's parameters, and the columns that preparing it promises.
    parameters: list[str] = field(default_factory=list)
    prepared: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    digest: str = ""
    # The record leaves these out.
    nullability: list[str] = field(default_factory=list)
    rows: list[str] | None = None


RECORDED_FIELDS = ["parameters", "prepared", "names", "types", "digest"]


@dataclass
class Refusal:
    message: str


@dataclass
class Difference:
    kind: str
    detail: str


def files() -> list[Path]:
    return sorted(FOLDER.glob("*.sql"))


def statements(file: Path) -> list[Statement]:
    text = file.read_text()
    paragraphs = re.finditer(r"(?:^[ \t]*\S.*\n?)+", text, re.MULTILINE)
    line_ends = [match.start() for match in re.finditer("\n", text)]
    found = [
        Statement(file, bisect.bisect_left(line_ends, match.start()) + 1, match[0].strip()) for match in paragraphs
    ]
    return [statement for statement in found if statement.code.strip()]


def digest(lines: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:10]


def value_text(value: Any) -> str:
    """Floats lose their last digits, which depend on the order in which a sum is taken."""
    match value:
        case None:
            return "NULL"
        case float():
            return f"{value:.11g}"
        case str():
            return repr(value)
        case list() | tuple():
            return f"[{', '.join(map(value_text, value))}]"
        case dict():
            return value_text(list(value.values()))
        case _:
            return str(value)


def column_texts(column: pa.ChunkedArray) -> list[str]:
    try:
        return [value_text(value) for value in column.to_pylist()]
    except (ArithmeticError, KeyError, ValueError, pa.ArrowException):
        # Python has no such value, as for a date in the year 20000.
        whole = column.combine_chunks()
        return [" ".join(whole.slice(row, 1).to_string().split()) for row in range(len(whole))]


def type_text(column: pa.Field) -> str:
    return str(column.type).replace(" not null", "")


def ask(cursor: Any, statement: Statement) -> Answer:
    answer = Answer()
    if statement.has_parameters:
        answer.parameters = [type_text(parameter) for parameter in cursor.adbc_prepare(statement.sql) or []]
        if not EFFECT.match(statement.code):
            columns = cursor.adbc_execute_schema(statement.sql)
            answer.prepared = [f"{column.name}: {type_text(column)}" for column in columns]
        if statement.values is None:
            return answer
    table = cursor.execute(statement.sql, statement.values).fetch_arrow_table()
    answer.names = table.schema.names
    answer.types = [type_text(column) for column in table.schema]
    answer.nullability = [f"{column.type}{'' if column.nullable else ' not null'}" for column in table.schema]
    if not VOLATILE.search(statement.code):
        rows = [", ".join(row) for row in zip(*map(column_texts, table.columns), strict=True)]
        rows = rows if table.num_columns else [""] * table.num_rows
        answer.rows = rows if statement.is_ordered else sorted(rows)
        answer.digest = f"{len(rows)} {digest(answer.rows)}"
    return answer


@contextmanager
def session(program: Path, tables: Mapping[str, Path], threads: int) -> Iterator[tuple[Server, Any]]:
    flags = [f"--threads={threads}", "--memory-limit=2GiB"]
    server = Server(*flags, tables=tables, program=program, log=subprocess.DEVNULL)
    connection = server.connect_with_timeout(PATIENCE_SECONDS)
    try:
        yield server, connection
    finally:
        # A server that is stuck in a statement would answer nothing gentler.
        server.process.kill()
        server.process.communicate()
        with suppress(Error):
            connection.close()


def attempt(connection: Any, statement: Statement) -> Answer | Refusal:
    try:
        with connection.cursor() as cursor:
            return ask(cursor, statement)
    except (Error, OSError, pa.ArrowException) as error:
        return Refusal(str(error))


def answers(
    program: Path, tables: Mapping[str, Path], script: Sequence[Statement], threads: int
) -> list[Answer | Refusal]:
    """If a statement crashes or hangs the server, a new one is given the session's tables and carries on."""
    outcomes: list[Answer | Refusal] = []
    effects: list[Statement] = []
    while len(outcomes) < len(script):
        with session(program, tables, threads) as (server, connection):
            for statement in effects:
                attempt(connection, statement)
            for statement in script[len(outcomes) :]:
                outcome = attempt(connection, statement)
                if isinstance(outcome, Refusal) and (failure := server_failure(server, outcome)):
                    outcomes.append(Refusal(failure))
                    break
                outcomes.append(outcome)
                if isinstance(outcome, Answer) and EFFECT.match(statement.code):
                    effects.append(statement)
    return outcomes


def server_failure(server: Server, refusal: Refusal) -> str | None:
    if "DeadlineExceeded" in refusal.message:
        return f"no answer within {PATIENCE_SECONDS} s"
    if "Unavailable" in refusal.message:
        with suppress(subprocess.TimeoutExpired):
            return f"the server exited with status {server.process.wait(timeout=2)}"
    return None


def differences(released: Answer, new: Answer | Refusal) -> list[Difference]:
    if isinstance(new, Refusal):
        return [Difference("refused", new.message)]
    lists = {
        "parameter types": (released.parameters, new.parameters),
        "prepared columns": (released.prepared, new.prepared),
        "names": (released.names, new.names),
        "types": (released.types, new.types),
    }
    found = [Difference(kind, changes(before, after)) for kind, (before, after) in lists.items() if before != after]
    if released.digest != new.digest:
        found.append(row_difference(released, new))
    if released.nullability and released.types == new.types and released.nullability != new.nullability:
        found.append(Difference("nullability", changes(released.nullability, new.nullability)))
    return found


def changes(before: list[str], after: list[str]) -> str:
    if len(before) != len(after):
        return f"{before} -> {after}"
    return "; ".join(dict.fromkeys(f"{old} -> {new}" for old, new in zip(before, after, strict=True) if old != new))


def row_difference(released: Answer, new: Answer) -> Difference:
    if released.rows is None or new.rows is None:
        return Difference("rows", f"count and digest {released.digest} -> {new.digest}; now {(new.rows or [])[:5]}")
    if sorted(released.rows) == sorted(new.rows):
        before, after = next(pair for pair in zip(released.rows, new.rows, strict=True) if pair[0] != pair[1])
        return Difference("order of rows", f"({before}) -> ({after})")
    lost = Counter(released.rows) - Counter(new.rows)
    gained = Counter(new.rows) - Counter(released.rows)
    counts = f"{len(released.rows)} -> {len(new.rows)} rows"
    return Difference("rows", f"{counts}; lost {list(lost)[:2]}, gained {list(gained)[:2]}")


def read_record() -> dict[str, Answer]:
    entries = map(json.loads, RECORD.read_text().splitlines())
    return {key: Answer(**fields) for key, fields in entries}


def write_record(record: Mapping[str, Answer]) -> None:
    with RECORD.open("w") as file:
        for key, answer in record.items():
            fields = {name: value for name in RECORDED_FIELDS if (value := getattr(answer, name))}
            print(json.dumps([key, fields], ensure_ascii=False, separators=(",", ":")), file=file)
