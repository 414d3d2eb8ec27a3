"""Rules for dates, ages and identifiers that were sent as numbers."""

from collections.abc import Mapping
from typing import NamedTuple

from n3c_assets.clinical.catalogue import OmopTable
from n3c_assets.clinical.mapping.concepts import N3C_OWN
from n3c_assets.clinical.privacy.rules import Rule
from n3c_assets.clinical.set_names import SetName
from n3c_assets.clinical.vocabulary import Vocabulary
from n3c_assets.core.engine import Connection
from n3c_assets.core.lake import Lake, Table
from n3c_assets.core.sql import identifier, literal

_YEAR, _MONTH, _DAY = r"(19|20)\d\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_DATE_DIGITS = "|".join(
    [
        rf"{_YEAR}{_MONTH}({_DAY}(\d{{4}}|\d{{6}})?)?",
        rf"([1-9]|1[0-2]){_DAY}{_YEAR}",
        rf"([1-9]|[12]\d|3[01]){_MONTH}{_YEAR}",
    ]
)
# Those, or the seconds or milliseconds since 1970.
_MOMENT_DIGITS = rf"{_DATE_DIGITS}|1\d{{9}}(\d{{3}})?"
# Days are counted from these in Excel, SAS and Unix.
_EPOCHS = ("1899-12-30", "1960-01-01", "1970-01-01")
_YEARS, _DAYS_WEEKS_MONTHS = 9448, "8512, 8511, 9580"
# What a concept's name says of its values.
_NAMES = {
    "identifier": r"\b(identifier|id|mrn|npi|ssn|fax|zip|postal|latitude|longitude|(tele)?phone)\b"
    r"|\b(record|account|security|serial|licen[cs]e|policy|member|accession) number\b",
    "date": r"\b(date|datetime|timestamp)\b|\b(day|month|year|time) of\b|\bbirth (year|month)\b",
    "duration": r"\b(days|weeks|months|hours) (since|from|after|until|before)\b|\blength of stay\b"
    r"|\bgestation",
    "age": r"^(\w+('s)? )?age\b|\bage (at|in|of|when)\b",
}
HARMONIZED = "harmonized_value_as_number"
_WITH_VALUES = ("measurement", "observation")


class TellingConcepts(NamedTuple):
    """The concepts in use whose values are not quantities, by what they are instead."""

    ids: Mapping[str, list[int]]

    def rules(self, kind: str, table: OmopTable, reason: str, when: str) -> list[Rule]:
        if table.name not in _WITH_VALUES or not self.ids.get(kind):
            return []
        listed = ", ".join(map(str, self.ids[kind]))
        own = (f"{table.name}_{end} IN ({listed})" for end in ("concept_id", "source_concept_id"))
        return [Rule(reason, f"({' OR '.join(own)}) AND {when}")]


def find_telling_concepts(
    connection: Connection, lake: Lake, tables: Mapping[str, Table], vocabulary: Vocabulary | None
) -> TellingConcepts:
    used = [
        f"""SELECT unnest([{name}_concept_id, {name}_source_concept_id]) FROM (
            SELECT DISTINCT {name}_concept_id, {name}_source_concept_id
            FROM {lake.scan(tables[name])})"""
        for name in _WITH_VALUES
        if name in tables
    ]
    if not used or vocabulary is None:
        return TellingConcepts({})
    lists = ", ".join(
        f"list(concept_id ORDER BY concept_id) FILTER (regexp_matches(name, {literal(pattern)}))"
        for pattern in _NAMES.values()
    )
    [found] = connection.execute(
        f"""SELECT {lists} FROM (SELECT concept_id, lower(concept_name) AS name
            FROM {vocabulary.scan(lake, "concept")}
            WHERE concept_id IN ({" UNION ALL ".join(used)}))"""
    ).fetchall()
    return TellingConcepts(dict(zip(_NAMES, found, strict=True)))


def _unit(table: OmopTable, column: str) -> str:
    """A number's unit as a concept id, 0 if it has none. Costs are always in some currency."""
    unit = "harmonized_unit_concept_id" if column == HARMONIZED else "unit_concept_id"
    if unit in table.columns:
        return f"if(NOT {unlike_a_concept(unit)}, {unit}, 0)"
    return "1" if table.name == "cost" else "0"


def _rounded(value: str) -> str:
    return f"printf('%.2e', {value}::DOUBLE)::DOUBLE"


def _if_large(value: str, least: int, condition: str) -> str:
    """Round numbers say nothing. Few numbers are large, so the rest is seldom worked out."""
    return f"""CASE WHEN abs({value}::DOUBLE) >= {least}
        THEN {value} <> {_rounded(value)} AND {condition} END"""


