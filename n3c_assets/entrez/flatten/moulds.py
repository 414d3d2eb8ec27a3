"""A short cut for the many records that differ from an earlier one only in their plain values.

A mould knows no rule of flattening. It is cast by flattening a record whose values are markers,
and noting where each marker lands.
"""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

Row = dict[str, Any]
Rows = list[tuple[str, Row]]

# What an XML parser passes on unchanged, however often it was escaped.
_PLAIN = r"[^&<>\x00-\x1f\ufffe\uffff]"
_TEXT = rf"(?!\s)({_PLAIN}++)(?<!\s)"
_ATTRIBUTE = rf'({_PLAIN[:-1]}"]*+)'
# An Item's attributes and a namespace decide names, so they belong to the shape.
_VALUE = re.compile(
    rf"""<Item\ [^<>]*(?=>) | xmlns[\w:]*=(?:"|&quot;)
    | (?:>|&gt;){_TEXT}(?=<|&lt;) | =(?:"|&quot;){_ATTRIBUTE}(?="|&quot;)""",
    re.VERBOSE,
)
_MARK = "\ue000"
# Casting takes as long as flattening this many records.
_SIGHTINGS = 40
_LARGEST_RECORD_BYTES = 50_000
# Of this many records in a row that no mould fits, only the first few are looked at.
_STRETCH, _LOOKS = 1000, 200


class _Mould(NamedTuple):
    pattern: re.Pattern[str]
    # For each row: its table, its cells, and which columns take which of the pattern's groups.
    rows: list[tuple[str, Row, list[str], list[int]]]


class Moulds:
    def __init__(self, flatten: Callable[[bytes], Rows | None]) -> None:
        """`flatten` gives a sound record's rows, and None for any other."""
        self._flatten = flatten
        self._sightings: Counter[str] = Counter()
        self._moulds: dict[str, _Mould | None] = {}
        self._last: _Mould | None = None
        self._misses = 0

    def rows(self, xml: bytes) -> Rows | None:
        """The record's rows, if a mould fits it."""
        self._misses += 1
        if len(xml) > _LARGEST_RECORD_BYTES or self._misses % _STRETCH > _LOOKS:
            return None
        try:
            text = xml.decode()
        except UnicodeDecodeError:
            return None
        mould = self._last
        if not (mould and (found := mould.pattern.fullmatch(text))):
            mould = self._mould_for(text)
            if not (mould and (found := mould.pattern.fullmatch(text))):
                return None
        self._last, self._misses, values = mould, 0, found.groups()
        rows = [(table, cells.copy()) for table, cells, _, _ in mould.rows]
        for (_, row), (_, _, columns, groups) in zip(rows, mould.rows, strict=True):
            row.update(zip(columns, map(values.__getitem__, groups), strict=True))
        return rows

    def _mould_for(self, text: str) -> _Mould | None:
        if "&amp;" in text or "&#" in text or _MARK in text:
            return None
        # A rough shape is enough to choose by, as the pattern has the last word.
        quoted = text
        for sign in ("<", ">", "&lt;", "&gt;", "&quot;"):
            quoted = quoted.replace(sign, '"')
        shape = "".join(quoted.split('"')[1::2])
        self._sightings[shape] += 1
        if self._sightings[shape] == _SIGHTINGS:
            self._moulds[shape] = self._cast(text)
        return self._moulds.get(shape)

    def _cast(self, text: str) -> _Mould | None:
        pattern, marked, position = [], [], 0
        markers: dict[str, int] = {}
        for found in _VALUE.finditer(text):
            if found.lastindex:
                start, end = found.span(found.lastindex)
                marker = f"{_MARK}{len(markers)}"
                markers[marker] = len(markers)
                marked += [text[position:start], marker]
                value = _TEXT if found.lastindex == 1 else _ATTRIBUTE
                pattern += [re.escape(text[position:start]), value]
                position = end
        flattened = self._flatten("".join([*marked, text[position:]]).encode())
        cells = [cell for _, row in flattened or () for cell in row.values() if _MARK in str(cell)]
        # Each marker must fill one cell, alone. In mixed content or a comment it does not.
        if not flattened or sorted(cells) != sorted(markers):
            return None
        rows = []
        for table, row in flattened:
            columns = [column for column, cell in row.items() if cell in markers]
            rows.append((table, row, columns, [markers[row[column]] for column in columns]))
        return _Mould(re.compile("".join([*pattern, re.escape(text[position:])])), rows)
