"""N3C's checks, and ours for what DataQualityDashboard cannot see.

They take a missing column as empty and an unreadable value as no value, as ingestion does.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date

from n3c_assets.clinical.catalogue import CLINICAL_TABLES, TABLES, catalogue_rows
from n3c_assets.clinical.quality.counts import Count, Plan, filled, join, name_of, repeats
from n3c_assets.clinical.quality.database import NO_VOCABULARY, CannotRunError, Database
from n3c_assets.clinical.quality.dqd_checks import columns_of
from n3c_assets.clinical.quality.dqd_plans import Planner, is_no_integer, is_not_standard
from n3c_assets.clinical.quality.rules import Check, default_check
from n3c_assets.clinical.quality.settings import QualitySettings
from n3c_assets.core.tables.spellings import month_of_birth, plain_value, quick_cast

# The tables of events, with the concept that says what happened and the date that says when.
EVENTS = {
    "visit_occurrence": ("visit_concept_id", "visit_start_date"),
    "visit_detail": ("visit_detail_concept_id", "visit_detail_start_date"),
    "condition_occurrence": ("condition_concept_id", "condition_start_date"),
    "drug_exposure": ("drug_concept_id", "drug_exposure_start_date"),
    "procedure_occurrence": ("procedure_concept_id", "procedure_date"),
    "device_exposure": ("device_concept_id", "device_exposure_start_date"),
    "measurement": ("measurement_concept_id", "measurement_date"),
    "observation": ("observation_concept_id", "observation_date"),
    "specimen": ("specimen_concept_id", "specimen_date"),
    "episode": ("episode_concept_id", "episode_start_date"),
}
SENT_TABLES = [name for name, table in CLINICAL_TABLES.items() if table.cdm_columns]
# Before a table's name, for that table in the site's last release.
RELEASED = "released_"
RELEASED_PERSONS = f"{RELEASED}person"
_LONGEST_VISIT_DAYS = {"outpatient": 7, "emergency": 7, "inpatient": 365}
SETS: dict[str, list[str]] = defaultdict(list)
for _row in catalogue_rows("quality/concept_sets.csv"):
    SETS[_row["set"]] += _row["concepts"].split(";")


def own_checks(settings: QualitySettings, version: str) -> Iterator[Check]:
    for table in SENT_TABLES:
        for name, column in columns_of(table, version).items():
            if column.required:
                yield default_check("requiredFieldEmpty", table, name)
            if column.type.can_fail:
                yield default_check("wrongType", table, name, argument=column.name)
    yield default_check("severalDeaths", "death")
    window = f"{settings.study_start}/{settings.study_end or date.max}"
    for table, (concept, day) in EVENTS.items():
        for rule in ("unmappedConcepts", "zeroConcepts", "nonStandardConcepts", "unknownConcepts"):
            yield default_check(rule, table, concept)
        yield default_check("studyWindow", table, day, argument=window)
    for field in ("gender_concept_id", "race_concept_id", "ethnicity_concept_id"):
        yield default_check("missingDemographics", "person", field)
    yield default_check("birthMonthSpread", "person", "month_of_birth")
    yield default_check("inpatientVisitEnd", "visit_occurrence", "visit_end_date")
    for kind in _LONGEST_VISIT_DAYS:
        yield default_check("visitLength", "visit_occurrence", "visit_end_date", kind)
    if "covid" in settings.profiles:
        yield from _covid_checks()


def _covid_checks() -> Iterator[Check]:
    yield default_check("covidTests", "measurement", "measurement_concept_id")
    yield default_check("covidResults", "measurement", "value_as_concept_id")
    for result in ("positive", "negative"):
        yield default_check("covidPositivity", "measurement", "value_as_concept_id", result)
    for kind in _LONGEST_VISIT_DAYS:
        yield default_check("covidDiagnosis", "condition_occurrence", "condition_concept_id", kind)


def value(database: Database, table: str, column: str, alias: str = "t.") -> str:
    """A column's readable values, in its CDM type."""
    kind = TABLES[table].columns[column].type
    if not database.has(table, column):
        return f"NULL::{kind.sql}"
    name = alias + name_of(column)
    if column not in database.tables[table].mistyped:
        return name
    return plain_value(kind, f"{name}::VARCHAR", quick_cast(kind, f"{name}::VARCHAR"))


def is_in(database: Database, table: str, column: str, *sets: str) -> str:
    concepts = ", ".join(concept for name in sets for concept in SETS[name])
    return f"{value(database, table, column)} IN ({concepts})"


def by_value(database: Database, table: str, column: str, where: str) -> Count:
    """A count whose condition reads one column of concepts."""
    is_sound = database.has(table, column) and column not in database.tables[table].mistyped
    return Count(table, where, by=(column,) if is_sound else ())


def _required_field_empty(database: Database, check: Check) -> Plan:
    if not database.has(check.table, check.field):
        return Plan(Count(check.table), Count(check.table))
    empty = Count(check.table, f"t.{name_of(check.field)} IS NULL")
    return Plan(empty, Count(check.table), excused_by=filled(check.table, check.field))


def _wrong_type(database: Database, check: Check) -> Plan:
    table, text = check.table, f"t.{name_of(check.field)}::VARCHAR"
    if not database.has(table, check.field):
        return Plan(0, 0)
    kind, present = TABLES[table].columns[check.argument].type, filled(table, check.field)
    if check.field in database.tables[table].mistyped:
        unread = f"{plain_value(kind, text, quick_cast(kind, text))} IS NULL"
        return Plan(Count(table, f"{text} IS NOT NULL AND {unread}"), present)
    if database.type_of(table, check.field) == "VARCHAR":
        return Plan(Count(table, is_no_integer(f"t.{name_of(check.field)}")), present)
    return Plan(0, present)


