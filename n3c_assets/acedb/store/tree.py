"""An object in memory, with its history, and ACeDB's rules for adding to it.

An entry is a tag with its values. A component's entry holds further entries: those of its hashes.
Values that begin alike share their first nodes, so `Tag a` and `Tag a b` are one entry.
"""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from n3c_assets.acedb.models import Attribute
from n3c_assets.acedb.models.schema import Value
from n3c_assets.acedb.rows import FOREIGN, OWN
from n3c_assets.acedb.store.tables import OPEN

# From a value to the next node. Under None is the entry whose values end here.
Node = dict[Value | None, Any]
_END = itemgetter(0)


@dataclass(slots=True, eq=False)
class Holder:
    """An object or a component."""

    entity: int = 0
    until: int = OPEN
    groups: dict[Attribute, "Group"] = field(default_factory=dict)

    def group(self, attribute: Attribute) -> "Group":
        group = self.groups.get(attribute)
        if group is None:
            group = self.groups[attribute] = Group()
        return group

    def entries(self) -> list["Entry"]:
        return [entry for group in self.groups.values() for entry in group.entries]

    def live_entries(self) -> list["Entry"]:
        return [entry for entry in self.entries() if entry.until == OPEN]

    @property
    def is_empty(self) -> bool:
        return not any(group.node() for group in self.groups.values())

    def live(self, attribute: Attribute, values: Sequence[Value] = ()) -> list["Entry"]:
        """The current entries whose values start with these."""
        group = self.groups.get(attribute)
        return list(_below(group.node(values))) if group else []


@dataclass(slots=True, eq=False, kw_only=True)
class Entry(Holder):
    parent: Holder
    attribute: Attribute
    values: list[Value]
    # The transaction of each value, or of the tag if there is none.
    txs: list[int]
    origin: int = OWN
    # The order in which entries are shown: in their object, and at the other end of an XREF.
    position: int = 0
    far_position: int = 0
    temp_id: bytes | None = None
    # The rows that hold it, their `until`, and whether they must be written again.
    facts: list[int] = field(default_factory=list)
    stored_until: int = OPEN
    is_changed: bool = False

    @property
    def order(self) -> tuple[bool, int]:
        return not self.origin & OWN, self.position

    @property
    def key(self) -> list[Value]:
        return self.values[: self.attribute.key_length]

    @property
    def subject(self) -> Holder:
        """The object that holds it."""
        return self.parent.subject if isinstance(self.parent, Entry) else self.parent

    def mirrored(self) -> list[tuple[Attribute, int, int]]:
        """For each value with a mirror: that tag, the object that has it, and the transaction."""
        is_at_far_end = isinstance(self.parent, Entry) and not self.origin & OWN
        if is_at_far_end or not self.attribute.has_mirror:
            return []
        mirrors = self.attribute.mirrors(self.values)
        return [(mirror, int(self.values[at]), self.txs[at]) for at, mirror in mirrors]

    def end(self, tx: int, ended: list["Entry"]) -> None:
        if tx >= self.until:
            return
        if self.until == OPEN:
            group = self.parent.groups[self.attribute]
            group.remove(self)
            self.until = tx
            group.index(self)
            ended.append(self)
        self.until = tx
        for child in self.entries():
            child.end(tx, ended)


