"""Rules, drift and approvals."""

import pytest

from n3c_assets.clinical.approvals import approve
from n3c_assets.clinical.gate import first_gate, judge_site
from n3c_assets.clinical.quality.history import open_history
from n3c_assets.clinical.quality.offenders import offending_lines
from n3c_assets.clinical.quality.results import Policy
from n3c_assets.clinical.releases.parts import release_site
from n3c_assets.clinical.stages import convert_site, parse_site, receive
from n3c_assets.clinical.submissions import current_submission
from n3c_assets.clinical.vocabulary import load_vocabulary
from n3c_assets.core.errors import InputError
from n3c_assets.core.findings import Balance, Finding
from n3c_assets.core.project import Project
from n3c_assets_tests.clinical.extracts import measurement, rows, rules, visit, write_zip
from n3c_assets_tests.clinical.quality.planted import WEIGHT, cohort, with_concepts
from n3c_assets_tests.faults import at_write, full_disk


@pytest.fixture
def convert(project, site, tmp_path):
    """Takes tables as far as the gate."""

    def run(files):
        receive(project, site, write_zip(tmp_path / "extract.zip", files))
        parse_site(project, site)
        convert_site(project, site)

    return run


def message(verdict, rule):
    return next(finding.message for finding in verdict.findings if finding.rule == rule)


def test_synthea_passes_with_no_vocabulary_and_with_its_own(project, site, reference_data):
    path = reference_data / "omop" / "Synthea27Nj_5.4.zip"
    receive(project, site, path)
    parse_site(project, site)
    for has_vocabulary in (False, True):
        if has_vocabulary:
            load_vocabulary(project, path)
        omop = convert_site(project, site)
        verdict = judge_site(project, site)

        assert verdict.outcome == "passed"
        assert ("no_vocabulary" in rules(verdict, "warn")) != has_vocabulary
    assert release_site(project, site).tables["person"].rows == 28

    # Its own vocabulary is partial, which loses no row and no concept.
    balances = {balance.table: balance for balance in verdict.balances}
    assert omop.tables["condition_era"].rows == balances.pop("condition_era").rows_in
    assert all(balance.rows_in == balance.rows_out for balance in balances.values())
    assert not {"moved_rows", "remapped_concepts"} & {f.rule for f in verdict.findings}


def test_drift_against_the_last_release(project, site, submit, convert):
    def lines(check_id):
        return list(offending_lines(project, site, check_id, 2))

    first = cohort(100) | {"visit_occurrence": [visit(1, 1)]}
    first["measurement"] += [measurement(n, 50, measurement_concept_id=77) for n in range(20)]
    submit(first)

    convert(cohort(80, value_as_number=155.4) | {"visit_occurrence": [visit(1, 1)]})
    verdict = judge_site(project, site)
    assert verdict.outcome == "passed"
    assert "2.2 times higher" in message(verdict, "labShift")
    assert "The commonest were 77." in message(verdict, "conceptsVanished")
    assert "rowsDropped" in rules(verdict, "warn")
    earlier = "abc_omop_20240101_1.zip/MEASUREMENT.csv"
    assert lines("table_rowsdropped_measurement") == [(earlier, 82), (earlier, 83)]
    assert lines("field_conceptsvanished_measurement_measurement_concept_id")[0] == (earlier, 102)

    convert(cohort(79))
    verdict = judge_site(project, site)
    assert rules(verdict) == {"personsLost", "tableEmptied"}
    assert "21 of 100 persons" in message(verdict, "personsLost")
    assert lines("table_personslost_person")[0] == ("abc_omop_20240101_1.zip/PERSON.csv", 81)
    assert not {"idsChanged", "labShift"} & rules(verdict, "warn")

    convert(cohort(300, first=1000) | {"visit_occurrence": [visit(1, 1000)]})
    verdict = judge_site(project, site)
    assert rules(verdict) == {"personsLost"}
    assert {"idsChanged", "rowsGrew"} <= rules(verdict, "warn")
    assert lines("table_idschanged_person") == [("PERSON.csv", 2), ("PERSON.csv", 3)]

    with pytest.raises(InputError, match="needs a reason"):
        approve(project, site, current_submission(project, site), "operator", " ")
    approve(project, site, current_submission(project, site), "operator", "A new record system.")
    approved = judge_site(project, site)
    assert approved.summary.reason == "Approved by operator: A new record system."
    assert release_site(project, site).tables["person"].rows == 300
    assert judge_site(project, site) == approved


def test_new_rules_need_no_rescan(project, site, convert, configured, monkeypatch):
    convert(with_concepts(*[0] * 30, *[WEIGHT] * 70))
    assert rules(judge_site(project, site)) == {"unmappedConcepts"}
    monkeypatch.delattr("n3c_assets.clinical.quality.assessing.measure")

    def judged(*overrides):
        return judge_site(configured(gate={"rules": list(overrides)}), site)

    excused = {"rule": "unmappedConcepts", "threshold": 30, "note": "Local tests."}
    assert judged(excused | {"site": "other"}).outcome == "held"
    assert judged(excused | {"table": "observation"}).outcome == "held"
    assert (
        judged(excused | {"site": "ABC"}, {"rule": "unmappedConcepts", "threshold": 1}).errors == []
    )
    noted = "SELECT status, threshold, note FROM quality.results WHERE note <> '' AND violated > 0"
    assert rows(project, noted) == [("pass", 30, "Local tests.")]
    off = {"rule": "unmappedConcepts", "level": "off"}
    assert rules(judged(off, {"rule": "zeroConcepts", "level": "error"})) == {"zeroConcepts"}
    needs_vocabulary = judged(off, {"rule": "fkDomain", "level": "error"})
    assert needs_vocabulary.outcome == "passed"
    assert "no_vocabulary" in rules(needs_vocabulary, "warn")
    with pytest.raises(InputError, match="did you mean zeroConcepts"):
        judged({"rule": "zeroConcept", "level": "off"})
    with pytest.raises(InputError, match="needs a note"):
        judged(off | {"site": "abc"})


