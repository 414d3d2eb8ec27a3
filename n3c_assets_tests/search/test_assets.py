"""The indices as Dagster assets, and their sensor."""

import dagster as dg
import pytest

from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets.orchestration.resources import ProjectResource, with_project
from n3c_assets.orchestration.running import project_instance, run_job
from n3c_assets.orchestration.search.definitions import JOB, build
from n3c_assets.orchestration.search.jobs import refresh_after_withdrawal

from .lakes import MAPPING, publish_clinic

_CLINIC = {"search/clinic_patient", "search/clinic_visit"}


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as ephemeral:
        yield ephemeral


def materialize(project, instance):
    """Whether each asset that was materialized was also rebuilt."""
    result = run_job(project, build(project), JOB, instance=instance)
    events = [event.materialization for event in result.get_asset_materialization_events()]
    built = (event for event in events if "next" not in event.metadata)
    return {event.asset_key.to_user_string(): event.metadata["rebuilt"].value for event in built}


class Ticks:
    def __init__(self, project, instance):
        [self.sensor], self.cursor = build(project).sensors, None
        self.options = {"instance": instance}
        self.options["resources"] = {"project": ProjectResource(home=str(project.home))}

    def requested(self):
        with dg.build_sensor_context(cursor=self.cursor, **self.options) as context:
            result = self.sensor(context)
        self.cursor = result.cursor
        return {key.to_user_string() for run in result.run_requests for key in run.asset_selection}


def test_an_empty_project_is_quiet(project, instance):
    assert materialize(project, instance) == {}
    assert Ticks(project, instance).requested() == set()


def test_each_index_is_an_asset_below_its_sources(project, instance):
    publish_clinic(project)
    specs = {s.key.to_user_string(): s for assets in build(project).assets for s in assets.specs}
    sources = {key: {dep.asset_key.path[-1] for dep in spec.deps} for key, spec in specs.items()}
    assert sources["search/clinic_visit"] == {"clinic"}
    assert sources["search/n3c_person"] == {"safe_harbor", "vocab"}
    assert materialize(project, instance) == dict.fromkeys(_CLINIC, True)
    assert materialize(project, instance) == dict.fromkeys(_CLINIC, False)


def test_a_run_can_select_one_index(project, instance):
    publish_clinic(project)
    key = dg.AssetKey(["search", "clinic_visit"])
    job = with_project(project.home, build(project)).resolve_job_def(JOB)
    result = job.execute_in_process(instance=instance, asset_selection=[key])
    assert [event.asset_key for event in result.get_asset_materialization_events()] == [key]


def test_the_sensor_asks_once_for_each_change_to_a_commons(tmp_path, commons, instance):
    files = {"dictionary": "schema.json", "mapping": "etlMapping.yaml", "source": "tables"}
    settings = {"gen3": {key: str(commons / name) for key, name in files.items()}}
    project = Project.create(tmp_path / "gen3", settings)
    ticks, both = Ticks(project, instance), {"search/commons_subject", "search/commons_file"}
    assert [ticks.requested(), ticks.requested()] == [both, set()]
    mapping = (commons / "etlMapping.yaml").read_text()
    changes = [
        ("etlMapping.yaml", mapping.replace("Female", "Woman")),
        ("etlMapping.yaml", mapping),
        ("user.yaml", "authz: {user_project_to_resource: {p1: /open}}"),
        ("tables/node_notefile.csv", ""),
    ]
    for name, text in changes:
        assert materialize(project, instance) == dict.fromkeys(both, True)
        assert ticks.requested() == set()
        (commons / name).write_text(text)
        assert ticks.requested() == both


@pytest.mark.parametrize(
    ("text", "cause"),
    [("mappings: [", "not valid YAML"), (MAPPING, "both define clinic_patient")],
    ids=["broken", "twice"],
)
def test_a_bad_file_fails_its_own_asset_only(project, instance, text, cause):
    publish_clinic(project)
    project.path("mappings/other.yaml").write_text(text)
    ticks = Ticks(project, instance)
    assert ticks.requested() == _CLINIC | {"search/unusable/other"}
    assert ticks.requested() == set()
    with pytest.raises(InputError, match=cause):
        materialize(project, instance)


def test_a_withdrawal_is_recorded(project, instance):
    publish_clinic(project, 4)
    materialize(project, instance)
    publish_clinic(project, 3)
    assert refresh_after_withdrawal(project) == {"clinic_patient": 3, "clinic_visit": 3}
    with project_instance(project) as recorded:
        event = recorded.get_latest_materialization_event(dg.AssetKey(["search", "clinic_patient"]))
    assert event.asset_materialization.metadata["dagster/row_count"].value == 3
