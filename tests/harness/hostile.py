"""Short statements and small files that ask for a great deal: deep nesting, wide rows, and huge claims.

The tests check their answers, and `benches/hostile.py` their time and memory.
"""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

Rows = list[tuple[object, ...]]


@dataclass(frozen=True)
class Case:
    sql: str
    # The rows, or a pattern for the error.
    answer: Rows | str


def nested(template: str, core: str, depth: int) -> str:
    """Puts the template into its own `@`. `#` is the level."""
    for level in range(depth):
        core = template.replace("#", str(level)).replace("@", core)
    return core


def chained(first: str, step: str, count: int, last: str) -> str:
    """Common table expressions of which each names the one before as `@`."""
    steps = [f"c{n + 1} AS ({step.replace('@', f'c{n}').replace('#', str(n))})" for n in range(count)]
    return f"WITH c0 AS ({first}), {', '.join(steps)} {last.replace('@', f'c{count}')}"


def listed(item: str, count: int) -> str:
    return ", ".join(item.replace("#", str(n)) for n in range(count))


def write_tables(folder: Path, wide_rows: int) -> dict[str, Path]:
    """`t` has one row. `texts` has strings of 100 KB, and `repeats` a dictionary of two of 200 KB."""
    numbers = pa.array(range(wide_rows))
    two = pa.DictionaryArray.from_arrays([n % 2 for n in range(wide_rows)], ["a" * 200_000, "b" * 200_000])
    tables = {
        "t": pa.table({"x": [1], "y": [2], "b": [True], "n": pa.nulls(1, pa.int64()), "s": ["a"], "l": [[True]]}),
        "columns": pa.table({f"c{n}": [n, 0, -n] for n in range(10_000)}),
        "repeats": pa.table({"n": numbers, "s": two}),
    }
    for name, table in tables.items():
        pq.write_table(table, folder / f"{name}.parquet", dictionary_pagesize_limit=1 << 24)
    schema = pa.schema({"n": pa.int64(), "s": pa.string()})
    with pq.ParquetWriter(folder / "texts.parquet", schema, use_dictionary=False, write_batch_size=8) as writer:
        for start in range(0, wide_rows, 500):
            keys = [n * 7919 % wide_rows for n in range(start, min(start + 500, wide_rows))]
            writer.write_table(pa.table({"n": keys, "s": [f"{key:010}" * 10_000 for key in keys]}))
    return {name: folder / f"{name}.parquet" for name in [*tables, "texts"]}


def deep_statements() -> dict[str, Case]:
    """Each would take exponential time or overflow the stack, if an operand were copied or read twice."""

    def of_t(template: str, core: str, answer: object, depth: int = 40) -> Case:
        return Case(f"SELECT {nested(template, core, depth)} FROM t", [(answer,)])

    def through(step: str, answer: object, count: int = 60) -> Case:
        return Case(chained("SELECT x, y, b FROM t", step, count, "SELECT x FROM @ WHERE x > 0"), [(answer,)])

    refused = "limit|too deeply|syntax error"
    return {
        "coalesce": of_t("coalesce(nullif(@, 7#), y)", "x", 1),
        "coalesce that guards": of_t("coalesce(@ + 0, x / (y - 2))", "x", 1),
        "coalesce that falls through": of_t("coalesce(n + n, @ + 1)", "x", 41),
        "CASE in THEN": of_t("CASE WHEN b THEN abs(@) + 1 ELSE x / (y - 2) END", "x", 41),
        "CASE in WHEN": of_t("CASE WHEN @ > 0 THEN x END", "x", 1),
        "CASE in ELSE": of_t("CASE WHEN y = 9# THEN n ELSE @ END", "x", 1),
        "simple CASE": of_t("CASE y WHEN 9# THEN n ELSE @ END", "x", 1),
        "BETWEEN": of_t("(@ BETWEEN b AND true)", "b", True),
        "IN": of_t("(@ IN (b, x > 1))", "b", True),
        "ALL": of_t("(@ = ALL(l))", "b", True),
        "ANY": of_t("(b = ANY([@, NULL]))", "b", True),
        "rows": of_t("((@, x) <= (b, y))", "b", True),
        "rows in lists": of_t("((@, x) IN ((b, x), (b, y)))", "b", True),
        "rows between": of_t("((@, x) BETWEEN (b, x) AND (b, y))", "b", True),
        "LIKE ANY": of_t("(@::TEXT LIKE ANY ('t%', 'x%'))", "b", True),
        "years": of_t("(date_part('year', DATE '2024-01-01' + CAST(@ AS INT)) = 2024)", "b", True),
        "casts": of_t("(CAST(@ AS VARCHAR) <> s)", "b", True),
        "position": of_t("position(CAST(@ AS VARCHAR), s)", "x", 0),
        "subqueries": of_t("(SELECT @)", "1", 1),
        "lists of subqueries": of_t("cardinality(ARRAY(SELECT @))", "1", 1, depth=20),
        "aliases": Case(
            f"SELECT a50 FROM (SELECT x a0, {', '.join(f'a{n} + a{n} a{n + 1}' for n in range(50))} FROM t)", [(2**50,)]
        ),
        "a column that doubles": through("SELECT x + x AS x FROM @", 2**60),
        "CASE through tables": through("SELECT CASE WHEN b THEN abs(x) ELSE y END AS x, y, b FROM @", 1),
        "filters through tables": through("SELECT x + 1 AS x FROM @ WHERE x > #", 201, count=200),
        "a table that doubles": Case(chained("SELECT 1", "FROM @ UNION ALL FROM @", 18, "FROM @"), "limit"),
        "a type that doubles": Case(chained("SELECT 1 s", "SELECT struct(s, s) s FROM @", 60, "FROM @"), "many fields"),
        "a type that deepens": Case(chained("SELECT 1 s", "SELECT [[s]] s FROM @", 200, "FROM @"), "too deeply"),
        "CUBE": Case(f"SELECT 1 FROM t GROUP BY CUBE({listed('x + #', 30)})", "grouping sets"),
        "ROLLUP": Case(f"SELECT 1 FROM t GROUP BY ROLLUP({listed('x + #', 5000)})", "too many keys"),
        "INTERVAL": Case(f"SELECT {'INTERVAL ' * 100_000} '1' DAY", refused),
        "INTERVAL without a value": Case(f"SELECT {'INTERVAL ' * 60}", refused),
        "STRUCT": Case(f"SELECT NULL::{'STRUCT<a INT, b ' * 60_000}", refused),
        "a keyword for a name": Case(f"SELECT on{'+on' * 300_000}", refused),
        "a keyword before a copy": Case(f"SELECT on{'+on' * 300_000} IS DISTINCT FROM 1", refused),
        "dots": Case(f"SELECT 1 + {'a.' * 60}", refused),
        "a mistake within casts": Case(f"SELECT {nested('CAST(@ AS INT)', '1 +', 60)}", refused),
        "a type's name": Case(f"SELECT arrow_cast(1, '{'List(' * 200_000}')", refused),
    }


