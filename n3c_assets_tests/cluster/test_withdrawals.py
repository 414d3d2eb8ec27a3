"""Withdrawing, pruning and exporting need nothing of the lake but its store."""

import json
from hashlib import sha256

import pytest

from n3c_assets.clinical.releases.export import export_folder, prepare_export
from n3c_assets.clinical.releases.pruning import plan_pruning, prune
from n3c_assets.clinical.releases.withdrawals import purge_site, withdraw_persons
from n3c_assets.clinical.set_names import SetName
from n3c_assets.core.errors import InputError
from n3c_assets.core.files import sha256_of
from n3c_assets_tests.clinical.extracts import person
from n3c_assets_tests.clinical.privacy.centres import Centre


def test_withdrawn_data_can_be_removed_from_s3(s3, tmp_path):
    centre = Centre.create(tmp_path, lake=s3.new_lake()).submit({"person": [person(1), person(2)]})
    project = centre.project

    def files(stage):
        return len(list(project.lake.store.entries(f"data/site_77__{stage}/")))

    withdraw_persons(project, centre.site, ["2"])
    assert files("lds") == 2
    assert prune(project, plan_pruning(project, keep=1)).releases == [1]
    assert files("lds") == 1
    with pytest.raises(InputError, match="was pruned"):
        centre.rows("FROM lds.person", 1)
    export_folder(project, prepare_export(project, SetName.LDS), tmp_path / "out", "parquet")
    assert json.loads((tmp_path / "out" / "manifest.json").read_text())["release"] == 2

    purge_site(project, centre.site)
    assert [files(stage) for stage in ("raw_zips", "parsed", "omop")] == [0, 0, 0]


def test_a_purge_and_a_prune_reach_the_workers_copies(s3, cluster, tmp_path):
    def copies():
        folders = [tmp_path, *(worker.folder for worker in cluster.workers)]
        paths = (path for folder in folders for path in folder.glob("**/cache/*/**/*.*"))
        return {path: sha256_of(path) for path in paths}

    def stored():
        store = centre.project.lake.store
        return {sha256(store.read(one.key).data).hexdigest() for one in store.entries("data/")}

    of_other_lakes = copies()
    centre = Centre.create(tmp_path, lake=s3.new_lake(), cluster=cluster.settings)
    project = centre.submit({"person": [person(1), person(2)]}).project

    for remove in (
        lambda: purge_site(project, centre.site),
        lambda: prune(project, plan_pruning(project, keep=1)),
    ):
        before = {path: sum_ for path, sum_ in copies().items() if path not in of_other_lakes}
        remove()
        left = stored()
        deleted = [path for path, checksum in before.items() if checksum not in left]
        assert any(tmp_path not in path.parents for path in deleted)
        assert not any(path.exists() for path in deleted)
    assert all(path.exists() for path in of_other_lakes if path.parent.name == "copies")
