"""PCORnet's persons, encounters and deaths."""

from collections.abc import Iterator

from n3c_assets.clinical.mapping import concepts
from n3c_assets.clinical.mapping.value_sets import ValueSets
from n3c_assets.clinical.sources.common import (
    LINE,
    born,
    first_of,
    joined,
    on_day,
    traits,
    visit_end,
)
from n3c_assets.clinical.sources.parts import Events, Merged, Part, Rows

_GENDER_IDENTITY = 4110772
_SEXUAL_ORIENTATION = 4283657
_ZIP = "coalesce(address_zip5, address_zip9)"
_PLACE = joined("address_city", "address_state", _ZIP)
_DIED_THERE = "(upper(discharge_status) = 'EX' OR upper(discharge_disposition) = 'E')"


def persons(concept: ValueSets) -> Iterator[Part]:
    homes, _ = first_of(
        "lds_address_history",
        "patid",
        """upper(address_preferred) IS DISTINCT FROM 'Y', address_period_end DESC NULLS FIRST,
        address_period_start DESC NULLS LAST, addressid""",
    )
    yield Rows(
        "person",
        "demographic",
        f"""SELECT patid AS _source_id, patid AS person_source_value, {born("birth_date")},
            {concept("sex", "sex")} AS gender_concept_id, sex AS gender_source_value,
            {concept("race", "race")} AS race_concept_id, race AS race_source_value,
            {concept("ethnicity", "hispanic")} AS ethnicity_concept_id,
            hispanic AS ethnicity_source_value, location_id, {LINE}
        FROM sent.demographic
        LEFT JOIN (SELECT patid, {_PLACE} AS location_id FROM {homes}) USING (patid)""",
    )
    places = f"""(FROM {homes}
        QUALIFY row_number() OVER (PARTITION BY {_PLACE} ORDER BY {LINE}) = 1)"""
    yield Rows(
        "location",
        "lds_address_history",
        f"""SELECT {_PLACE} AS _source_id, address_city AS city, address_state AS state,
            {_ZIP} AS zip, {LINE} FROM {places}""",
    )
    others = f"FROM sent.lds_address_history ANTI JOIN {places} USING ({LINE})"
    yield Merged("lds_address_history", others)
    answers = {
        concepts.LANGUAGE: ("pat_pref_language_spoken", "language"),
        _GENDER_IDENTITY: ("gender_identity", "gender_identity"),
        _SEXUAL_ORIENTATION: ("sexual_orientation", "sexual_orientation"),
    }
    yield from traits(
        "demographic",
        "patid",
        "SELECT patid, min(admit_date) AS first_day FROM sent.encounter GROUP BY patid",
        {question: (column, concept(name, column)) for question, (column, name) in answers.items()},
    )
    yield Rows(
        "provider",
        "provider",
        f"""SELECT providerid AS _source_id, {concept("sex", "provider_sex")} AS gender_concept_id,
            provider_sex AS gender_source_value,
            provider_specialty_primary AS specialty_source_value, {LINE}
        FROM sent.provider""",
    )


def encounters(concept: ValueSets) -> Iterator[Part]:
    last_day = visit_end("visit_concept_id", "discharge_date", "admit_date")
    yield Rows(
        "visit_occurrence",
        "encounter",
        f"""SELECT encounterid AS _source_id, patid AS person_id, providerid AS provider_id,
            {concept("pcornet_visit", "enc_type")} AS visit_concept_id,
            enc_type AS visit_source_value, {on_day("visit_start", "admit_date", "admit_time")},
            {on_day("visit_end", last_day, "discharge_time")},
            {concepts.EHR_ENCOUNTER} AS visit_type_concept_id, facility_type AS care_site_id,
            {concept("place", "admitting_source")} AS admitted_from_concept_id,
            admitting_source AS admitted_from_source_value,
            {concept("place", "discharge_status")} AS discharged_to_concept_id,
            discharge_status AS discharged_to_source_value, {LINE}
        FROM sent.encounter""",
    )
    yield Rows(
        "care_site",
        "encounter",
        f"""SELECT facility_type AS _source_id, facility_type AS place_of_service_source_value,
            {concept("facility", "facility_type")} AS place_of_service_concept_id,
            min(_file) AS _file, arg_min(_line, ({LINE})) AS _line
        FROM (SELECT facility_type, _file, min(_line) AS _line FROM sent.encounter GROUP BY ALL)
        WHERE facility_type IS NOT NULL GROUP BY facility_type""",
        "facility",
    )
    yield Rows(
        "payer_plan_period",
        "encounter",
        f"""SELECT {joined("patid", "admit_date", "ended", "payer")} AS _source_id,
            patid AS person_id, admit_date AS payer_plan_period_start_date,
            ended AS payer_plan_period_end_date, {concept("payer", "payer")} AS payer_concept_id,
            payer AS payer_source_value, {LINE}
        FROM (SELECT *, coalesce(discharge_date, admit_date) AS ended,
            unnest([payer_type_primary, payer_type_secondary]) AS payer FROM sent.encounter)
        WHERE upper(payer) NOT IN ('NI', 'UN') AND admit_date IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY patid, admit_date, ended, payer ORDER BY {LINE}) = 1
        """,
        "payer",
    )
    yield Events(
        "observation",
        "encounter",
        f"""SELECT encounterid AS _source_id, patid AS person_id,
            encounterid AS visit_occurrence_id,
            {concept("discharge_event", "discharge_status")} AS concept_id,
            discharge_status AS source_value, coalesce(discharge_date, admit_date) AS start_date,
            {concepts.EHR_DISCHARGE} AS type_concept_id, {LINE}
        FROM sent.encounter WHERE concept_id <> 0""",
        "discharge",
    )


def deaths(concept: ValueSets) -> Iterator[Part]:
    """Every sign of a death. The derived table keeps one row a person, DEATH's if it is dated."""
    causes, _ = first_of(
        "death_cause",
        "patid",
        "list_position(['U', 'I', 'C'], upper(death_cause_type)), death_cause",
    )

    def died(table: str, rows: str, day: str, kind: int | str, by_product: str = "") -> Events:
        query = f"""SELECT patid AS _source_id, patid AS person_id, {day} AS start_date,
                {kind} AS type_concept_id, cause.system, cause.code, {LINE}
            FROM {rows} LEFT JOIN (SELECT patid, death_cause_code AS system, death_cause AS code
                FROM {causes}) AS cause USING (patid)"""
        return Events("death", table, query, by_product)

    surest, others = first_of(
        "death",
        "patid",
        """death_date IS NULL, coalesce(upper(death_date_impute) IN ('B', 'D', 'M'), false),
        list_position(['E', 'F', 'P'], upper(death_match_confidence)), death_date""",
    )
    yield others
    source = concept("pcornet_death_source", "death_source", concepts.EHR)
    yield died("death", surest, "death_date", source)
    last = f"""(FROM sent.encounter WHERE {_DIED_THERE} QUALIFY row_number()
        OVER (PARTITION BY patid ORDER BY discharge_date DESC NULLS LAST, encounterid) = 1)"""
    yield died("encounter", last, "discharge_date", concepts.EHR_DISCHARGE, "death")
    yield died("death_cause", causes, "NULL::DATE", concepts.EHR)
    yield Merged("death_cause", f"FROM sent.death_cause ANTI JOIN {causes} USING ({LINE})")
