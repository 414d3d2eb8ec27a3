import os
import shutil

import pytest
import yaml

from n3c_assets.core.project import Project
from n3c_assets.synthetic.search import write_commons

from .helpers import build, gen3_recipe


@pytest.fixture(autouse=True)
def no_tube_settings(monkeypatch, tmp_path):
    """Whatever deployment this machine belongs to, tests never reach it."""
    for name in [n for n in os.environ if n.startswith(("DB_", "ES_", "PG", "DICTIONARY_URL"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "xdg"))


@pytest.fixture(scope="session")
def gen3(reference_data):
    return reference_data / "gen3"


@pytest.fixture
def project(tmp_path):
    project = Project.create(tmp_path / "project", {"compute": {"threads": 1}})
    # While one connection is open, the others need not start DuckDB again.
    with project.connect():
        yield project


@pytest.fixture(scope="session")
def written_commons(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commons")
    with Project.temporary() as project:
        write_commons(project, folder, subjects=30)
    return folder


@pytest.fixture
def commons(written_commons, tmp_path):
    """A folder with a small synthetic commons."""
    return shutil.copytree(written_commons, tmp_path / "commons")


@pytest.fixture
def build_text(gen3, project, tmp_path):
    """Builds a mapping file's text on the graph of corner cases."""

    def run(text, data=gen3 / "corner-cases"):
        (tmp_path / "etlMapping.yaml").write_text(text)
        return build(project, gen3_recipe(data, tmp_path / "etlMapping.yaml"), tmp_path / "out")

    return run


@pytest.fixture
def subjects(build_text):
    """Builds an aggregator of subjects from the rest of its entry."""

    def run(entry):
        index = {"name": "subjects", "doc_type": "subject", "type": "aggregator", "root": "subject"}
        text = yaml.safe_dump({"mappings": [index | yaml.safe_load(entry)]})
        return build_text(text)[0]["subjects"]

    return run
