"""The demo's hospitals: one of each model is released, and one's second submission is held."""

from pathlib import Path
from typing import Any, NamedTuple

import dagster as dg

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.sites import Site, add_site, create_folders, list_sites
from n3c_assets.clinical.status import submission_rows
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
    # The share of persons that a second export loses, which orphans their rows.
    lost_persons: float = 0


_HOSPITALS = (
    _Hospital("north", Cdm.OMOP, 400),
    _Hospital("south", Cdm.PCORNET, 250),
    _Hospital("east", Cdm.ACT, 300),
    _Hospital("central", Cdm.TRINETX, 250),
    _Hospital("harbour", Cdm.PEDSNET, 200),
    _Hospital("west", Cdm.OMOP, 200, lost_persons=0.25),
)


def run(project: Project) -> None:
    registered = {site.abbreviation: site for site in list_sites(project)}
    folder = project.path("inputs")
    pending: list[tuple[Site, Path]] = []
    for seed, hospital in enumerate(_HOSPITALS):
        abbreviation, name = hospital.abbreviation, f"{hospital.abbreviation.title()} Hospital"
        site = registered.get(abbreviation) or add_site(
            project, abbreviation, hospital.cdm, name=name
        )
        create_folders(project, site)
        zips = _write_zips(hospital, seed, folder)
        pending += [(site, path) for path in zips[_finished(project, site) :]]
    if not pending:
        return
    registry = dg.Definitions(assets=[site_registry], jobs=[dg.define_asset_job("register_sites")])
    run_job(project, registry, "register_sites")
    run_vocabulary_load(project, folder / "vocabulary")
    # The connection keeps DuckDB, and what it knows of the vocabulary, open between the sites.
    with project.connect():
        for site, path in pending:
            run_ingest(project, site, path)


def _write_zips(hospital: _Hospital, seed: int, folder: Path) -> list[Path]:
    abbreviation, cdm, persons, lost = hospital
    whole = write_submission(abbreviation, cdm, persons, seed, folder)
    if not lost:
        return [whole]
    earlier = whole.replace(folder / f"{abbreviation}_{cdm}_20240301.zip")
    return [earlier, write_submission(abbreviation, cdm, persons, seed, folder, lost_persons=lost)]


def _finished(project: Project, site: Site) -> int:
    """How many of a site's submissions an earlier run of the demo saw through."""
    rows = enumerate(submission_rows(project, site), 1)
    return max((number for number, row in rows if row["state"] in ("released", "held")), default=0)
