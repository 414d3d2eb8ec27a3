"""The store on MongoDB, in BiomarkerKB's collections. It needs neither transactions nor locks.

A commit is decided by one insert into the journal, whose `_id` is the revision. Its writes follow,
and whoever finds them unfinished repeats them. So every write must do no harm when it is
repeated, or when it arrives after those of later commits.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import orjson
from bson import ObjectId, encode
from bson.raw_bson import RawBSONDocument
from gridfs import GridFSBucket
from pydantic import SecretStr
from pymongo import DeleteMany, MongoClient, ReplaceOne, WriteConcern, errors
from pymongo.database import Database

from n3c_assets.biomarkers.identity import BEFORE_FIRST_ID, CANONICAL_ID, Document
from n3c_assets.biomarkers.settings import BiomarkerSettings
from n3c_assets.biomarkers.stores.base import (
    Kind,
    Store,
    Write,
    Writes,
    journal_entry,
    journalled_writes,
)
from n3c_assets.core.errors import InputError, UnavailableError

_DUPLICATE_KEY = 11000
_KEYS_PER_QUERY = 20_000
_WRITES_PER_REQUEST = 2000
_THREADS = 2
_LONGEST_REQUEST_MS = 300_000
_UNIQUE_INDEXES = [
    (Kind.CANONICAL, "hash_value", "hash_value_1"),
    (Kind.CANONICAL, "biomarker_canonical_id", "biomarker_canonical_id_unique"),
    (Kind.SECOND, "biomarker_canonical_id", "canonical_1"),
    (Kind.RECORD, "biomarker_id", "biomarker_id_1"),
]
# In compact JSON, the text of every field but URLs and tags.
_SEARCHED = re.compile(rb'":"(?<!url":")(?<!tag":")(?!")([^"\\]*+(?:\\.[^"\\]*+)*+)')


@contextmanager
def open_mongodb(settings: BiomarkerSettings, password: SecretStr | None) -> Iterator[Store]:
    login, has_login, _ = settings.mongodb_url.partition("://")[2].rpartition("@")
    if has_login and ":" in login:
        raise InputError(
            "biomarkers.mongodb_url must not hold a password.",
            "Put it in N3C_MONGODB_PASSWORD or in secrets/mongodb_password.",
        )
    patience = int(settings.timeout_seconds * 1000)
    try:
        client: MongoClient[Document] = MongoClient(
            settings.mongodb_url,
            password=password.get_secret_value() if password else None,
            serverSelectionTimeoutMS=patience,
            connectTimeoutMS=patience,
            socketTimeoutMS=_LONGEST_REQUEST_MS,
            readPreference="primary",
        )
        database = client[settings.mongodb_database]
    except (errors.PyMongoError, ValueError) as error:
        raise InputError(f"Wrong MongoDB setting: {error}", "Correct it in n3c.toml.") from None
    try:
        with client, ThreadPoolExecutor(_THREADS) as threads:
            store = MongoStore(database, threads)
            yield store
            store.finish()
    except errors.PyMongoError as error:
        raise UnavailableError(
            f"Cannot use MongoDB at {settings.mongodb_url.partition('?')[0]}: "
            f"{str(error).partition(' (configured')[0][:200]}.",
            "Check the server and the login, and run it again. Nothing is lost.",
        ) from None


class _Underway(NamedTuple):
    """A commit of ours whose writes the server is working on while the next is prepared."""

    revision: int
    documents: dict[Kind, dict[str, bytes | None]]
    requests: list[Future[None]]


class MongoStore:
    def __init__(self, database: Database[Document], threads: Executor) -> None:
        self._database = database
        self._threads = threads
        self._underway: _Underway | None = None
        # The server logs in order, so a durable write here makes the earlier ones durable too.
        durable = WriteConcern("majority", j=True)
        self._commits = database.get_collection("n3c_journal_collection", write_concern=durable)
        self._entries = GridFSBucket(database, "n3c_journal", chunk_size_bytes=4 << 20)
        for kind, field, name in _UNIQUE_INDEXES:
            self._require_unique(kind, field, name)

    def _require_unique(self, kind: Kind, field: str, name: str) -> None:
        collection = self._database[kind.value]
        if any(i.get("unique") and list(i["key"]) == [field] for i in collection.list_indexes()):
            return
        try:
            collection.create_index(field, unique=True, name=name)
        except errors.DuplicateKeyError as error:
            value = (error.details or {}).get("keyValue", {}).get(field)
            raise InputError(
                f"{kind} has several documents whose {field} is {value}.",
                "Decide which is right, remove the others, and run it again.",
            ) from None

    def revision(self) -> int:
        last = self._commits.find_one(sort=[("_id", -1)])
        if last is None:
            return 0
        if self._underway and self._underway.revision == last["_id"]:
            return self._underway.revision
        self.finish()
        if not last["is_applied"]:
            self.apply(last["_id"], journalled_writes(self.journal(last["_id"])))
            self.finish()
        return int(last["_id"])

    def token(self, revision: int) -> str | None:
        commit = self._commits.find_one({"_id": revision})
        return str(commit["entry"]) if commit else None

    def journal(self, revision: int) -> bytes:
        return self._entries.open_download_stream(ObjectId(self.token(revision))).read()

    def commit(self, revision: int, writes: Writes) -> bool:
        entry = self._entries.upload_from_stream(str(revision), journal_entry(revision, writes))
        self.finish()
        try:
            self._commits.insert_one({"_id": revision, "entry": entry, "is_applied": False})
        except errors.DuplicateKeyError:
            self._entries.delete(entry)
            return False
        self.apply(revision, writes)
        return True

    def apply(self, revision: int, writes: Writes) -> None:
        """Start a commit's writes. Until `finish`, reads take their documents from memory."""
        requests = [
            self._threads.submit(self._write, revision, kind, rows[at : at + _WRITES_PER_REQUEST])
            for kind, rows in writes.items()
            for at in range(0, len(rows), _WRITES_PER_REQUEST)
        ]
        documents = {kind: {row[0]: row[1] for row in rows} for kind, rows in writes.items()}
        self._underway = _Underway(revision, documents, requests)

    def finish(self) -> None:
        if self._underway is None:
            return
        (revision, _, requests), self._underway = self._underway, None
        for request in requests:
            request.result()
        self._commits.update_one({"_id": revision}, {"$set": {"is_applied": True}})

    def _unwritten(self, kind: Kind) -> dict[str, bytes | None]:
        return self._underway.documents.get(kind, {}) if self._underway else {}

    def _write(self, revision: int, kind: Kind, rows: Sequence[Write]) -> None:
        new = []
        changes: list[DeleteMany | ReplaceOne[Document]] = []
        is_searched = kind is Kind.RECORD
        for key, text, added in rows:
            if text is None:
                changes.append(DeleteMany({"_id": {"$in": _as_stored(kind, [key])}}))
                continue
            document = orjson.loads(text)
            if is_searched:
                document["all_text"] = _all_text(text)
            if added:
                new.append(RawBSONDocument(encode(document)))
            else:
                changes.append(_replacement(revision, kind, key, document))
        if changes:
            self._database[kind.value].bulk_write(changes, ordered=False)
        if new:
            self._insert(kind, new)

    def _insert(self, kind: Kind, documents: list[Any]) -> None:
        try:
            self._database[kind.value].insert_many(documents, ordered=False)
        except errors.BulkWriteError as error:
            if {problem["code"] for problem in error.details["writeErrors"]} != {_DUPLICATE_KEY}:
                raise
            if kind is Kind.CANONICAL:
                self._require_same_ids(documents)

    def _require_same_ids(self, documents: list[Document]) -> None:
        ours = {each["hash_value"]: each["biomarker_canonical_id"] for each in documents}
        found = self._read(Kind.CANONICAL, {"hash_value": {"$in": list(ours)}})
        stored = {each["hash_value"]: each["biomarker_canonical_id"] for each in found}
        for hash_value, given in ours.items():
            if stored.get(hash_value) != given:
                raise InputError(
                    f"Another program wrote to {Kind.CANONICAL} while {given} was being given.",
                    "Stop it, remove the documents that it added, and run this again.",
                )

    def _read(self, kind: Kind, query: Document) -> Iterator[Document]:
        hidden = ["all_text", "n3c_revision", *([] if kind.key_field == "_id" else ["_id"])]
        found = self._database[kind.value].find(query, dict.fromkeys(hidden, 0), batch_size=10_000)
        for document in found:
            if "_id" in document:
                document["_id"] = str(document["_id"])
            yield document

    def find(self, kind: Kind, keys: Collection[str]) -> dict[str, Document]:
        field, unwritten = kind.key_field, self._unwritten(kind)
        wanted = _as_stored(kind, [key for key in keys if key not in unwritten])
        return {key: orjson.loads(text) for key in keys if (text := unwritten.get(key))} | {
            document[field]: document
            for at in range(0, len(wanted), _KEYS_PER_QUERY)
            for document in self._read(kind, {field: {"$in": wanted[at : at + _KEYS_PER_QUERY]}})
        }

    def scan(self, kind: Kind) -> Iterator[Document]:
        self.finish()
        return self._read(kind, {})

    def count(self, kind: Kind) -> int:
        self.finish()
        return self._database[kind.value].count_documents({}, hint="_id_")

    def greatest_id(self) -> str:
        field = "biomarker_canonical_id"
        well_formed = {field: {"$regex": f"^{CANONICAL_ID.pattern}$"}}
        found = (
            self._database[kind.value].find_one(well_formed, [field], sort=[(field, -1)])
            for kind in (Kind.CANONICAL, Kind.SECOND)
        )
        stored = (last[field] for last in found if last)
        return max([BEFORE_FIRST_ID, *stored, *self._unwritten(Kind.SECOND)])


