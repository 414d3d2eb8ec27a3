"""TriNetX, with expected rows worked out by hand from the model's specification."""

import pytest

from n3c_assets.clinical.vocabulary import load_vocabulary
from n3c_assets_tests.models.cases import RELATIONS, Converted, athena, new_project

HL7 = "UMLS:HL7V3.0"
FILES = {
    "PATIENT": f"""PATIENT_ID|BIRTH_DATE|DEATH_DATE|MAPPED_SEX|MAPPED_RACE|MAPPED_MARITAL_STATUS
        P1|1980-05||{HL7}:Gender:F|{HL7}:Race:2131-1|{HL7}:MaritalStatus:M
        P2|1950-12|2021-06-01 00:00:00|{HL7}:Gender:M|{HL7}:Race:2034-7|""",
    "ENCOUNTER": f"""PATIENT_ID|ENCOUNTER_ID|START_DATE|END_DATE|MAPPED_ENCOUNTER_TYPE|IS_LONG_COVID
        P1|1|2021-03-01 00:00:00|2021-03-01 00:00:00|{HL7}:VisitType:EMER|f
        P1|1|2021-03-01 00:00:00|2021-03-05 00:00:00|{HL7}:VisitType:IMP|f
        P1|2|2021-03-05 00:00:00|2021-03-09 00:00:00|{HL7}:VisitType:IMP|f
        P1|3|2021-03-10 00:00:00||{HL7}:VisitType:IMP|f
        P2|4|2021-04-01 00:00:00||OP|t""",
    "ADT": """PATIENT_ID|ENCOUNTER_ID|ADT_EVENT_START_DATETIME|ADT_EVENT_IS_ICU|ADT_EVENT_IS_ED
        P1|1|2021-03-01 10:00:00|Y|Y
        P1|1|2021-03-01 08:00:00|N|Y""",
    "DIAGNOSIS": """PATIENT_ID|ENCOUNTER_ID|DX_CODE_SYSTEM|DX_CODE|DATE|DX_SOURCE|ORPHAN_FLAG|MAPPED_CODE_SYSTEM|MAPPED_CODE
        P1|1|ICD10-CM|TriNetX-E11.9|2021-03-01 00:00:00|B|f||
        P1|1|ICD-9|25000|2021-03-01 00:00:00|P|f|ICD10CM|
        P1|1|LOCAL|77|2021-03-01 00:00:00||f||
        P9|1|ICD10-CM|E11.9|2021-03-01 00:00:00||t||
        P1|1|LOCAL|78|2021-03-01 00:00:00||f|ICD10CM|Z86.16
        P1|1|LOCAL|78|2021-03-01 00:00:00||f|ICD10CM|Z86.16""",  # noqa: E501
    "PROCEDURE": "PATIENT_ID|PX_CODE_SYSTEM|PX_CODE|DATE\nP1|ICD-9|9671|2021-03-02 00:00:00",
    "MEDICATION": """PATIENT_ID|RX_CODE_SYSTEM|RX_CODE|START_DATE|DURATION|RX_SOURCE|ROUTE_OF_ADMINISTRATION|MAPPED_CODE_SYSTEM|MAPPED_CODE
        P1|MULT-DNUM|d03807|2021-03-02 00:00:00|5|A|IV Push|RXNORM|6809""",  # noqa: E501
    "LAB_RESULT": """PATIENT_ID|ENCOUNTER_ID|LAB_CODE_SYSTEM|LAB_CODE|TEST_DATE|NUMERIC_RESULT_VAL|TEXT_RESULT_VAL|UNITS_OF_MEASURE|NORMAL_RANGE
        P1|1|LNC|2160-0|2021-03-02 06:00:00|1.1||mg/dL|0.6-1.2
        P1|1|LNC|2160-0|2021-03-02 18:00:00|1.1||mg/dL|
        P1|1|LNC|2160-0|2021-03-02 18:00:00|1.1||mg/dL|
        P1|1|LOINC|94500-6|2021-03-02 18:00:00||Not Detected|unknown|""",  # noqa: E501
}


@pytest.fixture(scope="module")
def omop(tmp_path_factory):
    return Converted(new_project(tmp_path_factory.mktemp("trinetx")), "trinetx", FILES)


def test_persons(omop):
    assert omop("person", "gender_concept_id, race_concept_id") == [(8532, 0), (8507, 38003579)]
    assert omop("death", "death_date, death_type_concept_id") == [("2021-06-01", 32817)]


def test_an_emergency_and_inpatient_pair_is_one_visit(omop):
    assert omop("visit_occurrence", "visit_concept_id, visit_end_date") == [
        (262, "2021-03-05"),
        (9201, "2021-03-09"),
        (9201, None),
        (9202, "2021-04-01"),
    ]
    assert omop("visit_detail", "visit_detail_concept_id") == [581379, 8870]
    assert omop("macrovisit", "macrovisit_start_date, macrovisit_end_date, stay_count") == [
        ("2021-03-01", "2021-03-09", 2),
        ("2021-03-10", "2021-03-10", 1),
    ]


def test_a_code_is_read_with_its_own_system_and_kept_if_unknown(omop):
    assert omop("condition_occurrence", "condition_concept_id, condition_type_concept_id") == [
        (201826, 32821),
        (201826, 32840),
        (0, 32817),
    ]
    assert omop("procedure_occurrence", "procedure_concept_id") == [4230167]
    columns = "drug_concept_id, drug_exposure_end_date, drug_type_concept_id, route_concept_id"
    assert omop("drug_exposure", columns) == [(1503297, "2021-03-06", 32818, 4171047)]
    counted = omop.balances["diagnosis"]
    assert (counted.suppressed, counted.quarantined) == (1, 0)


def test_equal_readings_are_never_merged(omop):
    columns = "hour(measurement_datetime), value_as_number, value_as_concept_id, range_high"
    assert omop("measurement", columns) == [
        (6, 1.1, None, 1.2),
        (18, 1.1, None, None),
        (18, 1.1, None, None),
        (18, None, 45878583, None),
    ]
    assert omop("observation", "observation_concept_id, observation_date") == [
        (105, "2021-03-01"),
        (105, "2021-03-01"),
        (2004207791, "2021-04-01"),
        (3018063, "2021-03-01"),
    ]


def test_keys_outlast_a_corrected_value_and_a_new_vocabulary(omop, tmp_path):
    moved = [relation for relation in RELATIONS if relation[0] != 104] + [(104, 103, "Maps to")]
    load_vocabulary(omop.project, athena(tmp_path / "later.zip", moved))
    labs = FILES["LAB_RESULT"].replace("18:00:00|1.1", "18:00:00|9.9", 1)
    later = Converted(omop.project, "trinetx", FILES | {"LAB_RESULT": labs})

    assert later("measurement", "value_as_number")[1] == 9.9
    assert later("measurement", "measurement_id") == omop("measurement", "measurement_id")
    assert later("condition_occurrence", "condition_occurrence_id") == [
        *omop("condition_occurrence", "condition_occurrence_id"),
        *omop("observation", "observation_id")[:2],
    ]
    assert (omop.omop.notes.vocabulary_version, later.omop.notes.vocabulary_version) == (1, 2)
