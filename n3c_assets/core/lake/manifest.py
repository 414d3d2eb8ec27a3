"""The stored description of a dataset version."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

FORMAT_VERSION = 1


class Record(BaseModel):
    """An immutable value that is stored as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class StoredFile(Record):
    key: str
    size: int
    sha256: str
    rows: int = 0
    # Where a dataset is divided, its files with one number hold the same subjects in every table.
    share: int | None = Field(default=None, exclude_if=lambda share: share is None)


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

    def only(self, files: Iterable[StoredFile]) -> Self:
        return self.model_copy(update={"files": tuple(files)})

    def as_share(self, share: int | None) -> Self:
        return self.only(file.model_copy(update={"share": share}) for file in self.files)

    def by_share(self) -> dict[int | None, Self]:
        groups = defaultdict(list)
        for file in self.files:
            groups[file.share].append(file)
        return {share: self.only(files) for share, files in groups.items()}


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
