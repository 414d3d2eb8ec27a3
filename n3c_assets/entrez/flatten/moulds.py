"""A short cut for the many records that differ from an earlier one only in their plain values.

A mould knows no rule of flattening. It is cast by flattening a record whose values are markers,
and noting where each marker lands.
"""

import re
import uuid
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from n3c_assets.entrez.flatten.repair import Repair, UnreadableError

Row = dict[str, Any]
Rows = list[tuple[str, Row]]
_Pick = Callable[[Sequence[Any]], tuple[Any, ...]]

# A record is cut into parts at these signs, as written and as escaped in a fragment.
_ESCAPED_SIGNS = ((b"&lt;", b"\1"), (b"&gt;", b"\2"), (b"&quot;", b"\3"))
_SIGNS = b'<>"\1\2\3'
_TO_QUOTES = bytes.maketrans(_SIGNS, b'"' * len(_SIGNS))
_NOT_SIGNS = bytes(set(range(256)) - set(_SIGNS))
_SPELLED = {"\1": "&lt;", "\2": "&gt;", "\3": "&quot;"}
_AROUND_TEXT, _AROUND_ATTRIBUTE = ("><", "\2\1"), ('""', "\3\3")
# An Item's attributes and a namespace decide names, so they belong to the shape.
_NAMING = re.compile(r"Item\s|\s+(Name|Type)\s*=|.*xmlns", re.DOTALL)
_MARK = uuid.uuid4().hex
_LARGEST_RECORD_BYTES = 50_000
_MOULDS_PER_OUTLINE = 4
# Looking for a mould and casting one spend credit, and using one earns it. When none is left,
# the records are too varied, and the next few hundred are not looked at.
_CREDIT, _EARNING, _CASTING_COST, _RECORDS_PASSED = 40, 3, 8, 300


class _Mould(NamedTuple):
    # Which of a record's parts are its shape, and what they must be.
    pick_shape: _Pick
    shape: tuple[str, ...]
    # Which are values. Those that are an element's text come first.
    pick_values: _Pick
    texts: int
    # For each row: its table, its columns, and their cells among the values and `constants`.
    rows: list[tuple[str, tuple[str, ...], _Pick]]
    constants: tuple[Any, ...]
    repairs: list[Repair]

    def fill(self, parts: list[str]) -> Rows | None:
        if self.pick_shape(parts) != self.shape:
            return None
        values = self.pick_values(parts)
        texts = values[: self.texts]
        if not (_is_plain("".join(values)) and all(texts) and _stripped(texts) == texts):
            return None
        cells = values + self.constants
        return [(table, dict(zip(names, pick(cells)))) for table, names, pick in self.rows]  # noqa: B905


class Moulds:
    def __init__(self, flatten: Callable[[bytes], tuple[Rows, list[Repair]]]) -> None:
        self._flatten = flatten
        # By outline, which is the order of a record's signs; the last used first.
        self._moulds: dict[bytes, list[_Mould]] = {}
        self._credit, self._passing = _CREDIT, 0

    def rows(self, xml: bytes) -> tuple[Rows, list[Repair]] | None:
        """The record's rows and repairs, if a mould fits it."""
        if self._credit < 0:
            self._credit, self._passing = _CREDIT, _RECORDS_PASSED
        self._passing -= 1
        if self._passing >= 0 or len(xml) > _LARGEST_RECORD_BYTES:
            return None
        found = self._fitted(xml)
        self._credit = min(self._credit + _EARNING, 10 * _CREDIT) if found else self._credit - 1
        return found

    def _fitted(self, xml: bytes) -> tuple[Rows, list[Repair]] | None:
        for spelled, sign in _ESCAPED_SIGNS:
            if sign in xml:
                return None
            xml = xml.replace(spelled, sign) if b"&" in xml else xml
        outline = xml.translate(None, _NOT_SIGNS)
        if (moulds := self._moulds.get(outline)) is None:
            self._moulds[outline] = []
            return None
        parts = xml.translate(_TO_QUOTES).decode(errors="surrogateescape").split('"')
        for mould in moulds:
            if rows := mould.fill(parts):
                if mould is not moulds[0]:
                    moulds.sort(key=lambda other: other is not mould)
                return rows, mould.repairs
        self._credit -= _CASTING_COST
        if cast := self._cast(outline.decode(), parts):
            moulds[:] = cast, *moulds[: _MOULDS_PER_OUTLINE - 1]
        return None

    def _cast(self, outline: str, parts: list[str]) -> _Mould | None:
        texts, attributes = [], []
        for at in range(1, len(outline)):
            around, before, part = outline[at - 1 : at + 1], parts[at - 1], parts[at]
            if around in _AROUND_TEXT and part and part == part.strip() and _is_plain(part):
                texts.append(at)
            elif around in _AROUND_ATTRIBUTE and before.endswith("=") and _is_plain(part):
                attributes += [] if _NAMING.match(before) else [at]
        markers = {at: f"{_MARK}{at}" for at in (*texts, *attributes)}
        signs = [*(_SPELLED.get(sign, sign) for sign in outline), ""]
        marked = "".join(markers.get(at, part) + signs[at] for at, part in enumerate(parts))
        try:
            rows, repairs = self._flatten(marked.encode(errors="surrogateescape"))
        except UnreadableError:
            return None
        cells = [cell for _, row in rows for cell in row.values()]
        # Each marker must fill one cell, alone. In mixed content or a comment it does not.
        if sorted(cell for cell in cells if _MARK in str(cell)) != sorted(markers.values()):
            return None
        places = {cell: n for n, cell in enumerate(dict.fromkeys([*markers.values(), *cells]))}
        pick_shape = _picker([at for at in range(len(parts)) if at not in markers])
        return _Mould(
            pick_shape=pick_shape,
            shape=pick_shape(parts),
            pick_values=_picker(list(markers)),
            texts=len(texts),
            rows=[(t, tuple(row), _picker([places[c] for c in row.values()])) for t, row in rows],
            constants=tuple(places)[len(markers) :],
            repairs=repairs,
        )


def _is_plain(text: str) -> bool:
    """Whether an XML parser passes it on unchanged, however often it was escaped."""
    return "&" not in text and text.isprintable()


def _stripped(texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(str.strip, texts))


def _picker(places: list[int]) -> _Pick:
    if len(places) > 1:
        return itemgetter(*places)
    return lambda items: tuple(items[place] for place in places)
