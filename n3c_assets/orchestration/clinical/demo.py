"""The demo's hospitals: several are released, and one is held."""

from typing import Any, NamedTuple

import dagster as dg

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.sites import add_site, create_folders, list_sites
from n3c_assets.core.project import Project
from n3c_assets.orchestration.clinical.jobs import run_ingest, run_vocabulary_load
from n3c_assets.orchestration.clinical.registry import site_registry
from n3c_assets.orchestration.running import run_job
from n3c_assets.synthetic.clinical import write_submission

TITLE = "Ingesting hospitals' submissions"
SETTINGS: dict[str, Any] = {"releases": {"date_shifted": True}}


class _Hospital(NamedTuple):
    abbreviation: str
    cdm: Cdm
    persons: int
    # The share of persons that its export loses, which orphans their rows.
    lost_persons: float = 0


_HOSPITALS = (
    _Hospital("north", Cdm.OMOP, 400),
    _Hospital("south", Cdm.PCORNET, 250),
    _Hospital("east", Cdm.ACT, 300),
    _Hospital("central", Cdm.TRINETX, 250),
    _Hospital("harbour", Cdm.PEDSNET, 200),
    _Hospital("west", Cdm.OMOP, 200, lost_persons=0.05),
)


def run(project: Project) -> None:
    registered = {site.abbreviation: site for site in list_sites(project)}
    folder = project.path("inputs")
    zips = {}
    for seed, (abbreviation, cdm, persons, lost) in enumerate(_HOSPITALS):
        name = f"{abbreviation.title()} Hospital"
        site = registered.get(abbreviation) or add_site(project, abbreviation, cdm, name=name)
        create_folders(project, site)
        zips[site] = write_submission(abbreviation, cdm, persons, seed, folder, lost_persons=lost)
    registry = dg.Definitions(assets=[site_registry], jobs=[dg.define_asset_job("register_sites")])
    run_job(project, registry, "register_sites")
    run_vocabulary_load(project, folder / "vocabulary")
    for site, path in zips.items():
        run_ingest(project, site, path)
