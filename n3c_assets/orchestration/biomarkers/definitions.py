"""The biomarker assets and jobs, with the sensors that start them."""

from contextlib import suppress
from datetime import UTC, datetime

import dagster as dg

from n3c_assets.biomarkers.merged import MERGED
from n3c_assets.biomarkers.mirror import PUBLISHED, documents_of
from n3c_assets.biomarkers.settings import BiomarkerSettings
from n3c_assets.biomarkers.submissions import why_not_taken
from n3c_assets.core.drop import DropFolders
from n3c_assets.core.errors import UnavailableError
from n3c_assets.core.project import Project
from n3c_assets.core.watch import Arrival, Refusal
from n3c_assets.orchestration.biomarkers.jobs import (
    PIPELINE,
    ingest_biomarkers,
    publish_biomarkers,
    steps_for,
)
from n3c_assets.orchestration.home import SERIAL_TAG
from n3c_assets.orchestration.resources import ProjectResource
from n3c_assets.orchestration.sensing import drop_sensor, unfinished_runs

_UPLOADS = "biomarker_uploads"


def _folders(project: Project) -> dict[str, Refusal]:
    folder = project.settings(BiomarkerSettings).drop_folder
    if not folder:
        return {}
    if project.lake.current(f"drop/{_UPLOADS}") is None:
        # Before the first look. If this fails, the look reports the folder.
        with suppress(UnavailableError), DropFolders(project) as drop:
            drop.create(folder)
    return {folder: why_not_taken}


def _request(project: Project, arrival: Arrival) -> dg.RunRequest:
    steps = steps_for(arrival.file.name)
    return dg.RunRequest(run_config={"ops": {op: {"config": c} for op, c in steps.items()}})


@dg.sensor(job=publish_biomarkers, default_status=dg.DefaultSensorStatus.RUNNING)
def biomarker_changes(
    context: dg.SensorEvaluationContext, project: ProjectResource
) -> dg.RunRequest | dg.SkipReason:
    """Starts publish_biomarkers after a command has changed the IDs, and otherwise once a day."""
    opened = project.open() if project.exists else None
    ids = opened.lake.current(PUBLISHED) if opened else None
    if not (opened and ids and documents_of(ids).rows):
        return dg.SkipReason("No biomarker has an ID yet.")
    merged, today = opened.lake.current(MERGED), datetime.now(UTC).date()
    if merged and (merged.meta["ids_version"], merged.published_at.date()) == (ids.version, today):
        return dg.SkipReason("Nothing has changed.")
    if unfinished_runs(context.instance, ingest_biomarkers.name):
        return dg.SkipReason("A file is being ingested, and its run publishes.")
    folder = opened.settings(BiomarkerSettings).drop_folder
    return dg.RunRequest(run_key=f"{ids.version} {today}", tags={SERIAL_TAG: folder or PUBLISHED})


def build(project: Project) -> dg.Definitions:
    description = "Starts ingest_biomarkers for each new file in the curators' drop folder."
    uploads = drop_sensor(_UPLOADS, description, project, ingest_biomarkers, _folders, _request)
    return dg.Definitions.merge(PIPELINE, dg.Definitions(sensors=[uploads, biomarker_changes]))
