"""Reading and writing one of the store's collections on MongoDB.

Every write does no harm when it is repeated, or when it arrives after those of later commits.
"""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import orjson
from bson import ObjectId, encode
from bson.raw_bson import RawBSONDocument
from pymongo import errors
from pymongo.database import Database

from n3c_assets.biomarkers.batching import batched
from n3c_assets.biomarkers.identity import CANONICAL_ID, Document
from n3c_assets.biomarkers.stores.base import Changes, Kind
from n3c_assets.core.errors import InputError

_DUPLICATE_KEY = 11000
_KEYS_PER_QUERY = 20_000
_INSERTS_PER_REQUEST = 10_000
_REPLACEMENTS_PER_REQUEST = 200
# With the document that takes it past this, a request is within the server's 16 MiB.
_BYTES_PER_REQUEST = 2 << 20
_LONGEST_ALL_TEXT = 250_000
# The field that holds a document's ID, and the name of its unique index.
_ID_INDEXES = {
    Kind.CANONICAL: ("biomarker_canonical_id", "biomarker_canonical_id_unique"),
    Kind.SECOND: ("biomarker_canonical_id", "canonical_1"),
    Kind.RECORD: ("biomarker_id", "biomarker_id_1"),
}
# In compact JSON, the text of every field but URLs and tags.
_SEARCHED = re.compile(rb':"(?<=":")(?<!(?:url|tag)":")([^"]+)')


