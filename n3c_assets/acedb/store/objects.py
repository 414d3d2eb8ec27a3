"""Turning stored facts into objects in memory, and changed objects into new rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from n3c_assets.acedb.models import COMMENT, Schema
from n3c_assets.acedb.models.schema import Value
from n3c_assets.acedb.rows import FOREIGN, LINK, PLAIN
from n3c_assets.acedb.store.database import Counts
from n3c_assets.acedb.store.tables import OPEN, VOID
from n3c_assets.acedb.store.tree import Entry, Holder, copy_below

# The columns that `assemble` takes, from rows in the order of their `fact`.
LOADED = (
    "fact, object, entity, attribute, slot, value, ref, tx, origin, position, far_position, until"
)


def assemble(schema: Schema, rows: Iterable[tuple[Any, ...]]) -> dict[int, Holder]:
    objects: dict[int, Holder] = defaultdict(Holder)
    components: dict[int, Entry] = {}
    placed: list[tuple[int, int, Entry]] = []
    nowhere = Holder()
    for fact, owner, entity, name, slot, value, ref, tx, origin, position, far, until in rows:
        if slot >= 0:
            # Read as of some time, a component's values stop at the first that came later.
            component = components.get(entity)
            if component and len(component.values) == slot:
                component.values.append(value if ref is None else ref)
                component.txs[slot:] = [tx]
                component.facts.append(fact)
            continue
        attribute = schema.attributes[name]
        has_value = slot == PLAIN and attribute.slots and (value is not None or ref is not None)
        entry = Entry(
            parent=nowhere,
            attribute=attribute,
            values=[value if ref is None else ref] if has_value else [],
            txs=[tx],
            origin=origin,
            position=position,
            far_position=far,
            facts=[fact],
            until=until,
            stored_until=until,
        )
        placed.append((owner, entity, entry))
        if slot == LINK:
            entry.entity = ref
            components[ref] = entry
    for owner, entity, entry in placed:
        parent = objects[owner] if entity == owner else components.get(entity)
        if parent:
            parent.entity, entry.parent = entity, parent
            parent.group(entry.attribute).append(entry)
    return dict(objects)


def descendants(holder: Holder) -> Iterator[Entry]:
    for entry in holder.entries():
        yield entry
        if entry.groups:
            yield from descendants(entry)


def tidy_after(entry: Entry, ended: list[Entry]) -> None:
    """An entry has ended. Drop the comments on it, and hand on what the XREF's other end said."""
    parent, attribute = entry.parent, entry.attribute
    if parent.until != OPEN:
        return
    for comment in parent.live(COMMENT):
        is_on_it = comment.values[1:2] == [attribute.name]
        if is_on_it and not parent.live(attribute, comment.values[2:]):
            comment.end(entry.until, ended)
    if attribute.inbound and entry.values and entry.groups:
        heirs = parent.live(attribute, entry.values[:1])
        evidence = [e for e in entry.entries() if e.origin & FOREIGN and e.until == entry.until]
        if heirs and evidence:
            heir = min(heirs, key=lambda e: (e.txs, e.order))
            copy_below(evidence, heir, entry.until, ended)


@dataclass
class Changes:
    """Rows to append, each table's as one flat list."""

    ids: Iterator[int]
    facts: list[Any] = field(default_factory=list)
    retractions: list[int] = field(default_factory=list)
    temp_ids: list[Any] = field(default_factory=list)
    rows: int = 0
    retracted: int = 0
    components: int = 0

    def counts(self, logged: int, added: int) -> Counts:
        return Counts(
            logged=logged,
            added=added,
            merged=logged - added,
            rewritten=self.rows - added,
            retracted=self.retracted,
            components=self.components,
            temp_ids=len(self.temp_ids) // 2,
        )

    def collect(self, owner: int, holder: Holder) -> None:
        """Note what differs between a holder's entries and their stored rows."""
        for entry in holder.entries():
            if entry.is_changed or not entry.facts:
                self._write(owner, entry)
            if entry.until != entry.stored_until:
                self.retract(entry.facts, entry.until)
            if entry.groups:
                self.collect(owner, entry)

    def retract(self, facts: list[int], until: int) -> None:
        self.retracted += len(facts) * (until != VOID)
        for fact in facts:
            self.retractions += (fact, until)

    def _write(self, owner: int, entry: Entry) -> None:
        self.retract(entry.facts, VOID)
        attribute, parent = entry.attribute, entry.parent.entity
        entry.facts, entry.stored_until = [], OPEN
        if not attribute.is_component:
            value = entry.values[0] if entry.values else None if attribute.slots else "true"
            self._row(owner, entry, parent, attribute.name, PLAIN, value)
            return
        if not entry.entity:
            entry.entity = next(self.ids)
            self.components += 1
            if entry.temp_id and _needs_temp_id(entry):
                self.temp_ids += (entry.temp_id, entry.entity)
        self._row(owner, entry, parent, attribute.name, LINK, entry.entity)
        for slot, value in enumerate(entry.values):
            self._row(owner, entry, entry.entity, attribute.slot(slot).attribute, slot, value)

    def _row(
        self, owner: int, entry: Entry, entity: int, name: str, slot: int, value: Value | None
    ) -> None:
        entry.facts.append(next(self.ids))
        text, ref = (None, value) if isinstance(value, int) else (value, None)
        self.facts += (entry.facts[-1], owner, entity, name, slot, text, ref)
        self.facts += (entry.txs[max(slot, 0)], entry.origin, entry.position, entry.far_position)
        self.rows += 1


def rows_of(entry: Entry) -> int:
    return 1 + len(entry.values) * entry.attribute.is_component


def _needs_temp_id(entry: Entry) -> bool:
    if entry.attribute.is_lightweight:
        return False
    txs = {*entry.txs, *(child.txs[0] for child in entry.entries())}
    return len(txs) > 1 or entry.attribute.inbound is not None
