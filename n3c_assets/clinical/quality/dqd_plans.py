"""What each of DataQualityDashboard's 27 rules counts.

The counts follow DQD also where it is odd, so that results compare across networks: a row counts
once for each row that it joins, and some denominators hold rows that cannot violate.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta
from functools import partial

from n3c_assets.clinical.catalogue import TABLES
from n3c_assets.clinical.quality.counts import (
    Count,
    Join,
    Plan,
    filled,
    join,
    name_of,
    repeats,
    typed,
)
from n3c_assets.clinical.quality.database import CannotRunError, Database
from n3c_assets.clinical.quality.rules import Check
from n3c_assets.core.sql import literal

Planner = Callable[[Database, Check], Plan]

_MALE, _FEMALE = 8507, 8532
_DAYS_AFTER_DEATH = 60
_DAYS_AROUND_VISIT = 7
_OWN_SOURCE_VALUE = (
    "admitted_from discharged_to discharge_to condition_status route modifier qualifier "
    "anatomic_site disease_status country place_of_service"
)
_SHARED_SOURCE_VALUE = "cause specialty payer plan sponsor stop_reason unit gender"
_COMPANIONS = {
    "admitting_source_concept_id": "admitting_source_value",
    **{f"{stem}_concept_id": f"{stem}_source_value" for stem in _OWN_SOURCE_VALUE.split()},
    **{
        f"{stem}{kind}_concept_id": f"{stem}_source_value"
        for stem in _SHARED_SOURCE_VALUE.split()
        for kind in ("", "_source")
    },
}


def _any(database: Database, table: str, column: str) -> str:
    database.type_of(table, column)
    return name_of(column)


def _number(database: Database, table: str, column: str) -> str:
    return typed(database, table, column, "BIGINT", "DOUBLE")


def _day(database: Database, table: str, column: str, alias: str = "t.") -> str:
    name = alias + typed(database, table, column, "DATE", "TIMESTAMP")
    return name if database.type_of(table, column) == "DATE" else f"{name}::DATE"


def _exists(database: Database, check: Check) -> Plan:
    return Plan(0, 1)


def _persons_without(database: Database, table: str, other: str) -> str:
    cast = "::VARCHAR" if join(database, table, "person_id", other, "person_id").as_text else ""
    listed = f"SELECT DISTINCT person_id{cast} FROM {other} WHERE person_id IS NOT NULL"
    absent = f" AND t.person_id{cast} NOT IN ({listed})" if database.tables[other].rows else ""
    return f"t.person_id IS NOT NULL{absent}"


def _person_completeness(database: Database, check: Check) -> Plan:
    return Plan(Count("person", _persons_without(database, "person", check.table)), Count("person"))


def _era_completeness(database: Database, check: Check) -> Plan:
    table = "condition_occurrence"
    persons = (
        f"SELECT DISTINCT {_any(database, table, 'person_id')} FROM {table} "
        f"WHERE {_number(database, table, 'condition_concept_id')} <> 0"
    )
    without = _persons_without(database, table, check.table)
    return Plan(
        Count(table, without, source=persons), filled(table, "person_id")._replace(source=persons)
    )


def _period_overlap(database: Database, check: Check) -> Plan:
    table = "observation_period"
    key, person = (_any(database, table, name) for name in (f"{table}_id", "person_id"))
    start, end, other_start, other_end = (
        _day(database, table, f"{table}_{side}_date", alias)
        for alias in ("a.", "b.")
        for side in ("start", "end")
    )
    overlapping = (
        f"SELECT a.{person} FROM {table} AS a JOIN {table} AS b ON a.{person} = b.{person}\n"
        f"WHERE a.{key} <> b.{key} AND ({start} <= {other_end} AND {end} >= {other_start} "
        f"OR {start} = {other_end} + 1)"
    )
    return Plan(
        Count(table, distinct="t.person_id", source=overlapping),
        filled(table, person)._replace(distinct="t.person_id"),
    )


def _nulls(database: Database, check: Check) -> Plan:
    return Plan(Count(check.table, f"t.{name_of(check.field)} IS NULL"), Count(check.table))


def _unsigned_integer(database: Database, check: Check) -> Plan:
    table, value = check.table, f"t.{name_of(check.field)}"
    kind = database.type_of(table, check.field)
    if kind == "DOUBLE":
        return Plan(filled(table, check.field), Count(table))
    if kind == "VARCHAR" and check.field not in database.tables[table].mistyped:
        # Ids are kept as text, so only now does it show whether they are numbers.
        reason = f"{table.upper()}.{check.field.upper()} holds values of the wrong type."
        unless = Count(table, is_no_integer(value)), reason
        return Plan(Count(table, f"starts_with({value}, '-')"), Count(table), unless)
    return Plan(Count(table, f"t.{_number(database, table, check.field)} < 0"), Count(table))


def is_no_integer(text: str) -> str:
    return f"{text} IS NOT NULL AND (try_cast({text} AS BIGINT) IS NULL OR contains({text}, '.'))"


def _primary_key(database: Database, check: Check) -> Plan:
    return Plan(repeats(check.table, check.field), Count(check.table))


def _foreign_key(database: Database, check: Check) -> Plan:
    parent, _, key = check.argument.partition(".")
    link = join(database, check.table, check.field, parent, key)
    if parent == "concept":
        _number(database, check.table, check.field)
    where = f"t.{name_of(check.field)} IS NOT NULL AND NOT {link.matched}"
    by = (check.field,) if parent == "concept" else ()
    return Plan(Count(check.table, where, link, by, only_if_filled=check.field), Count(check.table))


def _concept_join(database: Database, check: Check, *columns: str) -> Join:
    outputs = [_any(database, "concept", column) for column in columns]
    return join(database, check.table, check.field, "concept", "concept_id", *outputs)


def _concepts_where(database: Database, check: Check, link: Join, test: str) -> Count:
    nonzero = f"t.{_number(database, check.table, check.field)} <> 0 AND {link.matched}"
    where = f"{nonzero} AND ({test})"
    return Count(check.table, where, link, (check.field,), only_if_filled=check.field)


def _concept_attribute(column: str, database: Database, check: Check) -> Plan:
    link = _concept_join(database, check, column)
    differs = f"{link.alias}.{column} <> {literal(check.argument)}"
    return Plan(_concepts_where(database, check, link, differs), Count(check.table))


def is_not_standard(concept: str) -> str:
    return (
        f"{concept}.standard_concept IS DISTINCT FROM 'S' OR {concept}.invalid_reason IS NOT NULL"
    )


def _standard_concept(database: Database, check: Check) -> Plan:
    link = _concept_join(database, check, "standard_concept", "invalid_reason")
    violated = _concepts_where(database, check, link, is_not_standard(link.alias))
    return Plan(violated, filled(check.table, check.field))


def _concept_completeness(database: Database, check: Check) -> Plan:
    table, field = check.table, check.field
    value, companion = f"t.{_number(database, table, field)}", _COMPANIONS.get(field)
    is_exempt = (companion == "unit_source_value" and table == "dose_era") or (
        companion == "gender_source_value" and table != "provider"
    )
    if not companion or is_exempt:
        return Plan(Count(table, f"{value} = 0"), filled(table, field))
    has_source = f"t.{_any(database, table, companion)} IS NOT NULL"
    return Plan(
        Count(table, f"{value} = 0 OR {value} IS NULL AND {has_source}"),
        Count(table, f"{value} IS NOT NULL OR {has_source}"),
    )


def _source_values(database: Database, check: Check) -> Plan:
    every = Count(
        check.table, by=(check.argument, check.field), distinct=f"t.{name_of(check.field)}"
    )
    unmapped = f"t.{_number(database, check.table, check.argument)} = 0"
    return Plan(every._replace(where=unmapped), every)


def _bound(sign: str, database: Database, check: Check) -> Plan:
    table, text = check.table, check.argument
    declared = TABLES[table].columns.get(check.field)
    if declared and declared.type.sql in ("DATE", "TIMESTAMP"):
        value, bound = _day(database, table, check.field), f"DATE '{_date(database, text)}'"
    else:
        value, bound = f"t.{_number(database, table, check.field)}", _amount(database, text)
    return Plan(Count(table, f"{value} {sign} {bound}"), filled(table, check.field))


def _date(database: Database, bound: str) -> date:
    with suppress(ValueError):
        if bound.startswith("today"):
            return database.today + timedelta(int(bound.removeprefix("today")))
        return date.fromisoformat(bound)
    raise CannotRunError(f"The bound {bound} is not a date.")


def _amount(database: Database, bound: str) -> str:
    if bound.startswith("year"):
        return str(database.today.year + int(bound.removeprefix("year")))
    with suppress(ValueError):
        return repr(float(bound)).removesuffix(".0")
    raise CannotRunError(f"The bound {bound} is not a number.")


def _before_birth(
    database: Database, check: Check, name: str, month_and_day: str
) -> tuple[Count, tuple[Count, str]]:
    year = typed(database, "person", "year_of_birth", "BIGINT")
    exact = _day(database, "person", "birth_datetime", "")
    born = f"coalesce({exact}, try(make_date({year}, {month_and_day})))"
    person = join(database, check.table, "person_id", "person", "person_id", f"{born} AS {name}")
    early = f"{_day(database, check.table, check.field)} < {person.alias}.{name}"
    impossible = Count("person", f"{born} IS NULL"), "A person has no possible date of birth."
    return Count(check.table, early, person), impossible


def _after_birth(database: Database, check: Check) -> Plan:
    parts = (typed(database, "person", f"{part}_of_birth", "BIGINT") for part in ("month", "day"))
    month_and_day = ", ".join(f"coalesce({part}, 1)" for part in parts)
    early, impossible = _before_birth(database, check, "born", month_and_day)
    return Plan(early, filled(check.table, check.field), impossible)


def _temporal_after(database: Database, check: Check) -> Plan:
    table = check.table
    other_table, _, other = check.argument.partition(".")
    if other_table == "person":
        early, impossible = _before_birth(database, check, "born_or_june", "6, 1")
        return Plan(early, Count(table), impossible)
    early_days = f"{_day(database, table, check.field)} < {_day(database, table, other)}"
    if other_table == table:
        return Plan(Count(table, early_days), Count(table))
    link = join(database, table, "person_id", other_table, "person_id")
    return Plan(Count(table, f"{link.matched} AND {early_days}", link), Count(table))


def _after_death(database: Database, check: Check) -> tuple[Count, Join]:
    last_day = f"{_day(database, 'death', 'death_date', '')} + {_DAYS_AFTER_DEATH} AS last_day"
    death = join(database, check.table, "person_id", "death", "person_id", last_day)
    late = f"{_day(database, check.table, check.field)} > {death.alias}.last_day"
    return Count(check.table, late, death), death


def _before_death(database: Database, check: Check) -> Plan:
    late, death = _after_death(database, check)
    dated = f"{death.matched} AND t.{name_of(check.field)} IS NOT NULL"
    return Plan(late, Count(check.table, dated, death))


def _during_life(database: Database, check: Check) -> Plan:
    late, death = _after_death(database, check)
    cast = "::VARCHAR" if death.as_text else ""
    died = f"t.person_id{cast} IN (SELECT person_id{cast} FROM death)"
    return Plan(late, Count(check.table, died))


def _start_before_end(database: Database, check: Check) -> Plan:
    start, end = (_day(database, check.table, name) for name in (check.field, check.argument))
    both = " AND ".join(f"t.{name_of(name)} IS NOT NULL" for name in (check.field, check.argument))
    return Plan(Count(check.table, f"{start} > {end}"), Count(check.table, both))


def _within_visit(database: Database, check: Check) -> Plan:
    visits, key = "visit_occurrence", "visit_occurrence_id"
    first = f"{_day(database, visits, 'visit_start_date', '')} - {_DAYS_AROUND_VISIT} AS first_day"
    last = f"{_day(database, visits, 'visit_end_date', '')} + {_DAYS_AROUND_VISIT} AS last_day"
    visit = join(database, check.table, key, visits, key, first, last)
    day = f"t.{typed(database, check.table, check.field, 'DATE', 'TIMESTAMP')}"
    outside = f"{day} < {visit.alias}.first_day OR {day} > {visit.alias}.last_day"
    linked = Count(check.table, visit.matched, visit, only_if_filled=key)
    return Plan(linked._replace(where=outside), linked)


def _of_other_sex(database: Database, check: Check, rows: Count) -> Count:
    gender = f"{_number(database, 'person', 'gender_concept_id')} AS person_gender"
    person = join(database, check.table, "person_id", "person", "person_id", gender)
    expected = _MALE if check.argument == "Male" else _FEMALE
    return rows._replace(
        where=f"{rows.where} AND t.person_gender <> {expected}",
        source=f"SELECT t.*, person_gender FROM {check.table} AS t {person.sql}",
        by=(check.field, "person_gender"),
    )


def _concept_rows(database: Database, check: Check) -> Count:
    if "," in check.concept:
        raise CannotRunError("The rule takes one concept, not a list.")
    where = f"t.{_number(database, check.table, check.field)} = {check.concept}"
    return Count(check.table, where, by=(check.field,), only_if_used=int(check.concept))


def _gender(database: Database, check: Check) -> Plan:
    rows = _concept_rows(database, check)
    return Plan(_of_other_sex(database, check, rows), rows)


def _gender_of_descendants(database: Database, check: Check) -> Plan:
    _number(database, check.table, check.field)
    ancestor = _number(database, "concept_ancestor", "ancestor_concept_id")
    link = join(
        database, check.table, check.field, "concept_ancestor", "descendant_concept_id", ancestor
    )
    rows = Count(check.table, f"{ancestor} IN ({check.concept})", link, (check.field,))
    violated = _of_other_sex(database, check, rows)
    return Plan(violated, rows) if database.tables["concept_ancestor"].rows else Plan(0, 0)


def _units(database: Database, check: Check) -> Plan:
    rows = _concept_rows(database, check)._replace(by=(check.field, "unit_concept_id"))
    unit = f"t.{_number(database, check.table, 'unit_concept_id')}"
    allowed = "0" if check.argument.strip() == "-1" else f"0, {check.argument}"
    return Plan(
        rows._replace(where=f"{rows.where} AND {unit} NOT IN ({allowed})"),
        rows._replace(where=f"{rows.where} AND {unit} IS DISTINCT FROM 0"),
    )


DQD_PLANNERS: dict[str, Planner] = {
    "cdmTable": _exists,
    "measurePersonCompleteness": _person_completeness,
    "measureConditionEraCompleteness": _era_completeness,
    "measureObservationPeriodOverlap": _period_overlap,
    "cdmField": _exists,
    "isRequired": _nulls,
    "cdmDatatype": _unsigned_integer,
    "isPrimaryKey": _primary_key,
    "isForeignKey": _foreign_key,
    "fkDomain": partial(_concept_attribute, "domain_id"),
    "fkClass": partial(_concept_attribute, "concept_class_id"),
    "isStandardValidConcept": _standard_concept,
    "measureValueCompleteness": _nulls,
    "standardConceptRecordCompleteness": _concept_completeness,
    "sourceConceptRecordCompleteness": _concept_completeness,
    "sourceValueCompleteness": _source_values,
    "plausibleValueLow": partial(_bound, "<"),
    "plausibleValueHigh": partial(_bound, ">"),
    "plausibleTemporalAfter": _temporal_after,
    "plausibleDuringLife": _during_life,
    "withinVisitDates": _within_visit,
    "plausibleAfterBirth": _after_birth,
    "plausibleBeforeDeath": _before_death,
    "plausibleStartBeforeEnd": _start_before_end,
    "plausibleGender": _gender,
    "plausibleGenderUseDescendants": _gender_of_descendants,
    "plausibleUnitConceptIds": _units,
}
