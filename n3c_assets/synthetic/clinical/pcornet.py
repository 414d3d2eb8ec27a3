"""The synthetic population as a PCORnet 6.0 site exports it."""

from n3c_assets.synthetic.clinical.layouts import (
    BIRTH_MONTH,
    EVENTS,
    PERSONS,
    File,
    coded,
    control_map,
)

_SYSTOLIC, _WEIGHT = 3018586, 3025315
_RESULT = coded("result", {45884084: "POSITIVE", 45878583: "NEGATIVE"}, "NI")
_OBSERVED = """_{providerid,start_date,start_time,stop_date,stop_time,type,code,result_qual,
    result_text}"""


def _day(moment: str) -> str:
    """SQL Server's extracts write dates with a time of zero."""
    return f"({moment})::DATE::TIMESTAMP"


def _when(stem: str, moment: str = "happened") -> str:
    return f"{_day(moment)} AS {stem}_date, strftime({moment}, '%H:%M') AS {stem}_time"


def _events(key: str, where: str, columns: str, header: str) -> File:
    return File(
        f"""SELECT 'R' || event AS {key}, person AS patid, 'E' || visit AS encounterid, {columns}
        FROM {EVENTS} WHERE {where} ORDER BY event""",
        f"{key} patid {header}",
    )


def _people() -> dict[str, File]:
    return {
        "DEMOGRAPHIC": File(
            f"""SELECT person AS patid, {BIRTH_MONTH} AS birth_date,
                {coded("sex", {8507: "M", 8532: "F"})} AS sex,
                {coded("ethnicity", {38003563: "Y", 38003564: "N"})} AS hispanic,
                {coded("race", {8515: "02", 8516: "03", 8527: "05"}, "UN")} AS race
            FROM persons ORDER BY person""",
            """patid birth_date birth_time sex sexual_orientation gender_identity hispanic race
            biobank_flag pat_pref_language_spoken
            raw_{sex,sexual_orientation,gender_identity,hispanic,race,pat_pref_language_spoken}""",
        ),
        "LDS_ADDRESS_HISTORY": File(
            f"""SELECT person AS addressid, person AS patid, 'Y' AS address_preferred,
                city AS address_city, state AS address_state, zip AS address_zip5
            FROM {PERSONS} ORDER BY person""",
            """addressid patid
            address_{use,type,preferred,city,state,zip5,zip9,period_start,period_end}""",
        ),
        "ENCOUNTER": File(
            f"""SELECT 'E' || visit AS encounterid, person AS patid, {_when("admit", "started")},
                {_when("discharge", "ended")},
                {coded("kind", {9201: "IP", 9202: "AV", 9203: "ED"})} AS enc_type
            FROM visits ORDER BY visit""",
            """encounterid patid admit_{date,time} discharge_{date,time} providerid
            facility_location enc_type facilityid discharge_{disposition,status} drg drg_type
            admitting_source payer_type_{primary,secondary} facility_type
            raw_{siteid,enc_type,discharge_disposition,discharge_status,drg_type,admitting_source,
            facility_type} raw_payer_{type_primary,name_primary,id_primary,type_secondary,
            name_secondary,id_secondary}""",
        ),
        "DEATH": File(
            f"""SELECT person AS patid, {_day("died")} AS death_date, 'L' AS death_source
            FROM persons WHERE died IS NOT NULL ORDER BY person""",
            "patid death_{date,date_impute,source,match_confidence}",
        ),
        "CONTROL_MAP": control_map("patid", "ethn"),
    }


