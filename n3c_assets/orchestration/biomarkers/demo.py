"""The demo's biomarkers: some merge, two wait for review, and one is quarantined."""

from pathlib import Path
from typing import Any

from n3c_assets.biomarkers.settings import BiomarkerSettings
from n3c_assets.core.drop import DropFolders
from n3c_assets.core.project import Project
from n3c_assets.orchestration.biomarkers.jobs import run_ingest
from n3c_assets.synthetic.biomarkers import demo_records, write_json

TITLE = "Assigning biomarker IDs"
SETTINGS: dict[str, Any] = {}


def run(project: Project) -> None:
    path = write_json(project.path("inputs/laboratory_biomarkers.json"), demo_records())
    folder = project.settings(BiomarkerSettings).drop_folder
    with DropFolders(project) as drop:
        drop.write(folder, path.name, path)
        run_ingest(project, path.name)
        # The sensor would take it again.
        Path(drop.place(folder).path, path.name).unlink()
