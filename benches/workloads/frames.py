"""What people do with data frames: group evenly spread keys, from a hundred groups to one for each row, and join."""

from . import below, uniform

ROWS = 10_000_000


def tables(rows: int) -> dict[str, str]:
    def label(number: str, digits: int) -> str:
        return f"'id' || lpad(({number})::TEXT, {digits}, '0')"

    def amount(seed: int) -> str:
        return f"round({uniform(seed)} * 100, 6)"

    def dimension(count: int) -> str:
        key = f"range + {count // 10}"
        return f"""SELECT ({key})::INT AS key, {label(key, 10)} AS name, {amount(20)} AS weight FROM range({count})
            ORDER BY hash(range)"""

    facts = f"""SELECT {label(below(100, 0), 3)} AS s1, {label(below(100, 1), 3)} AS s2,
        {label(below(rows // 100, 2), 10)} AS s3, {below(100, 3)}::INT AS k1, {below(100, 4)}::INT AS k2,
        {below(rows // 100, 5)}::INT AS k3, (range * 7919 % {rows})::INT AS k4,
        (1 + {below(5, 6)})::INT AS a, (1 + {below(15, 7)})::INT AS b, {amount(8)} AS c FROM range({rows})"""
    return {"facts": facts, "small": dimension(100), "medium": dimension(rows // 100), "large": dimension(rows)}


def totals(query: str, *columns: str) -> str:
    sums = "".join(f", sum({column}) AS total_{index}" for index, column in enumerate(columns))
    return f"SELECT count(*) AS n{sums} FROM ({query}) q"


def joined(how: str) -> str:
    return totals(f"SELECT c, weight, s3, name FROM facts {how}", "c", "weight", "length(s3) + length(name)")


QUERIES = {
    "sum by string": "SELECT s1, sum(a) AS a FROM facts GROUP BY s1",
    "sum by two strings": "SELECT s1, s2, sum(a) AS a FROM facts GROUP BY s1, s2",
    "sum and mean by many strings": "SELECT s3, sum(a) AS a, avg(c) AS c FROM facts GROUP BY s3",
    "means by integer": "SELECT k1, avg(a) AS a, avg(b) AS b, avg(c) AS c FROM facts GROUP BY k1",
    "sums by many integers": "SELECT k3, sum(a) AS a, sum(b) AS b, sum(c) AS c FROM facts GROUP BY k3",
    "median and stddev": "SELECT k1, k2, median(c) AS m, stddev(c) AS s FROM facts GROUP BY k1, k2",
    "range by many strings": "SELECT s3, max(a) - min(b) AS spread FROM facts GROUP BY s3",
    "largest two": "SELECT k3, c FROM (SELECT k3, c, row_number() OVER (PARTITION BY k3 ORDER BY c DESC) AS position "
    "FROM facts) q WHERE position <= 2",
    "correlation": "SELECT s2, k1, pow(corr(a, b), 2) AS r2 FROM facts GROUP BY s2, k1",
    "six keys": totals("SELECT sum(c) AS c, count(*) AS size FROM facts GROUP BY s1, s2, s3, k1, k2, k3", "c", "size"),
    "join small": joined("JOIN small ON k1 = small.key"),
    "join medium": joined("JOIN medium ON k3 = medium.key"),
    "left join medium": joined("LEFT JOIN medium ON k3 = medium.key"),
    "join medium on strings": joined("JOIN medium ON s3 = name"),
    "join large": joined("JOIN large ON k4 = large.key"),
}
