"""ACT, with expected rows worked out by hand from the model's specification."""

from dataclasses import replace

import pytest

from n3c_assets.clinical.gate import against_the_last
from n3c_assets.clinical.parsing import parse_zip
from n3c_assets.clinical.quality.as_sent import outside_file
from n3c_assets_tests.clinical.extracts import write_zip
from n3c_assets_tests.models.cases import Converted, new_project, table

FILES = {
    "PATIENT_DIMENSION": """PATIENT_NUM|BIRTH_DATE|DEATH_DATE|SEX_CD|RACE_CD|VITAL_STATUS_CD|ZIP_CD
        1.0|1980-05||"DEM|SEX:F"|"DEM|RACE:NA"|N|02140
        2|1950-12||||"DEM|VITAL STATUS:D"|02140
        3|1960-01|2021-06-01|m|H||""",
    "VISIT_DIMENSION": """PATIENT_NUM|ENCOUNTER_NUM|START_DATE|END_DATE|INOUT_CD
        1|7|2021-03-01 08:00:00|2021-03-05 09:00:00|I
        2|7|2021-04-01 08:00:00||O
        3|8|2021-05-01 08:00:00||ZZ""",
    "N3C_VOCAB_MAP": "LOCAL_PREFIX|OMOP_VOCAB\nUMN:DX:|ICD10CM",
    "ACT_STANDARD2LOCAL_CODE_MAP": """ACT_STANDARD_CODE|LOCAL_CONCEPT_CD|CONCEPT_PATH
        LOINC:2160-0|LAB:CREAT|a
        LOINC:2160-0|LAB:CREAT|b
        ICD10CM:E11.9|DX:BOTH|c
        ICD10CM:Z86.16|DX:BOTH|d""",
    "OBSERVATION_FACT": """ENCOUNTER_NUM|PATIENT_NUM|CONCEPT_CD|START_DATE|END_DATE|MODIFIER_CD|INSTANCE_NUM|VALTYPE_CD|TVAL_CHAR|NVAL_NUM|VALUEFLAG_CD|UNITS_CD|UPLOAD_ID
        7|1|UMN:DX:E11.9|2021-03-01||@|1|@||||@|1
        7|1|UMN:DX:E11.9|2021-03-01||@|1|@||||@|2
        7|1|UMN:DX:E11.9|2021-03-01||DiagObs:Primary|1|@||||@|1
        7|2|DX:BOTH|2021-04-01||@|1||||||1
        7|1|NDC:00002168201|2021-03-02||MED:DOSE|1|N|E|500||mg|1
        7|1|NDC:00002168201|2021-03-02||MED:ROUTE|1|T|PO||||1
        7|1|NDC:11111111111|2021-03-02||@|1||||||1
        7|1|CPT4:99024|2021-03-02||@|1||||||1
        7|1|CPT4:00000|2021-03-02||@|1||||||1
        7|1|LAB:CREAT|2021-03-02 06:00:00||@|1|N|L|0.4|@|mg/dl|1
        7|1|LAB:CREAT  |2021-03-02 06:00:00||@  |2|@|L|0.4|@|mg/dl|1
        7|1|LOINC:94500-6 POSITIVE|2021-03-02||@|1||||||1
        7|1|UMLS:C1334932|2021-03-09||@|1||||||1
        7|1|LOINC:2160-0|2021-03-03||@|1|T|L||||1
        7|1|LOINC:71802-3|2021-03-03||@|1|T|||LOINC:LA30189-7||1
        7|1|SNOMED:44054006|2021-03-03||@|1||||||1
        7|1|N3C:ADT_ICU|2021-03-02 01:00:00|2021-03-04 02:00:00|@|1||||||1
        7|1|N3C:ROOM_AIR|2021-03-02||@|1||||||1
        7|1|"ACT|LOCAL:REMDESIVIR"|2021-03-02||@|1||||||1
        7|2|"DEM|SEX:F"|2019-01-01||@|1||||||1
        7|2|"DEM|SEX:M"|2020-01-01||@|1||||||1
        7|2|"DEM|HISP:Y"|2020-01-01||@|1||||||1""",  # noqa: E501
    "DATA_COUNTS": "TABLE_NAME|ROW_COUNT\nOBSERVATION_FACT|99",
}


