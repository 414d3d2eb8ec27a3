"""Writing coded events as rows of the OMOP table that their concept belongs in."""

from collections.abc import Mapping
from typing import NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.mapping.event_tables import EVENT_COLUMNS
from n3c_assets.clinical.mapping.survey import Surveyed
from n3c_assets.clinical.mapping.value_sets import looked_up
from n3c_assets.clinical.sources.parts import Events, Rows
from n3c_assets.core.sql import identifier, literal
from n3c_assets.core.tables import ColumnType

_CARRIED = ("_file", "_line", "_source_id", "_is_extra")
_LONGEST_SUPPLY_DAYS = 36_500


class Found(NamedTuple):
    """What look-up found for one part's values."""

    units: Mapping[str, int]
    answers: Mapping[str, int]
    # By column: the standard concept for each other concept that it holds.
    remapped: Mapping[str, Mapping[str, int]]


class Route(NamedTuple):
    part: int
    table: str
    # Whether every event of the part keeps the concept that it has, and stays in its table.
    changes_nothing: bool


def remapped_rows(rows: Rows, found: Found) -> Rows:
    if not found.remapped:
        return rows
    replaced = ", ".join(f"{_remapped(n, ids)} AS {n}" for n, ids in found.remapped.items())
    return rows._replace(query=f"SELECT * REPLACE ({replaced}) FROM ({rows.query})")


def _remapped(column: str, ids: Mapping[str, int]) -> str:
    return f"coalesce({looked_up(f'{column}::VARCHAR', ids)}, {column})"


def routed_rows(surveyed: Surveyed, found: Found, route: Route, sends_concepts: bool) -> Rows:
    part, table = surveyed.part, CLINICAL_TABLES[route.table]
    values = {name: f"event.{identifier(name)}" for name in surveyed.columns}
    values |= {name: _remapped(values[name], ids) for name, ids in found.remapped.items()}
    _add_values(values, found, route.table, sends_concepts)
    if route.table == "drug_exposure" and not (sends_concepts and part.table == route.table):
        values["end_date"] = _drug_end(values)
    if sends_concepts and route.changes_nothing:
        rows = f"({part.query}) AS event"
        values["concept_id"] = "coalesce(event.concept_id, 0)"
    else:
        rows = _with_routes(surveyed, route)
        _add_concepts(values, sends_concepts)
    if route.table == "death":
        values["concept_id"] = f"""CASE WHEN {values["concept_id"]} <> 0
            OR {values["source_value"]} IS NOT NULL THEN {values["concept_id"]} END"""
    selected = [f"{values[name]} AS {name}" for name in (*_CARRIED, "_slot") if name in values]
    for name, own in EVENT_COLUMNS[route.table].items():
        if name in values:
            is_whole = table.columns[own].type is ColumnType.INTEGER
            rounds = is_whole and surveyed.columns.get(name) == "DOUBLE"
            value = f"try_cast({values[name]} AS BIGINT)" if rounds else values[name]
            selected.append(f"{value} AS {own}")
    query = f"SELECT {', '.join(selected)} FROM {rows}"
    return Rows(route.table, part.source_table, query, part.by_product)


def _first(values: Mapping[str, str], *names: str) -> str:
    return f"coalesce({', '.join([*(values[name] for name in names if name in values), 'NULL'])})"


def _filled(values: Mapping[str, str], name: str, found: str) -> str:
    """The source's own concept, unless it has none and we found one."""
    own = values.get(name)
    return f"coalesce(nullif({own}, 0), {found}, {own})" if own else found


def _add_values(values: dict[str, str], found: Found, table: str, sends_concepts: bool) -> None:
    values["source_value"] = _first(values, "source_value", "code")
    if table == "measurement":
        values["value_source_value"] = _first(values, "value_source_value", "value_as_string")
    if found.answers:
        answer = looked_up(values["answer_code"], found.answers)
        values["value_as_concept_id"] = _filled(values, "value_as_concept_id", answer)
    if unit := values.get("unit_source_value"):
        concept = looked_up(unit, found.units)
        if not sends_concepts:
            concept = f"coalesce({concept}, CASE WHEN {unit} IS NOT NULL THEN 0 END)"
        values["unit_concept_id"] = _filled(values, "unit_concept_id", concept)


def _drug_end(values: Mapping[str, str]) -> str:
    start, supply = values["start_date"], values.get("days_supply", "NULL")
    supplied = f"""CASE WHEN {supply} BETWEEN 1 AND {_LONGEST_SUPPLY_DAYS}
        THEN {start} + ({supply}::INTEGER - 1) END"""
    return f"coalesce({values.get('end_date', 'NULL')}, {supplied}, {start})"


def _with_routes(surveyed: Surveyed, route: Route) -> str:
    matches = [
        f"route.{'sent_concept_id' if name == 'concept_id' else name} "
        f"{'IS NOT DISTINCT FROM' if name == 'code' else '='} {sql}"
        for name, sql in surveyed.code_key("event.").items()
    ]
    routes = f"""(FROM sent.routes WHERE part = {route.part}
        AND omop_table = {literal(route.table)}) AS route ON {" AND ".join(matches) or "true"}"""
    part, query = surveyed.part, surveyed.part.query
    if isinstance(part, Events) and part.codes_from:
        codes = f"sent.{part.codes_from}"
        query = query.replace(codes, f"(FROM {codes} AS event SEMI JOIN {routes})")
    return f"({query}) AS event JOIN {routes}"


def _add_concepts(values: dict[str, str], sends_concepts: bool) -> None:
    values |= {"_slot": "route.slot", "concept_id": "route.concept_id"}
    values["value_as_concept_id"] = _filled(values, "value_as_concept_id", "route.answer_id")
    source = "route.source_concept_id"
    if sends_concepts:
        replaced = f"CASE WHEN route.concept_id <> route.sent_concept_id THEN {source} END"
        source = _filled(values, "source_concept_id", replaced)
    values["source_concept_id"] = source
