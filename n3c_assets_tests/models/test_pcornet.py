"""PCORnet, with expected rows worked out by hand from the model's specification."""

import pytest

from n3c_assets.clinical.sources.common import time_of_day
from n3c_assets.core.tables.spellings import settle_time
from n3c_assets_tests.models.cases import Converted, new_project

FILES = {
    "DEMOGRAPHIC": """PATID|BIRTH_DATE|SEX|RACE|HISPANIC|PAT_PREF_LANGUAGE_SPOKEN
        A|1980-05|F|03|N|ENG
        B|1950-12|M|06|Y|NI
        no events|2001-01|UN|5|R|""",
    "LDS_ADDRESS_HISTORY": """ADDRESSID|PATID|ADDRESS_PREFERRED|ADDRESS_ZIP5|ADDRESS_PERIOD_END
        1|A|N|11111|
        2|A|Y|22222|2020-01-01
        3|B|N|33333|2021-01-01
        4|B|N|22222|""",
    "PROVIDER": "PROVIDERID|PROVIDER_SEX\nD1|F",
    "ENCOUNTER": """ENCOUNTERID|PATID|ADMIT_DATE|ADMIT_TIME|DISCHARGE_DATE|ENC_TYPE|PROVIDERID|DISCHARGE_STATUS|PAYER_TYPE_PRIMARY|PAYER_TYPE_SECONDARY|FACILITY_TYPE
        E1|A|2021-03-01|08:30|2021-03-05|IP|D1|HO|11|2|EMERGENCY_DEPARTMENT_HOSPITAL
        E2|A|2021-04-01|1:02 PM||TH|||||
        E3|B|2021-05-01|soon|2021-05-09|EI||EX|NI||EMERGENCY_DEPARTMENT_HOSPITAL""",  # noqa: E501
    "DIAGNOSIS": """DIAGNOSISID|PATID|ENCOUNTERID|ADMIT_DATE|DX_DATE|DX|DX_TYPE|DX_ORIGIN|PROVIDERID
        1|A|E1|2021-03-01||E119|10|BI|D1
        2|A|E1|2021-03-01|2021-03-02|E11.22|10|OD|
        3|A|E1|2021-03-01||Z86.16|10|UN|
        4|A|E1|2021-03-01||local|OT||
        5|A|E1|2021-03-01||25000|9||
        6|A|E1|2021-03-01||123|09||
        7|A|E1|2021-03-01||2.5000|09||
        8|A|E1|2021-03-01||38.9|09||""",
    "CONDITION": """CONDITIONID|PATID|REPORT_DATE|RESOLVE_DATE|CONDITION|CONDITION_TYPE
        1|B|2021-01-01|2021-02-01|840539006|SM""",
    "PROCEDURES": """PROCEDURESID|PATID|ADMIT_DATE|PX_DATE|PX|PX_TYPE
        1|A|2021-03-01||96.71|09
        2|A||2021-03-02|E0431-RR|CH
        3|A||2021-03-02|00000|CH""",
    "LAB_RESULT_CM": """LAB_RESULT_CM_ID|PATID|LAB_LOINC|RAW_LAB_NAME|RESULT_DATE|RESULT_TIME|RESULT_NUM|RESULT_MODIFIER|RESULT_UNIT|RESULT_QUAL|RAW_RESULT|NORM_RANGE_LOW|NORM_RANGE_HIGH
        1|A|2160-0||2021-03-02|06:15|0.4|LT|mg/dL|NI|<0.4||1.2
        2|A||House test|2021-03-02|.|7|EQ|||||
        3|A||SARS-CoV-2 RNA|2021-03-02|||||Detected|||
        4|A|882-1||2021-03-02|||||OT|O POS||""",  # noqa: E501
    "VITAL": """VITALID|PATID|MEASURE_DATE|HT|WT|SYSTOLIC|DIASTOLIC|BP_POSITION|SMOKING
        1|A|2021-03-03|70|154.5|120|80||03
        2|A|2021-03-04|||130||02|NI
        3|A|2021-03-04||||||UN""",
    "PRESCRIBING": """PRESCRIBINGID|PATID|RX_ORDER_DATE|RXNORM_CUI|RX_DAYS_SUPPLY|RX_QUANTITY|RX_REFILLS|RX_ROUTE
        1|A|2021-03-05|861748.0|30|60|2|ORAL""",  # noqa: E501
    "DISPENSING": """DISPENSINGID|PATID|DISPENSE_DATE|NDC|DISPENSE_SUP|DISPENSE_AMT
        1|A|2021-04-10|0002-1682-01|10|20""",
    "MED_ADMIN": """MEDADMINID|PATID|MEDADMIN_START_DATE|MEDADMIN_TYPE|MEDADMIN_CODE|MEDADMIN_START_TIME
        1|B|2021-05-02|RX|6809|37800""",  # noqa: E501
    "IMMUNIZATION": """IMMUNIZATIONID|PATID|VX_ADMIN_DATE|VX_RECORD_DATE|VX_CODE_TYPE|VX_CODE|VX_STATUS
        1|B|2021-01-10||CH|91300|CP
        2|B||2021-02-10|CX|208|ND""",  # noqa: E501
    "OBS_CLIN": """OBSCLINID|PATID|OBSCLIN_DATE|OBSCLIN_TIME|OBSCLIN_TYPE|OBSCLIN_CODE|OBSCLIN_RESULT_NUM
        1|B|2021-05-02|10:00|LC|29463-7|80""",  # noqa: E501
    "OBS_GEN": """OBSGENID|PATID|ENCOUNTERID|OBSGEN_START_DATE|OBSGEN_TYPE|OBSGEN_CODE|OBSGEN_RESULT_TEXT|OBSGEN_RESULT_NUM
        1|B|E3|2021-05-02|LC|71802-3|LA30189-7|
        2|B|E3|2021-05-02|LC|2160-0||1.1
        E3|B|E3|2021-05-03|PC_COVID|2000|Y|
        4|B|E3|2021-05-03|PC_COVID|3000|Y|
        5|B|E3|2021-05-03|UD_ADTEVENT|581379||
        6|B|E3|2021-05-03|UD_N3C_O2_DEVICE|ROOM_AIR||
        7|B|E3|2021-05-04|SM|4171||""",  # noqa: E501
    "PRO_CM": "PRO_CM_ID|PATID|PRO_DATE|PRO_ITEM_LOINC|PRO_RESPONSE_NUM\n1|A|2021-03-04|71802-3|3",
    "DEATH": """PATID|DEATH_DATE|DEATH_SOURCE|DEATH_MATCH_CONFIDENCE
        A|2022-01-01|L|P
        A|2022-01-03|D|E""",
    "DEATH_CAUSE": """PATID|DEATH_CAUSE|DEATH_CAUSE_CODE|DEATH_CAUSE_TYPE
        A|X99.1|10|C
        A|E11.9|10|U""",
    "CONTROL_MAP": "CASE_PATID|BUDDY_NUM|CONTROL_PATID|CASE_AGE\nA|1|B|40-44",
}


