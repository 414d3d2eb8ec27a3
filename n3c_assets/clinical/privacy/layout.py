"""The columns of the released tables, and those that a set leaves empty."""

from functools import cache

from n3c_assets.clinical.catalogue import CLINICAL_TABLES, Column, OmopTable, Privacy
from n3c_assets.clinical.set_names import SetName
from n3c_assets.core.lake import Lake, Table
from n3c_assets.core.tables import ColumnType

AGE_FLAG = "is_age_90_or_older"
PARTNER = "data_partner_id"
# What `note_nlp.term_modifiers` is split into, and the names that each part goes by there.
_MODIFIERS = {
    "term_modifier_certainty": "certainty",
    "term_modifier_subject": "subject|experiencer",
    "term_modifier_status": "status",
}
_FINER_THAN_A_YEAR = (Privacy.DURATION, Privacy.SEQUENCE, Privacy.BIRTH_MONTH)


@cache
def released_columns(table_name: str) -> tuple[Column, ...]:
    columns = [c for c in CLINICAL_TABLES[table_name].columns.values() if c.privacy]
    if table_name == "note_nlp":
        columns += [
            Column(name, ColumnType.TEXT, False, False, "", "", Privacy.CODE, None)
            for name in _MODIFIERS
        ]
    return tuple(columns)


def columns_of(table_name: str, *classes: Privacy) -> list[Column]:
    return [column for column in released_columns(table_name) if column.privacy in classes]


def empty_released_table(set_name: SetName, table: OmopTable) -> Table:
    columns = {column.name: column.type.sql for column in released_columns(table.name)}
    if table.name == "person" and set_name is not SetName.LDS:
        columns[AGE_FLAG] = "BOOLEAN"
    return Table(columns=columns | {PARTNER: "INTEGER"}, key=table.lake_key, links=table.lake_links)


def row_order(table: OmopTable) -> list[str]:
    """What a de-identified table with a key is sorted by."""
    names = dict.fromkeys(["person_id", table.key]) if table.key else ()
    return [name for name in names if name and name in table.columns]


def why_empty(set_name: SetName, column: Column) -> str | None:
    """Why the set holds no value in this column, if it holds none."""
    if column.privacy is Privacy.WITHHELD:
        return "identifier or free text"
    if set_name is SetName.LDS:
        return None
    if column.name.endswith("_source_value"):
        return "source value"
    if column.privacy is Privacy.CITY:
        return "city"
    if column.privacy is Privacy.TIME_OF_DAY:
        return "time as text"
    is_finer = column.privacy in _FINER_THAN_A_YEAR or column.type is ColumnType.DATETIME
    return "finer than a year" if set_name is SetName.SAFE_HARBOR and is_finer else None


def stored_rows(lake: Lake, table: Table) -> str:
    """A private or released table, with every released column, for after FROM."""
    if "term_modifiers" not in table.columns or _MODIFIERS.keys() <= table.columns.keys():
        return lake.scan(table)
    parts = ", ".join(
        rf"""nullif(trim(regexp_extract(term_modifiers,
            '(?i)(?:^|[,;])\s*(?:{spellings})\s*[=:]([^,;]*)', 1)), '') AS {name}"""
        for name, spellings in _MODIFIERS.items()
    )
    return f"(SELECT *, {parts} FROM {lake.scan(table)})"


def filled_columns(lake: Lake, table: Table) -> set[str]:
    """The columns with any value, from the files' statistics. Most OMOP columns have none."""
    from pyarrow.parquet import read_metadata

    names = set()
    for file in table.files:
        metadata = read_metadata(lake.path(file))
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                if not chunk.statistics or chunk.statistics.null_count != group.num_rows:
                    names.add(chunk.path_in_schema)
    return names | set(_MODIFIERS) if "term_modifiers" in names else names
