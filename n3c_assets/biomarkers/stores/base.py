"""What a store offers: documents by key, and numbered commits that are all or nothing.

A writer reads at some revision and commits as the next one, which only one writer can do. Every
commit is also kept in a journal, from which an interrupted one is completed and the lake follows.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple, Protocol

import pyarrow as pa

from n3c_assets.biomarkers.identity import Document
from n3c_assets.biomarkers.parquet import parquet_bytes, read_rows


class Kind(StrEnum):
    """The collections. The first four are BiomarkerKB's."""

    CANONICAL = "canonical_id_map_collection"
    SECOND = "second_id_map_collection"
    RECORD = "biomarker_collection"
    UNREVIEWED = "unreviewed_collection"
    COLLISION = "n3c_collision_collection"
    SPELLING = "n3c_spelling_collection"
    RESERVATION = "n3c_reservation_collection"
    RECEIPT = "n3c_receipt_collection"

    @property
    def key_field(self) -> str:
        return _KEY_FIELDS.get(self, "_id")


_KEY_FIELDS = {
    Kind.CANONICAL: "hash_value",
    Kind.SECOND: "biomarker_canonical_id",
    Kind.RECORD: "biomarker_id",
}


class Changes(NamedTuple):
    """What a commit does to one collection. Documents are JSON, by key."""

    added: dict[str, bytes]
    replaced: dict[str, bytes]
    deleted: list[str]


Writes = Mapping[Kind, Changes]


class Store(Protocol):
    def revision(self) -> int:
        """The number of the last commit, once all of it can be read."""

    def token(self, revision: int) -> str | None:
        """A value that tells this store's commit from any other store's of that number."""

    def commit(self, revision: int, writes: Writes) -> bool:
        """Write as this revision, unless another writer already has."""

    def journal(self, revision: int) -> bytes:
        """What `journal_entry` made of a commit."""

    def find(self, kind: Kind, keys: Collection[str]) -> dict[str, Document]: ...

    def scan(self, kind: Kind) -> Iterator[Document]: ...

    def has_count(self, kind: Kind, count: int) -> bool:
        """Whether the collection holds this many documents."""

    def greatest_id(self) -> str:
        """The greatest canonical ID in either map."""


# `added` is how many documents the collection gains: 1, 0 or -1.
JOURNAL_COLUMNS = {
    "key": "VARCHAR",
    "document": "BLOB",
    "added": "TINYINT",
    "collection": "VARCHAR",
    "revision": "BIGINT",
}


def journal_entry(revision: int, writes: Writes) -> bytes:
    """A commit as Parquet, with the JOURNAL_COLUMNS."""
    tables = []
    nothing = {Kind.CANONICAL: Changes({}, {}, [])}
    for kind, (added, replaced, deleted) in (writes or nothing).items():
        keys = [*added, *replaced, *deleted]
        columns = [
            pa.array(keys, pa.string()),
            pa.array([*added.values(), *replaced.values()] + [None] * len(deleted), pa.binary()),
            pa.array([1] * len(added) + [0] * len(replaced) + [-1] * len(deleted), pa.int8()),
            pa.repeat(kind.value, len(keys)),
            pa.repeat(revision, len(keys)),
        ]
        tables.append(pa.table(columns, list(JOURNAL_COLUMNS)))
    return parquet_bytes(tables)


def journalled_writes(entry: bytes) -> Writes:
    writes: dict[Kind, Changes] = defaultdict(lambda: Changes({}, {}, []))
    columns = ["collection", "key", "document", "added"]
    for kind, key, document, added in read_rows(pa.BufferReader(entry), columns):
        changes = writes[Kind(kind)]
        if document is None:
            changes.deleted.append(key)
        else:
            (changes.added if added else changes.replaced)[key] = document
    return writes
