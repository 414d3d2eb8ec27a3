import pytest

from n3c_assets.core.cluster import client
from n3c_assets_tests.servers.dask import dask_cluster
from n3c_assets_tests.servers.postgres import postgres_server
from n3c_assets_tests.servers.relay import Relay
from n3c_assets_tests.servers.seaweedfs import S3_ENVIRONMENT, s3_server


@pytest.fixture(scope="package")
def s3():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in S3_ENVIRONMENT.items():
            patch.setenv(name, value)
        with s3_server() as server:
            yield server


@pytest.fixture
def relay(s3):
    with Relay(s3.port) as opened:
        yield opened


@pytest.fixture(scope="package")
def cluster():
    with dask_cluster(workers=2) as started:
        yield started


@pytest.fixture(scope="package")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="module")
def sent_calls():
    """Every call that goes to the scheduler, with its task's name."""
    sent, submit = [], client._submit

    def record(connection, name, calls):
        sent.extend((name, call) for call in calls)
        return submit(connection, name, calls)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "_submit", record)
        yield sent
