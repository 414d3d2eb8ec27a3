"""PCORnet's tables: the columns that we read, and those that we know and leave."""

from dataclasses import replace
from typing import Any

from n3c_assets.clinical.sources.common import declare, n3c_tables, time_of_day
from n3c_assets.clinical.sources.model import Parent, RowRule, SourceTable

UNREAD = ("enrollment", "harvest", "hash_token", "lab_history", "pcornet_trial")
# What a row of VITAL may say in place of a habit.
NO_ANSWER = "('NI', 'UN', '')"


def _table(name: str, key: str, columns: str, ignored: str, **options: Any) -> SourceTable:
    table = declare(
        name,
        f"{key and f'{key}:id'} patid:id {columns}",
        f"raw_* {ignored}",
        key=(key,) if key else (),
        parents=(Parent("patid", "demographic"),),
        **options,
    )
    times = tuple(column for column in table.columns if column.endswith("_time"))
    unread = (
        RowRule(
            "warn",
            f"{column} is not clearly a time of day, so only the date is kept",
            # SAS writes a missing time as a point.
            f"trim({column}, ' .') NOT IN {NO_ANSWER} AND {time_of_day(column)} IS NULL",
        )
        for column in times
    )
    return replace(table, rules=(*table.rules, *unread), times=times)


def _observations(name: str, stem: str, more: str, ignored: str) -> SourceTable:
    columns = """providerid:id start_date:date start_time stop_date:date stop_time type code
        result_qual result_text result_num:float result_modifier result_unit source"""
    return _table(
        name,
        f"{stem}id",
        f"encounterid:id {' '.join(f'{stem}_{column}' for column in columns.split())} {more}",
        f"{stem}_abn_ind {ignored}",
        needs=(f"{stem}_code", f"{stem}_start_date"),
        other_names={f"{stem}_start_{kind}": f"{stem}_{kind}" for kind in ("date", "time")},
    )


TABLES = [
    declare(
        "demographic",
        """patid:id birth_date:birth sex race hispanic sexual_orientation gender_identity
        pat_pref_language_spoken""",
        "raw_* birth_time biobank_flag",
        key=("patid",),
    ),
    declare(
        "provider",
        "providerid:id provider_sex provider_specialty_primary",
        "raw_* provider_npi*",
        key=("providerid",),
    ),
    _table(
        "lds_address_history",
        "addressid",
        """address_preferred address_city address_state address_zip5 address_zip9
        address_period_start:date address_period_end:date""",
        "address_use address_type address_county",
    ),
    _table(
        "encounter",
        "encounterid",
        """admit_date:date admit_time discharge_date:date discharge_time providerid:id enc_type
        discharge_disposition discharge_status admitting_source payer_type_primary
        payer_type_secondary facility_type""",
        "facility_location facilityid drg drg_type",
        needs=("admit_date",),
    ),
    _table(
        "death",
        "",
        "death_date:date death_date_impute death_source death_match_confidence",
        "",
    ),
    _table(
        "death_cause",
        "",
        "death_cause death_cause_code death_cause_type",
        "death_cause_source death_cause_confidence",
    ),
    _table(
        "diagnosis",
        "diagnosisid",
        "encounterid:id providerid:id admit_date:date dx_date:date dx dx_type dx_origin pdx",
        "enc_type dx_source dx_poa",
        needs=("dx", "dx_type"),
    ),
    _table(
        "condition",
        "conditionid",
        """encounterid:id report_date:date resolve_date:date onset_date:date condition_status
        condition condition_type condition_source""",
        "",
        needs=("condition", "condition_type"),
    ),
    _table(
        "procedures",
        "proceduresid",
        "encounterid:id providerid:id admit_date:date px_date:date px px_type px_source",
        "enc_type ppx",
        needs=("px", "px_type"),
    ),
    _table(
        "prescribing",
        "prescribingid",
        """encounterid:id rx_providerid:id rx_order_date:date rx_order_time rx_start_date:date
        rx_end_date:date rx_dose_ordered_unit rx_quantity:float rx_refills:float
        rx_days_supply:float rx_frequency rx_route rxnorm_cui raw_rx_med_name""",
        "rx_dose_ordered rx_dose_form rx_prn_flag rx_basis rx_source rx_dispense_as_written",
        needs=("rxnorm_cui",),
    ),
    _table(
        "dispensing",
        "dispensingid",
        """dispense_date:date ndc dispense_sup:float dispense_amt:float dispense_dose_disp_unit
        dispense_route""",
        "prescribingid dispense_source dispense_dose_disp",
        needs=("ndc", "dispense_date"),
    ),
    _table(
        "med_admin",
        "medadminid",
        """encounterid:id medadmin_providerid:id medadmin_start_date:date medadmin_start_time
        medadmin_stop_date:date medadmin_stop_time medadmin_type medadmin_code
        medadmin_dose_admin:float medadmin_dose_admin_unit medadmin_route raw_medadmin_med_name""",
        "prescribingid medadmin_source",
        needs=("medadmin_code", "medadmin_start_date"),
    ),
    _table(
        "immunization",
        "immunizationid",
        """encounterid:id vx_providerid:id vx_record_date:date vx_admin_date:date vx_code_type
        vx_code vx_status vx_source vx_dose:float vx_dose_unit vx_route vx_lot_num""",
        "proceduresid vx_status_reason vx_body_site vx_manufacturer vx_exp_date",
        needs=("vx_code",),
    ),
    _table(
        "lab_result_cm",
        "lab_result_cm_id",
        """encounterid:id lab_loinc lab_result_source lab_px lab_px_type lab_order_date:date
        specimen_date:date specimen_time result_date:date result_time result_qual result_snomed
        result_num:float result_modifier result_unit norm_range_low norm_range_high raw_lab_name
        raw_result raw_unit""",
        "specimen_source lab_loinc_source priority result_loc norm_modifier_* abn_ind",
        needs=("lab_loinc",),
    ),
    _table(
        "vital",
        "vitalid",
        """encounterid:id measure_date:date measure_time vital_source ht:float wt:float
        diastolic:float systolic:float original_bmi:float bp_position smoking tobacco""",
        "tobacco_type",
        needs=("measure_date",),
        rules=(
            RowRule(
                "skip",
                "they hold no reading",
                f"""coalesce(ht, wt, diastolic, systolic, original_bmi) IS NULL
                AND upper(trim(coalesce(smoking, ''))) IN {NO_ANSWER}
                AND upper(trim(coalesce(tobacco, ''))) IN {NO_ANSWER}""",
            ),
        ),
    ),
    _observations("obs_clin", "obsclin", "obsclin_result_snomed", ""),
    _observations("obs_gen", "obsgen", "", "obsgen_*_modified"),
    _table(
        "pro_cm",
        "pro_cm_id",
        """encounterid:id pro_date:date pro_time pro_item_name pro_item_loinc pro_measure_loinc
        pro_response_text pro_response_num:float pro_measure_score:float""",
        """pro_type pro_item_* pro_measure_* pro_method pro_mode pro_cat pro_source pro_version
        pro_seq pro_fullname pro_text""",
        needs=("pro_date",),
        # Version 7 has one code and name, for an item or a measure.
        other_names={"pro_item_loinc": "pro_code", "pro_item_name": "pro_name"},
    ),
    *n3c_tables("demographic", "patid"),
]