def long_statements(count: int) -> dict[str, Case]:
    """Each names so many columns, and would take time by their square or their cube."""

    def each(item: str, separator: str = ", ") -> str:
        return separator.join(item.replace("#", str(n)) for n in range(1, count))

    def of_columns(items: str, answer: Rows, clauses: str) -> Case:
        return Case(f"SELECT {items} FROM columns {clauses}", answer)

    numbers = tuple(range(1, count))
    guarded = f"{each('c# IS NOT NULL', ' AND ')} AND nullif(c1, 0) > -5 AND 6 / c1 > 0"
    return {
        "many ANDs": of_columns("c1", [(1,)], f"WHERE {each('c# > 0', ' AND ')}"),
        "many ANDs that guard": of_columns("c1", [(1,)], f"WHERE {guarded}"),
        "many ORs": of_columns("c1", [(-1,)], f"WHERE {each('c# < 0', ' OR ')}"),
        "many ANDs in a join": of_columns("c1, x", [(1, 1)], f"JOIN t ON {each('c# >= x', ' AND ')}"),
        "many ORs above a join": of_columns(
            "c1", [(-1,)], f"LEFT JOIN t ON c1 = x WHERE {each('c# < coalesce(x, 0)', ' OR ')}"
        ),
        "many keys": of_columns(each("c#"), [numbers], f"ORDER BY {each('c# DESC')} LIMIT 1"),
        "many sums of columns": of_columns(each("sum(c# + 1)"), [(3,) * (count - 1)], ""),
        "many groups": of_columns(each("c#"), [numbers], "WHERE c1 > 0 GROUP BY ALL"),
        "many names in a union": of_columns(
            each("c#"), [numbers], f"WHERE c1 > 0 UNION BY NAME SELECT {each('c#')} FROM columns WHERE c2 > 0"
        ),
        "many windows": of_columns(each("max(c#) OVER ()"), [numbers] * 3, ""),
        "many lags": of_columns(
            each("lag(c#) OVER w"), [numbers], "WINDOW w AS (ORDER BY c1 DESC) ORDER BY abs(c1) LIMIT 1"
        ),
        "many left out": of_columns(f"* EXCLUDE ({each('c#')})", [(0, *range(count, 10_000))], "WHERE c1 = 1"),
    }


