"""CSV and JSON files."""

import csv
import datetime as dt
import gzip
import io
import json
import random
import subprocess
from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pytest
from adbc_driver_manager import Error

from conftest import on_workers
from folders import Folder
from harness.cluster import cluster
from harness.server import binary, environment, rows_of
from table_formats import counter

FAILURES = (Error, OSError, pa.ArrowException)
CLEAN = 'zip,name,price,day\n01234,"Ås, Bo",1234.5,2026-01-31\n90210,Cy,0.25,2026-02-01\n'
ROWS = [("01234", "Ås, Bo", 1234.5, dt.date(2026, 1, 31)), ("90210", "Cy", 0.25, dt.date(2026, 2, 1))]
GERMAN = "zip;name;price;day\r\n01234;Ås, Bo;1.234,5;31.01.2026\r\n90210;Cy;0,25;1.2.2026\r\n"
AS_SAVED = {
    "clean": CLEAN.encode(),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "carriage returns": CLEAN.replace("\n", "\r").encode(),
    "no last line end": CLEAN.rstrip().encode(),
    "blank lines": ("\n" + CLEAN.replace("\n", "\n\n,,,\n")).encode(),
    "last delimiters": CLEAN.replace("\n", ",\n").encode(),
    "semicolons": GERMAN.encode(),
    "spaces": CLEAN.replace(", ", "_").replace(",", ", ").replace("_", ", ").encode(),
    "tabs": GERMAN.replace(";", "\t").encode(),
    "title": f"Orders, all of them\nAs of today\n\n{CLEAN}".encode(),
    "padded title": f"Orders;;;\r\n;;;\r\n{GERMAN}".encode(),
    "hint for Excel": f"sep=;\r\n{GERMAN}".encode(),
    "American": CLEAN.replace("2026-01-31", "1/31/2026").replace("2026-02-01", "2/1/2026").encode(),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"').encode(),
    "all quoted": ('"' + GERMAN.rstrip().replace(";", '";"').replace("\r\n", '"\n"') + '"').encode(),
    "gzip": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.fixture
def read(file_server, tmp_path):
    def read(content, options="", name="a.csv", select="*"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        function = "read_csv" if "csv" in name else "read_json"
        table = f"{function}('{tmp_path / name}', {options})" if options else f"'{tmp_path / name}'"
        return file_server.table(f"SELECT {select} FROM {table}")

    return read


@pytest.mark.parametrize("form", AS_SAVED)
def test_csv_as_people_save_it(read, form):
    table = read(AS_SAVED[form], name="A.CSV")
    assert (table.column_names, rows_of(table)) == (["zip", "name", "price", "day"], ROWS)


@pytest.mark.parametrize(
    ("text", "options", "names", "rows"),
    [
        ("price\n1,5\n2,25\n", "", ["price"], [(1.5,), (2.25,)]),
        ("a\n\N{MINUS SIGN}1.5\n", "", ["a"], [(-1.5,)]),
        ("1,a\n2,b\n", "", ["column0", "column1"], [(1, "a"), (2, "b")]),
        ("a,a,\n1,2,3\n", "", ["a", "a_1", "column2"], [(1, 2, 3)]),
        ("a,b\n", "", ["a", "b"], []),
        ('a,b\n5" disk,"x ""y""\nz"\n,1\n', "", ["a", "b"], [('5" disk', 'x "y"\nz'), (None, "1")]),
        ("n,f\n12345678901234567890, TRUE\n1,false\n", "", ["n", "f"], [("12345678901234567890", True), ("1", False)]),
        ("t,c\n31.01.2026 13:05,1:02:03 PM\n", "", ["t", "c"], [(dt.datetime(2026, 1, 31, 13, 5), dt.time(13, 2, 3))]),
        ("t\n2026-01-31T00:30:00.5+01:00\n", "", ["t"], [(dt.datetime(2026, 1, 30, 23, 30, 0, 500000, dt.UTC),)]),
        ("a,b\n01/02/2026,13/02/2026\n", "", ["a", "b"], [(dt.date(2026, 2, 1), dt.date(2026, 2, 13))]),
        ("a\n01/02/2026\n", "dateformat => '%m/%d/%Y'", ["a"], [(dt.date(2026, 1, 2),)]),
        ("a;b\n1.234;x\n", "decimal_separator = ','", ["a", "b"], [(1234.0, "x")]),
        ("a\nÅ\n".encode("cp1252"), "encoding := 'windows-1252'", ["a"], [("Å",)]),
        ("a:b\nx:y\n", "delim => ':', header => false", ["column0", "column1"], [("a", "b"), ("x", "y")]),
        ("x,y\nz,w\na,b\n1,NA\n2,3\n", "skip => 2, nullstr => 'NA'", ["a", "b"], [(1, None), (2, 3)]),
        ("a,b\n1,2\n", "all_varchar => true", ["a", "b"], [("1", "2")]),
        ("a;b\n007;1,5\n", "types => {'a': 'INT', 'b': 'DECIMAL(5, 2)'}", ["a", "b"], [(7, Decimal("1.50"))]),
        ("a,b\n1,2\n", "columns => {'x': 'SMALLINT', 'y': 'VARCHAR'}", ["x", "y"], [(1, "2")]),
    ],
)
def test_columns_of_csv(read, text, options, names, rows):
    table = read(text, options)
    assert (table.column_names, rows_of(table)) == (names, rows)


LONG_CSV = "n,s\n" + "1,some text to fill the sample\n" * 50_000
LONG_JSON = '{"n": 1, "s": {"a": [1]}}\n' * 60_000


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "a\n01/02/2026\n", "", "'01/02/2026' in column 'a' can be read in two ways; .*dateformat"),
        ("a.csv", "a;b\n1.234;x\n", "", "'1.234' in column 'a' can be read in two ways; .*decimal_separator"),
        ("a.csv", "a\nb\nÅ\n".encode("cp1252"), "", "a.csv: line 3: it is not UTF-8; name its encoding"),
        ("a.csv", "a,b\n1,2\n".encode("utf-16-le"), "", "encoding => 'utf-16le'"),
        (
            "a.csv",
            "a,b\n1,2\n3\n4,5\n",
            "",
            "a.csv: line 3: the row has 1 fields, and the first has 2; .*ignore_errors",
        ),
        ("a.csv", 'a,b\n1,2\n3,"x\n', "", "line 3: a quote is left open"),
        ("a.csv", LONG_CSV + "n/a,x\n", "", "a.csv: line 50002: column 'n': 'n/a' is no BIGINT; give read_csv types"),
        ("a.csv", LONG_CSV + "007,x\n", "", "line 50002: column 'n': '007' is no BIGINT"),
        ("a.csv", LONG_CSV.encode() + b"1,\xe5\n", "", "line 50002: it is not UTF-8"),
        ("a.csv", "a\n300\n", "types => {'a': 'TINYINT'}", "line 2: column 'a': '300' is no TINYINT"),
        ("a.csv", "name\n1\n", "types => {'nam': 'INT'}", "there is no column 'nam'; did you mean 'name'"),
        ("a.csv", "a,b\n1,2\n", "columns => {'a': 'INT'}", "it has 2 fields, and the table declares 1"),
        ("a.csv", "a\n", "heder => true", "unknown option 'heder'; did you mean 'header'"),
        ("a.csv", "a\n", "encoding => 'klingon'", "unknown encoding 'klingon'"),
        ("a.csv", "\n", "", "its files are empty"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "", "a.csv.gz: it does not decompress"),
        ("a.csv.zst", AS_SAVED["zstd"][:-5], "", "a.csv.zst: it does not decompress"),
        ("a.json", LONG_JSON + '{"n": 1.5}', "", "a.json: line 60001: column 'n': '1.5' is no BIGINT; give read_json"),
        ("a.json", LONG_JSON + '{"s": {"a": ["x"]}}', "", "line 60001: column 's': '\"x\"' is no BIGINT"),
        ("a.json", LONG_JSON + '{"s": {"b": 1}}', "", "line 60001: column 's': the key 'b' is new"),
        ("a.json", LONG_JSON + '{"late": 1}', "", "line 60001: the key 'late' is new"),
        ("a.json", '{"a": 1}\n{"a": }\n', "", "line 2: a record is not valid JSON"),
        ("a.json", "[1, 2]", "", "line 1: a record is no JSON object"),
        ("a.json", '[{"a": 1}, {"a": 2}', "", "its JSON is cut short"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_errors_name_the_cause(read, name, content, options, message):
    with pytest.raises(FAILURES, match=message):
        read(content, options, name)


def test_bad_rows_are_skipped_and_counted_whichever_columns_are_read(file_server, read, tmp_path):
    options = "ignore_errors => true"
    assert rows_of(read(LONG_CSV + "n/a,x\n1,2,3\n4,y\n", options, select="count(*)")) == [(50_001,)]
    assert counter(file_server, "rows_skipped", f"SELECT s FROM read_csv('{tmp_path}', {options})") == 2
    bad = '{"s": {"a": [1, "x"]}}\n{"n\n{"n": 5}'
    assert rows_of(read(LONG_JSON + bad, options, "a.json", "count(*), sum(n)")) == [(60_001, 60_005)]


def awkward_text(draw):
    return "".join(draw.choices(['"', ",", "\n", "\r\n", "\\", "]", "}", " ", "é", "text"], k=draw.randrange(30))) + "."


def test_all_threads_read_one_file_with_quoted_line_ends(read):
    draw = random.Random(0)
    rows = [(number, awkward_text(draw), awkward_text(draw)) for number in range(60_000)]
    rows[40_000] = (40_000, '"\n' * 30, "x\n" * 1_500_000)
    text = io.StringIO()
    csv.writer(text).writerows([("n", "a", "b"), *rows])
    assert sorted(rows_of(read(text.getvalue()))) == rows
    objects = [dict(zip("nab", row, strict=True)) for row in rows]
    for content in [json.dumps(objects), "\n".join(map(json.dumps, objects))]:
        assert sorted(rows_of(read(gzip.compress(content.encode(), 1), name="a.json.gz"))) == rows


@pytest.mark.parametrize("stray", ["", '5" disk'])
def test_csv_is_split_as_python_splits_it(read, stray):
    """A quote within a field takes the rows around it off the quick path."""
    draw = random.Random(1)
    rows = [[str(number), *(awkward_text(draw)[: draw.randrange(9)] for _ in "abc")] for number in range(3000)]
    text = io.StringIO()
    for row in [["n", "a", "b", "c"], *rows]:
        quoting, end = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), draw.choice(["\r\n", "\r\n,,,\r\n"])
        csv.writer(text, quoting=quoting, lineterminator=end).writerow(row)
    table = read(f"{text.getvalue()}3000,{stray},,", "delim => ','")
    assert rows_of(table) == [(int(n), *(it or None for it in rest)) for n, *rest in [*rows, [3000, stray, "", ""]]]


def test_decimals_are_the_nearest_doubles(read):
    draw = random.Random(2)
    digits = [str(draw.randrange(1, 10 ** draw.randrange(1, 20))) for _ in range(5000)]
    texts = [
        f"{draw.choice(['', '-'])}{it[:cut] or 0}.{it[cut:]}" for it in digits for cut in [draw.randrange(len(it))]
    ]
    assert rows_of(read("x\n" + "\n".join(texts))) == [(float(text),) for text in texts]


def test_json_lines_are_valid_where_python_finds_them_so(read):
    def refuse(constant):
        raise ValueError(constant)

    draw, lines, expected = random.Random(3), [], []
    values = ["0", "-0.5", "12e-3", "1E+2", "null", "true", "false", '""', r'"a\"\u00e9\n"', '[1, {"a": []}]', "{}"]
    for number in range(20_000):
        keys = draw.choice(["ab", "ab", "ba", "a", ["a", "b" * 40], [r"\u0061", "b"]])
        comma, colon = draw.choice([(",", ":"), (", ", ": ")])
        rest = list("".join(f'{comma}"{key}"{colon}{draw.choice(values)}' for key in keys) + "}")
        for _ in range(draw.randrange(3)):
            position = draw.randrange(len(rest))
            rest[position : position + draw.randrange(2)] = draw.choice('",:{}[]\\0.-e \t')
        lines.append(f'{{"number": {number} {"".join(rest)}')
        with suppress(ValueError):
            expected.append((number, json.loads(lines[-1], parse_constant=refuse).get("a")))
    options = "columns => {'number': 'INT', 'a': 'VARCHAR'}, ignore_errors => true"
    found = sorted(rows_of(read("\n".join(['{"number": -1}', *lines]), options, "a.jsonl")))[1:]
    assert [number for number, _ in found] == [number for number, _ in expected]
    for (_, text), (_, value) in zip(found, expected, strict=True):
        assert (text if value is None or isinstance(value, str) else json.loads(text)) == value


OBJECTS = [
    {"n": 1, "x": 1, "s": "01", "at": "2026-01-31", "o": {"a": [1, None], "e": {}}, "mixed": 1, "none": None},
    {"x": 2.5, "n": None, "s": "", "o": {"l": [{"k": True}]}, "mixed": {"a": "\u00e9"}},
]


@pytest.mark.parametrize(
    "text",
    [
        "\r\n\r\n".join(map(json.dumps, OBJECTS)),
        "\r".join(map(json.dumps, OBJECTS)),
        "\ufeff" + json.dumps(OBJECTS, indent=2),
        "".join(json.dumps(it, indent=2) for it in OBJECTS),
    ],
    ids=["lines", "carriage returns", "array", "objects"],
)
def test_json_values(read, text):
    first, second = rows_of(read(text, name="a.jsonl"))
    assert first == (1, 1.0, "01", dt.date(2026, 1, 31), {"a": [1, None], "e": "{}", "l": None}, "1", None)
    assert second[:5] == (None, 2.5, "", None, {"a": None, "e": None, "l": [{"k": True}]})
    assert json.loads(second[5]) == {"a": "é"}


def test_json_by_declared_columns_and_beyond_the_depth_of_types(read):
    columns = "columns => {'o': 'STRUCT<a INT[]>', 'absent': 'DATE'}"
    assert rows_of(read(json.dumps(OBJECTS), columns, "a.json")) == [({"a": [1, None]}, None), ({"a": None}, None)]
    assert rows_of(read('{"n": 1, "deep": ' + "[" * 100_000 + "]" * 100_000 + "}", name="a.json", select="n")) == [(1,)]


@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_damage_is_never_an_internal_error(read, name):
    draw, clean = random.Random(1), (GERMAN + CLEAN if name == "a.csv" else json.dumps(OBJECTS, indent=1)).encode()
    failures = []
    for attempt in range(200):
        data = bytearray(clean)
        for _ in range(3):
            data[draw.randrange(len(data))] = draw.choice(b'",;\n\r\\[]{}:0- ')
        try:
            read(bytes(data[: draw.randrange(len(data) * 2)]), "ignore_errors => true" * (attempt % 2), name)
        except FAILURES as error:
            failures.append(str(error))
    assert 20 < len(failures) < 200
    assert [failure for failure in failures if "INTERNAL" in failure] == []


def test_partition_folders_in_a_bucket_and_on_workers(s3):
    folder = Folder(s3)
    folder.put(
        {
            "t/day=2026-01-01/a.csv": b"n,s\n1,x\n2,y\n",
            "t/day=2026-01-02/b.csv.gz": gzip.compress(b"s;n;extra\nz;3;1,5\n"),
            "t/_SUCCESS": b"done",
            "both/a.csv": b"a\n1\n",
            "both/a.json": b'{"a": 2}',
        }
    )
    first, second = dt.date(2026, 1, 1), dt.date(2026, 1, 2)
    tables = {"t": f"{folder.url}/t", "mixed": f"{folder.url}/both", "j": f"{folder.url}/both/*.json"}
    with cluster(workers=2, tables=tables, variables=s3.variables) as processes:
        expected = [(1, "x", None, first), (2, "y", None, first), (3, "z", 1.5, second)]
        assert processes.server.rows("FROM t ORDER BY n") == on_workers(processes, "FROM t ORDER BY n") == expected
        assert on_workers(processes, "SELECT count(*) FROM t JOIN j ON n > a") == [(1,)]
        assert counter(processes.server, "files", "SELECT n FROM t WHERE day = DATE '2026-01-02'") == 1
        with pytest.raises(FAILURES, match="both CSV and JSON files"):
            processes.server.rows("FROM mixed")


def test_the_shell_needs_no_server(tmp_path):
    (tmp_path / "a.csv").write_text(GERMAN)
    (tmp_path / "below").mkdir()
    script = "CREATE TEMP VIEW v AS FROM '../a.csv'; SELECT sum(price) AS total FROM v"
    command = [binary(), "sql", "--local", "--format=csv", script]
    done = subprocess.run(command, cwd=tmp_path / "below", env=environment(), capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "total\n1234.75\n", "")