@pytest.mark.parametrize(
    ("override", "holding"),
    [
        ({"rule": "other_site", "level": "off"}, {"row_counts"}),
        ({"rule": "row_counts", "table": "lab_result_cm", "threshold": 5}, {"other_site"}),
        ({"rule": "row_counts", "threshold": 4.9}, {"other_site", "row_counts"}),
        ({"rule": "row_counts", "table": "vital", "level": "warn"}, {"other_site", "row_counts"}),
        (
            {"rule": "unknown_files", "level": "error"},
            {"other_site", "row_counts", "unknown_files"},
        ),
    ],
)
def test_the_first_gates_rules_can_be_changed(configured, override, holding):
    found = [
        Finding(severity="error", rule="other_site", message=""),
        Finding(severity="error", rule="row_counts", message="", table="lab_result_cm", count=5),
        Finding(severity="warn", rule="unknown_files", message=""),
    ]
    policy = Policy.load(configured(gate={"rules": [override]}), "abc")
    judged = first_gate(policy, found, [Balance(table="lab_result_cm", rows_in=95, rows_out=95)], 1)
    assert {finding.rule for finding in judged if finding.severity == "error"} == holding


def test_users_checks_and_the_covid_profile(project, site, convert, configured):
    files = cohort(3)
    files["measurement"][1] |= {"value_as_number": 400, "value_source_value": "Quixote"}
    files["measurement"][2] |= {"measurement_concept_id": 706163}
    convert(files)
    heavy = "value_as_number > 300 AND person_id IN (SELECT person_id FROM person) -- kg"
    wheres = {"heavy": heavy, "misspelt": "wieght > 0", "failing": "value_source_value::INT > 0"}
    checks = [
        {"name": name, "table": "measurement", "where": where, "level": "error"}
        for name, where in wheres.items()
    ]
    verdict = judge_site(configured(quality={"checks": checks, "profiles": ["covid"]}), site)

    assert rules(verdict) == set(wheres)
    assert "1 of 3 rows" in message(verdict, "heavy")
    assert "could not run" in message(verdict, "misspelt")
    assert "Quixote" not in verdict.model_dump_json()
    covid = {rule for rule in rules(verdict, "warn") if rule.startswith("covid")}
    assert covid == {"covidResults", "covidDiagnosis"}
    lines = offending_lines(project, site, "table_heavy_measurement", 10)
    assert list(lines) == [("MEASUREMENT.csv", 3)]


def test_an_approval_covers_only_the_reasons_that_were_seen(project, site, convert, configured):
    convert(cohort(2, measurement_date="2001-01-01"))
    careful = {"approve_first_submission": True}
    assert rules(judge_site(configured(gate=careful), site)) == {"first_submission"}
    approve(project, site, current_submission(project, site), "operator", "Reviewed.")
    assert release_site(project, site) is None

    stricter = careful | {"rules": [{"rule": "studyWindow", "level": "error"}]}
    assert judge_site(configured(gate=stricter), site).outcome == "held"
    assert judge_site(configured(gate=careful), site).outcome == "passed"
    assert release_site(project, site)
    convert(cohort(3))
    assert judge_site(configured(gate=careful), site).findings[-1].rule != "first_submission"


def test_results_are_stored_whole_or_not_at_all(project, site, convert):
    convert(cohort(2))
    with at_write(3, full_disk, only="data/quality"), pytest.raises(OSError, match="No space"):
        judge_site(project, site)
    assert not open_history(project, site).entries
    assert release_site(project, site) is None

    judge_site(project, site)
    judge_site(project, site)
    assert open_history(project, site).dataset.version == 1


def test_approving_from_the_command_line_with_checks_in_dagster(n3c, project, site, convert):
    from n3c_assets.orchestration.running import project_instance

    convert(with_concepts(*[0] * 100))
    judge_site(project, site)
    done = n3c(
        "-C", project.home, "submission", "approve", "abc", "--reason", "Mapping is planned."
    )

    assert "passed the release gate" in done.stdout
    assert rows(project, "SELECT count(*) FROM lds.measurement") == [(100,)]
    with project_instance(Project.open(project.home)) as instance:
        events = [entry.dagster_event for entry in instance.all_logs(instance.get_run_ids()[0])]
    checks = {
        (found.asset_key.path[-1], found.check_name): found
        for event in events
        if event and event.event_type_value == "ASSET_CHECK_EVALUATION"
        if (found := event.event_specific_data)
    }
    failed = checks["measurement", "completeness"]
    assert (failed.passed, failed.severity.value, failed.partition) == (False, "ERROR", "abc")
    assert failed.metadata["failing rules"].records[0].data["rule"] == "unmappedConcepts"
    assert checks["measurement", "plausibility"].passed
    assert checks["quality_portal", "sites_on_schedule"].passed
