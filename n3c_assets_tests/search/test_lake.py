"""Indices of lake datasets, and keeping indices in the lake."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from n3c_assets.cli.main import app
from n3c_assets.core.errors import InputError
from n3c_assets.core.query import run_query
from n3c_assets.search.building import erase_withdrawn, refresh
from n3c_assets.search.catalogue import Recipe, find_recipe, recipes
from n3c_assets_tests.faults import at_write, full_disk, killed_at_write

from .helpers import read_indices
from .lakes import FIRST_KEY, MAPPING, publish_clinic

_COUNTS = "SELECT (SELECT count(*) FROM search.clinic_patient), count(*) FROM search.clinic_visit"


def counts(project):
    with run_query(project, _COUNTS) as result:
        return result.fetchone()


def stored_keys(project):
    return {entry.key for entry in project.lake.store.entries("data/search/")}


def current_keys(project):
    return {file.key for file in project.lake.current("search/clinic").stored_files()}


def test_values_are_written_so_that_guppy_serves_them_intact(project, tmp_path):
    publish_clinic(project)
    command = ["-C", project.home, "index", "build", "clinic", "--out", tmp_path / "out"]
    assert "clinic_patient: 3 documents" in CliRunner().invoke(app, list(map(str, command))).stdout
    built = read_indices(tmp_path / "out")["clinic_patient"]
    days = ["2021-01-01", "2021-01-02"]
    assert built.documents[2] == {
        "_patient_id": str(FIRST_KEY + 2),
        "born": "1980-05-03",
        "seen": "2020-01-02T03:04:05",
        "alive": "false",
        "height": 1.7,
        "steps": str(2**53 + 2),
        "tags": ["a"],
        "visits": 2,
        "last": days[1],
        "visit": [{"_visit_id": "200", "day": days[0]}, {"_visit_id": "201", "day": days[1]}],
        "days": days,
        "auth_resource_path": "/datasets/clinic",
    }
    assert {field["type"] for field in built.properties.values()} == {"keyword", "double", "nested"}
    assert built.arrays == ["days", "tags", "visit"]
    with run_query(project, "SELECT sum(visits) FROM search.clinic_patient") as result:
        assert result.fetchall() == [(3,)]


def test_an_index_is_rebuilt_only_when_its_source_or_mapping_changes(project):
    recipe = publish_clinic(project)
    assert [refresh(project, recipe, "").rebuilt for _ in range(2)] == [True, False]
    recipe.file.write_text(MAPPING.replace("{name: born}, ", ""))
    assert refresh(project, recipe, "").rebuilt
    publish_clinic(project, 5)
    assert refresh(project, recipe, "").rebuilt
    assert counts(project) == (5, 10)
    # This version and the one before it, with a file for each index.
    assert len(stored_keys(project)) == 4


def test_splitting_among_tasks_changes_nothing(project, tmp_path, monkeypatch):
    refresh(project, publish_clinic(project, 9), "", tmp_path / "whole")
    monkeypatch.setenv("N3C_COMPUTE__TASK_ROWS", "20")
    split = type(project).open(project.home)
    refresh(split, find_recipe(split, "clinic"), "", tmp_path / "split", force=True)
    assert len(current_keys(project)) == 6
    monkeypatch.setattr("n3c_assets.search.documents._MOST_LOCAL_SHARES", 2)
    refresh(split, find_recipe(split, "clinic"), "", force=True)
    assert len(current_keys(project)) == 4
    assert read_indices(tmp_path / "split") == read_indices(tmp_path / "whole")


def test_a_withdrawal_erases_earlier_documents_even_if_the_file_is_gone(project):
    refresh(project, publish_clinic(project, 4), "")
    publish_clinic(project, 3).file.unlink()
    erase_withdrawn(project)
    assert counts(project) == (3, 3)
    assert stored_keys(project) == current_keys(project)


def test_an_index_moves_with_its_renamed_file(project):
    recipe = publish_clinic(project)
    refresh(project, recipe, "")
    refresh(project, Recipe.of_file(recipe.file.rename(recipe.file.with_stem("renamed"))), "")
    assert counts(project) == (3, 3)


def test_a_mapping_without_a_dataset_reads_safe_harbor(project):
    assert find_recipe(project, "omop").read().lake.main.dataset == "safe_harbor"
    recipe = publish_clinic(project)
    recipe.file.write_text(MAPPING.removeprefix("dataset: clinic"))
    with pytest.raises(InputError, match="reads the dataset safe_harbor"):
        refresh(project, recipe, "")


def test_the_shipped_mappings_are_free_of_findings(project):
    assert [finding for recipe in recipes(project) for finding in recipe.read().findings] == []


@pytest.mark.parametrize("place", ["data/", "current/"])
def test_a_full_disk_or_a_kill_leaves_the_last_version(project, place):
    refresh(project, publish_clinic(project), "")
    recipe = publish_clinic(project, 5)
    with at_write(1, full_disk, place), pytest.raises(OSError, match="No space"):
        refresh(project, recipe, "")
    assert killed_at_write(1, refresh, project, recipe, "", only=place)
    assert counts(project) == (3, 3)
    refresh(project, recipe, "")
    assert counts(project) == (5, 10)
    assert len(stored_keys(project)) == 4


def test_of_two_runs_at_once_one_builds(project):
    recipe = publish_clinic(project)
    with ThreadPoolExecutor(2) as threads:
        rebuilt = threads.map(lambda _: refresh(project, recipe, "").rebuilt, range(2))
    assert sorted(rebuilt) == [False, True]
    assert counts(project) == (3, 3)
