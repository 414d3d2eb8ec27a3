"""The part of the database that an edit touches, held in memory."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any

from n3c_assets.acedb.models import Attribute, Model
from n3c_assets.acedb.reading.keys import object_key
from n3c_assets.acedb.reading.lines import Name
from n3c_assets.acedb.rows import FOREIGN
from n3c_assets.acedb.store.database import Database
from n3c_assets.acedb.store.objects import LOADED, Changes, assemble, descendants
from n3c_assets.acedb.store.tables import ALIAS, FIRST, LATER, OPEN, VOID, with_ends
from n3c_assets.acedb.store.tree import Entry, Holder
from n3c_assets.core.sql import literals

# Up to this many numbers are written into a query, where they let DuckDB skip most of a file.
_MOST_LISTED = 200


@dataclass(eq=False)
class NameRow:
    entity: int
    model: Model
    name: str
    kind: str
    tx: int
    origin: int
    fact: int = 0
    until: int = OPEN
    is_changed: bool = False


class Workspace:
    """Loads what is asked for. Asking for many things at once takes one query."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.ids = count(database.state.next_id)
        self.objects: dict[int, Holder] = {}
        self.names: dict[int, list[NameRow]] = defaultdict(list)
        self._by_key: dict[bytes, NameRow | None] = {}
        # When each name that is no longer in use was given up.
        self._freed: dict[bytes, int] = {}
        # The entries in memory that refer to each object, and the searches made for more.
        self._mentions: dict[int, dict[Entry, None]] = defaultdict(dict)
        self._searched: set[tuple[int, Attribute | None]] = set()
        # By a mirror, the object that has it and the object that it names: the entries behind it.
        self._mirrored: dict[tuple[Attribute, int, int], list[Entry]] = defaultdict(list)
        self._created: set[int] = set()

    def look_up(self, names: Iterable[Name]) -> None:
        keys = {object_key(*name) for name in names} - self._by_key.keys()
        if not keys:
            return
        self._by_key |= dict.fromkeys(keys)
        with self.database.holding({"key": "BLOB"}, list(keys)) as wanted:
            found = self.database.rows(f"SELECT entity FROM _names SEMI JOIN {wanted} USING (key)")
        self.load_names(entity for (entity,) in found)

    def load_names(self, entities: Iterable[int]) -> None:
        missing = set(entities) - self.names.keys()
        columns = "key, entity, class, name, kind, tx, origin, fact, until"
        for key, entity, class_name, *rest in self._rows(columns, "_names", "entity", missing):
            row = NameRow(entity, self.database.schema.models[class_name.lower()], *rest)
            if row.until == OPEN:
                self.names[entity].append(row)
                self._by_key[key] = row
            else:
                self._freed[key] = max(row.until, self._freed.get(key, VOID))

    def stored(self, entities: set[int]) -> dict[int, Holder]:
        rows = self._rows(LOADED, "_facts", "object", entities - self._created)
        return assemble(self.database.schema, rows)

    def load(self, entities: Iterable[int]) -> None:
        missing = {entity for entity in entities if entity not in self.objects}
        if not missing:
            return
        loaded = self.stored(missing)
        for entity in sorted(missing):
            self.objects[entity] = loaded.get(entity) or Holder(entity)
            for entry in descendants(self.objects[entity]):
                self.note(entry)

    def load_referrers(self, searches: Iterable[tuple[int, Attribute | None]]) -> None:
        """Load the objects that refer to each target, by one attribute or by any."""
        missing = {s for s in searches if s[0] not in self._created} - self._searched
        self._searched |= missing
        anyhow = {target for target, attribute in missing if attribute is None}
        owners = self._rows("object", "_facts", "ref", anyhow)
        names = {a.link_name for _, a in missing if a}
        table = f"(FROM _facts WHERE attribute IN ({literals(names)}))"
        owners += self._rows("object", table, "ref", {target for target, a in missing if a})
        self.load(owner for (owner,) in owners)

    def load_linked(self, entities: Iterable[int]) -> None:
        """Load the far ends of these objects' links, which a fusion or a deletion will look at."""
        below = (entry for entity in entities for entry in descendants(self.holder(entity)))
        entries = [entry for entry in below if entry.until == OPEN]
        links = [(e.attribute, e.values[0]) for e in entries if e.values]
        ends = [(attribute, target) for attribute, target in links if isinstance(target, int)]
        self.load(target for a, target in ends if a.displaced_at_target)
        self.load(target for entry in entries for _, target, _ in entry.mirrored())
        self.load_referrers(
            (t, end.owner) for a, t in ends for end in a.displaced_at_target if end.owner
        )

    def find(self, name: Name) -> NameRow | None:
        """The current name of the object that has this name or alias."""
        key = object_key(*name)
        if key not in self._by_key:
            self.look_up([name])
        row = self._by_key[key]
        return self.name_of(row.entity) if row and row.kind == ALIAS else row

    def assume_new(self, name: Name) -> None:
        self._by_key.setdefault(object_key(*name), None)

    def name_of(self, entity: int) -> NameRow:
        if entity not in self.names:
            self.load_names([entity])
        rows = [row for row in self.names[entity] if row.kind != ALIAS]
        return max(rows, key=lambda row: row.until)

    def create(self, name: Name, tx: int) -> NameRow:
        entity = next(self.ids)
        self._created.add(entity)
        freed = self._freed.get(object_key(*name))
        kind, tx = (FIRST, tx) if freed is None else (LATER, max(tx, freed))
        return self.give_name(NameRow(entity, *name, kind, tx, FOREIGN))

    def give_name(self, row: NameRow) -> NameRow:
        self.names[row.entity].append(row)
        self._by_key[object_key(row.model, row.name)] = row
        return row

    def end_name(self, row: NameRow, tx: int) -> None:
        key = object_key(row.model, row.name)
        row.until = self._freed[key] = tx
        self._by_key[key] = None

    def holder(self, entity: int) -> Holder:
        if entity not in self.objects:
            self.load([entity])
        return self.objects[entity]

    def note(self, entry: Entry) -> None:
        for value in entry.values:
            if isinstance(value, int):
                self._mentions[value][entry] = None
        for mirror, target, _ in entry.mirrored():
            self._mirrored[mirror, target, entry.subject.entity].append(entry)

    def is_mirrored(self, mirror: Attribute, target: int, subject: int) -> bool:
        """Whether a current entry of the subject, which is loaded, fills this end of an XREF."""
        return any(entry.until == OPEN for entry in self._mirrored[mirror, target, subject])

    def mentions(self, target: int, attribute: Attribute | None = None) -> list[Entry]:
        """The current entries that refer to an object; or its links by one attribute."""
        if self._searched.isdisjoint({(target, attribute), (target, None)}):
            self.load_referrers([(target, attribute)])
        live = [entry for entry in self._mentions[target] if entry.until == OPEN]
        self._mentions[target] = dict.fromkeys(live)
        if attribute is None:
            return live
        top = (e for e in live if e.attribute is attribute and not isinstance(e.parent, Entry))
        return [entry for entry in top if entry.values[0] == target]

    def save(self, logged: int = 0, added: int = 0) -> None:
        database, changes = self.database, Changes(self.ids)
        for entity, holder in self.objects.items():
            changes.collect(entity, holder)
        names: list[Any] = []
        for row in (row for rows in self.names.values() for row in rows):
            if row.is_changed or not row.fact:
                changes.retract([row.fact] if row.fact else [], VOID)
                row.fact = next(self.ids)
                names += (row.fact, row.entity, object_key(row.model, row.name), row.model.name)
                names += (row.name, row.kind, row.tx, row.origin)
            if row.until != OPEN:
                changes.retract([row.fact], row.until)
        database.append_rows("_names", names)
        database.append_rows("_facts", changes.facts)
        database.append_rows("_retractions", changes.retractions)
        database.append_rows("_temp_components", changes.temp_ids)
        database.update(next_id=next(self.ids))
        if database.touched is not None:
            database.touched |= {*self.objects, *self.names, *self._mentions}
        database.counts += changes.counts(logged, added)

    def _rows(self, columns: str, table: str, column: str, ids: set[int]) -> list[tuple[Any, ...]]:
        def select(among: str) -> list[tuple[Any, ...]]:
            rows = with_ends(f"(FROM {table} WHERE {column} IN ({among}))")
            return self.database.rows(f"SELECT {columns} FROM {rows} ORDER BY fact")

        if len(ids) <= _MOST_LISTED:
            return select(", ".join(map(str, ids))) if ids else []
        with self.database.holding({"id": "BIGINT"}, list(ids)) as wanted:
            return select(f"FROM {wanted}")
