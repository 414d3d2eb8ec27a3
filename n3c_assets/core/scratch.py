"""Folders for work in progress. They may hold patient data, so a killed run's are removed too."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

# A folder is locked just after it is made; a younger one may not be locked yet.
_GRACE_SECONDS = 60


@contextmanager
def scratch_folder(root: Path, prefix: str = "work-") -> Iterator[Path]:
    _remove_abandoned(root, prefix)
    with tempfile.TemporaryDirectory(dir=root, prefix=prefix) as name, held(Path(name)):
        yield Path(name)


def draft_folder(root: Path) -> AbstractContextManager[Path]:
    """A scratch folder among a user's own files, from which results can be moved into place."""
    root.mkdir(parents=True, exist_ok=True)
    return scratch_folder(root, ".n3c-draft-")


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Lock a folder for as long as this process lives, or raise BlockingIOError."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _remove_abandoned(root: Path, prefix: str) -> None:
    for folder in root.glob(f"{prefix}*"):
        with suppress(BlockingIOError, FileNotFoundError, PermissionError):
            if time.time() - folder.stat().st_mtime > _GRACE_SECONDS:
                with held(folder):
                    shutil.rmtree(folder, ignore_errors=True)