@pytest.fixture(scope="module")
def omop(tmp_path_factory):
    return Converted(new_project(tmp_path_factory.mktemp("act")), "act", FILES)


def test_demographics_come_from_the_dimension_or_the_latest_fact(omop):
    assert omop("person", "gender_concept_id, race_concept_id, ethnicity_concept_id") == [
        (8532, 8657, 0),
        (8507, 0, 38003563),
        (8507, 0, 0),
    ]
    assert omop("location", "zip") == ["02140"]
    assert omop("death", "_line, death_date") == [(3, None), (4, "2021-06-01")]


def test_a_reused_encounter_number_is_two_visits(omop):
    assert omop("visit_occurrence", "visit_concept_id") == [9201, 9202, 0]
    first, second, _ = omop("visit_occurrence", "visit_occurrence_id")
    assert omop("condition_occurrence", "_line, condition_concept_id, visit_occurrence_id") == [
        (2, 201826, first),
        (5, 201826, second),
        (17, 201826, first),
    ]


def test_modifiers_describe_one_event(omop):
    columns = "drug_concept_id, quantity, dose_unit_source_value, route_concept_id"
    assert omop("drug_exposure", columns) == [
        (114, 500, "mg", 4132161),
        (0, None, None, None),
        (37499271, None, None, None),
    ]
    counted = omop.balances["observation_fact"]
    assert (counted.rows_in, counted.merged, counted.fanned_out) == (22, 6, 1)


def test_values_by_their_type(omop):
    columns = "measurement_concept_id, operator_concept_id, value_as_number, value_as_concept_id"
    assert omop("measurement", f"{columns}, unit_concept_id") == [
        (3016723, 4171756, 0.4, None, 8840),
        (3016723, 4171756, 0.4, None, 8840),
        (706163, None, None, 45884084, None),
        (706170, None, None, 45878583, None),
        (3016723, None, None, 45881666, None),
    ]


def test_no_fact_is_lost_and_none_invented(omop):
    assert omop("observation", "observation_concept_id, value_as_concept_id") == [
        (105, 37311061),
        (109, None),
        (117, 118),
    ]
    assert omop("procedure_occurrence", "procedure_concept_id, procedure_source_value") == [
        (0, "00000")
    ]
    assert omop("device_exposure", "device_concept_id") == [2004208005]
    assert omop("visit_detail", "visit_detail_concept_id, visit_detail_end_datetime") == [
        (581379, "2021-03-04 02:00:00")
    ]


def test_the_exporters_count_of_facts_holds_only_with_a_sign_of_a_cut(omop, tmp_path):
    def counted(findings):
        return next((f.severity, f.message) for f in findings if f.rule == "row_counts")

    notes = omop.omop.notes
    assert counted(against_the_last(notes, None))[0] == "warn"
    assert counted(against_the_last(notes, omop.omop))[0] == "warn"
    complete = replace(omop.omop, notes=notes.model_copy(update={"findings": ()}))
    assert counted(against_the_last(notes, complete)) == (
        "error",
        "DATA_COUNTS declares 99 rows of observation_fact, and 22 were read. "
        "That is 22%, and the last release had 100%.",
    )

    cut = {"OBSERVATION_FACT.csv": table(FILES["OBSERVATION_FACT"])[:-2]}
    path = write_zip(tmp_path / "cut.zip", cut | {"DATA_COUNTS.csv": table(FILES["DATA_COUNTS"])})
    severity, message = counted(parse_zip(omop.project, omop.site, outside_file(path), {}).findings)
    assert (severity, message.endswith("ends within a line.")) == ("error", True)
