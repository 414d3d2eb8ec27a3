"""The first gate, and what reaches the Limited Data Set."""

import pytest

from n3c_assets.clinical.pipeline import ingest
from n3c_assets.clinical.releases.parts import release_site
from n3c_assets.clinical.sites import add_site
from n3c_assets.clinical.stages import convert_site, parse_site, receive
from n3c_assets.clinical.vocabulary import load_vocabulary
from n3c_assets_tests.clinical.extracts import measurement, person, rows, rules, visit, write_zip

WEIGHTS = [measurement(n, 1, value_as_number=n) for n in range(1, 301)]


def balance(verdict, table):
    return next(balance for balance in verdict.balances if balance.table == table)


def test_gibleed_is_held_for_its_repeated_keys_and_orphan_periods(project, site, reference_data):
    verdict = ingest(project, "abc", reference_data / "omop" / "GiBleed_5.3.zip")

    assert verdict.outcome == "held"
    errors = {f.table: f for f in verdict.errors if f.rule == "quarantined_rows"}
    assert "repeated key drug_exposure_id" in errors["drug_exposure"].message
    assert "orphans" in errors["observation_period"].message
    assert errors["observation_period"].count == 2649
    assert all(balance.holds for balance in verdict.balances)
    assert rows(project, "SELECT count(*) FROM lds.person") == [(0,)]


def test_copies_merge_and_bad_rows_are_quarantined_with_their_lines(project, submit):
    faults = [
        WEIGHTS[0],
        measurement(2, 1, value_as_number=-1),
        measurement(400, 99),
        measurement(401, 1, measurement_date="soon"),
        measurement("", 1),
    ]
    more = [measurement(n, 1) for n in range(1000, 1300)]
    verdict = submit({"person": [person(1)], "measurement": WEIGHTS + faults + more})

    assert verdict.outcome == "passed"
    counted = balance(verdict, "measurement")
    assert (counted.rows_in, counted.rows_out, counted.merged) == (605, 599, 1)
    refused = rows(project, "SELECT line, raw, reason FROM quarantine.rows ORDER BY line")
    assert [line for line, _, _ in refused] == [3, 303, 304, 305, 306]
    assert refused[3][1] == "401,1,3025315,32817,soon,70.5,9529"
    causes = ["repeated key", "repeated key", "orphan", "not a date", "is empty"]
    assert all(cause in reason for cause, (_, _, reason) in zip(causes, refused, strict=True))


@pytest.mark.parametrize(("orphans", "outcome"), [(3, "passed"), (4, "held")])
def test_over_one_percent_of_a_table_holds_it(submit, orphans, outcome):
    table = WEIGHTS[orphans:] + [measurement(n, 2) for n in range(-orphans, 0)]
    assert submit({"person": [person(1)], "measurement": table}).outcome == outcome


@pytest.mark.parametrize(
    ("files", "rule"),
    [
        ({"PERSON.csv": "person_id,year_of_birth\n"}, "no_persons"),
        ({"person": [person(1)], "manifest": [{"SITE_ABBREV": "xyz"}]}, "other_site"),
        (
            {"person": [person(1)], "data_counts": [{"TABLE_NAME": "PERSON", "ROW_COUNT": 2}]},
            "row_counts",
        ),
        (
            {"person": [person(1)], "data_counts": [{"TABLE_NAME": "DEATH", "ROW_COUNT": 1}]},
            "row_counts",
        ),
        ({"person": [person(1)], "DEATH.csv": "1,Quixote\n2,Panza\n"}, "missing_columns"),
    ],
)
def test_reasons_to_hold(project, submit, files, rule):
    verdict = submit(files)

    assert rules(verdict) == {rule}
    notice = project.path("drop/abc/outgoing/abc_omop_20240101_1_verdict.txt").read_text()
    assert verdict.errors[0].message in notice
    assert "Quixote" not in notice


def test_a_held_site_keeps_its_last_release_whatever_steps_are_run(project, site, submit, tmp_path):
    submit({"person": [person(1)]})
    wrong = {"person": [person(1), person(2)], "manifest": [{"site_abbrev": "xyz"}]}
    assert submit(wrong).outcome == "held"
    assert release_site(project, site).notes.submission.number == 1

    receive(project, site, write_zip(tmp_path / "unjudged.zip", {"person": [person(1), person(3)]}))
    parse_site(project, site)
    convert_site(project, site)
    assert release_site(project, site).notes.submission.number == 1
    assert rows(project, "SELECT count(*) FROM lds.person") == [(1,)]


def test_identifiers_stay_private_and_codes_pass(project, submit, tmp_path):
    concepts = "concept_id\tconcept_name\tdomain_id\tvocabulary_id\tconcept_class_id\t"
    concepts += "standard_concept\tconcept_code\n"
    concepts += '3025315\t"Body" weight\tMeasurement\tLOINC\tLab\tS\t29463-7\n'
    concepts += "9529\tkilogram\tUnit\tUCUM\tUnit\tS\tkg\n1\tother\tDrug\tRxNorm\tx\tS\t8675309\n"
    load_vocabulary(project, write_zip(tmp_path / "athena.zip", {"CONCEPT.csv": concepts}))
    born = {"year_of_birth": "", "month_of_birth": "", "birth_datetime": "1961-07-23 04:05:06"}
    texts = {"measurement_source_value": "29463-7", "unit_source_value": "kg"}
    submit(
        {
            "person": [person(1, person_source_value="8675309", day_of_birth=23, **born)],
            "measurement": [
                measurement(1, 1, value_source_value="Positive", **texts),
                measurement(2, 1, measurement_source_value="8675309", unit_source_value="Quixote"),
            ],
        }
    )

    birth = "year_of_birth, month_of_birth, day_of_birth, birth_datetime, person_source_value"
    assert rows(project, f"SELECT {birth} FROM lds.person") == [(1961, 7, None, None, None)]
    columns = "measurement_source_value, unit_source_value, value_source_value"
    released = rows(project, f"SELECT {columns} FROM lds.measurement ORDER BY 1")
    assert released == [("29463-7", "kg", "Positive"), (None, None, None)]
    name = "SELECT concept_name FROM vocab.concept WHERE concept_id = 3025315"
    assert rows(project, name) == [('"Body" weight',)]


def test_absent_notes_are_kept_for_the_persons_who_remain(project, submit):
    persons = [person(n) for n in range(1, 11)]
    notes = [{"note_id": n, "person_id": n, "note_date": "2021-01-01"} for n in (1, 10)]
    submit({"person": persons, "note": notes, "note_nlp": [{"note_nlp_id": 5, "note_id": 1}]})
    verdict = submit({"person": persons[:9]})

    assert verdict.outcome == "passed"
    assert (balance(verdict, "note").rows_out, balance(verdict, "note").suppressed) == (1, 1)
    assert rows(project, "SELECT count(*) FROM lds.note JOIN lds.note_nlp USING (note_id)") == [
        (1,)
    ]


def test_pooling_names_other_sites_files_and_copies_none(project, submit, tmp_path):
    submit({"person": [person(1)], "visit_occurrence": [visit(1, 1)]})
    before = project.lake.current("lds").tables["person"].files
    add_site(project, "other", "omop")
    ingest(project, "other", write_zip(tmp_path / "any name.zip", {"person": [person(1)]}))

    assert set(before) < set(project.lake.current("lds").tables["person"].files)
    partners = "SELECT data_partner_id, person_id & 1023 FROM lds.person ORDER BY 1"
    assert rows(project, partners) == [(1, 1), (77, 77)]