def _as_stored(kind: Kind, keys: Collection[str]) -> list[str | ObjectId]:
    """BiomarkerKB's own unreviewed records have nothing but an ObjectId to name them."""
    if kind is not Kind.UNREVIEWED:
        return list(keys)
    return [*keys, *(ObjectId(key) for key in keys if ObjectId.is_valid(key))]


def _replacement(revision: int, kind: Kind, key: str, document: Document) -> ReplaceOne[Document]:
    """A write that only matches an older state of the document."""
    older: Document
    if kind is Kind.SECOND:
        # This keeps the map's shape: its counter rises, or else an entry has been retired.
        counter = document["values"]["curr_index"]
        surplus = f"values.existing_entries.{len(document['values']['existing_entries'])}"
        longer = {"values.curr_index": counter, surplus: {"$exists": True}}
        older = {"$or": [{"values.curr_index": {"$lt": counter}}, longer]}
    else:
        document["n3c_revision"] = revision
        older = {"n3c_revision": {"$not": {"$gte": revision}}}
    return ReplaceOne({kind.key_field: key} | older, document)


def _all_text(record: bytes) -> str:
    """The words for BiomarkerKB's text index."""
    return str(orjson.loads(b'"%b"' % b" ".join(_SEARCHED.findall(record)))).lower()
