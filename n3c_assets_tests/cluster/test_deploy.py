"""What can be checked of `deploy/` without a container engine."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import typer
from distributed.cli import dask_scheduler, dask_worker

from n3c_assets.cli.main import app
from n3c_assets.core.project import all_sections
from n3c_assets_tests.servers.process import conda_prefix

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def deploy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout") / "deploy"
    shutil.copytree(ROOT / "deploy", folder, ignore=shutil.ignore_patterns("secrets", "senders"))
    subprocess.run([folder / "make-secrets.sh"], check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def compose(deploy):
    """The file as Docker Compose itself reads it."""
    command = [conda_prefix("docker-compose") / "bin/docker-compose", "config", "--format", "json"]
    return json.loads(subprocess.run(command, cwd=deploy, check=True, capture_output=True).stdout)


def test_every_secret_is_made_once_and_mounted_where_it_is_read(deploy, compose):
    made = {name: Path(secret["file"]).read_bytes() for name, secret in compose["secrets"].items()}
    subprocess.run([deploy / "make-secrets.sh"], check=True, capture_output=True)
    assert all(data and data == (deploy / "secrets" / n).read_bytes() for n, data in made.items())
    assert not (deploy / "secrets").stat().st_mode & 0o077
    for service in compose["services"].values():
        mounted = {f"/run/secrets/{secret['source']}" for secret in service.get("secrets", [])}
        values = service.get("environment", {}).values()
        assert {value for value in values if value.startswith("/run/secrets/")} <= mounted


def test_every_variable_is_a_valid_setting_or_names_a_secret(compose, monkeypatch):
    variables = compose["services"]["daemon"]["environment"]
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    taken = {
        f"N3C_{section.table}__{field}".upper()
        for section in all_sections()
        for field in section.load({}).model_fields_set
    }
    source = "".join(path.read_text() for path in (ROOT / "n3c_assets").rglob("*.py"))
    for name in variables.keys() - taken:
        assert f'"{name.removeprefix("N3C_").removesuffix("_FILE").lower()}"' in source


@pytest.mark.parametrize("service", ["webserver", "daemon", "dask-scheduler", "dask-worker"])
def test_each_command_is_understood(compose, service):
    programs = {
        ("n3c", "up"): typer.main.get_command(app).commands["up"],
        ("dask", "scheduler"): dask_scheduler.main,
        ("dask", "worker"): dask_worker.main,
    }
    program, command, *arguments = compose["services"][service]["command"]
    assert programs[program, command].make_context(command, arguments).args == []


def test_nothing_listens_beyond_the_host_and_uploads_are_apart(compose):
    services = compose["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    beside_sftp = {name for name, service in services.items() if "uploads" in service["networks"]}
    assert beside_sftp == {"daemon", "sftp"}
    assert list(services["sftp"]["networks"]) == ["uploads"]
