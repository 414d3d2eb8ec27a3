"""What a source model declares, and what its adapter is given and gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.vocabulary import Vocabulary
from n3c_assets.core.archives import Member
from n3c_assets.core.engine import Connection
from n3c_assets.core.lake import Lake, Record, StoredFile, Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import identifier, literal
from n3c_assets.core.tables import ColumnType, ReadTable


class Parent(NamedTuple):
    """A link without which a row is quarantined."""

    column: str
    table: str = ""
    # Where the table varies, the column that says which it is.
    chosen_by: str = ""


@dataclass(frozen=True)
class SourceTable:
    name: str
    columns: Mapping[str, ColumnType]
    key: tuple[str, ...] = ()
    parents: tuple[Parent, ...] = ()
    # Other names that its file may have, and its columns' names in older versions of the model.
    aliases: tuple[str, ...] = ()
    older_names: Mapping[str, str] = field(default_factory=dict)
    # False where two equal rows without a key are two facts.
    merges_copies: bool = True
    # Whether the last released rows stand in when the file is absent.
    carries_over: bool = False

    @property
    def readable(self) -> dict[str, ColumnType]:
        older = {old: self.columns[name] for name, old in self.older_names.items()}
        return {**self.columns, **older}

    @property
    def needed_columns(self) -> tuple[str, ...]:
        return (*self.key, *(parent.column for parent in self.parents))


class ParsedFile(Record):
    member: Member
    read: ReadTable
    rows: StoredFile
    malformed: StoredFile | None = None


class SentTable(Record):
    """A table as parsed, and the `_file` and `_line` of the rows that screening took out."""

    files: tuple[ParsedFile, ...]
    carried_over: bool = False
    dropped: Table | None = None

    @property
    def rows_read(self) -> int:
        return sum(file.read.rows for file in self.files)

    def scan(self, lake: Lake, table: SourceTable) -> str:
        """The rows, with every declared column and their `_file` and `_line`, for after FROM."""
        parts = " UNION ALL ".join(_declared_columns(lake, table, file) for file in self.files)
        if not self.dropped or not self.dropped.rows:
            return f"({parts})"
        return f"(FROM ({parts}) ANTI JOIN {lake.scan(self.dropped)} USING (_file, _line))"


def _declared_columns(lake: Lake, table: SourceTable, file: ParsedFile | None) -> str:
    present = file.read.columns if file else {}
    values = []
    for name, kind in table.columns.items():
        sent = [identifier(n) for n in (name, table.older_names.get(name, "")) if n in present]
        value = f"coalesce({', '.join(sent)})" if len(sent) > 1 else "".join(sent)
        values.append(f"{value or f'NULL::{kind.sql}'} AS {identifier(name)}")
    if file is None:
        return f"SELECT {', '.join(values)}, '' AS _file, 0::BIGINT AS _line LIMIT 0"
    rows = file.read.good_rows(lake.path(file.rows))
    return f"SELECT {', '.join(values)}, {literal(file.member.name)} AS _file, _line FROM {rows}"


class Staged(NamedTuple):
    """Rows for one OMOP table that come from one source table.

    The query has any of the OMOP table's columns but its key, with the source's ids as text in the
    links, and also `_file`, `_line` and `_source_id`. Links find the row with that `_source_id`.
    Where one source row gives several, `_slot` numbers them from 0.
    """

    source_table: str
    query: str
    # Names a further kind of row that the same source rows give, such as a visit's payer.
    by_product: str = ""


@dataclass(frozen=True)
class SourceModel:
    tables: Mapping[str, SourceTable]
    person_table: str
    # The queries for one OMOP table. It may be called on any worker, and more than once.
    stage: Callable[[Project, Connection, "Source", str], list[Staged]]
    # Tables that may be in a zip and are not read.
    unread_tables: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """A site's screened tables, as an adapter sees them."""

    site: Site
    model: SourceModel
    sent: Mapping[str, SentTable]
    vocabulary: Vocabulary | None

    def has_rows(self, name: str) -> bool:
        return name in self.sent and self.sent[name].rows_read > 0

    def rows(self, lake: Lake, name: str) -> str:
        """A source table for after FROM. One that was not sent is empty."""
        table = self.model.tables[name]
        if self.has_rows(name):
            return self.sent[name].scan(lake, table)
        return f"({_declared_columns(lake, table, None)})"
