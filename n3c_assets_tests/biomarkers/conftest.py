from uuid import uuid4

import pytest
from pymongo import MongoClient

from n3c_assets.core.project import Project
from n3c_assets_tests.servers.mongodb import mongodb_server


@pytest.fixture(scope="package")
def mongodb():
    with mongodb_server() as server:
        yield server


@pytest.fixture
def on_mongodb(mongodb):
    """Settings for a database of the test's own."""
    return {"biomarkers": {"mongodb_url": mongodb.url, "mongodb_database": uuid4().hex}}


@pytest.fixture
def database(on_mongodb):
    settings = on_mongodb["biomarkers"]
    with MongoClient(settings["mongodb_url"]) as client:
        yield client[settings["mongodb_database"]]


@pytest.fixture(params=["embedded", "mongodb"])
def either(request, tmp_path):
    """A project on each store."""
    settings = request.getfixturevalue("on_mongodb") if request.param == "mongodb" else {}
    return Project.create(tmp_path / "either", settings)


@pytest.fixture(scope="session")
def data(reference_data):
    return reference_data / "biomarkers"
