"""The OMOP tables of coded events, and what each calls the columns of the common stream.

A column that is not renamed here, such as `person_id` or `value_as_number`, has its OMOP name.
"""

from n3c_assets.clinical.catalogue import CLINICAL_TABLES

DOMAIN_TABLES = {
    "Condition": "condition_occurrence",
    "Drug": "drug_exposure",
    "Procedure": "procedure_occurrence",
    "Device": "device_exposure",
    "Measurement": "measurement",
    "Observation": "observation",
}


def _renamed(stem: str, start: str, end: str = "", **more: str) -> dict[str, str]:
    coded = ("concept_id", "source_value", "source_concept_id", "type_concept_id")
    names = {name: f"{stem}_{name}" for name in coded}
    for side, prefix in (("start", start), ("end", end)):
        names |= {f"{side}_{kind}": f"{prefix}_{kind}" for kind in ("date", "datetime") if prefix}
    return names | more


def _linking(stem: str, short: str) -> dict[str, str]:
    return {
        "event_id": f"{stem}_event_id",
        "event_field_concept_id": f"{short}_event_field_concept_id",
    }


_RENAMED = {
    "condition_occurrence": _renamed("condition", "condition_start", "condition_end"),
    "drug_exposure": _renamed("drug", "drug_exposure_start", "drug_exposure_end"),
    "procedure_occurrence": _renamed("procedure", "procedure", "procedure_end"),
    "device_exposure": _renamed("device", "device_exposure_start", "device_exposure_end"),
    "measurement": _renamed("measurement", "measurement", **_linking("measurement", "meas")),
    "observation": _renamed("observation", "observation", **_linking("observation", "obs")),
    "death": _renamed("cause", "death", type_concept_id="death_type_concept_id"),
}


def _columns(name: str) -> dict[str, str]:
    table, common = CLINICAL_TABLES[name], {own: c for c, own in _RENAMED[name].items()}
    return {common.get(own, own): own for own in table.cdm_columns if own != table.key}


# By table: the OMOP column for each column of the stream that the table has a place for.
EVENT_COLUMNS = {name: _columns(name) for name in _RENAMED}
