"""OBSERVATION_FACT: its codes, its modifiers and its kinds of value."""

from collections.abc import Iterator

from n3c_assets.clinical.mapping import concepts
from n3c_assets.clinical.mapping.value_sets import ValueSets, looked_up
from n3c_assets.clinical.sources.act.tables import FACT
from n3c_assets.clinical.sources.common import LINE, after_colon, at_moment, joined, loinc_answer
from n3c_assets.clinical.sources.parts import BY_ROW, Events, Lookup, Merged, Part, Rows

VISIT = joined("encounter_num", "patient_num")
_IS_MODIFIER = "coalesce(modifier_cd, '@') <> '@'"
_RESULTS = "POSITIVE|NEGATIVE|PENDING|EQUIVOCAL"
_COVID_TEST = 706170
_COVID_RESULTS = {
    "UMLS:C1335447": "POSITIVE",
    "UMLS:C1334932": "NEGATIVE",
    "UMLS:C4303880": "EQUIVOCAL",
    "UMLS:C1611271": "PENDING",
}
_FIXED = {
    "ACT|LOCAL:REMDESIVIR": (37499271, "drug_exposure"),
    "N3C:ROOM_AIR": (concepts.ROOM_AIR, "device_exposure"),
    "N3C:OT_O2_DEVICE": (concepts.OTHER_OXYGEN_DEVICE, "device_exposure"),
    "N3C:LONG-COVID CLINIC": (concepts.LONG_COVID_CLINIC, "observation"),
    "N3C:ADT_ICU": (concepts.ICU, "visit_detail"),
    "N3C:ADT_ED": (concepts.EMERGENCY_ROOM, "visit_detail"),
    "N3C:ADT_OTHER": (concepts.HOSPITAL_WARD, "visit_detail"),
    **dict.fromkeys(_COVID_RESULTS, (_COVID_TEST, "measurement")),
}


def _codes() -> str:
    """What each distinct `concept_cd` stands for. A local code has a `branch` for each parent."""
    ids, tables = {k: v[0] for k, v in _FIXED.items()}, {k: v[1] for k, v in _FIXED.items()}
    return f"""WITH standard AS (
            SELECT DISTINCT concept_cd, coalesce(trim(act_standard_code), concept_cd) AS whole
            FROM (SELECT DISTINCT coalesce(concept_cd, '') AS concept_cd FROM sent.observation_fact)
            LEFT JOIN sent.act_standard2local_code_map
                ON trim(local_concept_cd) = trim(concept_cd)),
        prefixes AS (
            SELECT upper(rtrim(trim(local_prefix), ':')) || ':' AS prefix, trim(omop_vocab) AS name
            FROM sent.n3c_vocab_map WHERE NOT starts_with(prefix, 'DEM|')),
        split AS (
            SELECT concept_cd, upper(trim(whole)) AS loud,
                coalesce(length(prefix), strpos(trim(whole), ':')) AS cut,
                coalesce(name, CASE WHEN cut > 0 THEN trim(whole)[:cut - 1] END, '') AS system,
                trim(trim(whole)[cut + 1:]) AS rest,
                loud LIKE 'ACT|LOCAL|LAB%' AND regexp_matches(loud, '{_RESULTS}') AS is_covid_test
            FROM standard LEFT JOIN prefixes ON starts_with(upper(trim(whole)), prefix)
            QUALIFY row_number() OVER (PARTITION BY concept_cd, whole ORDER BY cut DESC, name) = 1)
        SELECT concept_cd AS sent_code, system,
            nullif(regexp_replace(rest, ' ({_RESULTS})$', '', 'i'), '') AS code,
            coalesce({looked_up("loud", _COVID_RESULTS)},
                nullif(regexp_extract(loud, ' ({_RESULTS})$', 1), ''),
                CASE WHEN is_covid_test THEN regexp_extract(loud, '{_RESULTS}') END) AS result,
            if(is_covid_test, {_COVID_TEST}, {looked_up("loud", ids)}) AS concept_id,
            CASE WHEN is_covid_test THEN 'measurement' WHEN loud LIKE 'DEM|%' THEN 'person'
                ELSE coalesce({looked_up("loud", tables)}, '') END AS implied_table,
            row_number() OVER (PARTITION BY concept_cd
                ORDER BY implied_table = 'person', loud) - 1 AS branch
        FROM split"""


