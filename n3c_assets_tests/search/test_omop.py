"""The shipped mapping of OMOP persons, on a real release."""

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.pipeline import ingest
from n3c_assets.clinical.sites import add_site
from n3c_assets.clinical.vocabulary import load_vocabulary
from n3c_assets.core.query import run_query
from n3c_assets.search.building import refresh
from n3c_assets.search.catalogue import find_recipe
from n3c_assets.synthetic.clinical import write_submission

from .helpers import read_index

_EXPECTED = """SELECT person_id::VARCHAR,
    (SELECT concept_name FROM vocab.concept WHERE concept_id = gender_concept_id),
    (SELECT count(*) FROM safe_harbor.measurement m WHERE m.person_id = person.person_id),
    (SELECT coalesce(list(DISTINCT concept_name ORDER BY concept_name), [])
        FROM safe_harbor.drug_exposure d JOIN vocab.concept ON concept_id = drug_concept_id
        WHERE d.person_id = person.person_id)
    FROM safe_harbor.person ORDER BY person_id"""


def test_persons_come_from_safe_harbor_with_concept_names(project, tmp_path):
    archive = write_submission("abc", Cdm.OMOP, 40, 1, tmp_path)
    add_site(project, "abc", "omop")
    load_vocabulary(project, tmp_path / "vocabulary")
    ingest(project, "abc", archive)
    assert refresh(project, find_recipe(project, "omop"), "", tmp_path / "out").warnings == []
    documents = read_index(tmp_path / "out", "n3c_person").documents
    with run_query(project, _EXPECTED) as result:
        expected = result.fetchall()
    fields = ("_person_id", "gender", "measurement_count", "drugs")
    assert [tuple(document[name] for name in fields) for document in documents] == expected
    assert any(drugs for *_, drugs in expected)
    assert {document.get("last_visit_date", "")[4:] for document in documents} - {""} == {"-01-01"}
