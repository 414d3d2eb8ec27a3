"""PCORnet's diagnoses, procedures and drugs."""

from collections.abc import Iterator

from n3c_assets.clinical.mapping import concepts
from n3c_assets.clinical.mapping.value_sets import ValueSets
from n3c_assets.clinical.sources.common import LINE, on_day
from n3c_assets.clinical.sources.parts import Events, Part

OF_VISIT = f"patid AS person_id, encounterid AS visit_occurrence_id, {LINE}"


def origin(concept: ValueSets, column: str, usual: int = concepts.EHR) -> str:
    return f"{concept('pcornet_source', column, usual)} AS type_concept_id"


def code_or_name(system: str, code: str, name: str) -> str:
    """A row without a code has its local name as one, under the name of that column."""
    return f"""if({code} IS NULL, '{name.upper()}', {system}) AS system,
        coalesce({code}, {name}) AS code"""


def _route(concept: ValueSets, column: str) -> str:
    return f"{concept('route', column, None)} AS route_concept_id, {column} AS route_source_value"


def codes(concept: ValueSets) -> Iterator[Part]:
    yield Events(
        "condition_occurrence",
        "diagnosis",
        f"""SELECT diagnosisid AS _source_id, {OF_VISIT}, providerid AS provider_id,
            dx_type AS system, dx AS code, coalesce(dx_date, admit_date) AS start_date,
            {origin(concept, "dx_origin")}, pdx AS condition_status_source_value,
            {concept("diagnosis_rank", "pdx", None)} AS condition_status_concept_id
        FROM sent.diagnosis""",
    )
    yield Events(
        "condition_occurrence",
        "condition",
        f"""SELECT conditionid AS _source_id, {OF_VISIT}, condition_type AS system,
            condition AS code, coalesce(report_date, onset_date, resolve_date) AS start_date,
            resolve_date AS end_date,
            {origin(concept, "condition_source", concepts.EHR_PROBLEM_LIST)},
            {concept("condition_status", "condition_status", None)} AS condition_status_concept_id,
            condition_status AS condition_status_source_value
        FROM sent.condition""",
    )
    yield Events(
        "procedure_occurrence",
        "procedures",
        f"""SELECT proceduresid AS _source_id, {OF_VISIT}, providerid AS provider_id,
            px_type AS system, px AS code, coalesce(px_date, admit_date) AS start_date,
            {origin(concept, "px_source")}
        FROM sent.procedures""",
    )


def drugs(concept: ValueSets) -> Iterator[Part]:
    day = "coalesce(rx_start_date, rx_order_date)"
    yield Events(
        "drug_exposure",
        "prescribing",
        f"""SELECT prescribingid AS _source_id, {OF_VISIT}, rx_providerid AS provider_id,
            {code_or_name("'RxNorm'", "rxnorm_cui", "raw_rx_med_name")},
            {on_day("start", day, f"if({day} = rx_order_date, rx_order_time, NULL)")},
            rx_end_date AS end_date, rx_end_date AS verbatim_end_date,
            {concepts.EHR_PRESCRIPTION} AS type_concept_id, rx_days_supply AS days_supply,
            rx_quantity AS quantity, rx_refills AS refills, rx_frequency AS sig,
            rx_dose_ordered_unit AS dose_unit_source_value, {_route(concept, "rx_route")}
        FROM sent.prescribing""",
    )
    yield Events(
        "drug_exposure",
        "dispensing",
        f"""SELECT dispensingid AS _source_id, patid AS person_id, {LINE}, 'NDC' AS system,
            ndc AS code, dispense_date AS start_date, {concepts.EHR_DISPENSING} AS type_concept_id,
            dispense_sup AS days_supply, dispense_amt AS quantity,
            dispense_dose_disp_unit AS dose_unit_source_value, {_route(concept, "dispense_route")}
        FROM sent.dispensing""",
    )
    yield Events(
        "drug_exposure",
        "med_admin",
        f"""SELECT medadminid AS _source_id, {OF_VISIT}, medadmin_providerid AS provider_id,
            {code_or_name("medadmin_type", "medadmin_code", "raw_medadmin_med_name")},
            {on_day("start", "medadmin_start_date", "medadmin_start_time")},
            {on_day("end", "medadmin_stop_date", "medadmin_stop_time")},
            {concepts.EHR_ADMINISTRATION} AS type_concept_id, medadmin_dose_admin AS quantity,
            medadmin_dose_admin_unit AS dose_unit_source_value, {_route(concept, "medadmin_route")}
        FROM sent.med_admin""",
    )
    # A vaccine that was not given is no exposure, so its code is kept without being mapped.
    given = "coalesce(upper(trim(vx_status)) = 'CP', vx_admin_date IS NOT NULL)"
    yield Events(
        "drug_exposure",
        "immunization",
        f"""SELECT immunizationid AS _source_id, {OF_VISIT}, vx_providerid AS provider_id,
            if({given}, 'drug_exposure', 'observation') AS implied_table, vx_code_type AS system,
            CASE WHEN {given} THEN vx_code END AS code, vx_code AS source_value,
            coalesce(vx_admin_date, vx_record_date) AS start_date, {origin(concept, "vx_source")},
            vx_status AS value_source_value, vx_dose AS quantity, vx_lot_num AS lot_number,
            vx_dose_unit AS dose_unit_source_value, {_route(concept, "vx_route")}
        FROM sent.immunization""",
    )
