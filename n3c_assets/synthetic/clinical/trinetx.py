"""The synthetic population as TriNetX exports it."""

from n3c_assets.synthetic.clinical.layouts import (
    BIRTH_MONTH,
    EVENTS,
    PERSONS,
    File,
    coded,
    control_map,
)

_MAPPED = "orphan_{flag,reason} mapped_code{_system,}"
_IS_VITAL = "(domain = 'Observation' OR concept_id IN (3018586, 3025315))"
_SYSTEM = """CASE local_vocabulary WHEN 'ICD10CM' THEN 'ICD10-CM' WHEN 'ICD10PCS' THEN 'ICD10-PCS'
    WHEN 'CPT4' THEN 'CPT' WHEN 'SNOMED' THEN 'SNOMED-CT' ELSE local_vocabulary END"""


def _hl7(kind: str, column: str, values: dict[int, str]) -> str:
    return f"'UMLS:HL7V3.0:{kind}:' || {coded(column, values)}"


def _events(stem: str, where: str, columns: str, header: str) -> File:
    return File(
        f"""SELECT person AS patient_id, visit AS encounter_id, {_SYSTEM} AS {stem}_code_system,
            local_code AS {stem}_code, name AS {stem}_description, 'f' AS orphan_flag,
            CASE vocabulary WHEN 'LOINC' THEN 'LNC' WHEN 'RxNorm' THEN 'RXNORM' END
                AS mapped_code_system,
            CASE WHEN mapped_code_system IS NOT NULL THEN code END AS mapped_code, {columns}
        FROM {EVENTS} WHERE {where} ORDER BY event""",
        f"patient_id encounter_id {header}",
    )


def trinetx_files() -> dict[str, File]:
    result = f"""if(value IS NULL, 'T', 'N') AS result_type, value AS numeric_result_val,
        {coded("result", {45884084: "Detected", 45878583: "Not Detected"})} AS text_result_val,
        {coded("result", {45884084: "Positive", 45878583: "Negative"})} AS mapped_text_result_val"""
    races = {8515: "2028-9", 8516: "2054-5", 8527: "2106-3"}
    kinds = {9201: "IMP", 9202: "AMB", 9203: "EMER"}
    return {
        "PATIENT": File(
            f"""SELECT person AS patient_id, {BIRTH_MONTH} AS birth_date,
                died::TIMESTAMP AS death_date, zip AS postal_code,
                {_hl7("Gender", "persons.sex", {8507: "M", 8532: "F"})} AS mapped_sex,
                {_hl7("Race", "race", races)} AS mapped_race,
                {_hl7("Ethnicity", "ethnicity", {38003563: "2135-2", 38003564: "2186-5"})}
                    AS mapped_ethnicity,
                {coded("persons.sex", {8507: "Male", 8532: "Female"})} AS sex
            FROM {PERSONS} AS persons ORDER BY person""",
            """patient_id birth_date vital_status death_date postal_code sex race ethnicity language
            marital_status smoking_status mapped_{sex,race,ethnicity,marital_status}""",
        ),
        "ENCOUNTER": File(
            f"""SELECT person AS patient_id, visit AS encounter_id,
                {coded("kind", {9201: "IP", 9202: "OP", 9203: "ER"})} AS encounter_type,
                started AS start_date, ended AS end_date, minutes // 1440 AS length_of_stay,
                'f' AS orphan_flag, {_hl7("VisitType", "kind", kinds)} AS mapped_encounter_type,
                'f' AS is_long_covid
            FROM visits ORDER BY visit"""
        ),
        "DIAGNOSIS": _events(
            "dx",
            "domain = 'Condition'",
            "happened AS date, 'B' AS dx_source",
            f"dx_code{{_system,}} date dx_description principal_indicator dx_source {_MAPPED}",
        ),
        "PROCEDURE": _events(
            "px",
            "domain = 'Procedure'",
            "happened AS date",
            f"px_{{code_system,code,description}} date {_MAPPED}",
        ),
        "MEDICATION": _events(
            "rx",
            "domain = 'Drug'",
            """happened AS start_date, days AS duration, 'Oral' AS route_of_administration,
            'P' AS rx_source""",
            f"""rx_{{code_system,code,description}} alt_drug_code{{_sys,}} start_date
            route_of_administration units_per_administration frequency strength form duration
            refills rx_source indication_{{code_system,code,desc}} alt_drug_name clinical_drug
            end_date qty_dispensed dose_{{amount,unit}} brand {_MAPPED}""",
        ),
        "LAB_RESULT": _events(
            "lab",
            f"domain = 'Measurement' AND NOT {_IS_VITAL}",
            f"happened AS test_date, {result}, unit AS units_of_measure",
            f"""lab_{{code_system,code,description}} battery_{{code_system,code,desc}} section
            normal_range test_date result_type numeric_result_val text_result_val units_of_measure
            {_MAPPED} mapped_text_result_val""",
        ),
        "VITAL_SIGNS": _events(
            "vital",
            _IS_VITAL,
            f"happened AS measure_date, {result}, unit AS unit_of_measure",
            f"""measure_date vital_{{code_system,code,description}} unit_of_measure result_type
            numeric_result_val text_result_val {_MAPPED} mapped_text_result_val""",
        ),
        "CONTROL_MAP": control_map("patient_id", "ethnicity"),
    }
