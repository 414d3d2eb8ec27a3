"""TriNetX's extract for N3C."""

from collections.abc import Iterator

from n3c_assets.clinical.mapping import concepts
from n3c_assets.clinical.mapping.value_sets import ValueSets
from n3c_assets.clinical.sources.common import (
    LINE,
    after_colon,
    at_moment,
    born,
    joined,
    loinc_answer,
    n3c_parts,
    traits,
    visit_end,
    zip_codes,
)
from n3c_assets.clinical.sources.model import SourceModel
from n3c_assets.clinical.sources.parts import Events, Lookup, Merged, Part, Rows
from n3c_assets.clinical.sources.trinetx.tables import TABLES, is_true

_MARITAL_STATUS = 3018063
_VISIT = joined("encounter_id", "patient_id")
_OF_VISIT = f"""patient_id AS person_id, {LINE},
    CASE WHEN encounter_id IS NOT NULL THEN {_VISIT} END AS visit_occurrence_id"""
_RANGE = r"'^\s*(-?\d*\.?\d+)\s*(?:-|to)\s*(-?\d*\.?\d+)\s*$'"


def _persons(concept: ValueSets) -> Iterator[Part]:
    def either(name: str) -> str:
        return concept(name, after_colon(f"mapped_{name}"), concept(name, name))

    yield Rows(
        "person",
        "patient",
        f"""SELECT patient_id AS _source_id, patient_id AS person_source_value,
            {born("birth_date")}, postal_code AS location_id,
            {either("sex")} AS gender_concept_id, coalesce(sex, mapped_sex) AS gender_source_value,
            {either("race")} AS race_concept_id, coalesce(race, mapped_race) AS race_source_value,
            {either("ethnicity")} AS ethnicity_concept_id,
            coalesce(ethnicity, mapped_ethnicity) AS ethnicity_source_value, {LINE}
        FROM sent.patient""",
    )
    yield zip_codes("patient", "postal_code")
    yield Events(
        "death",
        "patient",
        f"""SELECT patient_id AS _source_id, patient_id AS person_id,
            death_date::DATE AS start_date, {concepts.EHR} AS type_concept_id, {LINE}
        FROM sent.patient WHERE death_date IS NOT NULL""",
        "death",
    )
    married = concept("marital_status", after_colon("mapped_marital_status"))
    yield from traits(
        "patient",
        "patient_id",
        "SELECT patient_id, min(start_date)::DATE AS first_day FROM sent.encounter GROUP BY ALL",
        {
            _MARITAL_STATUS: ("mapped_marital_status", married),
            concepts.LANGUAGE: ("language", concept("language", "language")),
        },
    )


def _visits(concept: ValueSets) -> Iterator[Part]:
    """An encounter may be sent once for each of its types, and then becomes one visit."""
    both, inpatient = concepts.EMERGENCY_THEN_INPATIENT, concepts.INPATIENT
    own = concept("trinetx_visit", "encounter_type")
    kind = f"""CASE WHEN mapped_encounter_type LIKE '%:EMER%:IMP' THEN {both}
        ELSE {concept("trinetx_visit", after_colon("mapped_encounter_type"), own)} END"""
    yield Lookup(
        "visits",
        f"""SELECT encounter_id, patient_id, min(start_date) AS started, max(end_date) AS ended,
            CASE WHEN bool_or(kind = {both})
                OR bool_or(kind = {inpatient}) AND bool_or(kind = {concepts.EMERGENCY}) THEN {both}
                ELSE coalesce(min(nullif(kind, 0)), 0) END AS kind,
            min(coalesce(encounter_type, mapped_encounter_type)) AS encounter_type,
            bool_or({is_true("is_long_covid")}) AS is_long_covid,
            min(_file) AS _file, arg_min(_line, ({LINE})) AS _line
        FROM (SELECT *, {kind} AS kind FROM sent.encounter) GROUP BY encounter_id, patient_id""",
    )
    yield Merged("encounter", f"FROM sent.encounter ANTI JOIN sent.visits USING ({LINE})")
    yield Rows(
        "visit_occurrence",
        "encounter",
        f"""SELECT {_VISIT} AS _source_id, patient_id AS person_id, kind AS visit_concept_id,
            {at_moment("visit_start", "coalesce(started, ended)")},
            {at_moment("visit_end", visit_end("kind", "ended", "started"))},
            {concepts.EHR_ENCOUNTER} AS visit_type_concept_id,
            encounter_type AS visit_source_value, {LINE}
        FROM sent.visits""",
    )
    yield Events(
        "observation",
        "encounter",
        f"""SELECT {_VISIT} AS _source_id, {_OF_VISIT}, {concepts.LONG_COVID_CLINIC} AS concept_id,
            {at_moment("start", "coalesce(started, ended)")}, {concepts.EHR} AS type_concept_id
        FROM sent.visits WHERE is_long_covid""",
        "long_covid",
    )
    yield Rows(
        "visit_detail",
        "adt",
        f"""SELECT {_row_id("adt")}, {_OF_VISIT},
            CASE WHEN {is_true("adt_event_is_icu")} THEN {concepts.ICU}
                WHEN {is_true("adt_event_is_ed")} THEN {concepts.EMERGENCY_ROOM}
                ELSE {concepts.HOSPITAL_WARD} END AS visit_detail_concept_id,
            {at_moment("visit_detail_start", "adt_event_start_datetime")},
            {at_moment("visit_detail_end", "adt_event_end_datetime")},
            {concepts.EHR} AS visit_detail_type_concept_id
        FROM sent.adt""",
    )


