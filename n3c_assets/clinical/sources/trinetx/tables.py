"""TriNetX's tables: the columns that we read, and those that we know and leave."""

from n3c_assets.clinical.sources.common import declare, n3c_tables
from n3c_assets.clinical.sources.model import Parent, RowRule, SourceTable


def is_true(column: str) -> str:
    return f"coalesce(lower(trim({column})) IN ('t', 'true', 'y', 'yes', '1'), false)"


_PATIENT = (Parent("patient_id", "patient"),)
_ORPHANS = RowRule("skip", "TriNetX flags them as orphans", is_true("orphan_flag"))
_RESULT = "numeric_result_val:float text_result_val mapped_text_result_val"


def _events(name: str, stem: str, moment: str, columns: str, ignored: str) -> SourceTable:
    """No row has an id. The site's own code identifies it, as TriNetX's mapping may change."""
    return declare(
        name,
        f"""patient_id:id encounter_id:id {stem}_code_system {stem}_code {moment}:datetime
        orphan_flag mapped_code_system mapped_code {columns}""",
        f"orphan_reason {stem}_description {ignored}",
        parents=_PATIENT,
        needs=(moment,),
        identity=("patient_id", "encounter_id", f"coalesce({stem}_code, mapped_code)", moment),
        merges_copies=False,
        rules=(_ORPHANS,),
    )


TABLES = [
    declare(
        "patient",
        """patient_id:id birth_date:birth death_date:datetime postal_code sex race ethnicity
        language mapped_sex mapped_race mapped_ethnicity mapped_marital_status""",
        "vital_status marital_status smoking_status",
        key=("patient_id",),
    ),
    declare(
        "encounter",
        """patient_id:id encounter_id:id encounter_type start_date:datetime end_date:datetime
        orphan_flag mapped_encounter_type is_long_covid""",
        "length_of_stay orphan_reason",
        parents=_PATIENT,
        needs=("encounter_id", "start_date"),
        merges_copies=False,
        rules=(
            _ORPHANS,
            RowRule("refuse", "the key encounter_id is empty", "encounter_id IS NULL"),
        ),
    ),
    declare(
        "adt",
        """patient_id:id encounter_id:id adt_event_start_datetime:datetime
        adt_event_end_datetime:datetime adt_event_is_icu adt_event_is_ed""",
        "adt_event_*",
        parents=_PATIENT,
        needs=("adt_event_start_datetime",),
        identity=("patient_id", "encounter_id", "adt_event_start_datetime"),
    ),
    _events("diagnosis", "dx", "date", "principal_indicator dx_source", ""),
    _events("procedure", "px", "date", "", ""),
    _events(
        "medication",
        "rx",
        "start_date",
        """end_date:datetime route_of_administration frequency duration:float refills:float
        rx_source qty_dispensed:float dose_unit""",
        """alt_drug_* units_per_administration strength form indication_* clinical_drug dose_amount
        brand""",
    ),
    _events(
        "lab_result",
        "lab",
        "test_date",
        f"{_RESULT} normal_range units_of_measure",
        "battery_* section result_type",
    ),
    _events("vital_signs", "vital", "measure_date", f"{_RESULT} unit_of_measure", "result_type"),
    *n3c_tables("patient", "patient_id"),
]
