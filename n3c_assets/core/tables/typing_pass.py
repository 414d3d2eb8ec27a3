"""The two passes that type a table: plain spellings, then those settled from what is left.

A row with a value that could not be read stays in the file. Its `_unread` lists the text of each
column that can fail, with NULL for those that were read.
"""

from collections.abc import Mapping
from typing import NamedTuple

from n3c_assets.core.engine import Connection, records, scalar
from n3c_assets.core.sql import identifier, literal
from n3c_assets.core.tables.spellings import (
    ColumnType,
    DateOrder,
    Settled,
    is_unread,
    plain_value,
    quick_cast,
    settle_date,
    settle_number,
)

_NULL_WORDS = ("NULL", "null", "\\N", "NA")
_SAMPLE_VALUES = 5000


def fallible(types: Mapping[str, ColumnType]) -> list[str]:
    return [name for name, kind in types.items() if kind.can_fail]


def plain_pass(
    source: str,
    texts: Mapping[str, str],
    types: Mapping[str, ColumnType],
    carried: Mapping[str, str],
) -> str:
    """Type the text expressions `texts` of `source`, and pass `carried` ones on by name."""
    numbered = list(enumerate(types.items()))
    passed = [f"{sql} AS {identifier(name)}" for name, sql in carried.items()]
    as_text = [f"{texts[name]} AS _t{n}" for n, (name, _) in numbered]
    quick = [f"{quick_cast(kind, f'_t{n}')} AS _q{n}" for n, (_, kind) in numbered if kind.can_fail]
    values = [f"{plain_value(kind, f'_t{n}', f'_q{n}')} AS _v{n}" for n, (_, kind) in numbered]
    unread = [(f"_t{n}", f"_v{n}") for n, (_, kind) in numbered if kind.can_fail]
    outputs = [f"_v{n} AS {identifier(name)}" for n, (name, _) in numbered]
    return f"""
        SELECT {", ".join([*outputs, *map(identifier, carried)])}, {_unread_list(unread)} AS _unread
        FROM (SELECT {", ".join(["*", *values])} FROM (SELECT {", ".join(["*", *quick])}
        FROM (SELECT {", ".join(as_text + passed)} FROM {source})))"""


def _unread_list(pairs: list[tuple[str, str]]) -> str:
    if not pairs:
        return "NULL::VARCHAR[]"
    tests = [is_unread(text, value) for text, value in pairs]
    items = [
        f"CASE WHEN {test} THEN {text} END" for test, (text, _) in zip(tests, pairs, strict=True)
    ]
    return f"CASE WHEN {' OR '.join(tests)} THEN [{', '.join(items)}] END"


class SecondPass(NamedTuple):
    # None if nothing more can be read.
    query: str | None
    date_order: DateOrder | None
    ambiguous: tuple[str, ...]
    null_word: str


def second_pass(
    connection: Connection,
    source: str,
    types: Mapping[str, ColumnType],
    delimiter: str,
    date_order: DateOrder | None,
) -> SecondPass:
    """Settle further spellings for the output of `plain_pass`, and write the query to use them."""
    texts = {name: f"trim(_unread[{n}])" for n, name in enumerate(fallible(types), 1)}
    null_word = _null_word(connection, source, texts)
    if null_word:
        texts = {name: f"nullif({text}, {literal(null_word)})" for name, text in texts.items()}
    counts = ", ".join(f"count({text}) AS {identifier(name)}" for name, text in texts.items())
    unread = records(connection, f"SELECT {counts} FROM {source} WHERE _unread IS NOT NULL")[0]

    def settle(name: str, order: DateOrder | None) -> Settled:
        return _settle(connection, source, name, texts[name], types[name], delimiter, order)

    settled = {name: settle(name, None) for name, count in unread.items() if count}
    orders = {found.date_order for found in settled.values()} - {None}
    own_order = orders.pop() if len(orders) == 1 else None
    if order := own_order or date_order:
        settled |= {name: settle(name, order) for name, found in settled.items() if found.ambiguous}
    ambiguous = tuple(name for name, found in settled.items() if found.ambiguous)
    values = {
        name: f"coalesce({identifier(name)}, {found.spelling(texts[name])})"
        for name, found in settled.items()
        if found.spelling
    }
    # `NA` is a real code in some text columns.
    for name, kind in types.items() if null_word else ():
        if kind is ColumnType.ID or (kind is ColumnType.TEXT and null_word != "NA"):
            values[name] = f"nullif({identifier(name)}, {literal(null_word)})"
    if not values and not null_word:
        return SecondPass(None, own_order, ambiguous, null_word)
    replaced = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in values.items())
    respelled = f"(SELECT * REPLACE ({replaced}) FROM {source})" if values else source
    left = _unread_list([(text, identifier(name)) for name, text in texts.items()])
    query = f"SELECT * REPLACE ({left} AS _unread) FROM {respelled}"
    return SecondPass(query, own_order, ambiguous, null_word)


def _null_word(connection: Connection, source: str, texts: Mapping[str, str]) -> str:
    """The word that this file writes for no value. A file with empty cells has none."""
    empty = " OR ".join(
        f"({identifier(name)} IS NULL AND {text} IS NULL)" for name, text in texts.items()
    )
    words = [f"count(*) FILTER (list_contains(_unread, {literal(word)}))" for word in _NULL_WORDS]
    *uses, has_empty = connection.execute(
        f"SELECT {', '.join(words)}, bool_or({empty}) FROM {source} WHERE NOT _blank"
    ).fetchall()[0]
    return "" if has_empty or not any(uses) else _NULL_WORDS[uses.index(max(uses))]


def _settle(
    connection: Connection,
    source: str,
    name: str,
    text: str,
    kind: ColumnType,
    delimiter: str,
    order: DateOrder | None,
) -> Settled:
    column = identifier(name)
    connection.execute(
        f"""CREATE OR REPLACE TEMP TABLE unread_sample AS
        SELECT text FROM (SELECT DISTINCT {text} AS text FROM {source} WHERE _unread IS NOT NULL)
        WHERE text IS NOT NULL ORDER BY md5_number(text) LIMIT {_SAMPLE_VALUES}"""
    )
    if kind in (ColumnType.INTEGER, ColumnType.FLOAT):
        has_points = scalar(connection, f"SELECT bool_or({column} % 1 <> 0) FROM {source}")
        return settle_number(connection, "unread_sample", kind, delimiter, bool(has_points))
    plain = scalar(connection, f"SELECT count({column}) FROM {source}")
    return settle_date(connection, "unread_sample", kind, order, plain)
