"""The demo's indices: those of the other domains, and a small Gen3 commons."""

from typing import Any

from n3c_assets.core.project import Project
from n3c_assets.orchestration.search.jobs import run_index_builds
from n3c_assets.synthetic.search import write_commons

TITLE = "Building search indices"
_FOLDER = "inputs/gen3"
SETTINGS: dict[str, Any] = {
    "gen3": {
        "dictionary": f"{_FOLDER}/schema.json",
        "mapping": f"{_FOLDER}/etlMapping.yaml",
        "source": f"{_FOLDER}/tables",
    },
    "search": {"poll_seconds": 15},
}


def run(project: Project) -> None:
    write_commons(project, project.path(_FOLDER), subjects=200)
    run_index_builds(project)
