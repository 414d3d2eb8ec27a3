"""`n3c check`, and the checks that DQD lacks."""

import json
import subprocess
import sys

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.gate import quality_findings
from n3c_assets.clinical.quality.standalone import Request, check_extract
from n3c_assets.clinical.quality.thresholds import _bound, checks_for
from n3c_assets.clinical.vocabulary import load_vocabulary
from n3c_assets.core.errors import InputError
from n3c_assets_tests.clinical.extracts import measurement, person, rules, visit, write_zip
from n3c_assets_tests.clinical.quality.planted import (
    CONCEPTS,
    OLD_WEIGHT,
    WEIGHT,
    cohort,
    outcome,
    with_concepts,
)
from n3c_assets_tests.models.cases import athena


def test_the_command_needs_no_project_and_no_dagster(n3c, tmp_path):
    path = write_zip(tmp_path / "my extract.zip", cohort(3))
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "n3c_assets",
        "check",
        path,
        "--out",
        "out",
    ]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    assert done.returncode == 0
    assert "would pass" in done.stdout
    assert "dagster" not in done.stderr
    document = json.loads((tmp_path / "out" / "dq-result.json").read_text())
    ids = [row["checkId"] for row in document["CheckResults"]]
    assert document["Overview"]["countTotal"] == [len(set(ids))] == [len(ids)]
    assert not any("wrongtype" in check_id or "studywindow" in check_id for check_id in ids)
    assert document["Metadata"][0]["cdmSourceAbbreviation"] == "my extract"
    assert "would pass" in (tmp_path / "out" / "report.html").read_text()
    n3c("check", path, "--strict", "--out", tmp_path / "out", status=1)


def test_what_cannot_be_checked_is_refused(n3c, tmp_path):
    path = write_zip(tmp_path / "letters.zip", {"letter.txt": "Dear all"})
    assert "holds no OMOP table" in n3c("check", path, "--out", tmp_path, status=2).stderr


def test_blind_spots_and_n3cs_checks(check):
    persons = [
        person(n, race_concept_id="", month_of_birth=1 if n < 60 else n % 12 + 1)
        for n in range(200)
    ]
    stays = [{"visit_end_date": ""}, {"visit_end_date": "2021-03-01"}, {}, {}]
    values = [{"value_as_number": "heavy"}, {"measurement_date": "2017-12-31"}]
    values += [{"measurement_date": "2018-01-01"}, {"value_as_number": 7000}]
    results = check(
        {
            "person": persons,
            "death": [{"person_id": 1, "death_date": f"2022-01-0{day}"} for day in (1, 2)],
            "visit_occurrence": [
                visit(n, 1, visit_concept_id=9201, **s) for n, s in enumerate(stays)
            ],
            "measurement": [measurement(n, 1, **fields) for n, fields in enumerate(values)],
        }
    ).results

    assert outcome(results, "isRequired", "race_concept_id")[2] == "not-applicable"
    assert outcome(results, "requiredFieldEmpty", "race_concept_id") == (200, 200, "fail")
    assert outcome(results, "requiredFieldEmpty", "visit_end_date") == (0, 4, "pass")
    assert outcome(results, "severalDeaths") == (2, 2, "fail")
    assert outcome(results, "wrongType", "measurement.value_as_number") == (1, 4, "fail")
    assert outcome(results, "studyWindow", "measurement_date") == (1, 4, "fail")
    failed = next(r for r in results if r.check.rule.name == "studyWindow" and r.is_problem)
    not_run = failed._replace(status="error")
    messages = [finding.message for finding in quality_findings([not_run, failed, not_run])]
    assert ["could not run" in message for message in messages] == [True, False]
    assert outcome(results, "missingDemographics", "race") == (200, 200, "fail")
    assert outcome(results, "missingDemographics", "gender") == (0, 200, "pass")
    assert outcome(results, "birthMonthSpread") == (72, 200, "fail")
    assert outcome(results, "inpatientVisitEnd") == (1, 4, "fail")
    assert outcome(results, "visitLength", "inpatient") == (1, 3, "fail")
    assert outcome(results, "plausibleMeasurement") == (1, 3, "fail")


def test_a_range_follows_the_unit(check):
    pounds = [measurement(n, 1, value_as_number=n, unit_concept_id=8739) for n in (600, 1100, 1103)]
    results = check({"person": [person(1)], "measurement": pounds}).results
    assert outcome(results, "plausibleMeasurement") == (1, 3, "fail")


@pytest.mark.parametrize(
    ("zero", "old", "unknown", "rows", "held"),
    [(10, 10, 60, 100, False), (10, 11, 0, 100, True), (99, 0, 0, 99, False)],
)
def test_over_a_fifth_unmapped_holds_from_100_rows(check, zero, old, unknown, rows, held):
    concepts = [0] * zero + [OLD_WEIGHT] * old + [12345] * unknown
    checked = check(with_concepts(*(concepts + [WEIGHT] * rows)[:rows]) | {"concept": CONCEPTS})

    assert rules(checked.verdict) == ({"unmappedConcepts"} if held else set())
    assert outcome(checked.results, "nonStandardConcepts", "measurement")[0] == old
    assert outcome(checked.results, "unknownConcepts", "measurement")[0] == unknown


def test_concepts_that_ingestion_would_remap_hold_nothing(check, project, submit, tmp_path):
    maps_to = {"concept_id_1": OLD_WEIGHT, "concept_id_2": WEIGHT, "relationship_id": "Maps to"}
    vocabulary = {"concept": CONCEPTS, "concept_relationship": [maps_to]}
    path, files = write_zip(tmp_path / "athena.zip", vocabulary), with_concepts(*[OLD_WEIGHT] * 100)
    load_vocabulary(project, path)
    checked = check(files, vocabulary=path)

    assert checked.verdict.outcome == submit(files).outcome == "passed"
    assert outcome(checked.results, "nonStandardConcepts", "measurement") == (100, 100, "fail")


