"""The store on MongoDB, in BiomarkerKB's collections. It needs neither transactions nor locks.

A commit is decided by one insert into the journal, whose `_id` is the revision. Its writes follow,
and whoever finds them unfinished repeats them.
"""

from collections.abc import Collection, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager

import orjson
from bson import ObjectId
from gridfs import GridFSBucket
from pydantic import SecretStr
from pymongo import MongoClient, WriteConcern, errors
from pymongo.database import Database

from n3c_assets.biomarkers.identity import BEFORE_FIRST_ID, Document
from n3c_assets.biomarkers.settings import BiomarkerSettings
from n3c_assets.biomarkers.stores.base import Kind, Store, Writes, journal_entry, journalled_writes
from n3c_assets.biomarkers.stores.mongodb_collection import MongoCollection
from n3c_assets.core.errors import InputError, UnavailableError

_LONGEST_REQUEST_MS = 300_000
_REMEMBERED_BYTES = 256 << 20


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
        with client, ThreadPoolExecutor(len(Kind)) as threads:
            store = MongoStore(database, threads)
            yield store
            store.close()
    except errors.PyMongoError as error:
        raise UnavailableError(
            f"Cannot use MongoDB at {settings.mongodb_url.partition('?')[0]}: "
            f"{str(error).partition(' (configured')[0][:200]}.",
            "Check the server and the login, and run it again. Nothing is lost.",
        ) from None


class _Recent:
    """The documents of our latest commits, which stand until another writer commits."""

    def __init__(self) -> None:
        self.revision = 0
        # None marks a deleted one.
        self.documents: dict[Kind, dict[str, bytes | None]] = {}
        self._size = 0

    def add(self, revision: int, writes: Writes) -> None:
        if revision != self.revision + 1 or self._size > _REMEMBERED_BYTES:
            self.documents, self._size = {}, 0
        self.revision = revision
        for kind, (added, replaced, deleted) in writes.items():
            documents = self.documents.setdefault(kind, {})
            for changed in (added, replaced):
                documents.update(changed)
                self._size += sum(map(len, changed.values()))
            documents.update(dict.fromkeys(deleted))


class MongoStore:
    """The server works on one commit's writes while the next is prepared."""

    def __init__(self, database: Database[Document], threads: Executor) -> None:
        self._threads = threads
        self._recent = _Recent()
        self._underway: list[Future[None]] | None = None
        # The server logs in order, so a durable write here makes the earlier ones durable too.
        durable = WriteConcern("majority", j=True)
        self._commits = database.get_collection("n3c_journal_collection", write_concern=durable)
        self._entries = GridFSBucket(database, "n3c_journal", chunk_size_bytes=4 << 20)
        self._collections = {kind: MongoCollection(database, kind) for kind in Kind}

    def close(self) -> None:
        self.finish()
        list(self._threads.map(MongoCollection.index_ids, self._collections.values()))

    def revision(self) -> int:
        last = self._commits.find_one(sort=[("_id", -1)])
        revision = int(last["_id"]) if last else 0
        if last and revision != self._recent.revision:
            self.finish()
            self._recent = _Recent()
            if not last["is_applied"]:
                self.apply(revision, journalled_writes(self.journal(revision)))
                self.finish()
        return revision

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
        """Start a commit's writes. Two threads on one collection would hold each other up."""
        self._recent.add(revision, writes)
        self._underway = [
            self._threads.submit(self._collections[kind].write, revision, changes)
            for kind, changes in writes.items()
        ]

    def finish(self) -> None:
        if self._underway is None:
            return
        for request in self._underway:
            request.result()
        self._underway = None
        self._commits.update_one({"_id": self._recent.revision}, {"$set": {"is_applied": True}})

    def find(self, kind: Kind, keys: Collection[str]) -> dict[str, Document]:
        recent = self._recent.documents.get(kind, {})
        found = self._collections[kind].find([key for key in keys if key not in recent])
        return found | {key: orjson.loads(text) for key in keys if (text := recent.get(key))}

    def scan(self, kind: Kind) -> Iterator[Document]:
        self.finish()
        return self._collections[kind].read({})

    def has_count(self, kind: Kind, count: int) -> bool:
        self.finish()
        return self._collections[kind].has_count(count)

    def greatest_id(self) -> str:
        stored = (self._collections[kind].greatest_id() for kind in (Kind.CANONICAL, Kind.SECOND))
        return max([BEFORE_FIRST_ID, *stored, *self._recent.documents.get(Kind.SECOND, ())])
