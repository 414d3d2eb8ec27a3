"""The demo's studies, from saved files alone: no query of it has a search."""

from typing import Any

from n3c_assets.core.drop import DropFolders
from n3c_assets.core.project import Project
from n3c_assets.entrez.queries import list_queries
from n3c_assets.orchestration.entrez.jobs import PIPELINE, rank_entrez, run_query
from n3c_assets.orchestration.running import run_job
from n3c_assets.synthetic.entrez import write_saved_files

TITLE = "Ranking sequencing studies"
_QUERIES = ("rna_seq", "run_selector")
SETTINGS: dict[str, Any] = {
    "entrez": {
        "drop_folder": "entrez",
        "terms": ["lung", "influenza"],
        "queries": {name: {"files": [f"inputs/entrez/{name}/*"]} for name in _QUERIES},
    }
}


def run(project: Project) -> None:
    write_saved_files(*(project.path(f"inputs/entrez/{name}") for name in _QUERIES))
    with DropFolders(project) as drop:
        drop.create(SETTINGS["entrez"]["drop_folder"])
    for name in list_queries(project):
        run_query(project, name, online=False)
    run_job(project, PIPELINE, rank_entrez.name)
