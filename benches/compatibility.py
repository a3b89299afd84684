"""Runs a corpus of SQL through the released binary and a new one, and reports what the new one answers differently.

Statements that the released binary refuses are passed over. A change of nullability is reported, and is no failure.
`tests/harness/corpus.py` describes a corpus file.
"""

import argparse
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import engines
from harness import corpus, tpch
from harness.corpus import Answer, Difference, Refusal, Statement
from harness.server import binary

KINDS = ["refused", "rows", "order of rows", "types", "names", "parameter types", "prepared columns", "nullability"]

Finding = tuple[Statement, Difference]


def run(
    program: Path, file: Path, tables: engines.Tables, threads: int
) -> Iterator[tuple[Statement, Answer | Refusal]]:
    script = corpus.statements(file)
    return zip(script, corpus.answers(program, tables, script, threads), strict=True)


def record(args: argparse.Namespace, tables: engines.Tables) -> None:
    """Replaces the record of the given files, and keeps that of the others."""
    kept = {file.stem for file in corpus.files()} - {file.stem for file in args.files}
    earlier = corpus.read_record() if corpus.RECORD.exists() else {}
    answers = {key: answer for key, answer in earlier.items() if key.split()[0] in kept}
    refusals = []
    for file in args.files:
        for statement, outcome in run(args.released, file, tables, args.threads):
            if isinstance(outcome, Refusal):
                refusals.append(f"{statement}\n    {outcome.message}")
            else:
                answers[statement.key] = outcome
    if refusals:
        sys.exit("\n".join([*refusals, "Nothing was recorded, because the released binary refuses those statements."]))
    corpus.write_record(dict(sorted(answers.items(), key=lambda entry: entry[0].split()[0])))
    print(f"{corpus.RECORD.name} holds {len(answers)} answers")


def compare(args: argparse.Namespace, tables: engines.Tables) -> list[Finding]:
    findings: list[Finding] = []
    total = answered = 0
    for file in args.files:
        released = list(run(args.released, file, tables, args.threads))
        answers = {statement: outcome for statement, outcome in released if isinstance(outcome, Answer)}
        total += len(released)
        answered += len(answers)
        new = corpus.answers(args.program, tables, list(answers), args.threads)
        for (statement, before), after in zip(answers.items(), new, strict=True):
            findings += [(statement, difference) for difference in corpus.differences(before, after)]
    differing = {statement for statement, difference in findings if difference.kind != "nullability"}
    print(f"The released binary answers {answered} of {total} statements, and {len(differing)} of those differ.")
    return findings


def heading(difference: Difference) -> str:
    """What findings with one cause have in common."""
    match difference.kind:
        case "refused":
            message = re.sub(r"^\w+: \[FlightSQL\] ", "", difference.detail).splitlines()[0]
            return re.sub(r"""'[^']*'|"[^"]*"|`[^`]*`|\d+""", "_", message)[:70]
        case "types":
            return re.sub(r"\(\d+, -?\d+\)", "", difference.detail.split("; ")[0])
        case "nullability":
            before, after = (side.count("not null") for side in difference.detail.split("; ")[0].split(" -> "))
            return "now nullable" if before > after else "no longer nullable"
        case _:
            return ""


def report(findings: list[Finding], examples: int, width: int) -> None:
    for kind in KINDS:
        groups = defaultdict(list)
        for statement, difference in findings:
            if difference.kind == kind:
                groups[heading(difference)].append((statement, difference))
        if groups:
            print(f"\n== {kind}: {sum(map(len, groups.values()))}")
        for title, group in sorted(groups.items(), key=lambda entry: -len(entry[1])):
            if title:
                print(f"{len(group)} x {title}"[:width])
            shortest_first = sorted(group, key=lambda finding: len(finding[0].sql))
            for statement, difference in shortest_first[:examples] if title else group:
                print(f"  {statement}"[:width])
                if kind != "nullability":
                    print(f"      {' '.join(difference.detail.split())}"[:width])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="*", default=corpus.files(), help="by default, tests/corpus/*.sql")
    parser.add_argument("--released", type=Path, required=True, help="the released alula binary")
    parser.add_argument("--program", type=Path, default=binary("release"), help="the new alula binary")
    parser.add_argument("--threads", type=int, default=1, help="with one, rows in no set order come alike each time")
    parser.add_argument("--examples", type=int, default=3, help="statements to show for each refusal or change of type")
    parser.add_argument("--width", type=int, default=240, help="characters to show of each line")
    parser.add_argument("--record", action="store_true", help="write the released answers for test_corpus.py instead")
    args = parser.parse_args()
    if args.record and any(file.resolve().parent != corpus.FOLDER.resolve() for file in args.files):
        parser.error("only files in tests/corpus can be recorded")
    with tempfile.TemporaryDirectory() as folder:
        tables = tpch.generate(Path(folder) / "tpch", corpus.SCALE)
        if args.record:
            return record(args, tables)
        findings = compare(args, tables)
    report(findings, args.examples, args.width)
    sys.exit(any(difference.kind != "nullability" for _, difference in findings))


if __name__ == "__main__":
    main()
