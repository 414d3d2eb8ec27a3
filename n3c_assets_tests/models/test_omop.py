"""OMOP and PEDSnet: concepts are brought up to the project's vocabulary, and nothing is lost."""

import pytest

from n3c_assets_tests.models.cases import Converted, new_project

FILES = {
    "person": "person_id|year_of_birth|gender_concept_id\n1|1980|8532\n2|1990|8507",
    "visit_occurrence": """visit_occurrence_id|person_id|visit_concept_id|visit_start_date
        1|1|2000000048|2021-03-01
        2|1|2000000104|2021-04-01""",
    "visit_detail": "visit_detail_id|person_id|visit_occurrence_id\n1|1|1",
    "observation_period": """observation_period_id|person_id|observation_period_start_date
        1|1|2010-01-01""",
    "condition_occurrence": """condition_occurrence_id|person_id|condition_concept_id|condition_start_date|visit_detail_id
        1|1|119|2021-03-01|
        2|1|120|2021-04-01|
        3|1|102|2021-06-01|
        4|1|104|2021-03-01|1
        5|1|999|2021-03-01|
        6|1|126|2021-03-01|
        7|2|112|2021-02-01|""",  # noqa: E501
    "condition_era": """condition_era_id|person_id|condition_concept_id|condition_era_start_date
        1|1|119|2021-03-01
        2|1|999|2021-03-01
        3|2|37311061|2015-01-01""",
    "device_exposure": """device_exposure_id|person_id|device_concept_id|device_exposure_start_date
        1|1|0|2021-03-01""",
    "drug_exposure": """drug_exposure_id|person_id|drug_concept_id|drug_exposure_start_date|days_supply|drug_type_concept_id
        1|1|113|2021-03-01|10|124
        2|2|998|2021-03-01|10|32838""",  # noqa: E501
    "drug_era": """drug_era_id|person_id|drug_concept_id|drug_era_start_date|drug_era_end_date
        1|1|1503297|2021-03-01|2021-03-02
        2|2|997|2021-03-01|2021-03-11""",
    "cost": "cost_id|cost_event_id|cost_domain_id\n1|4|Condition",
    "death": """person_id|death_date|cause_concept_id
        2|2021-05-01|
        2|2021-05-01|119""",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return new_project(tmp_path_factory.mktemp("omop"))


@pytest.fixture(scope="module", params=["omop", "pedsnet"])
def omop(request, project):
    return Converted(project, request.param, FILES)


def test_retired_concepts_are_replaced_and_unknown_ones_kept(omop):
    assert omop("condition_occurrence", "condition_concept_id, condition_source_concept_id") == [
        (201826, 119),
        (201826, 120),
        (103, 102),
        (201826, 102),
        (999, None),
        (0, 126),
    ]
    assert omop("drug_exposure", "drug_concept_id, drug_type_concept_id") == [
        (114, 32838),
        (998, 32838),
    ]
    assert omop.counts("unknown_concepts")["condition_occurrence"] == 1
    assert omop.counts("unmapped_codes") == {"condition_occurrence": 1}


def test_rows_move_to_their_domain_with_their_links(omop):
    columns = "observation_concept_id, value_as_concept_id, observation_date, visit_detail_id"
    assert omop("observation", columns) == [
        (105, 37311061, "2021-03-01", *omop("visit_detail", "visit_detail_id"))
    ]
    assert omop("cost", "cost_domain_id, cost_event_id") == [
        ("Observation", *omop("observation", "observation_id"))
    ]
    assert omop("device_exposure", "device_concept_id") == [112, 0]


def test_eras_are_rebuilt_and_the_sites_own_stay_where_they_cannot_be(omop):
    columns = "condition_concept_id, condition_era_start_date, condition_era_end_date"
    assert omop("condition_era", columns) == [
        (37311061, "2015-01-01", None),
        (103, "2021-06-01", "2021-06-02"),
        (999, "2021-03-01", "2021-03-02"),
        (201826, "2021-03-01", "2021-04-02"),
        (201826, "2021-06-01", "2021-06-02"),
    ]
    assert omop("drug_era", "drug_concept_id, drug_era_end_date") == [
        (997, "2021-03-11"),
        (1503297, "2021-03-11"),
    ]


def test_one_death_and_a_period_for_whoever_lacks_one(omop):
    assert omop("death", "death_date, cause_concept_id") == [("2021-05-01", 201826)]
    columns = "observation_period_start_date, observation_period_end_date, period_type_concept_id"
    assert sorted(omop("observation_period", columns)) == [
        ("2010-01-01", None, None),
        ("2021-02-01", "2021-05-01", 32882),
    ]


def test_only_pedsnet_has_its_own_visit_concepts(omop):
    expected = {"omop": [2000000048, 2000000104], "pedsnet": [262, 0]}
    assert omop("visit_occurrence", "visit_concept_id") == expected[omop.site.cdm]


def test_pedsnets_own_tables_and_birth_dates(project):
    files = {
        "person": "person_id|birth_date|pn_gestational_age\n1|2019-07-04|38",
        "immunization": """immunization_id|person_id|immunization_concept_id|immunization_date|immunization_dose
            1|1|110|2021-03-01|0.5
            2|1|110|2021-04-01|0.5 mL""",  # noqa: E501
        "visit_occurrence": """visit_occurrence_id|person_id|visit_start_date|visit_end_date
            5|1|2021-03-01|2021-03-06""",
        "visit_payer": """visit_payer_id|visit_occurrence_id|plan_class|plan_name
            1|5|Medicaid/sCHIP|Keystone
            2|6|Medicare|Of no visit""",
        "adt_occurrence": """adt_occurrence_id|person_id|visit_occurrence_id|adt_date|adt_type_concept_id|service_concept_id
            1|1|5|2021-03-01|2000000083|2000000069
            2|1|5|2021-03-02|2000000085|2000000078
            3|1|5|2021-03-02|2000000086|2000000069
            4|1|5|2021-03-03|2000000087|2000000078
            5|1|5|2021-03-04|2000000087|2000000069
            6|1|5|2021-03-06|2000000084|2000000069""",  # noqa: E501
    }
    omop = Converted(project, "pedsnet", files)
    assert omop("person", "year_of_birth, month_of_birth") == [(2019, 7)]
    assert omop("drug_exposure", "drug_concept_id, drug_exposure_end_date, quantity") == [
        (111, "2021-03-01", 0.5),
        (111, "2021-04-01", None),
    ]
    stay = "visit_detail_concept_id, visit_detail_start_date, visit_detail_end_date"
    assert omop("visit_detail", stay, "visit_occurrence_id IS NOT NULL") == [
        (8717, "2021-03-01", "2021-03-02"),
        (581379, "2021-03-02", "2021-03-04"),
        (8717, "2021-03-04", "2021-03-06"),
    ]
    period = "payer_concept_id, payer_plan_period_start_date, payer_plan_period_end_date"
    assert omop("payer_plan_period", period) == [(289, "2021-03-01", "2021-03-06")]
    assert omop.counts("quarantined_rows") == {"visit_payer": 1}
    assert not omop.counts("unknown_columns")


def test_a_link_never_finds_a_transfer_that_has_its_id(project):
    files = {
        "person": "person_id|year_of_birth\n1|2019",
        "visit_occurrence": "visit_occurrence_id|person_id\n5|1",
        "visit_detail": "visit_detail_id|person_id|visit_occurrence_id\n1|1|5",
        "adt_occurrence": """adt_occurrence_id|person_id|visit_occurrence_id|adt_date
            1|1|5|2021-03-01
            2|1|5|2021-03-02""",
        "measurement": "measurement_id|person_id|visit_detail_id\n1|1|1\n2|1|2",
    }
    omop = Converted(project, "pedsnet", files)
    [sent] = omop("visit_detail", "visit_detail_id", "_source_table = 'visit_detail'")
    assert omop("measurement", "visit_detail_id") == [sent, None]


def test_no_era_reveals_a_suppressed_row(tmp_path):
    (tmp_path / "sensitive.csv").write_text("concept_id\n998\n102\n")
    project = new_project(tmp_path, privacy={"sensitive_concepts": str(tmp_path / "sensitive.csv")})
    omop = Converted(project, "omop", FILES)
    assert omop("drug_era", "drug_concept_id") == [1503297]
    assert "2021-06-01" not in omop("condition_era", "condition_era_start_date")


def test_an_empty_date_is_taken_from_its_datetime(tmp_path):
    files = {
        "person": """person_id|year_of_birth|death_datetime
            1|1980|2021-03-09 00:00
            2|1950|2022-01-02 03:04
            3|1960|""",
        "visit_occurrence": """visit_occurrence_id|person_id|visit_start_datetime
            1|1|2021-03-01 09:00""",
        "death": "person_id|death_date|death_datetime\n1||2021-03-02 23:30",
    }
    omop = Converted(new_project(tmp_path), "omop", files)
    assert omop("visit_occurrence", "visit_start_date, visit_end_date") == [("2021-03-01", None)]
    # Version 6.0 has deaths in PERSON. One in DEATH comes first.
    assert omop("death", "death_date") == ["2021-03-02", "2022-01-02"]
    assert omop("death", "death_datetime, cause_concept_id")[1] == ("2022-01-02 03:04:00", None)