def test_another_model_is_checked_as_converted(check, tmp_path):
    diagnosis = {"dx": "E11.9", "dx_type": "10", "dx_date": "2021-03-01"}
    files = {
        "demographic": [{"patid": n, "birth_date": "1980-05", "sex": "F"} for n in (1, 2)],
        "diagnosis": [{"diagnosisid": n, "patid": n, **diagnosis} for n in (1, 2, 3)],
    }
    checked = check(files, cdm=Cdm.PCORNET, vocabulary=athena(tmp_path / "athena.zip"))

    assert rules(checked.verdict) == {"quarantined_rows"}
    assert outcome(checked.results, "isPrimaryKey", "person.person_id") == (0, 2, "pass")
    assert outcome(checked.results, "zeroConcepts", "condition_occurrence") == (0, 2, "pass")


def test_parts_of_parquet_keep_their_own_file_and_line(tmp_path):
    (tmp_path / "person").mkdir()
    for part, ids in enumerate(([1, 2], [3, 1], [4, 5])):
        query = f"SELECT unnest({ids}) AS person_id, {1980 + part} AS year_of_birth"
        duckdb.execute(f"COPY ({query}) TO '{tmp_path}/person/part-{part}.parquet'")
    errors = check_extract(Request(tmp_path)).verdict.errors

    assert [e.place for e in errors] == [f"person/part-{n}.parquet line {n + 1}" for n in (0, 1)]


def test_it_foresees_the_first_gate_with_the_rows_that_follow_their_person(check, submit):
    files = cohort(300)
    files["person"].append(person(1, year_of_birth=1999))
    files["measurement"] += [measurement(n, 1) for n in range(3)]
    predicted, real = check(files).verdict, submit(files)

    assert predicted.errors == real.errors != []
    assert predicted.balances == real.balances


def test_text_ids_and_mixed_parquet_types_still_join(tmp_path):
    tables = {
        "person": "SELECT unnest(['1', 'A2']) AS PERSON_ID, 1980.0 AS year_of_birth",
        "death": "SELECT unnest([1, 3]) AS person_id, '2021-01-01' AS death_date",
    }
    for name, query in tables.items():
        duckdb.execute(f"COPY ({query}) TO '{tmp_path / name}.parquet'")
    results = check_extract(Request(tmp_path)).results

    assert outcome(results, "isForeignKey", "death.person_id") == (1, 2, "fail")
    assert outcome(results, "cdmDatatype", "person.person_id") == (None, None, "error")
    assert outcome(results, "wrongType", "person.person_id") == (1, 2, "fail")
    assert outcome(results, "cdmDatatype", "person.year_of_birth") == (0, 2, "pass")
    assert outcome(results, "plausibleValueLow", "death.death_date") == (0, 2, "pass")


FIELDS = "cdmTableName;cdmFieldName;plausibleValueHigh;plausibleValueHighThreshold\n"


def test_a_threshold_file_replaces_its_level_also_in_a_partial_run(check, tmp_path):
    (folder := tmp_path / "thresholds").mkdir()
    rows = "PERSON;month_of_birth;3;30\nperson;day_of_birth;3;\n"
    (folder / "field_level.csv").write_text(FIELDS + rows)
    results = check(cohort(4), thresholds=folder).results

    assert outcome(results, "plausibleValueHigh", "month_of_birth") == (2, 4, "fail")
    assert outcome(results, "plausibleValueHigh", "day_of_birth")[2] == "not-applicable"
    assert outcome(results, "cdmTable", "measurement") == (0, 1, "pass")
    assert "isRequired" not in {result.check.rule.name for result in results}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("person;year_of_birth;0) OR (1;1", "line 2: plausibleValueHigh is not a number"),
        ("persons;year_of_birth;1;1", "'persons' is no table"),
        ("person;year_of_birth;1;101", "no percentage"),
        ("person;year_of_birth;1;1;Ja", "isRequired is neither Yes nor No"),
        ("", "would switch off every field check"),
    ],
)
def test_a_bad_threshold_row_is_named(project, tmp_path, row, cause):
    header = FIELDS.strip() + ";isRequired" * row.endswith("Ja")
    (tmp_path / "Field_Level.csv").write_text(f"{header}\n{row}\n")
    with pytest.raises(InputError, match=cause):
        checks_for(project, "5.4", tmp_path)


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*"'-+.,()e019 ", "GETDATE()", "YEAR(", "DATEADD(dd,", "19500101"]))
)
def test_any_bound_is_plain_or_refused(pieces):
    try:
        bound = _bound("".join(pieces), "bound")
    except ValueError:
        return
    assert set(bound.removeprefix("today").removeprefix("year")) <= set("0123456789+-.e")


def test_thresholds_are_picked_from_a_copy_of_dqds_own_folder(project, tmp_path):
    (folder := tmp_path / "csv").mkdir()
    names = [f"OMOP_CDMv{version}" for version in ("5.2", "5.3.1", "5.4", "5.5")]
    for highest, name in enumerate([*names, "unittest_OMOP_CDMv5.4"]):
        rows = f"PERSON;month_of_birth;{highest};30\n"
        (folder / f"{name}_Field_Level.csv").write_text(FIELDS + rows)
    checks = checks_for(project, "5.4", folder)
    assert [c.argument for c in checks if c.rule.name == "plausibleValueHigh"] == ["2"]