def _modified(concept: ValueSets) -> str:
    """For each fact with modifiers: what they say, and the line of the row that stands for it."""

    def said(value: str, name: str) -> str:
        return f"min({value}) FILTER (upper(modifier_cd) LIKE '%{name}%')"

    route = after_colon("modifier_cd")
    fact = ", ".join(FACT)
    return f"""SELECT unnest(min({{is_modifier: {_IS_MODIFIER}, '_file': _file, '_line': _line}})),
            coalesce({said("nullif(tval_char, '@')", "ROUTE")},
                min({route}) FILTER ({concept("route", route)} <> 0)) AS route,
            {said("nval_num", "DOSE")} AS dose,
            {said("nullif(units_cd, '@')", "DOSE")} AS dose_unit,
            {said("nval_num", "QUANTITY")} AS amount, {said("nval_num", "SUPPLY")} AS days_supply,
            {said("nval_num", "REFILL")} AS refills, {said("tval_char", "FREQ")} AS sig
        FROM sent.observation_fact WHERE hash({fact}) IN (
            SELECT hash({fact}) FROM sent.observation_fact WHERE {_IS_MODIFIER})
        GROUP BY {fact} HAVING bool_or({_IS_MODIFIER})"""


def _coded(condition: str) -> str:
    return f"""sent.observation_fact JOIN (FROM sent.fact_codes WHERE {condition})
        ON sent_code = coalesce(concept_cd, '')"""


def facts(concept: ValueSets) -> Iterator[Part]:
    """A fact is one event, whatever its modifiers. Demographic facts are part of the person."""
    yield Lookup("fact_codes", _codes())
    yield Lookup("modified", _modified(concept))
    yield Lookup(
        "demographic_facts",
        f"""SELECT patient_num, start_date, system, code, branch
        FROM {_coded("implied_table = 'person'")}""",
    )
    yield Merged("observation_fact", "FROM sent.demographic_facts WHERE branch = 0")
    yield Merged(
        "observation_fact",
        f"""FROM {_coded("implied_table <> 'person' AND branch = 0")}
        ANTI JOIN sent.modified USING ({LINE}) WHERE {_IS_MODIFIER}""",
    )

    def standing(condition: str) -> str:
        return f"""{_coded(condition)} LEFT JOIN sent.modified USING ({LINE})
            WHERE NOT {_IS_MODIFIER} OR is_modifier"""

    shared = f"""{joined(*FACT, "_ordinal", "branch")} AS _source_id, branch > 0 AS _is_extra,
        patient_num AS person_id, {LINE},
        CASE WHEN encounter_num IS NOT NULL THEN {VISIT} END AS visit_occurrence_id"""
    yield Rows(
        "visit_detail",
        "observation_fact",
        f"""SELECT {shared}, concept_id AS visit_detail_concept_id,
            {at_moment("visit_detail_start", "start_date")},
            {at_moment("visit_detail_end", "end_date")}, code AS visit_detail_source_value,
            {concepts.EHR} AS visit_detail_type_concept_id
        FROM {standing("implied_table = 'visit_detail'")}""",
    )
    is_number = "coalesce(upper(nullif(valtype_cd, '@')) = 'N', nval_num IS NOT NULL)"
    text = f"CASE WHEN NOT {is_number} AND NOT {_IS_MODIFIER} THEN nullif(tval_char, '@') END"
    flag = "nullif(valueflag_cd, '@')"
    yield Events(
        BY_ROW,
        "observation_fact",
        f"""SELECT {shared}, implied_table, system, code, concept_id,
            {at_moment("start", "observation_fact.start_date")},
            {at_moment("end", "observation_fact.end_date")}, {concepts.EHR} AS type_concept_id,
            CASE WHEN {is_number} THEN nval_num END AS value_as_number,
            CASE WHEN {is_number} THEN {concept("operator", "tval_char", None)} END
                AS operator_concept_id,
            nullif(units_cd, '@') AS unit_source_value, {text} AS value_as_string,
            coalesce(result, {text}, {flag}) AS value_source_value,
            coalesce({concept("result", "result", None)}, {concept("result", text, None)},
                {concept("result_flag", text, None)}, {concept("result", flag, None)},
                {concept("result_flag", flag, None)}) AS value_as_concept_id,
            coalesce({loinc_answer("valueflag_cd")}, {loinc_answer("tval_char")}) AS answer_code,
            coalesce(quantity_num, amount, dose) AS quantity, dose_unit AS dose_unit_source_value,
            days_supply, refills, sig, route AS route_source_value,
            {concept("route", "route", None)} AS route_concept_id
        FROM {standing("implied_table NOT IN ('person', 'visit_detail')")}""",
        codes_from="fact_codes",
    )
