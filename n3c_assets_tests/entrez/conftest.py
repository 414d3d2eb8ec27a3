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


@pytest.fixture
def configured(tmp_path, eutils):
    """Makes projects that know only the stand-in."""

    def create(name="project", **settings):
        quick = {"requests_per_second": 5000, "retry_seconds": 0, "attempts": 3, "batch_size": 25}
        entrez = quick | {"queries": {"q": {"term": "rna"}}} | settings | {"base_url": eutils.url}
        return Project.create(tmp_path / name, {"entrez": entrez})

    return create


@pytest.fixture
def project(configured):
    return configured()
