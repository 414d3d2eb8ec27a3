"""Local copies of a remote lake's files. Files never change, so a copy is never stale."""

import hashlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath

from filelock import FileLock

from n3c_assets.core.scratch import scratch_folder

_LONGEST_UNUSED_SECONDS = 24 * 3600
# Listing the folder for every file would take quadratic time.
_TRIMS_PER_FILLING = 20


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class FileCache:
    """A private folder, shared by processes, from which the least recently used files go first.

    A file whose path this object gave out stays for as long as the object lives, even over the
    limit. A second hard link marks it, in a scratch folder that does not outlast a kill.
    """

    def __init__(self, root: Path, limit_bytes: int, lake: str) -> None:
        """Several lakes may share the folder, as they do on a worker."""
        self._prefix = _digest(lake)[:8]
        self._copies, self.scratch_root = root / "copies", root / "scratch"
        for folder in (root, self._copies, self.scratch_root):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._limit_bytes = limit_bytes
        self._added_bytes = limit_bytes
        self._lock = FileLock(root / "lock", mode=0o600, poll_interval=0.002)
        self._downloads: dict[str, threading.Lock] = {}
        held = ExitStack()
        self._marks = held.enter_context(scratch_folder(self.scratch_root))
        weakref.finalize(self, held.close)

    def path(self, key: str, size: int, download: Callable[[Path], None]) -> Path:
        """The copy of a file, which `download` writes if there is none."""
        copy = self._copy_of(key)
        with suppress(FileNotFoundError):
            # Copies are not flushed to disk, so a power cut can leave one short.
            if copy.stat().st_size != size:
                self.forget(key)
        mark = self._marks / copy.name
        with self._downloads.setdefault(key, threading.Lock()):
            if not mark.exists() and not self._mark_existing(copy, mark):
                with scratch_folder(self.scratch_root) as folder:
                    download(folder / "file")
                    with self._lock:
                        self._enter(folder / "file", copy)
                        mark.hardlink_to(copy)
        return copy

    def keep(self, key: str, source: Path) -> None:
        """Take over a file that was just uploaded, since the next stage is likely to read it."""
        with self._lock:
            self._enter(source, self._copy_of(key))

    def forget(self, key: str) -> None:
        copy = self._copy_of(key)
        (self._marks / copy.name).unlink(missing_ok=True)
        copy.unlink(missing_ok=True)

    def forget_all_but(self, list_keys: Callable[[], Iterable[str]]) -> None:
        """Copies are listed first, so that one of a file that arrives meanwhile stays."""
        copies = list(self._copies.glob(f"{self._prefix}-*"))
        kept = {self._copy_of(key).name for key in list_keys()}
        stale = {copy.name for copy in copies} - kept
        for path in (*copies, *self.scratch_root.glob(f"*/{self._prefix}-*")):
            if path.name in stale:
                path.unlink(missing_ok=True)

    def _copy_of(self, key: str) -> Path:
        return self._copies / f"{self._prefix}-{_digest(key)}{PurePosixPath(key).suffix}"

    def _mark_existing(self, copy: Path, mark: Path) -> bool:
        with self._lock, suppress(FileNotFoundError):
            mark.hardlink_to(copy)
            return True
        return False

    def _enter(self, source: Path, copy: Path) -> None:
        if copy.exists():
            source.unlink()
            return
        size = source.stat().st_size
        self._added_bytes += size
        if self._added_bytes * _TRIMS_PER_FILLING >= self._limit_bytes:
            self._trim(self._limit_bytes - size)
        source.chmod(0o600)
        source.replace(copy)

    def _trim(self, most_bytes: int) -> None:
        found = []
        for entry in os.scandir(self._copies):
            with suppress(FileNotFoundError):
                found.append((entry.stat(), Path(entry.path)))
        size = sum(status.st_size for status, _ in found)
        # Making or removing a link sets the ctime, so that is the time of last use.
        for status, path in sorted(found, key=lambda pair: pair[0].st_ctime):
            is_old = time.time() - status.st_ctime > _LONGEST_UNUSED_SECONDS
            if status.st_nlink == 1 and (is_old or size > most_bytes):
                path.unlink(missing_ok=True)
                size -= status.st_size
        self._added_bytes = 0
