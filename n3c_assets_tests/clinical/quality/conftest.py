import pytest

from n3c_assets.clinical.quality.standalone import Request, check_extract
from n3c_assets.core.project import Project
from n3c_assets_tests.clinical.extracts import write_zip


@pytest.fixture
def check(tmp_path):
    """Runs `n3c check`'s logic on tables."""
    return lambda files, **options: check_extract(
        Request(write_zip(tmp_path / "extract.zip", files), **options)
    )


@pytest.fixture
def configured(project):
    """The project with other settings."""
    return lambda **document: Project(project.home, document)
