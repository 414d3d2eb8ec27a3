from itertools import count

import pytest

from n3c_assets.clinical.pipeline import ingest
from n3c_assets.clinical.sites import add_site
from n3c_assets_tests.clinical.extracts import write_zip


@pytest.fixture
def site(project):
    return add_site(project, "abc", "omop", partner_id=77)


@pytest.fixture
def submit(project, site, tmp_path):
    """Ingests tables for the site `abc`, each time under a later name, and returns the verdict."""
    numbers = count(1)

    def send(files, name=None):
        name = name or f"abc_omop_20240101_{next(numbers)}.zip"
        return ingest(project, "abc", write_zip(tmp_path / name, files))

    return send
