"""What a store offers: documents by key, and numbered commits that are all or nothing.

A writer reads at some revision and commits as the next one, which only one writer can do. Every
commit is also kept in a journal, from which an interrupted one is completed and the lake follows.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from n3c_assets.biomarkers.identity import Document
from n3c_assets.biomarkers.parquet import parquet_bytes, read_rows, table_of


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


class Write(NamedTuple):
    key: str
    # JSON, or None to delete.
    document: bytes | None
    # How many documents the collection gains: 1, 0 or -1.
    added: int


Writes = Mapping[Kind, Sequence[Write]]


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

    def count(self, kind: Kind) -> int: ...

    def greatest_id(self) -> str:
        """The greatest canonical ID in either map."""


_JOURNAL = pa.schema(
    {"key": pa.string(), "document": pa.binary(), "added": pa.int8()}
    | {"collection": pa.string(), "revision": pa.int64()}
)
JOURNAL_COLUMNS = {
    "key": "VARCHAR",
    "document": "BLOB",
    "added": "TINYINT",
    "collection": "VARCHAR",
    "revision": "BIGINT",
}


def journal_entry(revision: int, writes: Writes) -> bytes:
    """A commit as Parquet, with the JOURNAL_COLUMNS."""
    parts = (writes or {Kind.CANONICAL: ()}).items()
    return parquet_bytes([table_of(rows, _JOURNAL, kind, revision) for kind, rows in parts])


def journalled_writes(entry: bytes) -> Writes:
    writes = defaultdict(list)
    for key, document, added, kind, _ in read_rows(pq.ParquetFile(pa.BufferReader(entry))):
        writes[Kind(kind)].append(Write(key, document, added))
    return writes