@pytest.fixture(scope="module")
def omop(tmp_path_factory):
    return Converted(new_project(tmp_path_factory.mktemp("pcornet")), "pcornet", FILES)


def test_persons_and_their_one_address(omop):
    columns = "gender_concept_id, race_concept_id, ethnicity_concept_id, month_of_birth"
    assert omop("person", columns) == [
        (8532, 8516, 38003564, 5),
        (8507, 0, 38003563, 12),
        (0, 8527, 0, 1),
    ]
    [(place, zip_code)] = omop("location", "location_id, zip")
    assert (zip_code, omop("person", "location_id")) == ("22222", [place, place, None])
    assert omop("control_map", "[case_person_id, control_person_id]") == [
        omop("person", "person_id")[:2]
    ]


def test_visits_keep_their_times_and_providers(omop):
    columns = "visit_concept_id, visit_start_datetime, visit_end_date, provider_id"
    assert omop("visit_occurrence", columns) == [
        (9201, "2021-03-01 08:30:00", "2021-03-05", *omop("provider", "provider_id")),
        (5083, "2021-04-01 13:02:00", "2021-04-01", None),
        (262, None, "2021-05-09", None),
        (581379, None, None, None),
    ]
    assert omop.counts("unread_values") == {"encounter": 1}
    assert omop("payer_plan_period", "payer_concept_id") == [280, 289]
    assert omop("care_site", "place_of_service_concept_id") == [8870]
    stay = omop("visit_occurrence", "visit_occurrence_id")[2]
    assert omop("visit_detail", "visit_detail_concept_id, visit_occurrence_id") == [(581379, stay)]