def _several_deaths(database: Database, check: Check) -> Plan:
    database.type_of("death", "person_id")
    return Plan(repeats("death", "person_id"), Count("death"))


def _concept_shares(database: Database, check: Check) -> Plan:
    concept = value(database, check.table, check.field)
    zero = f"coalesce({concept}, 0) = 0"
    listed = f"SELECT concept_id FROM concept WHERE {is_not_standard('concept')}"
    non_standard = f"{concept} <> 0 AND {concept} IN ({listed})"
    unknown = (
        f"{concept} <> 0 AND {concept} NOT IN "
        "(SELECT concept_id FROM concept WHERE concept_id IS NOT NULL)"
    )
    columns = ("concept_id", "standard_concept", "invalid_reason")
    tests = {"zeroConcepts": zero, "unmappedConcepts": zero}
    if database.has_vocabulary and all(database.has("concept", name) for name in columns):
        tests["unmappedConcepts"] = f"{zero} OR {non_standard}"
        tests |= {"nonStandardConcepts": non_standard, "unknownConcepts": unknown}
    if check.rule.name not in tests:
        raise CannotRunError(NO_VOCABULARY)
    violated = by_value(database, check.table, check.field, tests[check.rule.name])
    return Plan(violated, Count(check.table))


def _study_window(database: Database, check: Check) -> Plan:
    day, (first, last) = value(database, check.table, check.field), check.argument.split("/")
    return Plan(
        Count(check.table, f"{day} NOT BETWEEN DATE '{first}' AND DATE '{last}'"),
        Count(check.table, f"{day} IS NOT NULL"),
    )


def _missing_demographics(database: Database, check: Check) -> Plan:
    missing = f"coalesce({value(database, 'person', check.field)}, 0) = 0"
    return Plan(Count("person", missing), Count("person"))


def birth_month(database: Database) -> str:
    stated, born = (value(database, "person", n) for n in ("month_of_birth", "birth_datetime"))
    return f"coalesce({stated}, {month_of_birth(born)})"


def _birth_months(database: Database, check: Check) -> Plan:
    month = birth_month(database)
    commonest = f"SELECT mode({month}) FROM person AS t"
    return Plan(
        Count("person", f"{month} = ({commonest})"), Count("person", f"{month} IS NOT NULL")
    )


def _inpatient_ends(database: Database, check: Check) -> Plan:
    inpatient = is_in(database, check.table, "visit_concept_id", "inpatient")
    endless = f"{inpatient} AND {value(database, check.table, check.field)} IS NULL"
    return Plan(Count(check.table, endless), Count(check.table, inpatient))


def _visit_length(database: Database, check: Check) -> Plan:
    table = check.table
    kind = is_in(database, table, "visit_concept_id", check.concept)
    days = f"{value(database, table, check.field)} - {value(database, table, 'visit_start_date')}"
    return Plan(
        Count(table, f"{kind} AND {days} NOT BETWEEN 0 AND {_LONGEST_VISIT_DAYS[check.concept]}"),
        Count(table, f"{kind} AND {days} IS NOT NULL"),
    )


def _covid_tests(database: Database, check: Check) -> Plan:
    table = check.table
    tests = is_in(database, table, "measurement_concept_id", "covid_test")
    decided = is_in(database, table, "value_as_concept_id", "positive", "negative")
    if check.rule.name == "covidTests":
        return Plan(1, 1, excused_by=Count(table, tests))
    if check.rule.name == "covidResults":
        return Plan(Count(table, f"{tests} AND ({decided}) IS NOT TRUE"), Count(table, tests))
    result = is_in(database, table, check.field, check.concept)
    return Plan(Count(table, f"{tests} AND {result}"), Count(table, f"{tests} AND {decided}"))


def _covid_diagnosis(database: Database, check: Check) -> Plan:
    visits, key = "visit_occurrence", "visit_occurrence_id"
    if not (database.has(check.table, key) and database.has(visits, key)):
        return Plan(1, 1)
    kind = f"{value(database, visits, 'visit_concept_id', '')} AS kind"
    visit = join(database, check.table, key, visits, key, kind)
    diagnosed = is_in(database, check.table, check.field, "covid_diagnosis")
    where = f"{diagnosed} AND {visit.alias}.kind IN ({', '.join(SETS[check.concept])})"
    return Plan(1, 1, excused_by=Count(check.table, where, visit))


def _persons_lost(database: Database, check: Check) -> Plan:
    lost = f"t.person_id NOT IN (SELECT person_id FROM {check.argument})"
    return Plan(Count(RELEASED_PERSONS, lost), Count(RELEASED_PERSONS))


OWN_PLANNERS: dict[str, Planner] = {
    "requiredFieldEmpty": _required_field_empty,
    "wrongType": _wrong_type,
    "severalDeaths": _several_deaths,
    "unmappedConcepts": _concept_shares,
    "zeroConcepts": _concept_shares,
    "nonStandardConcepts": _concept_shares,
    "unknownConcepts": _concept_shares,
    "studyWindow": _study_window,
    "missingDemographics": _missing_demographics,
    "birthMonthSpread": _birth_months,
    "inpatientVisitEnd": _inpatient_ends,
    "visitLength": _visit_length,
    "covidTests": _covid_tests,
    "covidResults": _covid_tests,
    "covidPositivity": _covid_tests,
    "covidDiagnosis": _covid_diagnosis,
    "personsLost": _persons_lost,
}
