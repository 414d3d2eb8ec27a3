"""Writing files into the lake, and publishing and reading dataset versions."""

import json
import re
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from n3c_assets.core.engine import Connection, describe, write_parquet
from n3c_assets.core.errors import InputError
from n3c_assets.core.files import sha256_of
from n3c_assets.core.lake.manifest import (
    FORMAT_VERSION,
    Contents,
    Dataset,
    Link,
    StoredFile,
    Table,
)
from n3c_assets.core.lake.store import Store
from n3c_assets.core.scratch import scratch_folder
from n3c_assets.core.sql import file_literal, identifier

_NAME = re.compile(r"\w[\w.-]{0,127}(/\w[\w.-]{0,127})*", re.ASCII)


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name a dataset.", "Use letters, digits, dots, dashes and underscores."
        )
    return name


def _parse(data: bytes) -> Dataset:
    document = json.loads(data)
    if document["format"] > FORMAT_VERSION:
        raise InputError(
            f"Dataset {document['name']} has format {document['format']}, and this release reads "
            f"up to format {FORMAT_VERSION}.",
            "Upgrade n3c_assets.",
        )
    return Dataset.model_validate(document)


@dataclass(frozen=True)
class Lake:
    """Files are invisible until a published manifest names them, and never change."""

    store: Store
    # What `current` answers without asking the store, in a project that has read ahead.
    known: Mapping[str, Dataset | None] = field(default_factory=dict, compare=False)

    def scratch(self) -> AbstractContextManager[Path]:
        """A private local folder that is removed afterwards, also after a kill."""
        return scratch_folder(self.store.scratch_root)

    def lock(self, name: str) -> AbstractContextManager[object]:
        """Be the only writer under this name, across processes. Not re-entrant."""
        return self.store.lock(_checked(name))

    def put_file(self, dataset: str, path: Path, rows: int = 0) -> StoredFile:
        """Move a file from a scratch folder into the lake."""
        checksum = sha256_of(path)
        key = f"data/{_checked(dataset)}/{uuid.uuid4().hex}{path.suffix}"
        stored = StoredFile(key=key, size=path.stat().st_size, sha256=checksum, rows=rows)
        self.store.put(key, path)
        return stored

    def put_bytes(self, dataset: str, data: bytes, suffix: str) -> StoredFile:
        with self.scratch() as folder:
            path = folder / f"file{suffix}"
            path.write_bytes(data)
            return self.put_file(dataset, path)

    def write_table(
        self,
        connection: Connection,
        dataset: str,
        query: str,
        *,
        key: Iterable[str] = (),
        links: Iterable[Link] = (),
        ordered: bool = False,
    ) -> Table:
        """Store a query's rows as one Parquet file."""
        columns = describe(connection, query)
        with self.scratch() as folder:
            path = folder / "table.parquet"
            rows = write_parquet(connection, query, path, ordered=ordered)
            files = (self.put_file(dataset, path, rows),) if rows else ()
        return Table(columns=columns, files=files, key=tuple(key), links=tuple(links))

    def discard(self, files: Iterable[StoredFile]) -> None:
        """Delete working files, which no published manifest names."""
        for file in files:
            self.store.delete(file.key)

    def path(self, file: StoredFile) -> Path:
        """A local path to read the file from."""
        return self.store.fetch(file.key, file.size)

    def scan(self, table: Table) -> str:
        """The table as something to put after FROM."""
        if not table.files:
            nulls = (f"NULL::{kind} AS {identifier(name)}" for name, kind in table.columns.items())
            return f"(SELECT {', '.join(nulls)} LIMIT 0)"
        paths = ", ".join(file_literal(self.path(file)) for file in table.files)
        return f"read_parquet([{paths}], hive_partitioning = false)"

    def current(self, name: str) -> Dataset | None:
        if name in self.known:
            return self.known[name]
        found = self.store.read(f"current/{_checked(name)}.json")
        return _parse(found.data) if found else None

    def currents(self, names: Iterable[str]) -> dict[str, Dataset]:
        """The datasets that exist, by name. On S3 this is far quicker than one after another."""
        wanted = list(names)
        found = self.store.read_many([f"current/{_checked(name)}.json" for name in wanted])
        return {name: _parse(one.data) for name, one in zip(wanted, found, strict=True) if one}

    def version(self, name: str, number: int) -> Dataset | None:
        current = self.current(name)
        if current is None or current.version == number:
            return current
        return self.earlier(name, number)

    def earlier(self, name: str, number: int) -> Dataset | None:
        found = self.store.read(f"history/{_checked(name)}/{number}.json")
        return _parse(found.data) if found else None

    def versions(self, name: str) -> list[int]:
        """The numbers of the versions that are kept, ending with the current one."""
        current = self.current(name)
        stems = (entry.key.split("/", 1)[1] for entry in self.store.entries(f"history/{name}/"))
        numbers = (stem.removeprefix(f"{name}/").removesuffix(".json") for stem in stems)
        return sorted({*map(int, filter(str.isdigit, numbers)), current.version}) if current else []

    def names(self, prefix: str = "") -> list[str]:
        keys = (entry.key for entry in self.store.entries(f"current/{prefix}"))
        return sorted(key.removeprefix("current/").removesuffix(".json") for key in keys)

    def publish(self, name: str, contents: Contents) -> Dataset:
        """Make `contents` the current version."""
        return self.update(name, lambda _: contents)

    def update(self, name: str, change: Callable[[Dataset | None], Contents]) -> Dataset:
        """Publish what `change` makes of the current version, unless that is the same.

        `change` runs again if another writer got in between, so no update is lost.
        """
        key = f"current/{_checked(name)}.json"
        while True:
            found = self.store.read(key)
            current = _parse(found.data) if found else None
            contents = change(current)
            fields = {part: getattr(contents, part) for part in Contents.model_fields}
            number = current.version + 1 if current else 1
            draft = Dataset(name=name, version=number, published_at=datetime.now(UTC), **fields)
            data = draft.model_dump_json().encode()
            dataset = _parse(data)
            if found and current:
                if all(getattr(dataset, part) == getattr(current, part) for part in fields):
                    return current
                self.store.swap(f"history/{name}/{current.version}.json", None, found.data)
            if self.store.swap(key, found.tag if found else None, data):
                return dataset
            # A write whose answer was lost looks refused once another writer has followed it.
            ours = self.store.read(f"history/{name}/{number}.json")
            if ours and ours.data == data:
                return dataset
