"""OMOP CDM 5.3 and 5.4."""

from collections.abc import Iterator

from n3c_assets.clinical.catalogue import CLINICAL_TABLES, TABLES
from n3c_assets.clinical.mapping import concepts
from n3c_assets.clinical.mapping.event_tables import EVENT_COLUMNS
from n3c_assets.clinical.mapping.value_sets import ValueSets
from n3c_assets.clinical.sources.common import (
    LINE,
    at_moment,
    control_map_rows,
    control_map_table,
    days_of,
    omop_rows,
    omop_table,
)
from n3c_assets.clinical.sources.model import SourceModel
from n3c_assets.clinical.sources.parts import Events, Part
from n3c_assets.core.sql import literal
from n3c_assets.core.tables.spellings import month_of_birth

_SENT = [n for n, table in CLINICAL_TABLES.items() if table.cdm_columns and n != "control_map"]
_BIRTH = f"""coalesce(year_of_birth, year(birth_datetime)) AS year_of_birth,
    coalesce(month_of_birth, {month_of_birth("birth_datetime")}) AS month_of_birth"""


def _events(name: str) -> Events:
    """A row that the site could not map has its source value as a code, for local maps to find."""
    names, days = EVENT_COLUMNS[name], days_of(name)
    columns = ", ".join(f"{days.get(own, own)} AS {common}" for common, own in names.items())
    query = f"""SELECT {columns}, {CLINICAL_TABLES[name].key or "NULL::VARCHAR"} AS _source_id,
            CASE WHEN coalesce({names["concept_id"]}, 0) = 0 THEN {names["source_value"]} END
                AS code,
            {literal(name)} AS system, {LINE}
        FROM sent.{name}"""
    return Events(name, name, query)


def _adapt(_: ValueSets) -> Iterator[Part]:
    for name in _SENT:
        if name in EVENT_COLUMNS:
            yield _events(name)
        else:
            yield omop_rows(name, _BIRTH if name == "person" else "")
    yield Events(
        "death",
        "person",
        f"""SELECT person_id AS _source_id, person_id, {at_moment("start", "death_datetime")},
            NULL::BIGINT AS concept_id, {concepts.EHR} AS type_concept_id, {LINE}
        FROM sent.person WHERE death_datetime IS NOT NULL""",
        "death",
    )
    yield control_map_rows("person_id")


MODEL = SourceModel.of(
    [*map(omop_table, _SENT), control_map_table("person", "person_id")],
    person_table="person",
    adapt=_adapt,
    sends_concepts=True,
    unread_tables=(
        *(name for name in TABLES if name not in CLINICAL_TABLES),
        "attribute_definition",
    ),
)
