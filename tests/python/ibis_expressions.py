"""Random ibis queries whose answer is the same on any correct back end."""

import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import ibis
import pyarrow as pa

TEXTS = ["", "a", "Ann Lee", "a,b,,c", "order 12 of 345", "50%", "a_b", "it's", " pad ", "x\\y$1"]


def sample_rows():
    source = random.Random(0)
    start = datetime(2019, 12, 25)
    columns = {
        "int": (pa.int64(), lambda: source.randint(-20, 40)),
        # Eighths are exact, so that no sum depends on its order, and no comparison on a rounding.
        "float": (pa.float64(), lambda: source.randint(-400, 800) / 8),
        "decimal": (pa.decimal128(9, 2), lambda: Decimal(source.randint(-999, 9999)) / 4),
        "bool": (pa.bool_(), lambda: source.random() < 0.5),
        "text": (pa.string(), lambda: source.choice(TEXTS)),
        "date": (pa.date32(), lambda: start.date() + timedelta(days=source.randrange(800))),
        "time": (pa.timestamp("us"), lambda: start + timedelta(milliseconds=source.randrange(7 * 10**10))),
        "list": (pa.list_(pa.int64()), lambda: source.choices(range(5), k=source.randrange(4))),
    }
    table = {"id": pa.array(range(60)), "group": pa.array(source.choices(["x", "y", "z", None], k=60))}
    for name, (kind, value) in columns.items():
        table[name] = pa.array([None if source.random() < 0.15 else value() for _ in range(60)], kind)
    return pa.table(table)


class Values:
    """Makes a column of each kind, from the table's column of that name and from other such values."""

    def __init__(self, source, table):
        self.source = source
        self.table = table
        self.depth = 0

    def of(self, kind):
        if self.depth >= 3 or (self.depth and self.source.random() < 0.3):
            return self.table[kind]
        self.depth += 1
        common = [
            lambda: self.of("bool").ifelse(self.of(kind), self.table[kind]),
            lambda: self.of(kind).fill_null(self.table[kind]),
        ]
        value = self.source.choice(common + getattr(self, f"{kind}s")())()
        self.depth -= 1
        return value

    def pick(self, *choices):
        return self.source.choice(choices)

    def ints(self):
        of, pick = self.of, self.pick
        makers = [
            lambda: of("int") + of("int"),
            lambda: of("int") - pick(-3, 5),
            lambda: of("int") * pick(-2, 3),
            lambda: of("int") // pick(-3, 4),
            lambda: of("int") % pick(3, 7),
            lambda: -of("int").abs(),
            lambda: of("int") ^ of("int"),
            lambda: of("int").clip(-2, 9),
            lambda: ibis.greatest(of("int"), of("int")),
            lambda: pick(of("float").floor, of("float").ceil, of("decimal").floor, of("float").round)(),
            lambda: of("bool").cast("int64"),
            lambda: of("text").length(),
            lambda: of("text").find(pick("a", " ")),
            lambda: getattr(of("date"), pick("year", "quarter", "month", "day", "day_of_year", "week_of_year"))(),
            lambda: getattr(of("time"), pick("hour", "minute", "second", "millisecond", "iso_year"))(),
            lambda: of("date").day_of_week.index(),
            lambda: of("date").delta(of("date"), unit=pick("day", "month", "year")),
            lambda: of("time").delta(of("time"), unit=pick("hour", "day")),
            lambda: pick(of("list").length, of("list").maxs, of("list").sums)(),
            lambda: of("list")[pick(0, 1, -1)],
            lambda: of("list").index(pick(1, 2)),
        ]
        return [lambda make=make: make().cast("int64") for make in makers]

    def floats(self):
        of, pick = self.of, self.pick
        return [
            lambda: of("float") + of("int"),
            lambda: of("float") * pick(-0.5, 2.0),
            lambda: of("int") / pick(2, -8),
            lambda: of("float") - of("float"),
            lambda: of("int").clip(-9, 9) ** 2,
            lambda: of("float").sign(),
            lambda: of("decimal").cast("float64"),
        ]

    def decimals(self):
        of = self.of
        return [lambda: (of("decimal") + of("decimal")).cast("decimal(9, 2)"), lambda: of("decimal").abs()]

    def bools(self):
        of, pick = self.of, self.pick
        kind = pick("int", "float", "decimal", "text", "date", "time")
        return [
            lambda: of(kind) < of(kind),
            lambda: of(kind).identical_to(of(kind)),
            lambda: of(kind).isnull(),
            lambda: of("bool") & of("bool"),
            lambda: of("bool") | ~of("bool"),
            lambda: self.table.bool ^ of("bool"),
            lambda: of("int").between(0, 9),
            lambda: of("int").isin([1, 2, 3]),
            lambda: of("date") >= date(2021, 1, 1),
            lambda: of("text").like(pick("a%", "%,%", "_")),
            lambda: of("text").re_search(pick(r"\d+", "^a")),
            lambda: pick(of("text").startswith, of("text").endswith, of("text").contains)(pick("a", "%", "'")),
            lambda: of("list").contains(pick(1, 2)),
        ]

    def texts(self):
        of, pick = self.of, self.pick
        return [
            lambda: getattr(of("text"), pick("upper", "lower", "strip", "lstrip", "rstrip", "reverse", "capitalize"))(),
            lambda: of("text") + of("text"),
            lambda: of("text")[pick(0, 1) : pick(3, None)],
            lambda: of("text").substr(pick(0, 2), pick(1, 4)),
            lambda: pick(of("text").left, of("text").right, of("text").repeat)(2),
            lambda: pick(of("text").lpad, of("text").rpad)(6, "-"),
            lambda: of("text").replace("a", "\\'"),
            lambda: of("text").re_replace(r"(\d)", pick(r"<\1>", "$1")),
            lambda: of("text").re_extract(r"(\w)(\w+)", pick(0, 2)),
            lambda: of("text").split(",")[0],
            lambda: of("int").cast("string"),
            lambda: of("date").day_of_week.full_name(),
            lambda: of("time").strftime("%Y/%m/%d %H:%M"),
        ]

    def dates(self):
        of, pick = self.of, self.pick
        return [
            lambda: of("time").date(),
            lambda: of("date").truncate(pick("Y", "Q", "M", "W")),
            lambda: of("date") + ibis.interval(**{pick("days", "months", "years"): pick(-1, 13)}),
        ]

    def times(self):
        of, pick = self.of, self.pick
        return [
            lambda: of("date").cast("timestamp(6)"),
            lambda: of("time").truncate(pick("M", "D", "h", "s")),
            lambda: of("time") - ibis.interval(**{pick("hours", "weeks", "milliseconds"): pick(-1, 30)}),
            lambda: of("time") + of("int").as_interval(pick("m", "D")),
            lambda: of("time").bucket(minutes=15),
        ]

    def lists(self):
        of, pick = self.of, self.pick
        return [
            lambda: of("list") + of("list"),
            lambda: of("list").unique().sort(),
            lambda: of("list")[pick(0, 1, -2) : pick(2, -1, None)],
            lambda: of("list").map(lambda item: item * 2),
            lambda: of("list").filter(lambda item: item > 1),
            lambda: of("list").remove(2),
        ]


