"""Kills, a full disk and two runs at once lose nothing and publish nothing by halves."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from n3c_assets.clinical.pipeline import ingest
from n3c_assets.clinical.sites import add_site
from n3c_assets.core.project import Project
from n3c_assets_tests.clinical.extracts import measurement, person, rows, write_zip
from n3c_assets_tests.faults import at_write, full_disk, killed_at_write

LDS = "FROM lds.person FULL JOIN lds.measurement USING (person_id) ORDER BY ALL"


def extract(path, persons):
    ids = range(1, persons + 1)
    tables = {"person": [person(n) for n in ids], "measurement": [measurement(n, n) for n in ids]}
    return write_zip(path, tables)


@pytest.fixture
def update(project, site, tmp_path):
    """A second zip, the LDS before it and after an undisturbed run, and copies to disturb."""
    ingest(project, "abc", extract(tmp_path / "abc_omop_20240101.zip", 2))
    path = extract(tmp_path / "abc_omop_20240201.zip", 3)

    def copy(name):
        return Project.open(shutil.copytree(project.home, tmp_path / str(name)))

    undisturbed = copy("undisturbed")
    ingest(undisturbed, "abc", path)
    return path, rows(project, LDS), rows(undisturbed, LDS), copy


def test_a_kill_at_any_stage_is_healed_by_a_rerun(update):
    path, before, after, copy = update
    project, kills = copy("killed"), 0
    # Each rerun heals the last kill, gets one write further, and is killed at the next.
    while killed_at_write(2 if kills else 1, ingest, project, "abc", path):
        kills += 1
        assert rows(project, LDS) in (before, after)
        assert kills < 30
    assert rows(project, LDS) == after
    assert kills > 7


@pytest.mark.parametrize("number", [1, 3, 7])
def test_a_full_disk_is_healed_by_a_rerun(update, number):
    path, before, after, copy = update
    project = copy("full")
    with at_write(number, full_disk, only="data/"), pytest.raises(OSError, match="No space"):
        ingest(project, "abc", path)

    assert rows(project, LDS) == before
    ingest(project, "abc", path)
    assert rows(project, LDS) == after


def test_runs_at_once_lose_no_site(project, site, tmp_path):
    add_site(project, "other", "omop")
    path = extract(tmp_path / "extract.zip", 2)
    with ThreadPoolExecutor(3) as threads:
        verdicts = list(threads.map(lambda s: ingest(project, s, path), ["abc", "other", "abc"]))

    assert [verdict.outcome for verdict in verdicts] == ["passed"] * 3
    assert len(rows(project, LDS)) == 4
