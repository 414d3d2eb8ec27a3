"""The default store: one SQLite file with a table per collection, and a transaction per commit."""

import sqlite3
import uuid
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import orjson

from n3c_assets.biomarkers.identity import BEFORE_FIRST_ID, Document
from n3c_assets.biomarkers.stores.base import Kind, Store, Writes, journal_entry
from n3c_assets.core.errors import InputError, UnavailableError

_FORMAT_VERSION = 1
_LONGEST_WAIT_SECONDS = 600
_CANONICAL_ID = "json_extract(CAST(document AS TEXT), '$.biomarker_canonical_id')"
_TABLES = [
    *(f"CREATE TABLE {kind} (key TEXT PRIMARY KEY NOT NULL, document BLOB)" for kind in Kind),
    f"CREATE UNIQUE INDEX canonical_id ON {Kind.CANONICAL} ({_CANONICAL_ID})",
    "CREATE TABLE journal (revision INTEGER PRIMARY KEY, token TEXT, entry BLOB)",
    f"PRAGMA user_version = {_FORMAT_VERSION}",
]


@contextmanager
def open_embedded(path: Path) -> Iterator[Store]:
    try:
        with closing(
            sqlite3.connect(path, _LONGEST_WAIT_SECONDS, isolation_level=None)
        ) as database:
            yield EmbeddedStore(database)
    except sqlite3.DatabaseError as error:
        raise UnavailableError(
            f"Cannot use the ID store {path}: {error}.", "Check the file and the disk."
        ) from None


class EmbeddedStore:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(
            "PRAGMA page_size = 16384; PRAGMA cache_size = -400000; PRAGMA synchronous = FULL"
        )
        with self._transaction():
            version = self._value("PRAGMA user_version")
            for statement in () if version else _TABLES:
                database.execute(statement)
        if version > _FORMAT_VERSION:
            raise InputError("The ID store is from a later release.", "Upgrade n3c_assets.")

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield

    def _value(self, query: str, *parameters: object) -> Any:
        rows = self._database.execute(query, parameters).fetchall()
        return rows[0][0] if rows else None

    def revision(self) -> int:
        return self._value("SELECT max(revision) FROM journal") or 0

    def token(self, revision: int) -> str | None:
        token: str | None = self._value("SELECT token FROM journal WHERE revision = ?", revision)
        return token

    def journal(self, revision: int) -> bytes:
        return bytes(self._value("SELECT entry FROM journal WHERE revision = ?", revision))

    def commit(self, revision: int, writes: Writes) -> bool:
        run = self._database.executemany
        with self._transaction():
            if self.revision() != revision - 1:
                return False
            entry = (revision, uuid.uuid4().hex, journal_entry(revision, writes))
            run("INSERT INTO journal VALUES (?, ?, ?)", [entry])
            for kind, (added, replaced, deleted) in writes.items():
                run(f"DELETE FROM {kind} WHERE key = ?", zip(deleted))
                swapped = ((document, key) for key, document in replaced.items())
                run(f"UPDATE {kind} SET document = ? WHERE key = ?", swapped)
                run(f"INSERT INTO {kind} VALUES (?, ?)", added.items())
        return True

    def find(self, kind: Kind, keys: Collection[str]) -> dict[str, Document]:
        query = f"SELECT key, document FROM {kind} WHERE key IN (SELECT value FROM json_each(?))"
        rows = self._database.execute(query, [orjson.dumps(list(keys)).decode()])
        return {key: orjson.loads(document) for key, document in rows}

    def scan(self, kind: Kind) -> Iterator[Document]:
        rows = self._database.execute(f"SELECT document FROM {kind}")
        return (orjson.loads(document) for (document,) in rows)

    def has_count(self, kind: Kind, count: int) -> bool:
        return bool(self._value(f"SELECT count(*) = ? FROM {kind}", count))

    def greatest_id(self) -> str:
        columns = {Kind.CANONICAL: _CANONICAL_ID, Kind.SECOND: "key"}
        found = (self._value(f"SELECT max({name}) FROM {kind}") for kind, name in columns.items())
        return max(filter(None, found), default=BEFORE_FIRST_ID)
