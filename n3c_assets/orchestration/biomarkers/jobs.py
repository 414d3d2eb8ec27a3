"""The biomarker jobs, and running them here and now."""

import dagster as dg
from dagster._core.errors import DagsterAssetCheckFailedError

from n3c_assets.core.project import Project
from n3c_assets.orchestration.biomarkers import assets
from n3c_assets.orchestration.running import run_job

_PUBLISHED = [assets.assigned_ids, assets.merged_records, assets.collisions, assets.measured]
_ASSETS = [assets.raw_files, assets.validated_records, *_PUBLISHED]

ingest_biomarkers = dg.define_asset_job(
    "ingest_biomarkers",
    selection=_ASSETS,
    description="Takes a curator's file through to IDs, merged records and collisions.",
)
publish_biomarkers = dg.define_asset_job(
    "publish_biomarkers",
    selection=_PUBLISHED,
    description="Checks the ID store, and rebuilds what is made from it.",
)
PIPELINE = dg.Definitions(assets=_ASSETS, jobs=[ingest_biomarkers, publish_biomarkers])


def steps_for(name: str) -> dict[str, dict[str, str]]:
    """The configuration that takes a file from the drop folder."""
    return {assets.raw_files.op.name: {"name": name}}


def run_ingest(project: Project, name: str) -> None:
    with project.connect():
        run_job(project, PIPELINE, ingest_biomarkers.name, ops=steps_for(name))


def run_publish(project: Project) -> bool:
    """Returns whether the IDs passed their checks."""
    try:
        with project.connect():
            return run_job(project, PIPELINE, publish_biomarkers.name).success
    except DagsterAssetCheckFailedError:
        return False
