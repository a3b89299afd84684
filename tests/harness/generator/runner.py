"""Checks a range of seeds in several processes, each with engines of its own, and reports findings as they come."""

import multiprocessing
import signal
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from pathlib import Path

from harness.generator.alula import Alula, Mode
from harness.generator.checker import BASES, Checker, Finding, Subject
from harness.generator.dialects import Dialect
from harness.generator.files import write_tables
from harness.generator.grammar.themes import theme_of
from harness.generator.oracles import DuckDb, PostgreSql
from harness.generator.shrinker import Shrinker

SEEDS_PER_TASK = 20
SHOWN_PER_KIND = 2
PROGRESS_QUERIES = 10_000


@dataclass(frozen=True)
class Options:
    program: Path | None
    """None puts DuckDB in Alula's place, which tests the generator itself."""
    processes: int = 1
    optimizers: Sequence[str] = ("on", "off")
    always_asks_duckdb: bool = True
    is_swarm: bool = False
    runs: int = 3
    shrinks: bool = True
    max_findings: int = sys.maxsize


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    themes: Counter[str] = field(default_factory=Counter)
    modes: Counter[str] = field(default_factory=Counter)
    undecided: list[int] = field(default_factory=list)
    findings: dict[int, Finding] = field(default_factory=dict)
    """By seed."""

    def add(self, other: "Tally") -> None:
        self.counts += other.counts
        self.themes += other.themes
        self.modes += other.modes
        self.undecided += other.undecided
        self.findings |= other.findings

    def __str__(self) -> str:
        kinds = Counter(finding.kind() for finding in self.findings.values())
        lines = [
            f"queries: {self.counts['queries']}, of which {self.counts['empty']} have no rows"
            f" and {self.counts['may overflow']} may overflow",
            f"themes: {', '.join(f'{theme} {count}' for theme, count in sorted(self.themes.items()))}",
            f"modes: {', '.join(f'{mode} {count}' for mode, count in sorted(self.modes.items()))}",
            f"oracles: {', '.join(f'{basis} {self.counts[basis]}' for basis in BASES)}",
            *([f"undecided seeds: {sorted(self.undecided)[:20]}"] if self.undecided else []),
            f"findings: {len(self.findings)}",
            *(f"{count:8} {kind}" for kind, count in kinds.most_common()),
        ]
        return "\n".join(lines)


@dataclass(frozen=True)
class Shrinking:
    """A task, and with the smaller finding its outcome."""

    seed: int
    finding: Finding


@contextmanager
def engines(options: Options) -> Iterator[Checker]:
    with ExitStack() as stack:
        duckdb = stack.enter_context(closing(DuckDb()))
        postgres = stack.enter_context(closing(PostgreSql()))
        tables = write_tables(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tables"))))
        alula = stack.enter_context(closing(Alula(options.program, tables))) if options.program else None
        subject: Subject = alula.answer if alula else lambda sql, mode: duckdb.answer(sql, mode.zone)
        yield Checker(
            subject,
            duckdb,
            postgres,
            optimizers=options.optimizers,
            always_asks_duckdb=options.always_asks_duckdb,
            is_swarm=options.is_swarm,
            runs=options.runs,
            dialect=Dialect.ALULA if alula else Dialect.DUCKDB,
        )


def check_seeds(checker: Checker, seeds: range) -> Tally:
    tally = Tally()
    for seed in seeds:
        mode = Mode.of_seed(seed)
        verdict, finding = checker.check(checker.case(seed), mode)
        tally.counts.update(["queries", verdict.basis])
        tally.counts["may overflow"] += verdict.may_overflow
        tally.themes.update([theme_of(seed).name])
        tally.modes.update([mode.deployment, f"join {mode.join}"])
        if not verdict.expected:
            tally.undecided.append(seed)
        elif not verdict.expected.rows:
            tally.counts["empty"] += 1
        if finding:
            tally.findings[seed] = finding
    return tally


def serve(options: Options, pipe: Connection) -> None:
    """Does tasks until the pipe closes or the process is told to end, and then stops its engines."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt), engines(options) as checker:
        while True:
            task = pipe.recv()
            if isinstance(task, Shrinking):
                shrinker = Shrinker(checker, checker.case(task.seed), task.finding)
                pipe.send(Shrinking(task.seed, shrinker.shrink()))
            else:
                pipe.send(check_seeds(checker, task))


@contextmanager
def process(options: Options) -> Iterator[Connection]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=serve, args=(options, theirs))
    child.start()
    theirs.close()
    try:
        yield ours
    finally:
        ours.close()
        child.join()


class Run:
    def __init__(self, seeds: range, options: Options, report: Callable[[str], None]) -> None:
        self.options = options
        self.report = report
        self.batches = deque(seeds[start : start + SEEDS_PER_TASK] for start in range(0, len(seeds), SEEDS_PER_TASK))
        self.shrinkings: deque[Shrinking] = deque()
        self.kinds: Counter[str] = Counter()
        self.tally = Tally()
        self.start = time.monotonic()

    def finish(self) -> Tally:
        with ExitStack() as stack:
            pipes = [stack.enter_context(process(self.options)) for _ in range(self.options.processes)]
            busy: list[Connection] = []
            while busy or self.shrinkings or self.batches:
                for pipe in pipes:
                    if pipe not in busy and (tasks := self.shrinkings or self.batches):
                        pipe.send(tasks.popleft())
                        busy.append(pipe)
                ready = wait(busy)
                for pipe in pipes:
                    if pipe in ready:
                        busy.remove(pipe)
                        self.receive(pipe.recv())
        return self.tally

    def receive(self, outcome: Tally | Shrinking) -> None:
        if isinstance(outcome, Shrinking):
            self.report(f"seed {outcome.seed}, shrunk: {outcome.finding.kind()}\n{outcome.finding}")
            return
        self.tally.add(outcome)
        for seed, finding in outcome.findings.items():
            self.record(seed, finding)
        if self.tally.counts["queries"] % PROGRESS_QUERIES == 0:
            seconds = time.monotonic() - self.start
            self.report(f"{self.tally.counts['queries']} queries, {len(self.tally.findings)} findings, {seconds:.0f} s")

    def record(self, seed: int, finding: Finding) -> None:
        """Shows the first few errors of each kind. Wrong answers cannot be told apart, so it shows them all."""
        self.kinds[finding.kind()] += 1
        is_repeat = finding.kind() != "wrong answer" and self.kinds[finding.kind()] > SHOWN_PER_KIND
        if is_repeat or self.kinds.total() > self.options.max_findings:
            self.report(f"seed {seed}: {finding.kind()}")
        elif self.options.shrinks and not finding.kind().startswith("hang"):
            self.shrinkings.append(Shrinking(seed, finding))
        else:
            self.report(f"seed {seed}: {finding.kind()}\n{finding}")
        if self.kinds.total() >= self.options.max_findings:
            self.batches.clear()