def _coded_events() -> dict[str, File]:
    return {
        "DIAGNOSIS": _events(
            "diagnosisid",
            "domain = 'Condition' AND event % 5 > 0",
            f"{_day('happened')} AS dx_date, local_code AS dx, '10' AS dx_type, 'BI' AS dx_origin",
            """encounterid enc_type admit_date providerid dx dx_{type,date,source,origin} pdx dx_poa
            raw_{dx,dx_type,dx_source,pdx,dx_poa}""",
        ),
        "CONDITION": _events(
            "conditionid",
            "domain = 'Condition' AND event % 5 = 0",
            f"{_day('happened')} AS report_date, code AS condition, 'SM' AS condition_type",
            """encounterid report_date resolve_date onset_date condition_status condition
            condition_{type,source} raw_condition{_status,,_type,_source}""",
        ),
        "PROCEDURES": _events(
            "proceduresid",
            "domain = 'Procedure'",
            f"""{_day("happened")} AS px_date, local_code AS px,
            if(local_vocabulary = 'CPT4', 'CH', '10') AS px_type, 'OD' AS px_source""",
            """encounterid enc_type admit_date providerid px_date px px_{type,source} ppx
            raw_{px,px_type,ppx}""",
        ),
        "PRESCRIBING": _events(
            "prescribingid",
            "domain = 'Drug' AND event % 3 > 0",
            f"""{_when("rx_order")}, days AS rx_days_supply, 'ORAL' AS rx_route, code AS rxnorm_cui,
            name AS raw_rx_med_name""",
            """encounterid rx_{providerid,order_date,order_time,start_date,end_date,dose_ordered,
            dose_ordered_unit,quantity,dose_form,refills,days_supply,frequency,prn_flag,route,basis}
            rxnorm_cui rx_{source,dispense_as_written} raw_rx_{med_name,frequency} raw_rxnorm_cui
            raw_rx_{quantity,ndc,dose_ordered,dose_ordered_unit,route,refills}""",
        ),
        "MED_ADMIN": _events(
            "medadminid",
            "domain = 'Drug' AND event % 3 = 0",
            f"""{_when("medadmin_start")},
            {_day("happened::DATE + days - 1")} AS medadmin_stop_date,
            if(local_vocabulary = 'NDC', 'ND', 'RX') AS medadmin_type, local_code AS medadmin_code,
            'ORAL' AS medadmin_route, name AS raw_medadmin_med_name""",
            """encounterid prescribingid medadmin_{providerid,start_date,start_time,stop_date,
            stop_time,type,code,dose_admin,dose_admin_unit,route,source}
            raw_medadmin_{med_name,code,dose_admin,dose_admin_unit,route}""",
        ),
    }


def _results() -> dict[str, File]:
    return {
        "LAB_RESULT_CM": _events(
            "lab_result_cm_id",
            f"domain = 'Measurement' AND concept_id NOT IN ({_SYSTOLIC}, {_WEIGHT})",
            f"""code AS lab_loinc, 'OD' AS lab_result_source, {_when("result")},
            {_RESULT} AS result_qual, value AS result_num, unit AS result_unit,
            name AS raw_lab_name, value AS raw_result, unit AS raw_unit""",
            """encounterid specimen_source lab_{loinc,result_source,loinc_source} priority
            result_loc lab_{px,px_type,order_date} specimen_{date,time}
            result_{date,time,qual,snomed,num,modifier,unit}
            norm_{range_low,modifier_low,range_high,modifier_high} abn_ind
            raw_{lab_name,lab_code,panel,result,unit,order_dept,facility_code}""",
        ),
        "VITAL": _events(
            "vitalid",
            f"concept_id = {_SYSTOLIC}",
            f"{_when('measure')}, 'HC' AS vital_source, value AS systolic, '01' AS bp_position",
            """encounterid measure_{date,time} vital_source ht wt diastolic systolic original_bmi
            bp_position smoking tobacco tobacco_type
            raw_{diastolic,systolic,bp_position,smoking,tobacco,tobacco_type}""",
        ),
        "OBS_CLIN": _events(
            "obsclinid",
            f"concept_id = {_WEIGHT}",
            f"""{_when("obsclin_start")}, 'LC' AS obsclin_type, code AS obsclin_code,
            value AS obsclin_result_num, unit AS obsclin_result_unit""",
            f"""encounterid obsclin{_OBSERVED} obsclin_result_{{snomed,num,modifier,unit}}
            obsclin_{{source,abn_ind}} raw_obsclin_{{name,code,type,result,modifier,unit}}""",
        ),
        "OBS_GEN": _events(
            "obsgenid",
            "domain = 'Observation'",
            f"{_when('obsgen_start')}, 'SM' AS obsgen_type, code AS obsgen_code",
            f"""encounterid obsgen{_OBSERVED} obsgen_result_{{num,modifier,unit}}
            obsgen_{{table_modified,id_modified,source,abn_ind}}
            raw_obsgen_{{name,code,type,result,unit}}""",
        ),
    }


def pcornet_files() -> dict[str, File]:
    return _people() | _coded_events() | _results()