def test_codes_fan_out_and_match_without_dots_only_where_that_is_clear(omop):
    columns = "_line, condition_concept_id, condition_source_concept_id, condition_source_value"
    assert omop("condition_occurrence", columns, "_source_table = 'diagnosis'") == [
        (2, 201826, 101, "E119"),
        (3, 103, 102, "E11.22"),
        (3, 201826, 102, "E11.22"),
        (5, 0, 0, "local"),
        (6, 201826, 106, "25000"),
        (7, 0, 0, "123"),
        (8, 0, 0, "2.5000"),
        (9, 0, 0, "38.9"),
    ]
    columns = "condition_start_date, condition_end_date, condition_type_concept_id"
    assert omop("condition_occurrence", columns)[:3] == [
        ("2021-01-01", "2021-02-01", 32840),
        ("2021-03-01", None, 32821),
        ("2021-03-02", None, 32833),
    ]
    assert omop.balances["diagnosis"].fanned_out == 1


def test_procedures_are_not_looked_up_as_diagnoses(omop):
    assert omop("procedure_occurrence", "_source_table, procedure_concept_id, procedure_date") == [
        ("obs_gen", 4230167, "2021-05-03"),
        ("procedures", 4230167, "2021-03-01"),
        ("procedures", 0, "2021-03-02"),
    ]
    assert omop("device_exposure", "device_concept_id") == [2004208005, 112]


def test_labs_keep_operators_and_need_no_loinc(omop):
    columns = """measurement_concept_id, measurement_source_value, operator_concept_id,
        value_as_number, value_as_concept_id, unit_concept_id, range_low, range_high"""
    assert omop("measurement", columns, "_source_table = 'lab_result_cm'") == [
        (3016723, "2160-0", 4171756, 0.4, None, 8840, None, 1.2),
        (0, "House test", 4172703, 7, None, None, None, None),
        (0, "94309-2", None, None, 45884084, None, None, None),
        (0, "882-1", None, None, 46237992, None, None, None),
    ]
    columns = "measurement_concept_id, measurement_datetime, value_as_number"
    assert omop("measurement", columns, "_source_table LIKE 'obs%'") == [
        (3025315, "2021-05-02 10:00:00", 80),
        (3016723, None, 1.1),
    ]


def test_a_row_of_vitals_gives_each_reading(omop):
    columns = "measurement_concept_id, value_as_number, round(harmonized_value_as_number, 3)"
    assert omop("measurement", columns, "_source_table = 'vital'") == [
        (3004249, 120, 120),
        (3012888, 80, 80),
        (4099154, 154.5, 70.08),
        (4177340, 70, 1.778),
        (3035856, 130, 130),
    ]
    counted = omop.balances["vital"]
    assert (counted.rows_in, counted.rows_out, counted.suppressed) == (3, 6, 1)


def test_every_kind_of_drug_row(omop):
    columns = """_source_table, drug_concept_id, drug_exposure_end_date, drug_type_concept_id,
        quantity, refills, route_concept_id"""
    assert omop("drug_exposure", columns) == [
        ("dispensing", 114, "2021-04-19", 32825, 20, None, None),
        ("immunization", 111, "2021-01-10", 32817, None, None, None),
        ("med_admin", 1503297, "2021-05-02", 32818, None, None, None),
        ("prescribing", 116, "2021-04-03", 32838, 60, 2, 4132161),
    ]


