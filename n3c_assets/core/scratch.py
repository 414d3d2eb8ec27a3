"""Folders for work in progress. They may hold patient data, so a killed run's are removed too."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# A folder is locked just after it is made; a younger one may not be locked yet.
_GRACE_SECONDS = 60


@contextmanager
def scratch_folder(root: Path) -> Iterator[Path]:
    _remove_abandoned(root)
    with tempfile.TemporaryDirectory(dir=root, prefix="work-") as name, held(Path(name)):
        yield Path(name)


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Lock a folder for as long as this process lives, or raise BlockingIOError."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _remove_abandoned(root: Path) -> None:
    for folder in root.glob("work-*"):
        with suppress(BlockingIOError, FileNotFoundError):
            if time.time() - folder.stat().st_mtime > _GRACE_SECONDS:
                with held(folder):
                    shutil.rmtree(folder, ignore_errors=True)
