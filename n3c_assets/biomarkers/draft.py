"""The store as one commit will leave it: reads in bulk, changes in memory, one write."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

import orjson

from n3c_assets.biomarkers.identity import Document, as_json, canonical_of, number_of, successor
from n3c_assets.biomarkers.records import Candidate, with_fields
from n3c_assets.biomarkers.stores.base import Changes, Kind, Store, Writes
from n3c_assets.core.errors import InputError, N3cError

# One document holds them all, and MongoDB limits its size.
MOST_SECOND_LEVEL_IDS = 50_000

ResultT = TypeVar("ResultT")


class Draft:
    def __init__(self, store: Store) -> None:
        self._store = store
        # None marks a key that is absent; bytes are JSON that nobody has needed to parse.
        self._documents: dict[Kind, dict[str, Document | bytes | None]] = {k: {} for k in Kind}
        self._stored: dict[Kind, set[str]] = {kind: set() for kind in Kind}
        self._changed: dict[Kind, dict[str, None]] = defaultdict(dict)
        self._entries: dict[str, dict[str, str]] = {}
        self._counted: set[str] = set()
        self._greatest_id = ""

    def load(self, kind: Kind, keys: Iterable[str]) -> None:
        """Read many documents at once, ahead of `get`."""
        known = self._documents[kind]
        if wanted := {key: None for key in keys if key not in known}:
            found = self._store.find(kind, wanted)
            known.update(wanted)
            known.update(found)
            self._stored[kind].update(found)

    def get(self, kind: Kind, key: str) -> Document | None:
        known = self._documents[kind]
        if key not in known:
            self.load(kind, [key])
        document = known[key]
        if isinstance(document, bytes):
            document = known[key] = orjson.loads(document)
        return document

    def has(self, kind: Kind, key: str) -> bool:
        if key not in self._documents[kind]:
            self.load(kind, [key])
        return self._documents[kind][key] is not None

    def put(self, kind: Kind, key: str, document: Document | bytes) -> None:
        """Add a document, or replace one that has been read."""
        self._documents[kind][key] = document
        self._changed[kind][key] = None

    def delete(self, kind: Kind, key: str) -> None:
        if self.has(kind, key):
            self._documents[kind][key] = None
            self._changed[kind][key] = None

    def writes(self) -> Writes:
        writes = {}
        for kind, keys in self._changed.items():
            documents, stored = self._documents[kind], self._stored[kind]
            added, replaced, deleted = writes[kind] = Changes({}, {}, [])
            for key in keys:
                if (document := documents[key]) is not None:
                    text = document if isinstance(document, bytes) else as_json(document)
                    (replaced if key in stored else added)[key] = text
                elif key in stored:
                    deleted.append(key)
        return writes

    def new_canonical_id(self) -> str:
        self._greatest_id = successor(self._greatest_id or self._store.greatest_id())
        return self._greatest_id

    def add_biomarker(self, candidate: Candidate) -> str:
        """Give a record whose hash is new both of its IDs, and make it their base."""
        canonical_id = self.new_canonical_id()
        given = f"{canonical_id}-1"
        mapped = {
            "hash_value": candidate.hash_value,
            "biomarker_canonical_id": canonical_id,
            "core_values_str": candidate.core_values_str,
        }
        self.put(Kind.CANONICAL, candidate.hash_value, as_json(mapped))
        second = _second_level_map(canonical_id, [{candidate.key: given}])
        self.put(Kind.SECOND, canonical_id, as_json(second))
        self.put_base(given, candidate.content)
        return given

    def entries(self, canonical_id: str) -> dict[str, str]:
        """The second-level IDs under a canonical ID, by key, oldest first."""
        if (entries := self._entries.get(canonical_id)) is None:
            entries = self._entries[canonical_id] = {}
            if document := self.get(Kind.SECOND, canonical_id):
                for entry in document["values"]["existing_entries"]:
                    for key, given in entry.items():
                        entries.setdefault(key, given)
        return entries

    def new_second_level_id(self, canonical_id: str, key: str) -> str:
        entries = self.entries(canonical_id)
        if len(entries) >= MOST_SECOND_LEVEL_IDS:
            raise InputError(
                f"{canonical_id} has reached the limit of {MOST_SECOND_LEVEL_IDS:,} conditions.",
                "Check that the file's condition IDs are right.",
            )
        document = self.get(Kind.SECOND, canonical_id) or _second_level_map(canonical_id, [])
        values = document["values"]
        if entries and canonical_id not in self._counted:
            # BiomarkerKB's concurrent writers can leave the counter behind the entries.
            values["curr_index"] = max(values["curr_index"], *map(number_of, entries.values()))
        self._counted.add(canonical_id)
        values["curr_index"] = int(values["curr_index"]) + 1
        given = entries[key] = f"{canonical_id}-{values['curr_index']}"
        values["existing_entries"].append({key: given})
        self.put(Kind.SECOND, canonical_id, document)
        # Nothing can be stored under a new ID, so there is no need to look.
        self._documents[Kind.RECORD].setdefault(given, None)
        self._documents[Kind.RESERVATION].setdefault(given, None)
        return given

    def retire(self, biomarker_ids: set[str]) -> None:
        """Drop IDs from the map. The counters stay, so they are never given again."""
        for canonical_id in sorted(set(map(canonical_of, biomarker_ids))):
            if document := self.get(Kind.SECOND, canonical_id):
                entries = document["values"]["existing_entries"]
                entries[:] = [each for each in entries if biomarker_ids.isdisjoint(each.values())]
                self.put(Kind.SECOND, canonical_id, document)
                self._entries.pop(canonical_id, None)

    def put_base(self, biomarker_id: str, content: bytes) -> None:
        self.put(Kind.RECORD, biomarker_id, with_fields(id_fields(biomarker_id), content))


def _second_level_map(canonical_id: str, entries: list[dict[str, str]]) -> Document:
    values = {"curr_index": len(entries), "existing_entries": entries}
    return {"biomarker_canonical_id": canonical_id, "values": values}


def id_fields(biomarker_id: str) -> Document:
    return {"biomarker_canonical_id": canonical_of(biomarker_id), "biomarker_id": biomarker_id}


def transact(store: Store, work: Callable[[Draft], ResultT]) -> ResultT:
    """Run `work` and commit its changes. It runs again if another writer got in between."""
    while True:
        revision = store.revision()
        draft = Draft(store)
        try:
            result = work(draft)
        except N3cError:
            if store.revision() == revision:
                raise
            continue
        writes = draft.writes()
        if store.commit(revision + 1, writes) if writes else store.revision() == revision:
            return result
