"""The OMOP catalogue: every table's types, key, links and privacy classes, from its CSV files."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from n3c_assets.core.files import shipped_rows
from n3c_assets.core.lake import Link
from n3c_assets.core.tables import ColumnType


class Privacy(StrEnum):
    """What a column holds, which decides what each release does with it."""

    KEY = "key"
    CONCEPT = "concept"
    NUMBER = "number"
    # A length of time, or a count that grows with time. Beside a year it would give a day away.
    DURATION = "duration"
    # A link or number that puts events in order.
    SEQUENCE = "sequence"
    DATE = "date"
    TIME_OF_DAY = "time_of_day"
    BIRTH_YEAR = "birth_year"
    BIRTH_MONTH = "birth_month"
    # Text that should be a code, and may be anything.
    CODE = "code"
    CITY = "city"
    STATE = "state"
    ZIP = "zip"
    # A direct identifier, or free text.
    WITHHELD = "withheld"


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    is_key: bool
    required: bool
    # The table whose key this holds; or, where that varies, the column that says which.
    link: str
    link_chosen_by: str
    privacy: Privacy | None
    # None if CDM 5.3 has no such column.
    name_in_5_3: str | None
    # Whether we compute it, and no version of the CDM has it.
    is_added: bool = False

    @property
    def holds_key(self) -> bool:
        """Whether the site's value is replaced by one of our keys."""
        return self.is_key or bool(self.link_chosen_by) or self.link in CLINICAL_TABLES


@dataclass(frozen=True)
class OmopTable:
    name: str
    # `clinical` tables are ingested, `vocabulary` ones loaded apart, and `local` ones neither.
    role: str
    description: str
    columns: dict[str, Column]

    @cached_property
    def key(self) -> str | None:
        return next((column.name for column in self.columns.values() if column.is_key), None)

    @cached_property
    def links(self) -> tuple[Column, ...]:
        """The columns that hold keys of other clinical rows."""
        return tuple(c for c in self.columns.values() if c.holds_key and not c.is_key)

    @property
    def cdm_columns(self) -> dict[str, Column]:
        """The columns that an OMOP site can send."""
        return {name: column for name, column in self.columns.items() if not column.is_added}

    @property
    def types(self) -> dict[str, ColumnType]:
        return {name: column.type for name, column in self.columns.items()}

    @property
    def lake_key(self) -> tuple[str, ...]:
        return (self.key,) if self.key else ()

    @property
    def lake_links(self) -> tuple[Link, ...]:
        return tuple(
            Link(column=column.name, table=column.link, target=f"{column.link}_id")
            for column in self.links
            if column.link
        )


def catalogue_rows(name: str) -> list[dict[str, str]]:
    return shipped_rows(__file__, name)


def _column(row: dict[str, str]) -> Column:
    link, _, chosen_by = row["link"].partition("by ")
    older = row["name_in_5_3"]
    return Column(
        name=row["column"],
        type=ColumnType(row["type"]),
        is_key=row["required"] == "key",
        required=bool(row["required"]),
        link=link,
        link_chosen_by=chosen_by,
        privacy=Privacy(row["privacy"]) if row["privacy"] else None,
        name_in_5_3=None if older in ("-", "+") else older or row["column"],
        is_added=older == "+",
    )


def _load() -> dict[str, OmopTable]:
    tables = {
        row["table"]: OmopTable(row["table"], row["role"], row["description"], {})
        for row in catalogue_rows("tables.csv")
    }
    for row in catalogue_rows("columns.csv"):
        tables[row["table"]].columns[row["column"]] = _column(row)
    return tables


TABLES = _load()
CLINICAL_TABLES = {name: table for name, table in TABLES.items() if table.role == "clinical"}
VOCABULARY_TABLES = {name: table for name, table in TABLES.items() if table.role == "vocabulary"}
# By table: how each kind of column that chooses a link's target spells that table.
LINK_TARGETS = {row.pop("table"): row for row in catalogue_rows("link_targets.csv")}
