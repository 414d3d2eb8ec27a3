"""The vocabulary's versions, a site's fixes, and the commands around them."""

import csv
import io
import zipfile

import pytest

from n3c_assets.clinical.mapping.fixes import load_fixes
from n3c_assets.clinical.pipeline import ingest
from n3c_assets.clinical.sites import add_site
from n3c_assets.clinical.vocabulary import current_vocabulary, load_vocabulary
from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets_tests.clinical.extracts import as_csv, rows, write_zip
from n3c_assets_tests.faults import at_write, full_disk
from n3c_assets_tests.models import test_trinetx
from n3c_assets_tests.models.cases import Converted, athena, new_project, table

FILES = {
    "PATIENT": "PATIENT_ID|RACE\nP1|Blanc",
    "DIAGNOSIS": """PATIENT_ID|DX_CODE_SYSTEM|DX_CODE|DATE
        P1|Epic|=1+1|2021-03-01
        P1|Epic|it's|2021-03-01
        P1|Epic|it's|2021-03-02
        P1|House ICD|X/E11.9|2021-03-01
        P1|SNOMED|44054006|2021-03-01
        P1|Epic|sugar|2021-03-01
        P1|Epic|unsure|2021-03-01""",
}
USAGI = """sourceCode,sourceName,mappingStatus,conceptId,mappingType
sugar,,APPROVED,105,MAPS_TO
sugar,,APPROVED,201826,MAPS_TO_VALUE
unsure,,UNCHECKED,103,MAPS_TO
44054006,,APPROVED,103,MAPS_TO
"""


def test_unmapped_codes_are_listed_mapped_and_fed_back(tmp_path, n3c):
    project = new_project(tmp_path)
    first = Converted(project, "trinetx", FILES)
    printed = n3c("-C", project.home, "vocab", "unmapped", "--site", "trinetx").stdout
    listed = list(csv.DictReader(io.StringIO(printed)))
    assert [(row["source_code"], row["frequency"]) for row in listed[:2]] == [
        ("it's", "2"),
        ("'=1+1", "1"),
    ]

    listed[0]["target_concept_id"], listed[1]["target_concept_id"] = 37311061, 101
    race = {"source_vocabulary_id": "race", "source_code": "blanc", "target_concept_id": 8527}
    project.path("filled.csv").write_text(as_csv([*listed, race]))
    project.path("usagi.csv").write_text(USAGI)
    with project.path("n3c.toml").open("a") as settings:
        settings.write(
            """[mapping.sites.TriNetX]
            code_maps = ["filled.csv", "usagi.csv"]
            code_systems = { "house icd" = "ICD10CM" }
            code_prefixes = ["X/"]"""
        )
    second = Converted(Project.open(project.home), "trinetx", FILES)

    assert second("condition_occurrence", "condition_concept_id") == [
        *(201826, 37311061, 37311061, 201826, 201826, 0)
    ]
    assert second("observation", "observation_concept_id, value_as_concept_id") == [(105, 201826)]
    assert second("person", "race_concept_id") == [8527]
    [key] = second("observation", "observation_id")
    assert key in first("condition_occurrence", "condition_occurrence_id")
    traced = n3c("-C", project.home, "trace", key).stdout
    assert traced.split()[-4:] == ["observation", "diagnosis", "DIAGNOSIS.csv", "7"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "is no file"),
        ("code,target_concept_id\na,1\n", "no column source_code"),
        ("source_code,target\na,1\n", "maps no code"),
        ("source_code,target_concept_id\na,1\nb,one\n", "line 3"),
    ],
)
def test_a_bad_code_map_is_named(tmp_path, text, message):
    project = Project.create(tmp_path / "project", {"mapping": {"code_maps": ["map.csv"]}})
    if text:
        project.path("map.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_fixes(project, add_site(project, "abc", "act"))


def test_another_model_needs_a_vocabulary(project):
    with pytest.raises(InputError, match="n3c vocab load"):
        Converted(project, "trinetx", FILES)


def test_an_athena_zip_as_downloaded(project, tmp_path):
    path = athena(tmp_path / "athena.zip")
    with zipfile.ZipFile(path, "a") as archive:
        header = archive.read("CONCEPT.csv").decode().splitlines()[0]
        cpt4 = "{}\t\tProcedure\tCPT4\tCPT4\tS\t{}\t20110101\t20991231\t\n"
        both = cpt4.format(200, "0001T") + cpt4.format(109, "99024")
        archive.writestr("CONCEPT_CPT4.csv", f"{header}\n{both}")
        archive.writestr("readme.txt", "Run cpt.sh.")

    with at_write(2, full_disk, only="data/"), pytest.raises(OSError, match="No space"):
        load_vocabulary(project, path)
    assert current_vocabulary(project) is None
    assert [load_vocabulary(project, path).version for _ in range(2)] == [1, 1]
    query = """SELECT concept_code, concept_name, valid_start_date::VARCHAR FROM vocab.concept
        WHERE concept_id IN (109, 200) ORDER BY 1"""
    assert rows(project, query) == [
        ("0001T", None, "2011-01-01"),
        ("99024", '"99024" name', "1970-01-01"),
    ]


def test_n3cs_own_concepts_reach_safe_harbor(tmp_path):
    project = new_project(tmp_path)
    add_site(project, "abc", "trinetx")
    files = {f"{name}.csv": table(test_trinetx.FILES[name]) for name in ("PATIENT", "ENCOUNTER")}
    ingest(project, "abc", write_zip(tmp_path / "abc.zip", files))
    query = "SELECT max(observation_concept_id) FROM safe_harbor.observation"
    assert rows(project, query) == [(2004207791,)]
