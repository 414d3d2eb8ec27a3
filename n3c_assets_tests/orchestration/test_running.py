"""Runs as the UI shows them."""

import signal

import dagster as dg
import pytest

from n3c_assets.clinical.sites import add_site
from n3c_assets.core.errors import InputError
from n3c_assets.orchestration.build import build_definitions
from n3c_assets.orchestration.clinical.jobs import run_ingest
from n3c_assets.orchestration.home import prepare_dagster_home
from n3c_assets.orchestration.running import project_instance, run_job
from n3c_assets_tests.servers.process import wait_until


def test_every_asset_of_an_empty_project_materializes_and_passes(project):
    """With no site and no query, these are what "Materialize all" runs. A skip would fail it."""
    definitions = build_definitions(project.home)
    nodes = definitions.resolve_asset_graph().asset_nodes
    keys = {node.key for node in nodes if node.is_materializable and not node.partitions_def}

    run = definitions.resolve_implicit_global_asset_job_def().execute_in_process(
        asset_selection=list(keys)
    )

    assert {event.asset_key for event in run.get_asset_materialization_events()} == keys
    assert {check.passed for check in run.get_asset_check_evaluations()} == {True}


def test_a_refused_zip_fails_one_check_and_not_the_run(project, tmp_path):
    site = add_site(project, "abc", "omop")
    (tmp_path / "cut.zip").write_bytes(b"PK")

    with pytest.raises(InputError, match=r"cut\.zip was not taken"):
        run_ingest(project, site, tmp_path / "cut.zip")
    run_ingest(project, site, None)

    with project_instance(project) as instance:
        runs = instance.get_runs(ascending=True)
        assert [run.status.value for run in runs] == ["SUCCESS", "SUCCESS"]
        assert runs[0].tags["n3c/verdict"] == "refused"
        for run in runs:
            entries = instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
            checks = [entry.dagster_event.event_specific_data for entry in entries]
            [failed] = [check for check in checks if not check.passed]
            assert (failed.asset_key.path, failed.check_name) == (["raw_zips"], "accepted")
            assert "Make the zip again" in failed.metadata["next"].value


def test_ctrl_c_ends_a_run_as_it_would_any_command(project):
    @dg.asset
    def slow():
        signal.raise_signal(signal.SIGINT)

    definitions = dg.Definitions(assets=[slow], jobs=[dg.define_asset_job("any_job")])
    with dg.DagsterInstance.ephemeral() as instance:
        with pytest.raises(KeyboardInterrupt):
            run_job(project, definitions, "any_job", instance=instance)

        assert instance.get_runs()[0].is_finished


def test_a_runs_events_are_seen_while_its_writer_is_open(project):
    seen = []
    with project_instance(project) as writer, project_instance(project) as reader:
        run = writer.add_run(dg.DagsterRun("any_job"))
        writer.report_engine_event("first", run)
        reader.watch_event_logs(run.run_id, None, lambda entry, _: seen.append(entry.message))
        writer.report_engine_event("second", run)

        wait_until(lambda: "second" in seen, 20)


@pytest.mark.parametrize("text", ["sensors: [", "sensor: {}", "- a list"])
def test_a_mistake_in_dagsters_settings_names_the_file(project, text):
    (prepare_dagster_home(project) / "dagster.yaml").write_text(text)

    with pytest.raises(InputError, match=r"dagster\.yaml"), project_instance(project):
        pass
