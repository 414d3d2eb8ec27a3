"""Objects as the lines of an ACeDB dump, with both ends of each XREF."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from n3c_assets.acedb.models import COMMENT, Attribute, Schema
from n3c_assets.acedb.models.schema import Value
from n3c_assets.acedb.reading.syntax import quote
from n3c_assets.acedb.rows import FOREIGN, OWN
from n3c_assets.acedb.store.tree import Entry, Holder

_SEQUENCE_WIDTH = 50
# Links that only the other end stated come after those written at this end.
_LATE = 1 << 60


class Rendered(NamedTuple):
    # The object in whose paragraph the line stands, and its place there.
    entity: int
    tag: int
    position: int
    text: str


class Renderer:
    """`stamps` gives what follows a token for each transaction; an empty one leaves them out."""

    def __init__(self, schema: Schema, name_of: Callable[[int], str], stamps: Mapping[int, str]):
        self._attributes = schema.attributes
        self._places = {a: n for model in schema.classes for n, a in enumerate(model.attributes)}
        self._name_of = name_of
        self._stamps = stamps

    def lines(self, holder: Holder) -> Iterator[Rendered]:
        shown = _shown(holder)
        for entry in shown:
            attribute = entry.attribute
            late, position = entry.order
            position += late * _LATE
            if attribute is COMMENT:
                place = len(self._places)
                yield Rendered(holder.entity, place, position, self._comment(entry))
                continue
            place = self._places[attribute]
            if attribute.model.is_block:
                yield Rendered(holder.entity, place, position, _block(entry))
                continue
            for text in self._walk(entry, self._words(attribute, entry.values, entry.txs), OWN):
                yield Rendered(holder.entity, place, position, text)
        # Entries that share their first value share one line at the other end.
        links: dict[tuple[Attribute, Value], list[Entry]] = defaultdict(list)
        for entry in shown:
            if entry.attribute.inbound and entry.values:
                links[entry.attribute.inbound, entry.values[0]].append(entry)
        for (inbound, target), entries in links.items():
            start = self._words(inbound, [holder.entity], min(entry.txs for entry in entries))
            place = min(entry.far_position + (entry.origin == OWN) * _LATE for entry in entries)
            for entry in [e for e in entries if _below(e, FOREIGN)] or entries[:1]:
                for text in self._walk(entry, start, FOREIGN):
                    yield Rendered(int(target), self._places[inbound], place, text)

    def _walk(self, entry: Entry, start: str, origin: int) -> Iterator[str]:
        below = _below(entry, origin) if entry.groups else []
        if not below:
            yield start
        for child in below:
            if child.attribute is COMMENT:
                yield f"{start} {self._comment(child)}"
            else:
                words = self._words(child.attribute, child.values, child.txs)
                yield from self._walk(child, f"{start} {words}", origin)

    def _words(self, attribute: Attribute, values: list[Value], txs: list[int]) -> str:
        # Tags have no stamps of their own, so they take that of their first value.
        stamps = self._stamps
        stamp = stamps.get(txs[0], "")
        words = [tag + stamp for tag in attribute.tags]
        for at, value in enumerate(values):
            stamp = stamps.get(txs[at], "")
            if isinstance(value, int):
                words.append(quote(self._name_of(value)) + stamp)
            elif attribute.choices and not at:
                words += [tag + stamp for tag in attribute.choices[value].choice_tags]
            else:
                slot = (
                    attribute.slot_after(values[:at]) if attribute.choices else attribute.slot(at)
                )
                words.append((quote(value) if slot.kind == "text" else value) + stamp)
        return " ".join(words)

    def _comment(self, comment: Entry) -> str:
        text, *on = comment.values
        words = f"-C {quote(str(text))}{self._stamps.get(comment.txs[0], '')}"
        if not on:
            return words
        attribute = self._attributes[str(on[0])]
        subjects = comment.parent.live(attribute, on[1:]) or [comment]
        txs = min(subject.txs for subject in subjects)
        return f"{self._words(attribute, on[1:], txs)} {words}"


def _shown(holder: Holder) -> list[Entry]:
    return sorted(holder.live_entries(), key=lambda entry: entry.order)


def _below(entry: Entry, origin: int) -> list[Entry]:
    """The entries of a component's hashes that were written at one end of its XREF."""
    return [child for child in _shown(entry) if child.origin & origin]


def _block(entry: Entry) -> str:
    text = str(entry.values[0])
    if entry.attribute.model.name != "LongText":
        starts = range(0, len(text), _SEQUENCE_WIDTH)
        return "\n".join(text[start : start + _SEQUENCE_WIDTH] for start in starts)
    return text
