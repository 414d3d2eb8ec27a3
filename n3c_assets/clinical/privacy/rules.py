"""What a policy is made of: rules for values, and counts of what they took out."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from n3c_assets.core.lake import Record
from n3c_assets.core.sql import literal

NO_REASON = "NULL::VARCHAR"


class Rule(NamedTuple):
    """Where the SQL condition `when` holds, a value becomes `then`. The first such rule counts."""

    reason: str
    when: str
    then: str = "NULL"


class Suppressed(Record):
    """How many rows were left out or, with a column, how many values were cleared or reduced."""

    table: str
    column: str = ""
    reason: str
    count: int


def first_that_holds(branches: Iterable[tuple[str, str]], otherwise: str) -> str:
    listed = " ".join(f"WHEN {when} THEN {then}" for when, then in branches)
    return f"CASE {listed} ELSE {otherwise} END" if listed else otherwise


def one_of(texts: Iterable[str]) -> str:
    """A query for after IN. One constant is planned far faster than a long list."""
    return f"""SELECT unnest(from_json({literal(json.dumps(list(texts)))}, '["VARCHAR"]'))"""


def summed(counts: Iterable[Suppressed]) -> tuple[Suppressed, ...]:
    totals: Counter[tuple[str, str, str]] = Counter()
    for one in counts:
        totals[one.table, one.column, one.reason] += one.count
    return tuple(
        Suppressed(table=table, column=column, reason=reason, count=count)
        for (table, column, reason), count in sorted(totals.items())
    )