class Group:
    """The entries of one attribute, past and present."""

    __slots__ = ("_past", "_root", "entries", "has_stored_past")

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.has_stored_past = False
        # Past entries with their ends, in order: by each start of their keys, and by whole keys.
        self._past: dict[tuple[Value | None, ...], list[tuple[int, Entry]]] = {}
        # The current entries by their values, indexed when first needed.
        self._root: Node | None = None

    def node(self, values: Sequence[Value] = ()) -> Node:
        if self._root is None:
            self._root = {}
            for entry in self.entries:
                self.index(entry)
        node = self._root
        for value in values:
            node = node.get(value, {})
        return node

    def append(self, entry: Entry) -> None:
        self.entries.append(entry)
        if self._root is not None:
            self.index(entry)

    def index(self, entry: Entry) -> None:
        if entry.until != OPEN:
            self.has_stored_past |= entry.stored_until != OPEN
            key = tuple(entry.key)
            for start in (*(key[:length] for length in range(len(key) + 1)), (*key, None)):
                insort(self._past.setdefault(start, []), (entry.until, entry), key=_END)
            return
        node = self.node()
        for value in entry.values:
            node = node.setdefault(value, {})
        node[None] = entry

    def remove(self, entry: Entry) -> None:
        nodes = [self.node()]
        for value in entry.values:
            nodes.append(nodes[-1][value])
        del nodes[-1][None]
        for depth in range(len(entry.values), 0, -1):
            if not nodes[depth]:
                del nodes[depth - 1][entry.values[depth - 1]]

    def past(self, since: int, key: Sequence[Value] = ()) -> list[Entry]:
        """The entries that ended no earlier than this, and whose keys overlap this one."""
        self.node()
        if not self._past:
            return []
        starts = (tuple(key), *((*key[:length], None) for length in range(len(key))))
        lists = (self._past.get(start, []) for start in starts)
        found = (pair for pairs in lists for pair in pairs[bisect_left(pairs, since, key=_END) :])
        return [entry for _, entry in found if since <= entry.until]


def add_by_stamp(new: Entry, ended: list[Entry]) -> Entry:
    """Add an entry from a dump, where the latest stamp wins. Gives the entry that now holds it."""
    rivals = list(_rivals(new))
    later = [theirs for _, theirs, ours in rivals if theirs > ours]
    new.until = min([new.until, new.parent.until, *later])
    when = max(new.txs)
    same = None if later else _same_live(new)
    group = new.parent.group(new.attribute)
    ties_count = group.has_stored_past or new.until != OPEN
    past = [
        entry
        for entry in group.past(when if ties_count else when + 1, new.key)
        if _overlap(entry, new)
        and entry.txs[0] <= new.until
        # Within one stamp, A then B then A leaves A; but an earlier import has had its say.
        and (when < entry.until or entry.stored_until == when or new.until != OPEN)
    ]
    if same is None and past:
        return _merge(past[0], new, ended)
    for rival, theirs, ours in rivals:
        if theirs <= ours:
            rival.end(ours, ended)
    return _merge(same, new, ended) if same else _insert(new)


def add_in_order(new: Entry, now: int, ended: list[Entry]) -> Entry:
    """Add an entry from a patch, where the last line wins."""
    same = _same_live(new)
    rivals = list(_rivals(new))
    past = (
        e
        for e in new.parent.group(new.attribute).past(max(new.txs) + 1, new.key)
        if _overlap(e, new)
    )
    is_outdated = any(theirs > ours for _, theirs, ours in rivals) or any(past)
    if is_outdated:
        # Its own stamp would put it before what it overrules.
        new.txs = [now] * len(new.txs)
    for rival in [rival for rival, _, _ in rivals if rival.until == OPEN]:
        rival.end(max(new.txs), ended)
    if same is None:
        return _insert(new)
    # Saying it again from the XREF's other end must not change how the past reads.
    new.origin = same.origin
    return _merge(same, new, ended)


def has_rival(new: Entry) -> bool:
    return any(rival.until == OPEN for rival, _, _ in _rivals(new))


def copied(entry: Entry, parent: Holder, since: int) -> Entry:
    """An entry without its hashes, to be added to another holder."""
    return Entry(
        parent=parent,
        attribute=entry.attribute,
        values=list(entry.values),
        txs=[max(tx, since) for tx in entry.txs],
        origin=entry.origin,
        position=entry.position,
        far_position=entry.far_position,
    )


