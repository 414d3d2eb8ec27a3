"""The demo: a project with synthetic inputs for every domain, run through the real graph."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from n3c_assets.core.domains import domain_modules
from n3c_assets.core.errors import InputError
from n3c_assets.core.project import SETTINGS_FILE, Project

_MARKER = ".demo"


def run_demo(home: Path, say: Callable[[str], None]) -> Project:
    """Create the demo, or run it again. Each domain's `demo` has `SETTINGS`, `TITLE` and `run`."""
    is_new = not (home / SETTINGS_FILE).exists()
    if not (is_new or (home / _MARKER).exists()):
        raise InputError(f"{home} holds a project that is not a demo.", "Choose another folder.")
    demos = domain_modules("orchestration.{}.demo")
    if is_new:
        settings: dict[str, Any] = {"drop": {"poll_seconds": 5, "settle_seconds": 2}}
        for demo in demos:
            settings |= demo.SETTINGS
        (Project.create(home, settings).home / _MARKER).touch()
    project = Project.open(home)
    for demo in demos:
        say(f"{demo.TITLE} …")
        demo.run(project)
    return project
