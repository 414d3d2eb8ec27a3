"""PEDSnet: OMOP with further columns, its own visit concepts, and tables of its own."""

from collections.abc import Iterator
from dataclasses import replace

from n3c_assets.clinical.mapping import concepts
from n3c_assets.clinical.mapping.value_sets import ValueSets
from n3c_assets.clinical.sources import omop
from n3c_assets.clinical.sources.common import LINE, at_moment, declare, number, omop_rows
from n3c_assets.clinical.sources.model import Parent, SourceModel, SourceTable
from n3c_assets.clinical.sources.parts import Events, Lookup, Merged, Part, Rows
from n3c_assets.core.tables import ColumnType
from n3c_assets.core.tables.spellings import month_of_birth

# PEDSnet's additions to OMOP's tables, and the names and ages that its network adds.
_ADDED = """*_age_in_months *_concept_name *_order_date* *_result_date* *_operator_concept_id
    *_source_value *_source_concept_id site* death_cause_id death_impute_concept_id
    dispense_as_written_concept_id dose_unit_concept_id eff_* effective_drug_dose frequency
    language_concept_id placement_concept_id pn_gestational_age poa_concept_id priority_concept_id
    specialty_concept_id specimen_concept_id *_period_*time"""
_UNREAD = """drug_iv_pilot hash_token lab_site_mapping location_fips location_history
    measurement_organism specialty"""
_IMMUNIZATION = declare(
    "immunization",
    """immunization_id:id person_id:id visit_occurrence_id:id provider_id:id
    immunization_concept_id:integer immunization_source_concept_id:integer
    immunization_source_value immunization_date:date immunization_datetime:datetime
    immunization_dose imm_dose_unit_source_value imm_route_concept_id:integer
    imm_route_source_value imm_lot_num""",
    "imm_* immunization_type_concept_id procedure_occurrence_id site*",
    key=("immunization_id",),
    parents=(Parent("person_id", "person"),),
)
_ADT = declare(
    "adt_occurrence",
    """adt_occurrence_id:id person_id:id visit_occurrence_id:id care_site_id:id adt_date:date
    adt_datetime:datetime adt_type_concept_id:integer service_concept_id:integer
    service_source_value""",
    "*_adt_occurrence_id adt_type_source_value *_concept_name site*",
    key=("adt_occurrence_id",),
    parents=(Parent("person_id", "person"),),
    needs=("adt_date",),
)
_PAYER = declare(
    "visit_payer",
    "visit_payer_id:id visit_occurrence_id:id plan_class plan_type",
    "plan_name visit_payer_type_concept_* site*",
    key=("visit_payer_id",),
    parents=(Parent("visit_occurrence_id", "visit_occurrence"),),
)
_DISCHARGE, _TRANSFER_OUT, _CENSUS = 2000000084, 2000000086, 2000000087
_BIRTH = f"""coalesce(year_of_birth, year(birth_datetime), year(birth_date)) AS year_of_birth,
    coalesce(month_of_birth, {month_of_birth("birth_datetime")}, {month_of_birth("birth_date")})
        AS month_of_birth"""


def _extended(table: SourceTable) -> SourceTable:
    more = {"birth_date": ColumnType.BIRTH} if table.name == "person" else {}
    return replace(table, columns={**table.columns, **more}, ignored=tuple(_ADDED.split()))


def _stays(concept: ValueSets) -> Iterator[Part]:
    """ADT rows are moments. A stay in a service lasts until the next arrival or leaving."""
    visit = """PARTITION BY person_id, visit_occurrence_id
        ORDER BY moment, leaves DESC, adt_occurrence_id"""
    yield Lookup(
        "adt_events",
        f"""SELECT *, min(moment) FILTER (arrives OR leaves)
                OVER ({visit} ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING) AS ended
        FROM (SELECT *, NOT leaves AND (adt_type_concept_id IS DISTINCT FROM {_CENSUS}
                OR lag(if(leaves, NULL, service)) OVER ({visit}) IS DISTINCT FROM service)
                AS arrives
            FROM (SELECT *, coalesce(adt_datetime, adt_date) AS moment,
                coalesce(service_concept_id, 0) AS service,
                coalesce(adt_type_concept_id, 0) IN ({_DISCHARGE}, {_TRANSFER_OUT}) AS leaves
                FROM sent.adt_occurrence))""",
    )
    yield Merged("adt_occurrence", "FROM sent.adt_events WHERE NOT arrives")
    yield Rows(
        "visit_detail",
        "adt_occurrence",
        f"""SELECT adt_occurrence_id AS _source_id, person_id, visit_occurrence_id, care_site_id,
            {concept("pedsnet_service", "service::VARCHAR", concepts.HOSPITAL_WARD)}
                AS visit_detail_concept_id,
            {at_moment("visit_detail_start", "moment")}, {at_moment("visit_detail_end", "ended")},
            {concepts.EHR} AS visit_detail_type_concept_id,
            service_source_value AS visit_detail_source_value, {LINE}
        FROM sent.adt_events WHERE arrives""",
    )


def _payers(concept: ValueSets) -> Rows:
    query = f"""SELECT visit_payer_id AS _source_id, person_id,
            visit_start_date AS payer_plan_period_start_date,
            coalesce(visit_end_date, visit_start_date) AS payer_plan_period_end_date,
            {concept("pedsnet_payer", "plan_class")} AS payer_concept_id,
            plan_class AS payer_source_value, plan_type AS plan_source_value, {LINE}
        FROM sent.visit_payer JOIN (
            SELECT visit_occurrence_id, person_id, visit_start_date, visit_end_date
            FROM sent.visit_occurrence) USING (visit_occurrence_id)"""
    return Rows("payer_plan_period", "visit_payer", query)


def _adapt(concept: ValueSets) -> Iterator[Part]:
    kind = concept("pedsnet_visit", "visit_concept_id::VARCHAR", "visit_concept_id")
    own = {"person": _BIRTH, "visit_occurrence": f"{kind} AS visit_concept_id"}
    for part in omop.MODEL.adapt(concept):
        is_own = isinstance(part, Rows) and part.table in own
        yield omop_rows(part[0], own[part[0]]) if is_own else part
    yield from _stays(concept)
    yield _payers(concept)
    yield Events(
        "drug_exposure",
        "immunization",
        f"""SELECT immunization_id AS _source_id, person_id, visit_occurrence_id, provider_id,
            immunization_concept_id AS concept_id, immunization_source_value AS source_value,
            immunization_source_concept_id AS source_concept_id, immunization_date AS start_date,
            immunization_datetime AS start_datetime, immunization_date AS end_date,
            {concepts.EHR} AS type_concept_id, {number("immunization_dose")} AS quantity,
            imm_dose_unit_source_value AS dose_unit_source_value, imm_lot_num AS lot_number,
            imm_route_concept_id AS route_concept_id, imm_route_source_value AS route_source_value,
            {LINE}
        FROM sent.immunization""",
    )


MODEL = SourceModel.of(
    [*map(_extended, omop.MODEL.tables.values()), _IMMUNIZATION, _ADT, _PAYER],
    person_table="person",
    adapt=_adapt,
    sends_concepts=True,
    unread_tables=(*omop.MODEL.unread_tables, *_UNREAD.split()),
)
