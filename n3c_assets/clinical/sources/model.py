"""What a source model declares, and what its adapter is given and gives back."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from n3c_assets.clinical.mapping.value_sets import ValueSets
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.sources.parts import Part
from n3c_assets.clinical.vocabulary import Vocabulary
from n3c_assets.core.archives import Member
from n3c_assets.core.engine import Connection
from n3c_assets.core.lake import Lake, Record, StoredFile, Table
from n3c_assets.core.sql import identifier
from n3c_assets.core.tables import ColumnType, ReadTable


class Parent(NamedTuple):
    """A link without which a row is quarantined."""

    column: str
    table: str = ""
    # Where the table varies, the column that says which it is.
    chosen_by: str = ""


class RowRule(NamedTuple):
    """Rows that meet a condition are quarantined, left out as holding no fact, or only reported."""

    action: Literal["refuse", "skip", "warn"]
    reason: str
    condition: str


@dataclass(frozen=True)
class SourceTable:
    name: str
    columns: Mapping[str, ColumnType]
    key: tuple[str, ...] = ()
    parents: tuple[Parent, ...] = ()
    # Other names that its file may have, and its columns' names in other versions of the model.
    aliases: tuple[str, ...] = ()
    other_names: Mapping[str, str] = field(default_factory=dict)
    # False where two equal rows without a key are two facts.
    merges_copies: bool = True
    # Whether the last released rows stand in when the file is absent.
    carries_over: bool = False
    # Without a key: the SQL for what tells rows apart. Rows that share it get an `_ordinal`.
    identity: tuple[str, ...] = ()
    # Further columns that the header must have, and patterns for those that we do not read.
    needs: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    rules: tuple[RowRule, ...] = ()
    # Columns of text that hold a time of day, whose spelling screening settles.
    times: tuple[str, ...] = ()
    # Whether its exporter declares more rows in DATA_COUNTS than it writes.
    is_overcounted: bool = False

    def ignores(self, heading: str) -> bool:
        name = re.sub(r"\W+", "_", heading.strip().lower())
        return any(fnmatchcase(name, pattern) for pattern in self.ignored)

    @property
    def readable(self) -> dict[str, ColumnType]:
        older = {old: self.columns[name] for name, old in self.other_names.items()}
        return {**self.columns, **older}

    @property
    def needed_columns(self) -> tuple[str, ...]:
        return (*self.key, *(parent.column for parent in self.parents), *self.needs)


class ParsedFile(Record):
    member: Member
    read: ReadTable
    rows: StoredFile
    malformed: StoredFile | None = None


class Alike(NamedTuple):
    """Files that one scan can read: how the first was read, and each one's rows by its name."""

    read: ReadTable
    paths: dict[str, Path]


def alike_files(lake: Lake, files: Iterable[ParsedFile]) -> list[Alike]:
    groups: dict[Hashable, Alike] = {}
    for file in files:
        group = groups.setdefault(file.read.shape, Alike(file.read, {}))
        group.paths[file.member.name] = lake.path(file.rows)
    return list(groups.values())


class SentTable(Record):
    """A table as parsed, and the `_file` and `_line` of the rows that screening took out."""

    files: tuple[ParsedFile, ...]
    carried_over: bool = False
    dropped: Table | None = None
    # The `_file`, `_line` and `_ordinal` of rows that repeat an earlier row's identity.
    ordinals: Table | None = None

    @property
    def rows_read(self) -> int:
        return sum(file.read.rows for file in self.files)

    def scan(self, lake: Lake, table: SourceTable) -> str:
        """The rows, with every declared column and their `_file` and `_line`, for after FROM."""
        parts = (_declared_columns(table, group) for group in alike_files(lake, self.files))
        rows = f"({' UNION ALL '.join(parts)})"
        if self.dropped and self.dropped.rows:
            rows = f"(FROM {rows} ANTI JOIN {lake.scan(self.dropped)} USING (_file, _line))"
        if self.ordinals and self.ordinals.rows:
            return f"""(SELECT * REPLACE (coalesce(_ordinal, 0) AS _ordinal)
                FROM {rows} LEFT JOIN {lake.scan(self.ordinals)} USING (_file, _line))"""
        return f"(SELECT *, 0 AS _ordinal FROM {rows})" if table.identity else rows


def _declared_columns(table: SourceTable, files: Alike | None) -> str:
    present = files.read.columns if files else {}
    values = []
    for name, kind in table.columns.items():
        sent = [identifier(n) for n in (name, table.other_names.get(name, "")) if n in present]
        value = f"coalesce({', '.join(sent)})" if len(sent) > 1 else "".join(sent)
        values.append(f"{value or f'NULL::{kind.sql}'} AS {identifier(name)}")
    if not files:
        return f"SELECT {', '.join(values)}, '' AS _file, 0::BIGINT AS _line LIMIT 0"
    rows = files.read.good_rows_by_file(files.paths)
    return f"SELECT {', '.join(values)}, _file, _line FROM {rows}"


@dataclass(frozen=True)
class SourceModel:
    tables: Mapping[str, SourceTable]
    person_table: str
    # Says, in SQL, what the tables hold.
    adapt: Callable[[ValueSets], Iterable[Part]]
    # Whether the site has chosen its concept ids itself, as OMOP and its dialects do.
    sends_concepts: bool = False
    # Tables that may be in a zip and are not read.
    unread_tables: tuple[str, ...] = ()

    @classmethod
    def of(cls, tables: Iterable[SourceTable], **fields: Any) -> Self:
        return cls({table.name: table for table in tables}, **fields)


@dataclass(frozen=True)
class Source:
    """A site's screened tables, as an adapter sees them."""

    site: Site
    model: SourceModel
    sent: Mapping[str, SentTable]
    vocabulary: Vocabulary | None
    # Working tables, which queries read just as they do the sent ones.
    lookups: Mapping[str, Table] = field(default_factory=dict)
    # By table and column, the SQL for times that were sent as bare numbers.
    respelled: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def has_rows(self, name: str) -> bool:
        return name in self.sent and self.sent[name].rows_read > 0

    def rows(self, lake: Lake, name: str) -> str:
        """A source table for after FROM. One that was not sent is empty."""
        table = self.model.tables[name]
        if self.has_rows(name):
            rows = self.sent[name].scan(lake, table)
            times = ", ".join(f"{sql} AS {n}" for n, sql in self.respelled.get(name, {}).items())
            return f"(SELECT * REPLACE ({times}) FROM {rows})" if times else rows
        ordinal = ", 0 AS _ordinal" if table.identity else ""
        return f"(SELECT *{ordinal} FROM ({_declared_columns(table, None)}))"

    def with_lookup(self, name: str, table: Table) -> Self:
        return replace(self, lookups={**self.lookups, name: table})

    def bound(self, lake: Lake, connection: Connection, query: str) -> str:
        """The query, once the connection has a view for each `sent.<table>` that it names."""
        statements = ["CREATE SCHEMA IF NOT EXISTS sent"]
        for name in set(re.findall(r"\bsent\.(\w+)", query)) & {*self.lookups, *self.model.tables}:
            rows = lake.scan(self.lookups[name]) if name in self.lookups else self.rows(lake, name)
            statements.append(f"CREATE VIEW IF NOT EXISTS sent.{identifier(name)} AS FROM {rows}")
        connection.execute(";".join(statements))
        return query
