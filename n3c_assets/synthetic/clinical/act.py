"""The synthetic population as an ACT site exports it."""

from n3c_assets.synthetic.clinical.layouts import (
    BIRTH_MONTH,
    EVENTS,
    PERSONS,
    File,
    coded,
    control_map,
)

_AUDIT = "update_date download_date import_date sourcesystem_cd upload_id"
_STAMP = "TIMESTAMP '2024-03-30 02:00' AS update_date, 'EDW' AS sourcesystem_cd, 7 AS upload_id"
_LOCAL_GLUCOSE = "LAB|LOCAL:GLU"
_FACTS = f"""
    SELECT visit AS encounter_num, person AS patient_num,
        if(code = '2345-7', '{_LOCAL_GLUCOSE}', upper(local_vocabulary) || ':' || local_code
            || coalesce({coded("result", {45884084: " POSITIVE", 45878583: " NEGATIVE"})}, ''))
            AS concept_cd,
        md5((visit % 50)::VARCHAR) AS provider_id, happened AS start_date,
        (happened::DATE + days - 1)::TIMESTAMP AS end_date, modifier_cd, event AS instance_num,
        CASE WHEN modifier_cd <> '@' THEN 'T' WHEN value IS NOT NULL THEN 'N' END AS valtype_cd,
        CASE valtype_cd WHEN 'T' THEN 'PO' WHEN 'N' THEN 'E' END AS tval_char,
        value AS nval_num, unit AS units_cd, {_STAMP}
    FROM (SELECT *, unnest(if(domain = 'Drug' AND event % 2 = 0, ['@', 'MED:ROUTE'], ['@']))
        AS modifier_cd FROM {EVENTS})
    ORDER BY event, modifier_cd"""


def act_files() -> dict[str, File]:
    races = {8515: "DEM|RACE:AS", 8516: "DEM|RACE:B", 8527: "DEM|RACE:W"}
    ethnicity = coded("ethnicity", {38003563: "DEM|HISP:Y", 38003564: "DEM|HISP:N"})
    return {
        "PATIENT_DIMENSION": File(
            f"""SELECT person AS patient_num, {BIRTH_MONTH} AS birth_date,
                died::TIMESTAMP AS death_date, {coded("race", races, "DEM|RACE:NI")} AS race_cd,
                {coded("sex", {8507: "DEM|SEX:M", 8532: "DEM|SEX:F"})} AS sex_cd,
                if(died IS NULL, 'N', 'D') AS vital_status_cd, zip AS zip_cd, {_STAMP}
            FROM {PERSONS} ORDER BY person""",
            f"""patient_num birth_date death_date race_cd sex_cd vital_status_cd age_in_years_num
            language_cd marital_status_cd religion_cd zip_cd statecityzip_path income_cd
            {_AUDIT}""",
        ),
        "VISIT_DIMENSION": File(
            f"""SELECT person AS patient_num, visit AS encounter_num, started AS start_date,
                ended AS end_date, {coded("kind", {9201: "I", 9202: "O", 9203: "E"})} AS inout_cd,
                {_STAMP}
            FROM visits ORDER BY visit""",
            f"""patient_num encounter_num active_status_cd start_date end_date inout_cd
            location_{{cd,path}} length_of_stay {_AUDIT}""",
        ),
        "OBSERVATION_FACT": File(
            f"""({_FACTS}) UNION ALL BY NAME (
                SELECT -1 AS encounter_num, person AS patient_num, {ethnicity} AS concept_cd,
                    '@' AS provider_id, first_day::TIMESTAMP AS start_date, '@' AS modifier_cd,
                    1 AS instance_num
                FROM persons ORDER BY person)""",
            f"""encounter_num patient_num concept_cd provider_id start_date end_date modifier_cd
            instance_num valtype_cd tval_char nval_num valueflag_cd units_cd {_AUDIT}
            observation_blob""",
        ),
        "N3C_VOCAB_MAP": File(
            """SELECT DISTINCT upper(vocabulary) || ':' AS local_prefix, vocabulary AS omop_vocab
            FROM (SELECT unnest([vocabulary, source_vocabulary]) AS vocabulary FROM codes
                WHERE weight > 0) WHERE vocabulary IS NOT NULL ORDER BY 1"""
        ),
        "ACT_STANDARD2LOCAL_CODE_MAP": File(
            f"SELECT 'LOINC:2345-7' AS act_standard_code, '{_LOCAL_GLUCOSE}' AS local_concept_cd",
            """act_standard_code local_concept_cd name_char parent_concept_path concept_path
            path_element""",
        ),
        "CONTROL_MAP": control_map("patid", "ethn"),
    }
