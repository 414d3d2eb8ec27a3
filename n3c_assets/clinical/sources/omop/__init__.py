"""OMOP CDM 5.3 and 5.4."""

from n3c_assets.clinical.catalogue import CLINICAL_TABLES, TABLES, OmopTable
from n3c_assets.clinical.sources.model import Parent, Source, SourceModel, SourceTable, Staged
from n3c_assets.core.engine import Connection
from n3c_assets.core.project import Project
from n3c_assets.core.tables import ColumnType

# Exporters number no row of the control map, so its contents identify it.
_CONTROL_MAP_ID = "to_json([case_person_id, buddy_num::VARCHAR, control_person_id])::VARCHAR"
_BIRTH = (
    "REPLACE (coalesce(year_of_birth, year(birth_datetime)) AS year_of_birth, "
    "coalesce(month_of_birth, month(birth_datetime)) AS month_of_birth)"
)


def _source_table(table: OmopTable) -> SourceTable:
    is_control_map = table.name == "control_map"
    types = {
        name: ColumnType.ID if column.holds_key else column.type
        for name, column in table.columns.items()
    }
    if table.name == "person":
        types["birth_datetime"] = ColumnType.BIRTH
    return SourceTable(
        name=table.name,
        columns=types,
        key=() if is_control_map else table.lake_key,
        parents=tuple(Parent(c.name, c.link, c.link_chosen_by) for c in table.links if c.required),
        aliases=("n3c_control_map",) if is_control_map else (),
        older_names={
            name: column.name_in_5_3
            for name, column in table.columns.items()
            if column.name_in_5_3 and column.name_in_5_3 != name
        },
        carries_over=table.name in ("note", "note_nlp"),
    )


def _stage(project: Project, _: Connection, source: Source, name: str) -> list[Staged]:
    if not source.has_rows(name):
        return []
    key = CLINICAL_TABLES[name].key
    source_id = _CONTROL_MAP_ID if name == "control_map" else key or "NULL::VARCHAR"
    columns = f"* {f'EXCLUDE ({key})' if key else ''} {_BIRTH if name == 'person' else ''}"
    rows = source.rows(project.lake, name)
    return [Staged(name, f"SELECT {columns}, {source_id} AS _source_id FROM {rows}")]


MODEL = SourceModel(
    tables={name: _source_table(table) for name, table in CLINICAL_TABLES.items()},
    person_table="person",
    stage=_stage,
    unread_tables=(
        *(name for name in TABLES if name not in CLINICAL_TABLES),
        "attribute_definition",
    ),
)
