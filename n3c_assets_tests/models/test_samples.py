"""Other people's data: the samples convert with balanced rows, and the eras match OHDSI's."""

import re
import zipfile

import pytest

from n3c_assets.clinical.vocabulary import load_vocabulary
from n3c_assets_tests.clinical.extracts import write_zip
from n3c_assets_tests.models.cases import Converted, new_project


@pytest.fixture(scope="module")
def sample(reference_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    project = new_project(folder)

    def convert(name, cdm, edit=bytes):
        files = (reference_data / "n3c" / "samples" / name).iterdir()
        path = write_zip(folder / f"{name}.zip", {f.name: edit(f.read_bytes()) for f in files})
        return Converted(project, cdm, path)

    return convert


def test_pcornet_3(sample):
    omop = sample("pcornet_v3_fake", "pcornet")
    assert {name: b.rows_out for name, b in omop.balances.items()} == {
        "demographic": 10_001,
        "procedures": 60,
    }
    assert omop("procedure_occurrence", "procedure_date")[0] == "2011-03-14"


def test_the_i2b2_demo(sample):
    omop = sample("i2b2_demo", "act")
    facts = omop.balances["observation_fact"]
    assert (facts.rows_in, facts.rows_out, facts.quarantined) == (5652, 1233, 0)
    assert omop("person", "gender_concept_id, race_concept_id")[:2] == [(8532, 8516), (8532, 8527)]
    assert len(omop("drug_exposure", "_line", "route_source_value IS NOT NULL")) == 985


def test_the_trinetx_layout(sample):
    """Every id in it is one placeholder, so each row is given ids of its own."""

    def numbered(data):
        lines = enumerate(data.splitlines(keepends=True))
        return b"".join(re.sub(rb"987654321|123456789", b"%d" % n, line) for n, line in lines)

    omop = sample("trinetx_layout", "trinetx", numbered)
    assert [(b.rows_in, b.rows_out - b.fanned_out) for b in omop.balances.values()] == [(5, 5)] * 7
    assert not omop.counts("unknown_columns")
    assert omop("person", "gender_concept_id, race_concept_id")[:2] == [(8532, 0), (8532, 8527)]
    assert omop("visit_occurrence", "visit_concept_id")[:2] == [9201, 9202]
    weight = "value_as_number, harmonized_value_as_number"
    assert omop("measurement", weight, "measurement_concept_id = 3025315")[0] == (127913, 127.913)


def test_eras_match_gibleed(project, reference_data, tmp_path):
    path = reference_data / "omop" / "GiBleed_5.3.zip"
    load_vocabulary(project, path)
    with zipfile.ZipFile(path) as archive, project.connect() as connection:
        archive.extractall(tmp_path)
        # Its drug exposures repeat their ids, which would quarantine them.
        connection.execute(
            f"""COPY (SELECT * REPLACE (row_number() OVER () AS drug_exposure_id)
            FROM '{tmp_path}/drug_exposure.csv') TO '{tmp_path}/renumbered.csv'"""
        )
    files = {"person": "person", "condition_occurrence": "condition_occurrence"}
    files["drug_exposure"] = "renumbered"
    omop = Converted(
        project, "omop", {n: (tmp_path / f"{file}.csv").read_text() for n, file in files.items()}
    )

    def eras(kind):
        """Ours and theirs, by the person's line, the concept and the start."""
        columns = f"{kind}_concept_id, {kind}_era_start_date::DATE, {kind}_era_end_date::DATE"
        rows, persons = (project.lake.scan(omop.omop.tables[n]) for n in (f"{kind}_era", "person"))
        ours = f"SELECT p._line, {columns} FROM {rows} JOIN {persons} AS p USING (person_id)"
        theirs = f"""SELECT ordinality + 1, {columns} FROM '{tmp_path}/{kind}_era.csv'
            JOIN read_csv('{tmp_path}/person.csv') WITH ORDINALITY USING (person_id)"""
        with project.connect() as connection:
            return [{r[:3]: r[3] for r in connection.execute(q).fetchall()} for q in (ours, theirs)]

    ours, theirs = eras("condition")
    assert ours == {era: end for era, end in theirs.items() if era[1] != 0}
    assert (len(ours), len(theirs)) == (65_276, 65_719)

    # Of two exposures that begin on one day, GiBleed's era sometimes ends with the shorter.
    ours, theirs = eras("drug")
    assert len(ours) == 52_508
    assert ours.keys() == theirs.keys()
    differing = [era for era in ours if ours[era] != theirs[era]]
    assert len(differing) == 8
    assert all(theirs[era] == era[2] < ours[era] for era in differing)
