"""How assets and sensors reach the project."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg

from n3c_assets.core.project import SETTINGS_FILE, Project
from n3c_assets.orchestration.liveness import alive


class ProjectResource(dg.ConfigurableResource["ProjectResource"]):
    """The project folder. Its settings are read afresh by every step and tick."""

    home: str

    @property
    def exists(self) -> bool:
        return (Path(self.home) / SETTINGS_FILE).exists()

    def open(self) -> Project:
        return Project.open(self.home)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Generator["ProjectResource"]:
        with alive(context.instance, context.run):
            yield self


def with_project(home: Path, *parts: dg.Definitions) -> dg.Definitions:
    """Merge definitions and bind the resource `project`."""
    # Steps in one process are cheap; a process per step costs seconds.
    shared = dg.Definitions(
        resources={"project": ProjectResource(home=str(home))}, executor=dg.in_process_executor
    )
    return dg.Definitions.merge(shared, *parts)
