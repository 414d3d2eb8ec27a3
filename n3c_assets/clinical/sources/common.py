"""Tables and SQL that several source models share."""

from collections.abc import Iterator
from typing import Any

from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.mapping import concepts
from n3c_assets.clinical.sources.model import Parent, SourceTable
from n3c_assets.clinical.sources.parts import Events, Merged, Part, Rows
from n3c_assets.core.sql import literals
from n3c_assets.core.tables import ColumnType
from n3c_assets.core.tables.spellings import month_of_birth, plain_value, quick_cast

LINE = "_file, _line"
_TIMES = ("%H:%M:%S", "%I:%M %p", "%I:%M%p", "%I:%M:%S %p", "%Y-%m-%d %H:%M:%S")


def declare(name: str, columns: str, ignored: str = "", **options: Any) -> SourceTable:
    """A table from lists of words. A column is `name` or `name:type`; `ignored` may use `*`."""
    pairs = (column.partition(":") for column in columns.split())
    types = {column: ColumnType(kind or "code") for column, _, kind in pairs}
    return SourceTable(name, types, ignored=tuple(ignored.split()), **options)


def joined(*values: str) -> str:
    """One id from several values. The separator is one that no export holds."""
    return f"concat({', chr(31), '.join(values)})"


def time_of_day(text: str) -> str:
    # Fewer than four digits may have lost a zero or count seconds: `120` is never noon.
    return f"""coalesce(try_cast({text} AS TIME),
        try_strptime(trim({text}), [{literals(_TIMES)}])::TIME,
        CASE WHEN length(trim({text})) = 4 THEN try_strptime(trim({text}), '%H%M')::TIME END)"""


def on_day(stem: str, day: str, time: str) -> str:
    """The columns `<stem>_date` and `<stem>_datetime` from a date and a time as text."""
    return f"{day} AS {stem}_date, {day} + {time_of_day(time)} AS {stem}_datetime"


def at_moment(stem: str, moment: str) -> str:
    return f"{moment}::DATE AS {stem}_date, {moment} AS {stem}_datetime"


def visit_end(concept: str, end: str, start: str) -> str:
    """A visit with no end ends on its first day, unless it is a stay, which may be going on."""
    return f"coalesce({end}, CASE WHEN {concept} NOT IN {concepts.STAYS} THEN {start} END)"


def born(moment: str) -> str:
    return f"year({moment}) AS year_of_birth, {month_of_birth(moment)} AS month_of_birth"


def number(text: str) -> str:
    """For a column of text that often holds a number."""
    return plain_value(ColumnType.FLOAT, text, quick_cast(ColumnType.FLOAT, text))


def loinc_answer(text: str) -> str:
    return rf"nullif(regexp_extract({text}, '\bLA\d+-\d\b'), '')"


def after_colon(text: str) -> str:
    return f"regexp_replace({text}, '^.*:', '')"


def first_of(source_table: str, group: str, order: str = "") -> tuple[str, Merged]:
    """The best row of each group, for after FROM, and the others as merged into it."""
    rank = f"row_number() OVER (PARTITION BY {group} ORDER BY {order}{',' * bool(order)} {LINE})"
    rows = f"FROM sent.{source_table} QUALIFY {rank}"
    return f"({rows} = 1)", Merged(source_table, f"{rows} > 1")


def zip_codes(source_table: str, column: str) -> Rows:
    rows, _ = first_of(source_table, column)
    query = f"SELECT {column} AS _source_id, {column} AS zip, {LINE} FROM {rows}"
    return Rows("location", source_table, f"{query} WHERE {column} IS NOT NULL", "zip")


def traits(
    source_table: str, person: str, first_days: str, values: dict[int, tuple[str, str]]
) -> Iterator[Events]:
    """Observations of what a person is, dated at their `first_day`.

    `values` gives, by the question's concept, the answer's column and the SQL for its concept.
    """
    for question, (column, answer) in values.items():
        query = f"""SELECT {person} AS _source_id, {person} AS person_id, {question} AS concept_id,
                first_day AS start_date, {concepts.EHR} AS type_concept_id,
                {answer} AS value_as_concept_id, {column} AS value_source_value, {LINE}
            FROM sent.{source_table} JOIN ({first_days}) USING ({person})
            WHERE value_as_concept_id <> 0 AND first_day IS NOT NULL"""
        yield Events("observation", source_table, query, column)


def omop_table(name: str, person_table: str = "person") -> SourceTable:
    """An OMOP table as a site sends it. Other models send their notes in this form too."""
    table = CLINICAL_TABLES[name]
    columns = table.cdm_columns
    types = {n: ColumnType.ID if column.holds_key else column.type for n, column in columns.items()}
    if name == "person":
        # CDM 6.0 has a death here, and no table for it.
        types |= {"birth_datetime": ColumnType.BIRTH, "death_datetime": ColumnType.DATETIME}
    return SourceTable(
        name=name,
        columns=types,
        key=table.lake_key,
        parents=tuple(
            Parent(c.name, person_table if c.link == "person" else c.link, c.link_chosen_by)
            for c in table.links
            if c.required
        ),
        other_names={
            n: c.name_in_5_3 for n, c in columns.items() if c.name_in_5_3 not in (None, n)
        },
        carries_over=name in ("note", "note_nlp"),
    )


def days_of(name: str) -> dict[str, str]:
    """The SQL for each date that its datetime can supply. Some sites fill in only the latter."""
    columns = CLINICAL_TABLES[name].cdm_columns
    return {day: f"coalesce({day}, {day}time::DATE)" for day in columns if f"{day}time" in columns}


def omop_rows(name: str, replaced: str = "") -> Rows:
    key = CLINICAL_TABLES[name].key
    days = (f"{value} AS {day}" for day, value in days_of(name).items())
    replaced = ", ".join(filter(None, (replaced, *days)))
    columns = f"* {f'EXCLUDE ({key})' if key else ''} {f'REPLACE ({replaced})' if replaced else ''}"
    query = f"SELECT {columns}, {key or 'NULL::VARCHAR'} AS _source_id FROM sent.{name}"
    return Rows(name, name, query)


def control_map_table(person_table: str, person: str) -> SourceTable:
    return declare(
        "control_map",
        f"case_{person}:id buddy_num:integer control_{person}:id",
        "case_* control_*",
        parents=(Parent(f"case_{person}", person_table),),
        aliases=("n3c_control_map",),
    )


def control_map_rows(person: str) -> Rows:
    # Exporters number no row of the control map, so its contents identify it.
    identity = f"to_json([case_{person}, buddy_num::VARCHAR, control_{person}])::VARCHAR"
    query = f"""SELECT {identity} AS _source_id, case_{person} AS case_person_id, buddy_num,
        control_{person} AS control_person_id, {LINE} FROM sent.control_map"""
    return Rows("control_map", "control_map", query)


def n3c_tables(person_table: str, person: str) -> list[SourceTable]:
    """What N3C's exporters add to every model: notes and the control map."""
    notes = [omop_table(name, person_table) for name in ("note", "note_nlp")]
    return [*notes, control_map_table(person_table, person)]


def n3c_parts(person: str, visit: str = "visit_occurrence_id") -> list[Part]:
    note = omop_rows("note", f"{visit} AS visit_occurrence_id")
    return [note, omop_rows("note_nlp"), control_map_rows(person)]
