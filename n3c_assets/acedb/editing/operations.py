"""What ACeDB does on an addition, `-D`, `-R` and `-A`, at both ends of each XREF."""

from dataclasses import replace
from typing import NamedTuple

from n3c_assets.acedb.editing.workspace import NameRow, Workspace
from n3c_assets.acedb.models import COMMENT, Attribute
from n3c_assets.acedb.models.schema import Value
from n3c_assets.acedb.reading.lines import Name
from n3c_assets.acedb.reading.syntax import LineError
from n3c_assets.acedb.rows import FOREIGN, OWN
from n3c_assets.acedb.store.objects import rows_of, tidy_after
from n3c_assets.acedb.store.tables import ALIAS, LATER, OPEN
from n3c_assets.acedb.store.tree import Entry, Holder, add_in_order, copied, has_rival


class Resolved(NamedTuple):
    """A step of a line, with entities for names and transactions for stamps."""

    attribute: Attribute
    values: list[Value]
    txs: list[int]
    temp_id: bytes | None = None


class Operations:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # The transaction of the lines that have no stamp.
        self.now = OPEN
        self._ended: list[Entry] = []
        # The facts that lines stated, and those of them that were new.
        self.logged = self.added = 0

    def add(self, entity: int, steps: list[Resolved], comment: Resolved | None = None) -> None:
        entity, steps, origin = _at_owner(entity, steps)
        holder = parent = self._workspace.holder(entity)
        for step in steps:
            parent, holder = holder, self._add_step(holder, step, origin)
        if comment:
            on = [steps[-1].attribute.name, *steps[-1].values] if steps else []
            values = [*comment.values, *on]
            self._add_step(parent, Resolved(COMMENT, values, comment.txs * len(values)), origin)
        self.settle()

    def delete(self, entity: int, steps: list[Resolved], comment: str | None = None) -> None:
        """Remove the last node named, all to its right, and what led only to it."""
        path, (attribute, values, _, _) = steps[:-1], steps[-1]
        if not path and not values and comment is None:
            found = [e for lower in attribute.below for e in self._seen_from(entity, lower)]
        else:
            entity, steps, _ = _at_owner(entity, steps)
            attribute, values, _, _ = steps[-1]
            holders = self._follow(entity, steps[:-1])
            found = [e for holder in holders for e in _named_by(holder, attribute, values)]
            if comment is not None:
                wanted = [comment, attribute.name, *values]
                found = [c for holder in holders for c in holder.live(COMMENT, wanted)]
        for entry in found:
            self.end(entry)
        for parent in (entry.parent for entry in found if comment is None):
            while isinstance(parent, Entry) and parent.is_empty:
                self.end(parent)
                parent = parent.parent
        self.settle()

    def replace_value(self, entity: int, steps: list[Resolved], depth: int, at: int) -> None:
        """Put a line's value in place of the one at its position, keeping all to the right."""
        attribute, values, _, _ = steps[depth]
        is_inbound = attribute.owner is not None and not depth
        if is_inbound:
            found = self._seen_from(entity, attribute)
            old: set[Value] = {entry.parent.entity for entry in found}
        else:
            holders = self._follow(*_at_owner(entity, steps[:depth])[:2])
            found = [e for h in holders for e in h.live(attribute, values[:at]) if e.values[at:]]
            old = {entry.values[at] for entry in found}
        if len(old) > 1:
            raise LineError(f"-R could replace any of {len(old)} values; remove one with -D")
        for entry in found if values[at] not in old else ():
            if is_inbound:
                self._move(entry, self._workspace.holder(int(values[0])), entry.values)
            else:
                changed = [*entry.values[:at], values[at], *entry.values[at + 1 :]]
                self._move(entry, entry.parent, changed)
        self.settle()

    def delete_object(self, row: NameRow) -> None:
        workspace = self._workspace
        for entry in workspace.holder(row.entity).live_entries():
            self.end(entry)
        for entry in workspace.mentions(row.entity):
            at = entry.values.index(row.entity)
            if entry.until == OPEN:
                self.end(entry)
                is_alone = at and not entry.parent.live(entry.attribute, entry.values[:at])
                if is_alone and entry.attribute is not COMMENT:
                    kept = copied(entry, entry.parent, self.now)
                    kept.values, kept.txs = kept.values[:at], kept.txs[:at]
                    self._put(kept)
        for name in workspace.names[row.entity]:
            if name.until == OPEN:
                workspace.end_name(name, self.now)
        self.settle()

    def rename(self, row: NameRow, name: Name, *, keeps_alias: bool) -> None:
        """Give an object a new name or, if another has it, fuse it into that one."""
        workspace, now = self._workspace, self.now
        other = workspace.find(name)
        if other is row and row.name == name[1]:
            return
        names = [n for n in workspace.names[row.entity] if n.until == OPEN]
        for old in names:
            workspace.end_name(old, now)
        if other is None or other is row:
            other = workspace.give_name(NameRow(row.entity, *name, LATER, now, row.origin))
            # A bin is made from its sequence's name.
            for entry in workspace.holder(row.entity).live_entries():
                entry.is_changed |= bool(entry.attribute.locates)
        else:
            self._fuse(row.entity, other.entity)
            other.is_changed |= row.origin == OWN != other.origin
            other.origin = min(other.origin, row.origin)
        for old in names:
            is_free = workspace.find((old.model, old.name)) is None
            if is_free and (keeps_alias or old.kind == ALIAS):
                workspace.give_name(NameRow(other.entity, old.model, old.name, ALIAS, now, OWN))
        self.settle()

    def end(self, entry: Entry, tx: int | None = None) -> None:
        if entry.until == OPEN:
            entry.end(self.now if tx is None else tx, self._ended)

    def settle(self) -> None:
        """Follow up on the entries that have ended."""
        while self._ended:
            ended, self._ended = self._ended, []
            for entry in ended:
                tidy_after(entry, self._ended)
            links = [(entry, *end[:2]) for entry in ended for end in entry.mirrored()]
            self._workspace.load(target for _, _, target in links)
            for link, mirror, target in links:
                subject = link.subject.entity
                if not self._workspace.is_mirrored(mirror, target, subject):
                    for opposite in self._workspace.holder(target).live(mirror, [subject]):
                        self.end(opposite, link.until)

    def _add_step(self, holder: Holder, step: Resolved, origin: int) -> Entry:
        position = next(self._workspace.ids)
        entry = Entry(
            parent=holder,
            attribute=step.attribute,
            values=step.values,
            txs=list(step.txs),
            origin=origin,
            position=position,
            far_position=position,
            temp_id=step.temp_id,
        )
        if isinstance(holder, Entry) and holder.attribute.is_lightweight:
            entry.parent = self._restated(holder, entry)
            entry.txs = [entry.parent.txs[0]] * len(entry.txs)
        kept = self._put(entry)
        self.logged += rows_of(entry)
        self.added += rows_of(entry) * (kept is entry)
        return kept

    def _restated(self, locatable: Entry, addition: Entry) -> Entry:
        """All facts of a lightweight locatable share a stamp, so an addition renews them all."""
        is_known = locatable.live(addition.attribute, addition.values)
        if is_known or addition.txs[0] <= locatable.txs[0]:
            return locatable
        return self._move(locatable, locatable.parent, locatable.values)

    def _put(self, new: Entry) -> Entry:
        kept = add_in_order(new, self.now, self._ended)
        self._workspace.note(kept)
        for mirror, far, since in new.mirrored():
            self._reflect(new, mirror, self._workspace.holder(far), since)
        if isinstance(new.parent, Entry):
            return kept
        attribute, entity, tx = new.attribute, new.parent.entity, new.txs[0]
        losers = [e for r in attribute.rivals if r.owner for e in self._seen_from(entity, r)]
        target = new.values[0] if new.values else None
        if attribute.inbound and isinstance(target, int):
            links = (
                e for end in attribute.displaced_at_target for e in self._seen_from(target, end)
            )
            losers += [e for e in links if (e.parent, e.attribute) != (new.parent, attribute)]
        for loser in losers:
            self.end(loser, tx if tx >= loser.txs[0] else self.now)
        return kept

    def _reflect(self, new: Entry, mirror: Attribute, other: Holder, tx: int) -> None:
        subject = new.subject.entity
        leads_back = mirror.slots[0].target is self._workspace.name_of(subject).model
        if leads_back and not other.live(mirror, [subject]):
            opposite = replace(copied(new, other, tx), attribute=mirror)
            opposite.values, opposite.txs, opposite.origin = [subject], [tx], FOREIGN
            self._workspace.note(add_in_order(opposite, self.now, self._ended))

    def _move(self, entry: Entry, parent: Holder, values: list[Value]) -> Entry:
        """End an entry, and state it again with its hashes, elsewhere or with other values."""
        below = _snapshot(entry)
        copy = copied(entry, parent, self.now)
        copy.values = list(values)
        if parent is not entry.parent:
            copy.position = next(self._workspace.ids)
        self.end(entry)
        kept = self._put(copy)
        self._restore(below, kept)
        return kept

    def _restore(self, snapshot: "Snapshot", parent: Holder) -> None:
        for entry, below in snapshot:
            self._restore(below, self._put(copied(entry, parent, self.now)))

    def _fuse(self, loser: int, winner: int) -> None:
        """Move one object's data into another, which keeps its own wherever a UNIQUE says so."""
        workspace = self._workspace
        while mentions := workspace.mentions(loser):
            for entry in mentions:
                values = [winner if value == loser else value for value in entry.values]
                if entry.until == OPEN and self._is_taken(entry, winner):
                    self.end(entry)
                elif entry.until == OPEN:
                    self._move(entry, entry.parent, values)
        target = workspace.holder(winner)
        for entry in sorted(workspace.holder(loser).live_entries(), key=lambda e: e.order):
            if entry.until == OPEN and has_rival(copied(entry, target, self.now)):
                self.end(entry)
            elif entry.until == OPEN:
                self._move(entry, target, entry.values)

    def _is_taken(self, link: Entry, winner: int) -> bool:
        inbound = link.attribute.inbound
        if not inbound or not inbound.is_single or isinstance(link.parent, Entry):
            return False
        return any(other.parent is not link.parent for other in self._seen_from(winner, inbound))

    def _seen_from(self, entity: int, attribute: Attribute) -> list[Entry]:
        """The entries that an object shows under a tag, wherever they are stored."""
        own = self._workspace.holder(entity).live(attribute)
        return own + (self._workspace.mentions(entity, attribute.owner) if attribute.owner else [])

    def _follow(self, entity: int, steps: list[Resolved]) -> list[Holder]:
        holders = [self._workspace.holder(entity)]
        for attribute, values, _, _ in steps:
            holders = [entry for holder in holders for entry in holder.live(attribute, values)]
        return holders


Snapshot = list[tuple[Entry, "Snapshot"]]


def _snapshot(holder: Holder) -> Snapshot:
    return [(entry, _snapshot(entry)) for entry in holder.live_entries()]


def _at_owner(entity: int, steps: list[Resolved]) -> tuple[int, list[Resolved], int]:
    """A line as the owner of its XREF would write it: the object, the steps and their origin."""
    owner = steps[0].attribute.owner if steps and steps[0].values else None
    if owner is None:
        return entity, steps, OWN
    first = steps[0]._replace(attribute=owner, values=[entity])
    return int(steps[0].values[0]), [first, *steps[1:]], FOREIGN


def _named_by(holder: Holder, attribute: Attribute, values: list[Value]) -> list[Entry]:
    if not values:
        return [entry for lower in attribute.below for entry in holder.live(lower)]
    found = holder.live(attribute, values)
    if attribute.choices and len(values) == 1:
        nested = (choice for choice in attribute.choices if choice.startswith(f"{values[0]}:"))
        found += [entry for choice in nested for entry in holder.live(attribute, [choice])]
    return found
