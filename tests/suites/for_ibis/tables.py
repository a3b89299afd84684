"""Stand-ins for the tables that ibis's suite expects, whose files are not in its wheel. Most of its tests compare
an answer with pandas' on the same rows, so any rows of the right shape will do."""

import random
from datetime import datetime, timedelta

import pyarrow as pa

PLAYERS = [f"player{number:02}" for number in range(60)]
# What the tests look for in a column of text, or need it to have few of.
CHOICES = {
    "playerID": PLAYERS,
    "lgID": ["AL", "NL", "ML"],
    "yearID": [*range(1871, 1878), 1980, 1981, 2000, 2014, 2015],
    "RBI": [0, 9, 40],
    "cut": ["Fair", "Good", "Very Good", "Premium", "Ideal"],
    "color": "DEFGHIJ",
}


def all_types(schema):
    """Ten rows for each day of two years, in which the numbers count from 0 to 9."""
    rows = []
    for number in range(7300):
        day, digit = divmod(number, 10)
        moment = datetime(2009, 1, 1) + timedelta(days=day, minutes=digit + 1, milliseconds=450 * digit)
        numbers = [digit, digit, digit, digit * 10, digit * 1.1, digit * 10.1]
        values = [number, digit % 2 == 0, *numbers, f"{moment:%m/%d/%y}", str(digit), moment, moment.year, moment.month]
        rows.append(dict(zip(schema.names, values, strict=True)))
    # As in ibis's file, the ids are out of order. Otherwise pandas would index them by a range of another type.
    return pa.Table.from_pylist(rows[3000:] + rows[:3000], schema)


def random_rows(schema, count=400):
    source = random.Random(len(schema))

    def value(field):
        if field.name in CHOICES:
            return source.choice(CHOICES[field.name])
        if pa.types.is_string(field.type):
            return f"{field.name} {source.randrange(12)}"
        return source.randrange(1, 200) if pa.types.is_integer(field.type) else source.randrange(1, 2000) / 100

    return pa.Table.from_pylist([{field.name: value(field) for field in schema} for _ in range(count)], schema)
