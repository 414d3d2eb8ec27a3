"""The demo's ACeDB database: a dump, and then a patch."""

from typing import Any

from n3c_assets.acedb.settings import AceSettings
from n3c_assets.core.drop import DropFolders
from n3c_assets.core.project import Project
from n3c_assets.orchestration.acedb.jobs import LOG_STEP, PIPELINE, import_ace
from n3c_assets.orchestration.running import run_job
from n3c_assets.synthetic.acedb import PATCH, write_dump, write_models

TITLE = "Importing an ACeDB dump and a patch"
_FOLDER = "inputs/ace"
SETTINGS: dict[str, Any] = {"ace": {"models": f"{_FOLDER}/models.wrm", "curator": "demo"}}


def run(project: Project) -> None:
    folder, settings = project.path(_FOLDER), project.settings(AceSettings)
    write_models(folder / "models.wrm")
    write_dump(folder / "dump", size=500_000)
    (folder / "patch.ace").write_text(PATCH, encoding="utf-8")
    with DropFolders(project) as drop:
        drop.create(settings.dumps_folder)
        drop.create(settings.patches_folder)
    for name, is_patch in (("dump", False), ("patch.ace", True)):
        config = {"paths": [f"{_FOLDER}/{name}"], "is_patch": is_patch}
        run_job(project, PIPELINE, import_ace.name, ops={LOG_STEP: config})
