"""Several sites through Dagster on PostgreSQL, Dask and S3, against a run on one machine."""

import shutil
import threading

import psutil
import psycopg
import pytest

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.pipeline import ingest
from n3c_assets.clinical.sites import add_site, find_site
from n3c_assets.clinical.vocabulary import load_vocabulary
from n3c_assets.core.project import Project
from n3c_assets.orchestration.clinical.jobs import run_ingest
from n3c_assets.synthetic.clinical import write_submission
from n3c_assets_tests.cluster.comparing import contents, is_only_names_and_settings
from n3c_assets_tests.servers.relay import Relay
from n3c_assets_tests.servers.seaweedfs import KEY

SITES = {"calm": Cdm.PCORNET, "killed": Cdm.OMOP, "cut": Cdm.ACT}
SCHEMAS = ("lds", "safe_harbor", "date_shifted", "quarantine", "quality")


def prepare(home, inputs, settings):
    project = Project.create(home, settings | {"gate": {"most_quarantined_percent": 10}})
    load_vocabulary(project, inputs / "vocabulary")
    for abbreviation, cdm in SITES.items():
        add_site(project, abbreviation, cdm)
    return project


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for seed, (abbreviation, cdm) in enumerate(SITES.items()):
        write_submission(abbreviation, cdm, 200, seed, folder, lost_persons=0.005)
    return folder


@pytest.fixture(scope="module")
def wire(s3):
    with Relay(s3.port) as relay:
        yield relay


@pytest.fixture(scope="module")
def centres(s3, wire, cluster, postgres, inputs, tmp_path_factory):
    """The same centre twice, with the same secrets: on one machine, and spread out."""
    folder = tmp_path_factory.mktemp("centres")
    local = prepare(folder / "local", inputs, {})
    for abbreviation in SITES:
        ingest(local, abbreviation, next(inputs.glob(f"{abbreviation}_*.zip")))
    settings = {"lake": s3.new_lake(wire.port), "cluster": cluster.settings}
    spread = prepare(folder / "spread", inputs, settings | {"compute": {"task_rows": 10_000}})
    shutil.copytree(local.home / "secrets", spread.home / "secrets", dirs_exist_ok=True)
    spread.store_secret("dagster_postgres_url", postgres.url())
    return local, spread


@pytest.fixture(scope="module")
def faults(centres, wire, cluster, inputs, sent_calls):
    """Ingests one site in peace, one while a worker is killed and one through two outages."""
    spread, killed, outages = centres[1], [], {b"__parsed/", b"/current/lds"}

    def kill_the_uploader(request):
        if request.startswith(b"PUT") and b"__omop/" in request[:200] and not killed:
            killed.append(next(worker for worker in cluster.workers if is_uploading(worker)))
            killed[0].process.kill()
            return None
        return request

    def cut_the_store(request):
        for key in [key for key in outages if request.startswith(b"PUT") and key in request[:200]]:
            outages.discard(key)
            wire.cut()
            threading.Timer(1, wire.mend).start()
        return request

    for abbreviation, fault in (
        ("calm", bytes),
        ("cut", cut_the_store),
        ("killed", kill_the_uploader),
    ):
        wire.on_request = fault
        archive = next(inputs.glob(f"{abbreviation}_*.zip"))
        run_ingest(spread, find_site(spread, abbreviation), archive)
    yield killed, outages
    cluster.add_workers(len(killed))


def is_uploading(worker):
    if worker.process.poll() is not None:
        return False
    files = psutil.Process(worker.process.pid).open_files()
    return any(file.path.endswith("table.parquet") for file in files)


def test_the_faults_happened(faults, wire):
    killed, outages_left = faults
    assert [worker.process.wait() for worker in killed] == [-9]
    assert not outages_left
    assert wire.refused >= 2


@pytest.mark.usefixtures("faults")
def test_the_releases_are_equal_row_for_row(centres):
    local, spread = (contents(project, SCHEMAS) for project in centres)
    assert spread == local
    assert len(local["lds", "person"]) == 3 * 199
    assert any(rows for (dataset, _), rows in local.items() if dataset.startswith("quarantine"))


@pytest.mark.usefixtures("faults")
def test_the_runs_are_in_postgresql_and_the_data_only_on_s3(centres, postgres):
    with psycopg.connect(postgres.url()) as database:
        runs = database.execute("SELECT partition, status FROM runs").fetchall()
    assert sorted(runs) == [(abbreviation, "SUCCESS") for abbreviation in sorted(SITES)]
    assert not (centres[1].home / "lake").exists()
    assert not list(centres[1].home.rglob("*.db"))


@pytest.mark.usefixtures("faults")
def test_tables_were_split_and_tasks_carried_no_rows(centres, sent_calls):
    spread = centres[1]
    assert len(spread.lake.current("lds").tables["measurement"].files) > len(SITES)
    stages = {"parse_file", "split", "write_table", "count_table", "write_piece"}
    assert stages <= dict(sent_calls).keys()
    assert [name for name, call in sent_calls if not is_only_names_and_settings(call, spread)] == []


@pytest.mark.usefixtures("faults")
def test_no_secret_is_in_the_clusters_logs(centres, cluster):
    secrets = [path.read_text().strip() for path in (centres[1].home / "secrets").iterdir()]
    logs = cluster.logs()
    assert len(secrets) >= 2
    assert "Remove worker" in logs
    assert not any(secret in logs for secret in [KEY, *secrets])
