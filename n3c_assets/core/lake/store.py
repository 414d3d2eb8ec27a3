"""Storage under the lake: whole objects, put-if-absent and compare-and-swap."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from filelock import FileLock


class Versioned(NamedTuple):
    data: bytes
    tag: str


class Entry(NamedTuple):
    key: str
    size: int
    modified: float


class Store(Protocol):
    @property
    def scratch_root(self) -> Path:
        """A private local folder for work in progress."""

    def read(self, key: str) -> Versioned | None: ...

    def read_many(self, keys: list[str]) -> list[Versioned | None]: ...

    def swap(self, key: str, expected_tag: str | None, data: bytes) -> bool:
        """Write only if the object still has this tag or, given None, is absent."""

    def put(self, key: str, source: Path) -> None:
        """Store a file from the scratch folder under a new key. The file is consumed."""

    def fetch(self, key: str, size: int) -> Path:
        """A local, read-only path with the object's bytes."""

    def entries(self, prefix: str) -> Iterator[Entry]:
        """Every object whose key starts with `prefix`."""

    def delete(self, key: str) -> None: ...

    def forget_deleted(self) -> None:
        """Remove this machine's copies of objects that any machine has deleted."""

    def lock(self, name: str) -> AbstractContextManager[object]:
        """Exclude other holders of this name. A killed holder frees it."""


@dataclass(frozen=True)
class LocalStore:
    """A folder that only its owner can enter."""

    root: Path

    @property
    def scratch_root(self) -> Path:
        return self._prepared("scratch/_").parent

    def read(self, key: str) -> Versioned | None:
        try:
            data = (self.root / key).read_bytes()
        except FileNotFoundError:
            return None
        return Versioned(data, hashlib.sha256(data).hexdigest())

    def read_many(self, keys: list[str]) -> list[Versioned | None]:
        return [self.read(key) for key in keys]

    def swap(self, key: str, expected_tag: str | None, data: bytes) -> bool:
        with self.lock("swap"):
            current = self.read(key)
            if (current.tag if current else None) != expected_tag:
                return False
            with tempfile.NamedTemporaryFile(dir=self.scratch_root, delete=False) as draft:
                draft.write(data)
            self.put(key, Path(draft.name))
            return True

    def put(self, key: str, source: Path) -> None:
        target = self._prepared(key)
        source.chmod(0o600)
        _flush(source)
        source.replace(target)
        _flush(target.parent)

    def fetch(self, key: str, size: int) -> Path:
        return self.root / key

    def entries(self, prefix: str) -> Iterator[Entry]:
        folder, _, stem = prefix.rpartition("/")
        try:
            children = [c for c in os.scandir(self.root / folder) if c.name.startswith(stem)]
        except FileNotFoundError:
            return
        for child in children:
            key = f"{folder}/{child.name}".lstrip("/")
            if child.is_dir():
                yield from self.entries(f"{key}/")
                continue
            with suppress(FileNotFoundError):
                status = child.stat()
                yield Entry(key, status.st_size, status.st_mtime)

    def delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)

    def forget_deleted(self) -> None:
        """Files are read where they are, so there are no copies."""

    def lock(self, name: str) -> AbstractContextManager[object]:
        return FileLock(self._prepared(f"locks/{name}.lock"), mode=0o600, poll_interval=0.01)

    def _prepared(self, key: str) -> Path:
        """The key's path, with every folder on the way made private."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in reversed(Path(key).parents[:-1]):
            (self.root / folder).mkdir(mode=0o700, exist_ok=True)
        return self.root / key


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
