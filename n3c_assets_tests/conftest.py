import gc
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from n3c_assets.clinical.keys import hashing
from n3c_assets.core.project import Project

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# As the command does for itself. The tests start hundreds of other processes.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
FORBID_SKIPS = bool(os.environ.get("N3C_TESTS_FORBID_SKIPS"))
for variable in [name for name in os.environ if name.startswith("N3C_")]:
    if not variable.startswith(("N3C_TESTS_", "N3C_DEBUG")):
        del os.environ[variable]


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no worker is left alone with one at the end."""
    longest = ("test_demo.py", "test_canaries.py", "test_unattended.py")
    items.sort(key=lambda item: (item.path.name not in longest, item.path.parent.name != "cluster"))


def pytest_collection_finish():
    """Every library is imported by now, and the collector need not keep scanning their objects."""
    gc.freeze()
    gc.set_threshold(10_000)


@pytest.fixture(scope="module", autouse=True)
def seeded_secrets(request):
    """Keys and date offsets follow from a project's secrets, and so are the same in every run."""
    draws = random.Random(f"{os.environ.get('N3C_TESTS_SEED', '')} {request.node.nodeid}")
    seeded = SimpleNamespace(token_urlsafe=lambda size: draws.randbytes(size).hex())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hashing, "secrets", seeded)
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and FORBID_SKIPS:
        report.outcome = "failed"
        report.longrepr = f"Skipping is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def reference_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data is not in ../shared/data")
    return folder


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "project")


@pytest.fixture
def connection(project):
    with project.connect() as opened:
        yield opened


@pytest.fixture(scope="session")
def n3c():
    """Runs the real command in a process of its own, and checks its exit status."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "n3c_assets", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or shutil.which("google-chrome")
    if not executable:
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        # Pages must work with no network, so only loopback resolves.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=executable, args=[offline])
