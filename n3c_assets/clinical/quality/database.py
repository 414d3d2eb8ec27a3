"""The tables that checks run on, whether they lie in the lake or in a user's folder."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date

from n3c_assets.clinical.catalogue import TABLES
from n3c_assets.clinical.vocabulary import Vocabulary
from n3c_assets.core.engine import Connection
from n3c_assets.core.lake import Lake, Table
from n3c_assets.core.sql import identifier

NO_VOCABULARY = "No vocabulary is loaded."


class CannotRunError(Exception):
    """A check lacks a table or column, or has one of the wrong type."""


@dataclass(frozen=True)
class Relation:
    # Column names and DuckDB types.
    columns: Mapping[str, str]
    rows: int
    # Either a table of the lake, or something to put after FROM.
    source: Table | str
    # Columns with values that are not of their CDM type. They are DOUBLE or VARCHAR instead.
    mistyped: frozenset[str] = field(default_factory=frozenset)

    @classmethod
    def of(cls, table: Table) -> "Relation":
        return cls(table.columns, table.rows, table)

    def query(self, lake: Lake) -> str:
        if isinstance(self.source, str):
            return f"SELECT * FROM {self.source}"
        kept = " WHERE _suppressed IS NULL" if "_suppressed" in self.columns else ""
        return f"SELECT * FROM {lake.scan(self.source)}{kept}"


@dataclass(frozen=True)
class Database:
    tables: Mapping[str, Relation]
    today: date
    # Whether conversion has made every primary key unique.
    has_unique_keys: bool = False

    @property
    def has_vocabulary(self) -> bool:
        return "concept" in self.tables and self.tables["concept"].rows > 0

    def has(self, table: str, column: str) -> bool:
        return table in self.tables and column in self.tables[table].columns

    def type_of(self, table: str, column: str) -> str:
        if table not in self.tables:
            is_vocabulary = table in TABLES and TABLES[table].role == "vocabulary"
            if is_vocabulary and not self.has_vocabulary:
                raise CannotRunError(NO_VOCABULARY)
            raise CannotRunError(f"Table {table.upper()} is missing.")
        if column not in self.tables[table].columns:
            raise CannotRunError(f"Column {table.upper()}.{column.upper()} is missing.")
        return self.tables[table].columns[column]

    def create_views(self, lake: Lake, connection: Connection, names: Iterable[str]) -> None:
        for name in names:
            connection.execute(f"CREATE VIEW {identifier(name)} AS {self.tables[name].query(lake)}")


def vocabulary_relations(vocabulary: Vocabulary | None) -> dict[str, Relation]:
    tables = vocabulary.dataset.tables if vocabulary else {}
    return {name: Relation.of(table) for name, table in tables.items()}
