"""One synthetic population, written in all five models, gives the same OMOP facts."""

import csv
import zipfile

import pytest

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.pipeline import ingest
from n3c_assets.clinical.sites import add_site
from n3c_assets.clinical.vocabulary import load_vocabulary
from n3c_assets.core.project import Project
from n3c_assets.synthetic.clinical import write_submission
from n3c_assets_tests.clinical.extracts import rows, rules

FACTS = {
    "person": "gender_concept_id, race_concept_id, ethnicity_concept_id",
    "visit_occurrence": "visit_concept_id, visit_start_datetime, visit_end_datetime",
    "condition_occurrence": "condition_concept_id, condition_start_date",
    "drug_exposure": "drug_concept_id, drug_exposure_start_datetime, drug_exposure_end_date",
    "procedure_occurrence": "procedure_concept_id, procedure_date",
    "measurement": """measurement_concept_id, measurement_datetime, value_as_number,
        value_as_concept_id, unit_concept_id, harmonized_value_as_number""",
    "observation": "observation_concept_id, observation_datetime",
    "death": "death_date",
    "condition_era": "condition_concept_id, condition_era_start_date, condition_era_end_date",
    "drug_era": "drug_concept_id, drug_era_start_date, drug_era_end_date, gap_days",
    "macrovisit": "macrovisit_start_date, macrovisit_end_date, stay_count",
}


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pooled")
    project = Project.create(folder / "project", {"releases": {"safe_harbor": False}})
    zips = {cdm: write_submission(cdm, cdm, 90, 3, folder) for cdm in Cdm}
    load_vocabulary(project, folder / "vocabulary")
    verdicts = {}
    for cdm, path in zips.items():
        add_site(project, cdm, cdm)
        verdicts[cdm] = ingest(project, cdm, path)
    return project, zips, verdicts


@pytest.mark.parametrize("cdm", Cdm)
def test_every_row_is_read_and_mapped(pooled, cdm):
    verdict = pooled[2][cdm]
    assert verdict.outcome == "passed", verdict.errors
    assert all(balance.holds and not balance.quarantined for balance in verdict.balances)
    faults = {"unknown_columns", "unknown_files", "cleared_links", "row_counts", "unmapped_codes"}
    assert not faults & (rules(verdict, "warn") | rules(verdict, "info"))


@pytest.mark.parametrize("table", FACTS)
def test_the_models_agree(pooled, table):
    joins = "" if table == "person" else "JOIN lds.person USING (person_id, data_partner_id)"
    columns = f"year_of_birth, month_of_birth, zip, {FACTS[table]}"
    if table.endswith(("condition_occurrence", "exposure", "measurement", "observation")):
        joins += " JOIN lds.visit_occurrence USING (visit_occurrence_id, data_partner_id)"
        columns += ", visit_start_datetime"
    found = rows(
        pooled[0],
        f"""SELECT data_partner_id, {columns} FROM lds.{table} {joins}
        JOIN lds.location USING (location_id, data_partner_id) ORDER BY ALL""",
    )
    omop, *others = ([row[1:] for row in found if row[0] == site] for site in range(1, 6))
    assert omop
    assert all(other == omop for other in others)


@pytest.mark.parametrize(
    ("cdm", "listing", "model"),
    [
        ("pcornet", "exported_columns.csv", "pcornet6"),
        ("act", "exported_columns.csv", "act"),
        ("trinetx", "accepted_columns.csv", "trinetx"),
    ],
)
def test_files_have_the_real_exporters_headers(pooled, reference_data, cdm, listing, model):
    expected = {}
    with (reference_data / "n3c" / "schemas" / listing).open() as file:
        for kind, table, _, column, *_ in csv.reader(file):
            if kind == model:
                expected.setdefault(table.upper().removesuffix(".CSV"), []).append(column)
    with zipfile.ZipFile(pooled[1][cdm]) as archive:
        written = {
            name.split("/")[-1][:-4]: archive.read(name).decode().splitlines()[0].replace('"', "")
            for name in archive.namelist()
        }
    shared = written.keys() & expected.keys()
    assert len(shared) >= 3
    assert {n: written[n].split("|") for n in shared} == {n: expected[n] for n in shared}