def _row_id(name: str) -> str:
    return f"{joined(*MODEL.tables[name].identity, '_ordinal')} AS _source_id"


def _events(table: str, name: str, stem: str, moment: str, more: str) -> Events:
    """TriNetX's code comes with its system, and the site's own code with the site's system."""
    query = f"""SELECT {_row_id(name)}, {_OF_VISIT}, {at_moment("start", moment)}, {more},
            coalesce(mapped_code, {stem}_code) AS code,
            coalesce(CASE WHEN mapped_code IS NOT NULL THEN mapped_code_system END,
                {stem}_code_system, mapped_code_system) AS system
        FROM sent.{name}"""
    return Events(table, name, query)


def _result(concept: ValueSets, unit: str) -> str:
    text = "coalesce(mapped_text_result_val, text_result_val)"
    return f"""{concepts.EHR} AS type_concept_id, numeric_result_val AS value_as_number,
        coalesce({concept("result", "mapped_text_result_val", None)},
            {concept("result", "text_result_val", None)},
            {concept("result_flag", "text_result_val", None)}) AS value_as_concept_id,
        {concept("operator", "text_result_val", None)} AS operator_concept_id,
        {loinc_answer(text)} AS answer_code,
        text_result_val AS value_as_string, {unit} AS unit_source_value,
        coalesce(text_result_val, mapped_text_result_val) AS value_source_value"""


def _adapt(concept: ValueSets) -> Iterator[Part]:
    yield from _persons(concept)
    yield from _visits(concept)
    yield _events(
        "condition_occurrence",
        "diagnosis",
        "dx",
        "date",
        f"""{concept("trinetx_diagnosis_source", "dx_source", concepts.EHR)} AS type_concept_id,
        {concept("diagnosis_rank", "principal_indicator", None)} AS condition_status_concept_id,
        principal_indicator AS condition_status_source_value""",
    )
    yield _events(
        "procedure_occurrence", "procedure", "px", "date", f"{concepts.EHR} AS type_concept_id"
    )
    yield _events(
        "drug_exposure",
        "medication",
        "rx",
        "start_date",
        f"""{concept("trinetx_medication_source", "rx_source", concepts.EHR)} AS type_concept_id,
        {at_moment("end", "medication.end_date")}, refills, qty_dispensed AS quantity,
        duration AS days_supply, frequency AS sig, dose_unit AS dose_unit_source_value,
        {concept("route", "route_of_administration", None)} AS route_concept_id,
        route_of_administration AS route_source_value""",
    )
    ranges = ", ".join(
        f"try_cast(regexp_extract(normal_range, {_RANGE}, {n}) AS DOUBLE) AS range_{end}"
        for n, end in enumerate(("low", "high"), 1)
    )
    labs = f"{_result(concept, 'units_of_measure')}, {ranges}"
    yield _events("measurement", "lab_result", "lab", "test_date", labs)
    vitals = _result(concept, "unit_of_measure")
    yield _events("measurement", "vital_signs", "vital", "measure_date", vitals)
    visit = joined("visit_occurrence_id", "person_id")
    yield from n3c_parts("patient_id", f"if(visit_occurrence_id IS NULL, NULL, {visit})")


MODEL: SourceModel = SourceModel.of(TABLES, person_table="patient", adapt=_adapt)