def _spells_date(value: str, digits: str) -> str:
    return f"printf('%.0f', trunc({value}::DOUBLE)) SIMILAR TO '{digits}'"


def shape_rules(set_name: SetName, table: OmopTable, column: str) -> list[Rule]:
    """What the number and its unit alone give away."""
    value, unit = identifier(column), _unit(table, column)
    if set_name is SetName.LDS:
        is_long = f"""{value} = trunc({value}) AND ({unit} = 0 OR {value} >= 1e8)
            AND NOT {_spells_date(value, _DATE_DIGITS)}"""
        return [Rule("number like an identifier", _if_large(value, 1_000_000, is_long))]
    in_a_year = f"{unit} = 0 AND {value} < 2100 AND {value} <> round({value}, 1)"
    rules = [
        Rule("number like a date", _if_large(value, 100_000, _spells_date(value, _MOMENT_DIGITS))),
        Rule("number like a date", _if_large(value, 1900, in_a_year)),
        Rule("number like an identifier", _if_large(value, 10_000, f"{unit} = 0")),
    ]
    if "unit_concept_id" in table.columns:
        rules.append(Rule("age over 89", f"{unit} = {_YEARS} AND {value} > 89"))
        if set_name is SetName.SAFE_HARBOR:
            in_days = f"{unit} IN ({_DAYS_WEEKS_MONTHS}) AND {value} IS NOT NULL"
            rules.append(Rule("finer than a year", in_days))
    return rules


def rounding_rule(column: str) -> Rule:
    """A viral load keeps its worth with three digits, and a record number does not."""
    value = identifier(column)
    return Rule("large number rounded", _if_large(value, 1_000_000, "true"), _rounded(value))


def meaning_rules(
    set_name: SetName, table: OmopTable, column: str, telling: TellingConcepts
) -> list[Rule]:
    """What the row's concept gives away and, outside the LDS, its `_day` and `_pooled_birth`."""
    value, unit = identifier(column), _unit(table, column)
    is_given = f"{value} IS NOT NULL"
    rules = telling.rules("identifier", table, "identifier as a number", is_given)
    if set_name is SetName.LDS or table.name not in _WITH_VALUES:
        return rules
    own_days = [f"_day - DATE '{epoch}'" for epoch in _EPOCHS]
    own_days += [f"strftime(_day, '{form}')::INTEGER" for form in ("%y%m%d", "%m%d%y", "%d%m%y")]
    is_own_day = f"trunc({value}) IN ({', '.join(own_days)})"
    is_own_age = f"{value} - (year(_day) - _pooled_birth) BETWEEN -1 AND 1"
    is_old = f"_pooled_birth IS NOT NULL OR {unit} NOT IN ({_DAYS_WEEKS_MONTHS}) AND {value} > 89"
    rules += [
        *telling.rules("date", table, "date as a number", is_given),
        *telling.rules("age", table, "age over 89", f"{is_given} AND ({is_old})"),
        Rule("number like a date", _if_large(value, 10_000, is_own_day)),
        Rule(
            "age over 89",
            f"""CASE WHEN _pooled_birth IS NOT NULL THEN {unit} = {_YEARS} AND {is_given}
                OR {unit} = 0 AND ({value} = _pooled_birth OR {is_own_age}) END""",
        ),
    ]
    if set_name is SetName.SAFE_HARBOR:
        rules += telling.rules("duration", table, "finer than a year", is_given)
        rules += telling.rules("age", table, "finer than a year", f"{value} <> trunc({value})")
    return rules


def unlike_a_concept(column: str) -> str:
    """No public concept has such an id: it is a date, a telephone number or a site's own."""
    return f"({column} NOT BETWEEN 0 AND 1999999999 OR {column} BETWEEN 19200101 AND 20991231)"


def unusual_concepts(lake: Lake, vocabulary: Vocabulary) -> str:
    """A query for the ids that are unlike a concept's, and are one all the same."""
    concepts = vocabulary.scan(lake, "concept")
    return f"SELECT concept_id FROM {concepts} WHERE {unlike_a_concept('concept_id')}"


def concept_rules(lake: Lake, column: str, unusual: Table | None) -> list[Rule]:
    when = f"{unlike_a_concept(column)} AND {column} NOT IN {N3C_OWN}"
    if unusual and unusual.rows:
        when += f" AND {column} NOT IN (FROM {lake.scan(unusual)})"
    return [Rule("number that is no concept", when, "0")]
