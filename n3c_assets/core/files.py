"""Files outside the lake: those that we write for people, and the tables that ship with us."""

import csv
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from n3c_assets.core.scratch import draft_folder


@contextmanager
def whole_file(target: Path) -> Iterator[Path]:
    """Yields a draft to write, which then becomes `target`. So that is complete or unchanged."""
    with draft_folder(target.parent) as folder:
        draft = folder / target.name
        yield draft
        draft.replace(target)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def shipped_rows(module_file: str, name: str, delimiter: str = ",") -> list[dict[str, str]]:
    with (Path(module_file).parent / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))