def copy_below(entries: list[Entry], parent: Holder, since: int, ended: list[Entry]) -> None:
    for entry in entries:
        copy = add_in_order(copied(entry, parent, since), since, ended)
        copy_below([e for e in entry.entries() if e.until == entry.until], copy, since, ended)


def _below(node: Node) -> Iterator[Entry]:
    pending = [node]
    while pending:
        for value, following in pending.pop().items():
            if value is None:
                yield following
            else:
                pending.append(following)


def _overlap(one: Entry, other: Entry) -> bool:
    return all(a == b for a, b in zip(one.values, other.values, strict=False))


def _fork(old: Entry, new: Entry) -> int | None:
    """The position at which a UNIQUE keeps two entries of an attribute from standing together."""
    for at, (one, other) in enumerate(zip(old.values, new.values, strict=False)):
        if one != other:
            return at if _excludes(new, at, one) else None
    return None


def _excludes(new: Entry, at: int, other: Value) -> bool:
    return _is_unique(new, at) and (at > 0 or new.attribute.excludes(other, new.values[0]))


def _is_unique(new: Entry, at: int) -> bool:
    return new.attribute.slot_after(new.values[: min(at, len(new.attribute.slots))]).unique


def _rivals(new: Entry) -> Iterator[tuple[Entry, int, int]]:
    """The entries that exclude this one, each with the transactions at which the two part."""
    groups = new.parent.groups
    for attribute in new.attribute.rivals:
        if attribute in groups:
            for entry in (*new.parent.live(attribute), *groups[attribute].past(new.txs[0] + 1)):
                yield entry, entry.txs[0], new.txs[0]
    group = groups.get(new.attribute)
    if group is None or not new.attribute.has_unique_slot:
        return
    node = group.node()
    for at, value in enumerate(new.values):
        if _is_unique(new, at):
            for other, following in node.items():
                if other is not None and other != value and _excludes(new, at, other):
                    yield from ((entry, entry.txs[at], new.txs[at]) for entry in _below(following))
        node = node.get(value, {})
    for entry in group.past(min(new.txs) + 1, new.key):
        if (fork := _fork(entry, new)) is not None:
            yield entry, entry.txs[fork], new.txs[fork]


def _same_live(new: Entry) -> Entry | None:
    """The current entry that this one repeats, continues or is the beginning of."""
    node = new.parent.group(new.attribute).node()
    for value in new.values:
        if value not in node:
            shorter: Entry | None = node.get(None)
            return shorter
        node = node[value]
    exact: Entry | None = node.get(None)
    return exact or min(_below(node), key=lambda e: (e.txs, e.order), default=None)


def _insert(new: Entry) -> Entry:
    new.parent.group(new.attribute).append(new)
    return new


def _merge(old: Entry, new: Entry, ended: list[Entry]) -> Entry:
    is_longer = len(new.values) > len(old.values)
    if is_longer and (not old.values or old.until != new.until):
        # A bare tag gives way to its first value.
        if new.until == OPEN and old.until != OPEN and old.values:
            new.until = old.until
        if not old.values:
            old.end(new.txs[0], ended)
        return _insert(new)
    before = (list(old.txs), old.origin)
    if old.attribute.is_lightweight:
        if is_longer or len(new.values) == len(old.values):
            old.txs = [new.txs[0] if is_longer else min(old.txs[0], new.txs[0])] * len(new.txs)
    elif new.values or not old.values:
        old.txs[: len(new.txs)] = [*map(min, old.txs, new.txs), *new.txs[len(old.txs) :]]
    if is_longer:
        group = old.parent.group(old.attribute)
        if old.until == OPEN:
            group.remove(old)
        old.values, old.temp_id = new.values, new.temp_id
        group.index(old)
    if new.origin & OWN and not old.origin & OWN:
        old.position = new.position
    if new.origin & FOREIGN and not old.origin & FOREIGN:
        old.far_position = new.far_position
    old.origin |= new.origin
    old.is_changed |= (old.txs, old.origin) != before
    return old