def random_query(source, table):
    values = Values(source, table)
    if source.random() < 0.4:
        table = table.filter(values.of("bool").fill_null(True))
        values = Values(source, table)
    kinds = ["int", "float", "decimal", "bool", "text", "date", "time", "list"]
    table = table.select("id", "group", **{kind: values.of(kind) for kind in kinds})
    return source.choice([plain, plain, grouped, windowed, joined])(source, table)


def plain(source, table):
    return table.order_by(source.choice([table.int, table.text.desc(), table.time.asc(nulls_first=True)]), "id")


def grouped(source, table):
    where = source.choice([None, table.bool])
    metrics = [
        table.int.sum(where=where),
        table.float.mean(where=where),
        table.float.median(),
        table.float.std(),
        table.decimal.sum(),
        table.text.nunique(where=where),
        table.text.max(),
        table.date.min(),
        table.bool.any(),
        table.count(where=where),
        table.int.first(order_by="id"),
        table.text.group_concat("|", order_by="id"),
    ]
    chosen = {f"metric_{n}": metric for n, metric in enumerate(source.sample(metrics, 5))}
    return table.group_by("group").aggregate(**chosen).order_by("group")


def windowed(source, table):
    ordered = ibis.window(group_by="group", order_by=[table.int.desc(), "id"])
    sliding = ibis.window(group_by="group", order_by="id", preceding=source.randint(0, 3), following=1)
    return table.select(
        "id",
        number=ibis.row_number().over(ordered),
        rank=table.text.dense_rank(),
        before=table.date.lag(source.randint(1, 2)).over(ordered),
        total=table.float.sum().over(sliding),
        running=table.int.cummax(order_by="id"),
    ).order_by("id")


def joined(source, table):
    other = table.select(other_id="id", key="int").filter(lambda rows: rows.other_id % 3 == 0)
    pairs = table.join(other, table.int == other.key, how=source.choice(["inner", "left", "outer", "semi", "anti"]))
    ids = [name for name in ("id", "other_id") if name in pairs.columns]
    return pairs.select(*ids, "text").order_by(ids)
