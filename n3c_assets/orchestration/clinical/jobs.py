"""The clinical jobs, and running them here and now."""

from pathlib import Path

import dagster as dg

from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.verdicts import Outcome
from n3c_assets.core.errors import DidNotPassError, InputError
from n3c_assets.core.project import Project
from n3c_assets.orchestration.clinical.intake import ACCEPTED, omop, parsed, raw_zips, vocab
from n3c_assets.orchestration.clinical.judging import (
    quality_portal,
    site_notice,
    table_quality,
    verdict,
)
from n3c_assets.orchestration.clinical.releasing import release, released
from n3c_assets.orchestration.running import run_job

_INGEST_ASSETS = [raw_zips, parsed, omop, verdict, released, release, site_notice, quality_portal]

ingest_site = dg.define_asset_job(
    "ingest_site",
    selection=_INGEST_ASSETS,
    description="Takes a site's zip through to the releases, or holds it with its reasons.",
)
load_vocabulary = dg.define_asset_job(
    "load_vocabulary", selection=[vocab], description="Loads a new version of the vocabulary."
)
PIPELINE = dg.Definitions(
    assets=[vocab, *_INGEST_ASSETS],
    asset_checks=[table_quality],
    jobs=[ingest_site, load_vocabulary],
)


def run_ingest(project: Project, site: Site, path: Path | None) -> None:
    """Without a path, the site's current submission is judged and released again.

    A zip that is refused or outdated is raised as an error, once the run has ended.
    """
    # The connection keeps DuckDB, and what it knows of the files, open between the steps.
    with project.connect():
        ops = {"raw_zips": {"path": str(path.absolute()) if path else ""}}
        run = run_job(project, PIPELINE, "ingest_site", partition_key=site.abbreviation, ops=ops)
    for check in run.get_asset_check_evaluations():
        if path and check.check_name == ACCEPTED and not check.passed:
            outcome, why, remedy = (
                str(check.metadata[k].value) for k in ("outcome", "why", "next")
            )
            raise (InputError if outcome == Outcome.REFUSED else DidNotPassError)(why, remedy)


def run_vocabulary_load(project: Project, path: Path) -> None:
    run_job(project, PIPELINE, "load_vocabulary", ops={"vocab": {"path": str(path.absolute())}})