class MongoCollection:
    """A document with an ID gets an `_id` that spells it.

    So while a collection is first filled, `_id` keeps IDs unique and finds them. The index on the
    ID is built afterwards, which takes the server a quarter of the work of keeping it up.
    """

    def __init__(self, database: Database[Document], kind: Kind) -> None:
        self._kind = kind
        self._collection = database[kind.value]
        self._id_field, self._id_index = _ID_INDEXES.get(kind, ("", ""))
        if kind is Kind.CANONICAL:
            self._require_unique("hash_value", "hash_value_1")
        self._is_filling = bool(self._id_field) and not self._is_unique(self._id_field)
        self.index_ids()

    def index_ids(self) -> None:
        """Build the index on the ID, unless there is one or the collection is still empty."""
        if self._is_filling and self._collection.find_one({}, ["_id"]):
            self._require_unique(self._id_field, self._id_index)
            self._is_filling = False

    def _is_unique(self, field: str) -> bool:
        indexes = self._collection.list_indexes()
        return any(index.get("unique") and list(index["key"]) == [field] for index in indexes)

    def _require_unique(self, field: str, name: str) -> None:
        try:
            if not self._is_unique(field):
                self._collection.create_index(field, unique=True, name=name)
        except errors.DuplicateKeyError as error:
            value = (error.details or {}).get("keyValue", {}).get(field)
            raise InputError(
                f"{self._kind} has several documents whose {field} is {value}.",
                "Decide which is right, remove the others, and run it again.",
            ) from None

    def _among(self, keys: Collection[str]) -> Document:
        field = self._kind.key_field
        if self._is_filling and field == self._id_field:
            return {"_id": {"$in": list(map(_object_id, keys))}}
        if self._kind is Kind.UNREVIEWED:
            # BiomarkerKB's own unreviewed records have nothing but an ObjectId to name them.
            return {"_id": {"$in": [*keys, *map(ObjectId, filter(ObjectId.is_valid, keys))]}}
        return {field: {"$in": list(keys)}}

    def find(self, keys: list[str]) -> dict[str, Document]:
        field = self._kind.key_field
        return {
            document[field]: document
            for at in range(0, len(keys), _KEYS_PER_QUERY)
            for document in self.read(self._among(keys[at : at + _KEYS_PER_QUERY]))
        }

    def read(self, query: Document) -> Iterator[Document]:
        hidden = ["all_text", "n3c_revision", *(["_id"] if self._id_field else [])]
        for document in self._collection.find(query, dict.fromkeys(hidden, 0), batch_size=10_000):
            if "_id" in document:
                document["_id"] = str(document["_id"])
            yield document

    def has_count(self, count: int) -> bool:
        # The estimate takes no scan, and is wrong only after the server has crashed.
        return (
            self._collection.estimated_document_count() == count
            or self._collection.count_documents({}, hint="_id_") == count
        )

    def greatest_id(self) -> str:
        field = self._id_field
        well_formed = {field: {"$regex": f"^{CANONICAL_ID.pattern}$"}}
        order = [("_id" if self._is_filling else field, -1)]
        last = self._collection.find_one(well_formed, [field], sort=order)
        return str(last[field]) if last else ""

    def write(self, revision: int, changes: Changes) -> None:
        for at in range(0, len(changes.deleted), _KEYS_PER_QUERY):
            self._collection.delete_many(self._among(changes.deleted[at : at + _KEYS_PER_QUERY]))
        for documents in self._requests(changes.replaced, revision):
            self._replace(revision, documents)
        for documents in self._requests(changes.added):
            self._insert(documents)

    def _requests(
        self, texts: dict[str, bytes], revision: int | None = None
    ) -> Iterator[list[tuple[str, RawBSONDocument]]]:
        """Keys and documents to insert or, given their revision, to replace others with."""
        most = _REPLACEMENTS_PER_REQUEST if revision else _INSERTS_PER_REQUEST
        # In the index's order. Otherwise a large index has each page written out many times.
        encoded = self._encoded((texts[key] for key in sorted(texts)), revision)
        return batched(encoded, lambda pair: len(pair[1].raw), most, _BYTES_PER_REQUEST)

    def _encoded(
        self, texts: Iterable[bytes], revision: int | None
    ) -> Iterator[tuple[str, RawBSONDocument]]:
        kind, key_field, id_field = self._kind, self._kind.key_field, self._id_field
        is_searched = kind is Kind.RECORD
        for text in texts:
            document = orjson.loads(text)
            if is_searched:
                document["all_text"] = _all_text(text)
            if not revision and id_field:
                document["_id"] = _object_id(document[id_field])
            elif revision and kind is not Kind.SECOND:
                document["n3c_revision"] = revision
            yield document[key_field], RawBSONDocument(encode(document))

    def _replace(self, revision: int, documents: list[tuple[str, RawBSONDocument]]) -> None:
        """One statement for many documents, at a third of the cost of one each."""
        keys, replacements = zip(*documents, strict=True)
        place = {"$indexOfArray": [{"$literal": keys}, f"${self._kind.key_field}"]}
        is_older = (
            {"$lt": [_age_of_map("$$ROOT"), _age_of_map("$$new")]}
            if self._kind is Kind.SECOND
            else {"$lt": ["$n3c_revision", revision]}
        )
        newer = {
            "vars": {"new": {"$arrayElemAt": [{"$literal": replacements}, place]}},
            "in": {"$cond": [is_older, "$$new", "$$ROOT"]},
        }
        self._collection.update_many(self._among(keys), [{"$replaceWith": {"$let": newer}}])

    def _insert(self, documents: list[tuple[str, RawBSONDocument]]) -> None:
        # `insert_many` would spend longer on each document than encoding it took.
        reply = self._collection.database.command(
            "insert", self._kind.value, documents=[raw for _, raw in documents], ordered=False
        )
        problems = reply.get("writeErrors", [])
        for problem in problems:
            if problem["code"] != _DUPLICATE_KEY:
                raise errors.WriteError(problem["errmsg"], problem["code"])
        if problems and self._id_field:
            self._require_stored(dict(documents[problem["index"]] for problem in problems))

    def _require_stored(self, refused: dict[str, RawBSONDocument]) -> None:
        """An insert may be refused only because it was made before."""
        stored, field = self.find(list(refused)), self._id_field
        for key, document in refused.items():
            if stored.get(key, {}).get(field) != document[field]:
                raise InputError(
                    f"Another program wrote to {self._kind} where {document[field]} belongs.",
                    "Stop it, remove the documents that it added or changed, and run this again.",
                )


def _object_id(given: str) -> ObjectId:
    spelled = given.encode().ljust(12, b"\0")
    return ObjectId(spelled if len(spelled) == 12 else hashlib.sha256(spelled).digest()[:12])


def _age_of_map(document: str) -> list[Any]:
    """A second-level map has no field for a revision. Its counter rises, or else it shrinks."""
    size = {"$size": f"{document}.values.existing_entries"}
    return [f"{document}.values.curr_index", {"$subtract": [0, size]}]


def _all_text(record: bytes) -> str:
    """The words for BiomarkerKB's text index."""
    unquoted = record.replace(b"\\\\", b" ").replace(b'\\"', b" ")
    words: str = orjson.loads(b'"%b"' % b" ".join(_SEARCHED.findall(unquoted)))
    return words[:_LONGEST_ALL_TEXT].lower()
