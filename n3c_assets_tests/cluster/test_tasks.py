import hashlib
import os
import threading

import pytest

from n3c_assets.core.cluster import client
from n3c_assets.core.errors import InputError, UnavailableError
from n3c_assets.core.project import Project
from n3c_assets.core.settings import ClusterSettings
from n3c_assets.core.tasks import run_tasks
from n3c_assets_tests.cluster import probes
from n3c_assets_tests.servers.dask import dask_cluster, write_certificate


@pytest.fixture
def spread(s3, cluster, tmp_path):
    return Project.create(tmp_path / "spread", {"lake": s3.new_lake(), "cluster": cluster.settings})


def run(project, task, items):
    return run_tasks(project, task, items, label="Testing")


def test_tasks_run_on_the_workers_with_the_callers_settings(spread, cluster, monkeypatch):
    monkeypatch.setenv("N3C_DROP__POLL_SECONDS", "7")
    items, processes, homes, polls = zip(*run(spread, probes.whereabouts, range(6)), strict=True)
    living = [worker for worker in cluster.workers if worker.process.poll() is None]
    assert items == (0, 1, 2, 3, 4, 5)
    assert set(processes) == {worker.process.pid for worker in living}
    assert all(any(home.is_relative_to(worker.folder) for worker in living) for home in homes)
    assert set(polls) == {7}


def test_tasks_start_in_order_and_none_waits_behind_a_long_one(spread):
    (_, busy), *short = run(spread, probes.nap, [3, *[0] * 11])
    assert short == sorted(short)
    assert busy not in {process for _, process in short}


def test_a_tasks_own_tasks_stay_on_its_worker(spread):
    for processes in run(spread, probes.nested, [2, 2]):
        assert len(processes) == 1
        assert os.getpid() not in processes


def test_workers_are_lent_only_secrets_in_use_and_never_in_the_clear(spread, monkeypatch):
    spread.store_secret("used", "canary-secret")
    spread.store_secret("unused", "another")
    spread.secret("used")
    seen, dumps = [], client.pickle.dumps

    def record(value, *arguments, **options):
        seen.append(dumps(value, *arguments, **options))
        store = spread.lake.store
        seen.extend(store.read(entry.key).data for entry in store.entries("data/"))
        return dumps(value, *arguments, **options)

    monkeypatch.setattr(
        client, "pickle", type("", (), {"dumps": record, "loads": client.pickle.loads})
    )
    found = run(spread, probes.secret_digest, ["used", "unused"])
    assert found == [hashlib.sha256(b"canary-secret").hexdigest(), None]
    assert len(seen) == 4
    assert not any(b"canary" in data or b"only-for-tests" in data for data in seen)
    assert not list(spread.lake.store.entries("data/"))


@pytest.mark.parametrize(
    ("kind", "error"), [("ours", InputError), ("python", KeyError), ("stubborn", RuntimeError)]
)
def test_an_error_reaches_the_caller_and_no_log(spread, cluster, kind, error):
    with pytest.raises(error, match=r"It is wrong. Mend it.|patient-value"):
        run(spread, probes.fail, [kind])
    assert "patient-value" not in cluster.logs()


def test_another_version_on_a_worker_is_refused(spread, monkeypatch):
    monkeypatch.setattr(client, "SOFTWARE", "n3c_assets 0.0.0")
    with pytest.raises(InputError, match="Install the same version"):
        run(spread, probes.whereabouts, [1])


def test_a_lake_on_a_shared_disk_needs_no_s3(cluster, tmp_path):
    project = Project.create(tmp_path / "shared", {"cluster": cluster.settings})
    [(_, process, _, _)] = run(project, probes.whereabouts, [1])
    assert process != os.getpid()


def test_a_temporary_project_stays_here(spread, monkeypatch):
    for table in ("lake", "cluster"):
        for name, value in spread.document[table].items():
            monkeypatch.setenv(f"N3C_{table}__{name}".upper(), value)
    with Project.temporary() as project:
        assert {found[1] for found in run(project, probes.whereabouts, [1, 2])} == {os.getpid()}
        assert project.lake.store.root.is_relative_to(project.home)


def test_a_certificate_from_another_authority_is_refused(cluster, tmp_path):
    settings = cluster.settings | write_certificate(tmp_path) | {"wait_seconds": 1}
    with pytest.raises(UnavailableError, match=r"(?i)certificate.verify"):
        run(Project.create(tmp_path / "p", {"cluster": settings}), probes.whereabouts, [1])


def test_no_encryption_beyond_this_machine_takes_a_decision():
    with pytest.raises(InputError, match="use tls:// or set allow_unencrypted"):
        ClusterSettings.load({"cluster": {"scheduler": "tcp://dask.example.org:8786"}})


def test_a_cluster_with_no_worker_and_then_no_scheduler_is_reported(tmp_path):
    with dask_cluster(workers=0) as empty:
        hasty = Project.create(tmp_path / "a", {"cluster": empty.settings | {"wait_seconds": 2}})
        with pytest.raises(UnavailableError, match="had no worker for 2 s"):
            run(hasty, probes.whereabouts, [1])
        patient = Project.create(tmp_path / "b", {"cluster": empty.settings})
        threading.Timer(1, empty.scheduler.kill).start()
        with pytest.raises(UnavailableError, match=r"went away|Cannot reach"):
            run(patient, probes.whereabouts, [1])
