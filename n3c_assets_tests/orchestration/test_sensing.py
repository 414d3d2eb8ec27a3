"""Which files a drop sensor starts runs for, and which it starts again."""

import os

import dagster as dg
import pytest

from n3c_assets.core.errors import InputError, UnavailableError
from n3c_assets.core.project import Project
from n3c_assets.orchestration.resources import ProjectResource
from n3c_assets.orchestration.search.definitions import build
from n3c_assets.orchestration.sensing import drop_sensor
from n3c_assets_tests.search.lakes import publish_clinic


class Watcher:
    """Plays the daemon for a sensor whose job raises `error`."""

    def __init__(self, home, error=None, folders=("in",)):
        @dg.op
        def take():
            if error:
                raise error("It failed.")

        project = Project.create(home, {"drop": {"poll_seconds": 0.001, "settle_seconds": 0}})
        self.folder = project.path("drop/in")
        self.folder.mkdir(parents=True)
        self.job = dg.GraphDefinition("taking", node_defs=[take]).to_job()
        watched = dict.fromkeys(folders, lambda _: None)
        self.sensor = drop_sensor(
            "files", "", project, self.job, lambda _: watched, lambda *_: dg.RunRequest()
        )
        self.instance, self.cursor = dg.DagsterInstance.ephemeral(), None
        self.resources = {"project": ProjectResource(home=str(home))}
        self.keys = []

    def tick(self):
        with dg.build_sensor_context(
            self.instance, self.cursor, resources=self.resources
        ) as context:
            result = self.sensor(context)
        self.cursor = result.cursor
        for request in result.run_requests:
            self.keys.append(request.run_key)
            tags = {"dagster/run_key": request.run_key, "dagster/sensor_name": "files"}
            self.job.execute_in_process(instance=self.instance, tags=tags, raise_on_error=False)
        return result


@pytest.mark.parametrize(("error", "runs"), [(None, 1), (InputError, 1), (UnavailableError, 4)])
def test_only_an_outage_starts_a_run_again(tmp_path, error, runs):
    watcher = Watcher(tmp_path, error)
    (watcher.folder / "a.zip").touch()

    for _ in range(12):
        watcher.tick()

    assert len(watcher.keys) == len(set(watcher.keys)) == runs


def test_a_bad_name_or_address_is_told_and_stops_no_other_file(tmp_path):
    watcher = Watcher(tmp_path, folders=("in", "sftp://127.0.0.1:port/in"))
    for name in (b"a.zip", b"caf\xe9.zip"):
        (watcher.folder / os.fsdecode(name)).touch()

    reason = watcher.tick().skip_reason.skip_message
    watcher.tick()

    assert "its name is not UTF-8" in reason
    assert "A drop folder is a path or" in reason
    assert len(watcher.keys) == 1


def test_the_index_sensor_leaves_alone_what_another_run_is_building(project):
    publish_clinic(project)
    [sensor], instance = build(project).sensors, dg.DagsterInstance.ephemeral()
    resources = {"project": ProjectResource(home=str(project.home))}

    def requests():
        with dg.build_sensor_context(instance, resources=resources) as context:
            return len(sensor(context).run_requests)

    assert requests() == 1
    keys = {dg.AssetKey(["search", "clinic_visit"])}
    instance.add_run(
        dg.DagsterRun("__ASSET_JOB", asset_selection=keys, status=dg.DagsterRunStatus.STARTED)
    )
    assert requests() == 0
