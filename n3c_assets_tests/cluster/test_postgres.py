"""Dagster's daemon on PostgreSQL."""

import sys
from contextlib import contextmanager

import psycopg
import pytest

from n3c_assets.clinical.sites import add_site, create_folders
from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets.orchestration.home import prepare_dagster_home
from n3c_assets.orchestration.running import project_instance
from n3c_assets_tests.clinical.extracts import person, rows, write_zip
from n3c_assets_tests.servers.postgres import PASSWORD
from n3c_assets_tests.servers.process import running, wait_until


@contextmanager
def daemon(project):
    """At the end it is killed, with all that it started."""
    command = [sys.executable, "-m", "n3c_assets", "-C", project.home, "up", "--only", "daemon"]
    with running(command, project.home / "daemon.log", lambda: True):
        yield


def test_a_killed_deployment_frees_its_site_after_a_restart(postgres, tmp_path):
    with psycopg.connect(postgres.url(), autocommit=True) as database:
        database.execute("CREATE DATABASE restarted")
    project = Project.create(tmp_path / "p", {"drop": {"poll_seconds": 1, "settle_seconds": 0}})
    project.store_secret("dagster_postgres_url", postgres.url("restarted"))
    settings = prepare_dagster_home(project) / "dagster.yaml"
    settings.write_text(
        settings.read_text().replace("poll_interval_seconds: 20", "poll_interval_seconds: 2")
    )
    site = add_site(project, "abc", "omop")
    create_folders(project, site)
    for count in (1, 2):
        path = project.path(f"drop/{site.incoming}/abc_omop_2024010{count}.zip")
        write_zip(path, {"person": [person(n) for n in range(count)]})

    with project_instance(project) as instance:

        def states():
            runs = instance.get_runs(ascending=True)
            return [run.status.value for run in runs if run.job_name == "ingest_site"]

        # The first run waits for this lock, and the second in the queue for the first.
        with project.lake.lock(site.dataset("stage")), daemon(project):
            wait_until(lambda: list(project.home.glob("dagster/running/*")), 240)
        assert states() == ["STARTED", "QUEUED"]
        with daemon(project):
            wait_until(lambda: states()[1] == "SUCCESS", 240)
        assert states()[0] == "FAILURE"
        assert instance.get_runs(ascending=True)[0].tags["dagster/will_retry"] == "true"

    assert rows(project, "SELECT count(*) FROM lds.person") == [(2,)]
    written = [path for path in project.home.glob("dagster/**/*") if path.is_file()]
    written.append(project.home / "daemon.log")
    assert not any(PASSWORD.encode() in path.read_bytes() for path in written)


def test_a_wrong_password_is_explained_and_not_shown(postgres, project, n3c):
    project.store_secret("dagster_postgres_url", postgres.url().replace(PASSWORD, "canary"))
    message = n3c("-C", project.home, "up", "--only", "daemon", status=2).stderr
    assert "password authentication failed" in message
    assert "canary" not in message
    assert len(message.splitlines()) == 1


def test_a_lost_secret_does_not_start_a_second_history(postgres, project, monkeypatch):
    monkeypatch.setenv("N3C_DAGSTER_POSTGRES_URL", postgres.url().replace(PASSWORD, "a@b"))
    with pytest.raises(InputError, match="not a PostgreSQL URL"):
        prepare_dagster_home(project)
    monkeypatch.setenv("N3C_DAGSTER_POSTGRES_URL", postgres.url())
    prepare_dagster_home(project)
    monkeypatch.delenv("N3C_DAGSTER_POSTGRES_URL")
    with pytest.raises(InputError, match="history is in PostgreSQL"):
        prepare_dagster_home(project)
