"""Projects that earlier code stored still open, whole, and can be worked on.

Each archive is a small demo, with `answers.json` from the code that wrote it. Never write one
again: add another when the format changes.
"""

import json
import shutil
from pathlib import Path

import pytest

from n3c_assets.clinical.pipeline import ingest
from n3c_assets.core.lake.manifest import FORMAT_VERSION
from n3c_assets.core.project import Project
from n3c_assets_tests.clinical.extracts import rows

KEYS = """SELECT 'lds', person_id, measurement_id FROM lds.measurement
    UNION ALL SELECT 'safe_harbor', person_id, measurement_id FROM safe_harbor.measurement
    UNION ALL SELECT 'date_shifted', person_id, person_id FROM date_shifted.person"""
IDS = "SELECT biomarker_id FROM biomarkers.records"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"format_{request.param}.tar.xz"), tmp_path)
    return Project.open(tmp_path)


def test_every_table_has_its_rows(stored, n3c):
    answers = json.loads(stored.path("answers.json").read_text())
    counts = " UNION ALL ".join(f"SELECT '{n}', count(*) FROM {n}" for n in answers["rows"])

    assert dict(rows(stored, counts)) == answers["rows"]
    assert n3c("-C", stored.home, "ace", "export").stdout == answers["ace"]
    assert "north joined" in n3c("-C", stored.home, "status").stdout


def test_a_later_zip_gets_the_same_keys(stored):
    before = set(rows(stored, KEYS))
    [sent] = stored.path("inputs").glob("*.zip")
    later = sent.rename(sent.with_stem(f"{sent.stem}_2"))

    assert ingest(stored, "north", later).outcome == "passed"
    assert stored.lake.current("release").version == 2
    assert set(rows(stored, KEYS)) == before


def test_biomarkers_keep_their_ids(stored, n3c):
    before = set(rows(stored, IDS))
    records = json.loads(stored.path("inputs/laboratory_biomarkers.json").read_text())
    again = stored.path("again.json")
    again.write_text(json.dumps(records[19::-1]))
    n3c("-C", stored.home, "biomarkers", "assign", again, "--out", stored.path("out"))
    assigned = json.loads(stored.path("out/again.json").read_text())

    assert [record["collision"] for record in assigned] == [2] * 20
    assert {(record["biomarker_id"],) for record in assigned} < before == set(rows(stored, IDS))


def test_a_patch_adds_to_the_history(stored, n3c):
    [(gene,)] = rows(stored, "SELECT min(id) FROM ace.gene")
    patch = stored.path("later.ace")
    patch.write_text(f'Gene : "{gene}"\nOther_name "Seen again"\n')
    [(before,)] = rows(stored, "SELECT count(*) FROM ace.history")
    n3c("-C", stored.home, "ace", "patch", patch)

    assert "Seen again" in n3c("-C", stored.home, "ace", "export").stdout
    assert rows(stored, "SELECT count(*) FROM ace.history")[0][0] > before
