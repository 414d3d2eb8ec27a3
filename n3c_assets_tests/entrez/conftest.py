import tempfile
from contextlib import ExitStack

import pytest

from n3c_assets.core.project import Project
from n3c_assets_tests.servers.eutils import eutils_server


@pytest.fixture(scope="session")
def recorded(reference_data):
    return reference_data / "entrez"


@pytest.fixture
def eutils():
    with eutils_server(rate=10_000, uids={"sra": range(100, 200)}) as server:
        yield server


@pytest.fixture(scope="module")
def workspace():
    """A project for the commands that need none, with DuckDB kept open."""
    with Project.temporary() as opened, opened.connect():
        yield opened


@pytest.fixture
def configured(tmp_path, tmp_path_factory, eutils, monkeypatch):
    """Makes projects that know only the stand-in, and share a rate limit only with each other."""
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("temp")))
    monkeypatch.setattr(tempfile, "tempdir", None)

    def create(name="project", **settings):
        quick = {"requests_per_second": 5000, "retry_seconds": 0, "attempts": 3, "batch_size": 25}
        entrez = quick | {"queries": {"q": {"term": "rna"}}} | settings | {"base_url": eutils.url}
        project = Project.create(tmp_path / name, {"entrez": entrez})
        connections.enter_context(project.connect())
        return project

    with ExitStack() as connections:
        yield create


@pytest.fixture
def project(configured):
    return configured()
