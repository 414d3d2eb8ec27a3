"""Settling how a file spells its values: from its first lines, then from what stayed unread."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from n3c_assets.core.engine import Connection, records, scalar
from n3c_assets.core.sql import identifier, literals
from n3c_assets.core.tables.spellings import (
    PLAIN_DATE,
    ColumnType,
    DateOrder,
    Settled,
    Spelling,
    settle_date,
    settle_number,
    trimmed,
)
from n3c_assets.core.tables.typing_pass import NO_NUMBERS, fallible

_NO_TEXTS = ("", "NULL", "null", r"\N", r"\\N")
_NO_VALUES = (*_NO_TEXTS, *NO_NUMBERS)
_SAMPLE_VALUES = 5000


class Spellings(NamedTuple):
    null_word: str = ""
    by_column: Mapping[str, Spelling] = MappingProxyType({})
    # The order that the file's own dates prove.
    date_order: DateOrder | None = None
    ambiguous: tuple[str, ...] = ()


def _null_word(types: Mapping[str, ColumnType], cells: Mapping[str, Iterable[str]]) -> str | None:
    """How a file writes no value, from its cells or their counts. None if they do not show it."""
    typed: Counter[str] = Counter()
    texts: Counter[str] = Counter()
    for name, kind in types.items():
        (typed if kind.can_fail else texts).update(cells[name])
    if typed[""]:
        return ""
    # A database writes its empty strings beside its word for no value, however many they are.
    beside_empty = _NO_TEXTS[1:] if fallible(types) else _NO_TEXTS
    for counts, words in ((typed, _NO_VALUES), (texts, beside_empty), (texts, _NO_TEXTS)):
        if counts[word := max(words, key=counts.__getitem__)]:
            return word
    return None


def null_word_of(connection: Connection, stored: str, types: Mapping[str, ColumnType]) -> str:
    cells = {name: f"coalesce({identifier(name)}, '')" for name in types}
    for position, name in enumerate(fallible(types), 1):
        cells[name] = (
            f"CASE WHEN {identifier(name)} IS NULL THEN coalesce(_unread[{position}], '') END"
        )
    # Most files leave some number or date empty, which the first rows show.
    is_empty = " OR ".join(["false", *(f"{cells[name]} = ''" for name in fallible(types))])
    rows = f"FROM {stored} WHERE NOT _blank"
    if connection.execute(f"SELECT 1 {rows} AND ({is_empty}) LIMIT 1").fetchall():
        return ""
    counts = ", ".join(
        f"histogram(CASE WHEN {cell} IN ({literals(_NO_VALUES)}) THEN {cell} END)"
        for cell in cells.values()
    )
    found = connection.execute(f"SELECT {counts} {rows}").fetchall()[0]
    return _null_word(types, dict(zip(cells, found, strict=True))) or ""


def foresee(
    connection: Connection, head: Mapping[str, Sequence[str]], types: Mapping[str, ColumnType]
) -> tuple[Spellings, bool]:
    """What a file's first cells prove, which spares it a second reading.

    Also returns whether they show how it writes no value.
    """
    declared = {name: types[name] for name in head if name in types}
    word, found = _null_word(declared, head), {}
    for name, kind in declared.items():
        cells = {cell.strip() for cell in head[name]} - {"", word}
        others = sorted(c for c in cells if not re.fullmatch(PLAIN_DATE, c)) if kind.is_date else []
        if others and len(others) == len(cells):
            sample = f"(SELECT unnest([{literals(others)}]) AS text)"
            found[name] = settle_date(connection, sample, kind, None, 0)
    proven = {name: one.spelling for name, one in found.items() if one.spelling and one.is_proven}
    return Spellings(word or "", proven, _only_order(found, None)), word is not None


def _only_order(found: Mapping[str, Settled], known: DateOrder | None) -> DateOrder | None:
    orders = {known, *(one.date_order for one in found.values())} - {None}
    return orders.pop() if len(orders) == 1 else None


def settle(
    connection: Connection,
    stored: str,
    types: Mapping[str, ColumnType],
    known: Spellings,
    delimiter: str,
    date_order: DateOrder | None,
) -> Spellings:
    """The spellings that the rows in `stored` were read with, and those that their rest shows."""
    texts = {name: f"_unread[{n}]" for n, name in enumerate(fallible(types), 1)}
    counts = ", ".join(f"count({text}) AS {identifier(name)}" for name, text in texts.items())
    unread = records(connection, f"SELECT {counts} FROM {stored} WHERE _unread IS NOT NULL")[0]

    def column(name: str, order: DateOrder | None) -> Settled:
        value, kind = identifier(name), types[name]
        connection.execute(
            f"""CREATE OR REPLACE TEMP TABLE unread_sample AS SELECT {trimmed("sent")} AS text
            FROM (SELECT DISTINCT {texts[name]} AS sent FROM {stored} WHERE sent IS NOT NULL)
            ORDER BY md5_number(sent) LIMIT {_SAMPLE_VALUES}"""
        )
        if kind.is_number:
            has_points = scalar(connection, f"SELECT bool_or({value} % 1 <> 0) FROM {stored}")
            return settle_number(connection, "unread_sample", kind, delimiter, bool(has_points))
        plain = scalar(connection, f"SELECT count({value}) FROM {stored}")
        return settle_date(connection, "unread_sample", kind, order, plain)

    found = {name: column(name, None) for name, count in unread.items() if count}
    own_order = _only_order(found, known.date_order)
    if order := own_order or date_order:
        found |= {name: column(name, order) for name, one in found.items() if one.ambiguous}
    further = {name: one.spelling for name, one in found.items() if one.spelling}
    ambiguous = tuple(name for name, one in found.items() if one.ambiguous)
    return Spellings(known.null_word, {**known.by_column, **further}, own_order, ambiguous)
