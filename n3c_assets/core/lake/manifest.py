"""The stored description of a dataset version."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

FORMAT_VERSION = 1


class Record(BaseModel):
    """An immutable value that is stored as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class StoredFile(Record):
    key: str
    size: int
    sha256: str
    rows: int = 0


class Link(Record):
    """`column` holds values of `table.target`, in the same dataset."""

    column: str
    table: str
    target: str


class Table(Record):
    """Parquet files with the same columns. A table may have no file."""

    columns: dict[str, str]
    files: tuple[StoredFile, ...] = ()
    key: tuple[str, ...] = ()
    links: tuple[Link, ...] = ()

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    def with_files(self, more: Iterable[StoredFile]) -> Self:
        return self.model_copy(update={"files": (*self.files, *more)})

    def pieces(self, most_rows: int) -> list[Self]:
        """The table as one or more of whole files, each within `most_rows` unless a file is not."""
        groups: list[list[StoredFile]] = [[]]
        rows = 0
        for file in self.files:
            if groups[-1] and rows + file.rows > most_rows:
                groups.append([])
                rows = 0
            groups[-1].append(file)
            rows += file.rows
        return [self.model_copy(update={"files": tuple(group)}) for group in groups]


class Contents(Record):
    """What a version holds. It may name files that were written for another dataset."""

    tables: dict[str, Table] = {}
    files: dict[str, StoredFile] = {}
    # Queries over this dataset's tables, which `n3c sql` offers beside them.
    views: dict[str, str] = {}
    meta: dict[str, Any] = {}

    def stored_files(self) -> list[StoredFile]:
        in_tables = (file for table in self.tables.values() for file in table.files)
        return [*in_tables, *self.files.values()]


class Dataset(Contents):
    """One published version."""

    format: int = FORMAT_VERSION
    name: str
    version: int
    published_at: datetime
