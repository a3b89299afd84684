"""The tables and queries of `everyday.py`. Each module is one family of queries.

Every value is a hash of its row's number, so the files are the same on every machine. Every query has one right answer:
an `ORDER BY` under a `LIMIT` has no ties. Where a query makes a value for each row, totals of those are returned.
"""


def uniform(seed: int, of: str = "range") -> str:
    """From 0 up to 1."""
    return f"(hash({of} * 64 + {seed}) % 1000000007 / 1000000007)"


def below(bound: int, seed: int, of: str = "range") -> str:
    return f"(hash({of} * 64 + {seed}) % {bound})::BIGINT"


def skewed(bound: int, seed: int, power: int = 3) -> str:
    """Small numbers are far more common than large ones."""
    return f"floor(pow({uniform(seed)}, {power}) * {bound})::BIGINT"


def one_of(words: str, index: str) -> str:
    return f"{words.split()}[1 + ({index}) % {len(words.split())}]"
