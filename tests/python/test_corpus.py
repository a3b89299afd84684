"""What the released binary answered rightly keeps its column names, types and rows.

After adding or changing a statement, record it: `benches/run compatibility --record --released PATH FILE`.
"""

import pytest

from harness import corpus, tpch
from harness.server import binary


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return tpch.generate(tmp_path_factory.mktemp("corpus") / "files", corpus.SCALE)


@pytest.mark.parametrize("file", corpus.files(), ids=lambda file: file.stem)
def test_each_statement_keeps_its_released_answer(file, tables):
    record = corpus.read_record()
    script = corpus.statements(file)
    assert [str(statement) for statement in script if statement.key not in record] == [], "these are not recorded"
    problems = [
        f"{statement}\n    {difference.kind}: {difference.detail}"
        for statement, answer in zip(script, corpus.answers(binary(), tables, script, threads=3), strict=True)
        for difference in corpus.differences(record[statement.key], answer)
    ]
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)