def test_drug_eras_are_by_ingredient(omop):
    columns = "drug_concept_id, drug_era_start_date, drug_era_end_date, drug_exposure_count"
    assert omop("drug_era", f"{columns}, gap_days") == [
        (115, "2021-03-05", "2021-04-03", 1, 0),
        (1503297, "2021-03-05", "2021-04-19", 2, 7),
        (1503297, "2021-05-02", "2021-05-02", 1, 0),
    ]


def test_observations(omop):
    columns = "_source_table, observation_concept_id, value_as_concept_id, value_as_number"
    assert omop("observation", columns) == [
        ("demographic", 4152283, 4151757, None),
        ("diagnosis", 105, 37311061, None),
        ("encounter", 4137274, None, None),
        ("encounter", 4216643, None, None),
        ("immunization", 0, None, None),
        ("obs_gen", 117, 118, None),
        ("obs_gen", 105, None, None),
        ("pro_cm", 117, None, 3),
        ("vital", 43054909, 45883458, None),
    ]


def test_one_death_for_each_person(omop):
    assert omop("death", "death_date, death_type_concept_id, cause_concept_id") == [
        ("2022-01-03", 32885, 201826),
        ("2021-05-09", 32823, None),
    ]
    columns = "observation_period_start_date, observation_period_end_date"
    assert omop("observation_period", columns) == [
        ("2021-01-01", "2021-05-09"),
        ("2021-03-01", "2022-01-03"),
    ]


def test_version_7_names_a_reported_outcome_by_pro_code(tmp_path):
    outcomes = """PRO_CM_ID|PATID|PRO_DATE|PRO_TYPE|PRO_NAME|PRO_CODE|PRO_RESPONSE_NUM|PRO_SEQ
        1|A|2021-03-01|LC|Housing|71802-3|2|1
        2|A|2021-03-01|OT|Own item||3|2"""
    files = {"DEMOGRAPHIC": "PATID|BIRTH_DATE\nA|1980", "PRO_CM": outcomes}
    omop = Converted(new_project(tmp_path), "pcornet", files)
    assert omop("person", "year_of_birth, month_of_birth") == [(1980, None)]
    columns = "observation_concept_id, observation_source_value, value_as_number"
    assert omop("observation", columns) == [(117, "71802-3", 2), (0, "Own item", 3)]
    assert omop.counts("unknown_columns") == {}


def test_a_time_without_a_colon_needs_four_digits(connection):
    sent = "unnest(['0120', '1:20PM', '120', '15', '37800']) AS sent (text)"
    times = connection.execute(f"SELECT {time_of_day('text')}::VARCHAR FROM {sent}").fetchall()
    assert [time for (time,) in times] == ["01:20:00", "13:20:00", None, None, None]


def test_a_sas_time_counts_seconds(omop):
    given = omop("drug_exposure", "drug_exposure_start_datetime", "_source_table = 'med_admin'")
    assert given == ["2021-05-02 10:30:00"]


@pytest.mark.parametrize(
    ("sent", "first"),
    [
        ("1200 37800 0", "00:20:00"),
        ("1200.0 37800.5 NI", "00:20:00"),
        ("1200 0830", "12:00:00"),
        (" ".join(map(str, [830, *range(1200, 1230), 9999])), "08:30:00"),
        ("08:30 37800", "08:30:00"),
        ("1200 1800", None),
        ("1200 2400", None),
        ("83000 143000", None),
    ],
)
def test_bare_numbers_are_seconds_or_hhmm_for_a_whole_column(connection, sent, first):
    rows = f"unnest({sent.split()}) AS sent (text)"
    time = time_of_day(settle_time(connection, rows, "text"))
    assert connection.execute(f"SELECT {time}::VARCHAR FROM {rows}").fetchall()[0] == (first,)
