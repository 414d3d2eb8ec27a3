"""Our results equal those of DataQualityDashboard 2.8.4."""

import csv
import json
import zipfile

import duckdb
import pytest

from benchmarks.query_per_check import counts_one_by_one
from n3c_assets.clinical.quality.dqd_checks import dqd_checks
from n3c_assets.clinical.quality.standalone import Request, check_extract
from n3c_assets.clinical.quality.thresholds import checks_for

DAMAGED = "Synthea27Nj_5.4_damaged"


def reference(data, name):
    with (data / "omop" / "dqd-results" / f"{name}.csv").open() as file:
        rows = [tuple(row.values()) for row in csv.DictReader(file)]
    return sorted(rows)


def as_reference(document):
    def row(found):
        flags = {"notApplicable": "not-applicable", "isError": "error", "failed": "fail"}
        status = next((word for flag, word in flags.items() if found[flag]), "pass")
        assert found["passed"] == (status == "pass")
        keys = ["checkName", "checkLevel", "cdmTableName", "cdmFieldName", "conceptId"]
        keys += ["unitConceptId", "numViolatedRows", "numDenominatorRows", "thresholdValue"]
        return (*(str(found.get(key, "")) for key in keys), status)

    return sorted(map(row, json.loads(document)["CheckResults"]))


@pytest.mark.parametrize(
    ("name", "outcome"), [("Synthea27Nj_5.4", "passed"), (DAMAGED, "held"), ("GiBleed_5.3", "held")]
)
def test_every_count_threshold_and_status(reference_data, name, outcome):
    checked = check_extract(Request(reference_data / "omop" / f"{name}.zip"))

    assert as_reference(checked.dq_result) == reference(reference_data, name)
    assert checked.verdict.outcome == outcome


def test_parquet_gives_the_same_as_csv(reference_data, tmp_path):
    zipfile.ZipFile(reference_data / "omop" / f"{DAMAGED}.zip").extractall(tmp_path)
    for path in tmp_path.glob("*.csv"):
        if path.stem != "CONCEPT_RELATIONSHIP":
            target = path.with_suffix(".parquet")
            duckdb.execute(f"COPY (FROM read_csv('{path}', sample_size = -1)) TO '{target}'")
        path.unlink()
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    checked = check_extract(Request(tmp_path))

    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files
    assert as_reference(checked.dq_result) == reference(reference_data, DAMAGED)
    refused = {balance.table: balance.quarantined for balance in checked.verdict.balances}
    assert (refused["person"], refused["measurement"]) == (3, 225)


def test_each_query_lists_as_many_rows_as_dqd_counted(reference_data, monkeypatch):
    violated = {
        (rule, table.lower(), field.lower(), concept): [int(count), int(denominator)]
        for rule, _, table, field, concept, _, count, denominator, *_ in reference(
            reference_data, DAMAGED
        )
        if count not in ("", "0")
    }
    # One check of each rule on each table stands for the rest.
    sample = list(
        {c[:2]: c for c in dqd_checks("5.4") if (c.rule.name, *c[1:4]) in violated}.values()
    )
    monkeypatch.setattr("benchmarks.query_per_check.dqd_checks", lambda _: sample)
    counts = counts_one_by_one(reference_data / "omop" / f"{DAMAGED}.zip", "5.4")

    assert len({check.rule for check in sample}) == 25
    assert [list(counts[c.id]) for c in sample] == [violated[c.rule.name, *c[1:4]] for c in sample]


@pytest.mark.parametrize("version", ["5.3", "5.4"])
def test_the_catalogue_gives_the_checks_of_dqds_own_files(project, reference_data, version):
    def terms(checks):
        return {c.id: (c.field and c.argument.replace(" ", ""), c.threshold) for c in checks}

    from_files = checks_for(project, version, reference_data / "omop" / "dqd-thresholds")
    assert terms(from_files) == terms(dqd_checks(version))
