"""ACT, the i2b2 star schema."""

from collections.abc import Iterator

from n3c_assets.clinical.mapping import concepts
from n3c_assets.clinical.mapping.value_sets import ValueSets
from n3c_assets.clinical.sources.act.facts import VISIT, facts
from n3c_assets.clinical.sources.act.tables import TABLES
from n3c_assets.clinical.sources.common import (
    LINE,
    after_colon,
    at_moment,
    born,
    joined,
    n3c_parts,
    traits,
    visit_end,
    zip_codes,
)
from n3c_assets.clinical.sources.model import SourceModel
from n3c_assets.clinical.sources.parts import Events, Merged, Part, Rows

# i2b2's first letter says how exactly the death is dated, and its second, the birth.
_DEAD = "'D|[YZ][LDBFHIC]?|DEAD|DECEASED'"


def _latest(prefix: str) -> str:
    return f"arg_max(code, (start_date, code)) FILTER (upper(system) LIKE 'DEM|{prefix}%')"


# What each patient's latest demographic facts say, for where PATIENT_DIMENSION is silent.
_PATIENTS = f"""(FROM sent.patient_dimension LEFT JOIN (
    SELECT patient_num, {_latest("SEX")} AS sex_fact, {_latest("RACE")} AS race_fact,
        {_latest("HISP")} AS ethnicity_fact, {_latest("VITAL")} AS vital_fact
    FROM sent.demographic_facts GROUP BY patient_num) USING (patient_num))"""


def _persons(concept: ValueSets) -> Iterator[Part]:
    def either(name: str) -> str:
        return concept(name, after_colon(f"{name}_cd"), concept(name, f"{name}_fact"))

    # Without its prefix, H may as well mean Hispanic as Hawaiian, and NA not available.
    prefixed = f"CASE WHEN upper(race_cd) NOT IN ('H', 'NA') THEN {after_colon('race_cd')} END"
    race = f"""coalesce({concept("act_race", prefixed, None)},
        {concept("race", after_colon("race_cd"), None)}, {concept("act_race", "race_fact", None)},
        {concept("race", "race_fact")})"""
    yield Rows(
        "person",
        "patient_dimension",
        f"""SELECT patient_num AS _source_id, patient_num AS person_source_value,
            {born("birth_date")}, zip_cd AS location_id, {either("sex")} AS gender_concept_id,
            coalesce(sex_cd, sex_fact) AS gender_source_value, {race} AS race_concept_id,
            coalesce(race_cd, race_fact) AS race_source_value,
            coalesce(nullif({either("ethnicity")}, 0),
                if(lower(race_source_value) = 'hispanic', {concepts.HISPANIC}, 0))
                AS ethnicity_concept_id,
            coalesce(ethnicity_cd, ethnicity_fact) AS ethnicity_source_value, {LINE}
        FROM {_PATIENTS}""",
    )
    yield zip_codes("patient_dimension", "zip_cd")
    yield Events(
        "death",
        "patient_dimension",
        f"""SELECT patient_num AS _source_id, patient_num AS person_id,
            {at_moment("start", "death_date")}, {concepts.EHR} AS type_concept_id, {LINE}
        FROM {_PATIENTS} WHERE death_date IS NOT NULL
            OR upper(coalesce({after_colon("vital_status_cd")}, vital_fact)) SIMILAR TO {_DEAD}""",
        "death",
    )
    yield from traits(
        "patient_dimension",
        "patient_num",
        """SELECT patient_num, min(start_date)::DATE AS first_day FROM sent.visit_dimension
        GROUP BY patient_num""",
        {concepts.LANGUAGE: ("language_cd", concept("language", after_colon("language_cd")))},
    )


def _adapt(concept: ValueSets) -> Iterator[Part]:
    yield from facts(concept)
    yield from _persons(concept)
    yield Rows(
        "visit_occurrence",
        "visit_dimension",
        f"""SELECT {VISIT} AS _source_id, patient_num AS person_id,
            {concept("act_visit", after_colon("inout_cd"))} AS visit_concept_id,
            inout_cd AS visit_source_value, {at_moment("visit_start", "start_date")},
            {at_moment("visit_end", visit_end("visit_concept_id", "end_date", "start_date"))},
            {concepts.EHR_ENCOUNTER} AS visit_type_concept_id, {LINE}
        FROM sent.visit_dimension""",
    )
    for name in ("n3c_vocab_map", "act_standard2local_code_map"):
        yield Merged(name, f"FROM sent.{name}")
    visit = joined("visit_occurrence_id", "person_id")
    yield from n3c_parts("patid", f"if(visit_occurrence_id IS NULL, NULL, {visit})")


MODEL = SourceModel.of(
    TABLES,
    person_table="patient_dimension",
    adapt=_adapt,
    unread_tables=("concept_dimension", "modifier_dimension", "provider_dimension"),
)