def wide_statements(rows: int) -> dict[str, Case]:
    """Over the tables of so many wide rows. Each batch of 8,192 rows would take gigabytes."""

    def total(each: int) -> Rows:
        return [(rows * each,)]

    hexadecimal = "encode(@, 'hex')"
    in_order = "count(*) FILTER (WHERE n + 1 = position), sum(length(s))"
    return {
        "a constant": Case(
            f"SELECT sum(cardinality(l)) FROM (SELECT range(25000) l, value FROM range({rows}) ORDER BY -value)",
            total(25_000),
        ),
        "a subquery's value": Case(
            f"SELECT sum(length(CASE WHEN value >= 0 THEN (SELECT max(s) || '' FROM repeats) END)) FROM range({rows})",
            total(200_000),
        ),
        "a function": Case(f"SELECT sum(length(repeat('x', 200000 + 0 * value))) FROM range({rows})", total(200_000)),
        "a function in a filter": Case("SELECT count(*) FROM repeats WHERE upper(s) > n::TEXT", total(1)),
        "a dictionary": Case("SELECT count(*), count(DISTINCT upper(s)) FROM repeats", [(rows, 2)]),
        "a sort": Case(
            f"SELECT {in_order} FROM (SELECT *, row_number() OVER (ORDER BY s) AS position FROM texts)",
            [(rows, rows * 100_000)],
        ),
        "a sort with a limit": Case(
            f"SELECT max(n), sum(length(s)) FROM (FROM texts ORDER BY n LIMIT {rows // 2})",
            [(rows // 2 - 1, rows // 2 * 100_000)],
        ),
        "partitions": Case(
            "SELECT max(r), sum(length(s)) FROM (SELECT s, rank() OVER (PARTITION BY n % 2 ORDER BY n) r FROM texts)",
            [(rows // 2, rows * 100_000)],
        ),
        "past a window": Case(
            "SELECT max(before), sum(length(s)) FROM (SELECT s, lag(n) OVER (ORDER BY n) AS before FROM texts)",
            [(rows - 2, rows * 100_000)],
        ),
        "through a window": Case(
            "SELECT count(*) FILTER (WHERE left(next, 10)::INT = n + 1) "
            "FROM (SELECT n, lead(s) OVER (PARTITION BY n / 10 ORDER BY n) AS next FROM texts)",
            [(rows // 10 * 9,)],
        ),
        "groups": Case("SELECT count(*) FROM (SELECT s FROM texts GROUP BY s HAVING count(*) = 1)", total(1)),
        "a join": Case("SELECT count(*) FROM texts a JOIN texts b ON a.s = b.s", total(1)),
        "an ASOF join": Case("SELECT count(*) FROM texts a ASOF JOIN texts b ON a.n >= b.n WHERE a.s = b.s", total(1)),
        "an ASOF join that repeats": Case(
            f"SELECT sum(cardinality(l)) FROM range({rows}) "
            "ASOF JOIN (SELECT n, range(25000 + n) l FROM texts WHERE n = 0) ON value >= n",
            total(25_000),
        ),
        "a join that repeats": Case(
            f"SELECT sum(cardinality(l)) FROM (SELECT range(25000 + n) l FROM texts WHERE n = 0), range({rows})",
            total(25_000),
        ),
        "unnest": Case(
            f"SELECT sum(cardinality(l)) FROM (SELECT l, unnest(l) FROM (SELECT range(x * {rows}) l FROM t))",
            total(rows),
        ),
        "a list in a window": Case(
            f"SELECT sum(cardinality(l)) FROM (SELECT array_agg(value) OVER () l FROM range({rows}))", total(rows)
        ),
        "the first of a window": Case(
            "SELECT sum(length(f)) FROM (SELECT first_value(CASE WHEN value = 0 THEN repeat('x', 200000) END) "
            f"OVER (ORDER BY value ROWS UNBOUNDED PRECEDING) f FROM range({rows}))",
            total(200_000),
        ),
        "many sums": Case(f"SELECT {listed('sum(value + #)', 5000)} FROM range({rows}) HAVING sum(value) < 0", []),
        "many columns": Case("SELECT * FROM columns ORDER BY c1 LIMIT 1 OFFSET 2", [tuple(range(10_000))]),
        "many strings in order": Case(
            f"SELECT (array_agg('longer than a view: ' || value ORDER BY -value))[-1] FROM range({rows * 50})",
            [("longer than a view: 0",)],
        ),
        "a list of all": Case("SELECT cardinality(array_agg(s)) FROM texts", "--memory-limit"),
        "a text of all": Case("SELECT length(string_agg(s, ',' ORDER BY n)) FROM texts", "--memory-limit"),
        "a value that doubles": Case(f"SELECT {nested(hexadecimal, 's', 40)} FROM t", "limit"),
        "a constant that doubles": Case(f"SELECT {nested(hexadecimal, 'version()', 40)}", "limit"),
        "a list that doubles": Case(chained("SELECT s FROM t", "SELECT [s, s] s FROM @", 40, "FROM @"), "limit"),
    }
