"""The ACeDB assets, with the sensor and the schedule that start them."""

import dagster as dg

from n3c_assets.acedb.reading.sources import SUFFIXES
from n3c_assets.acedb.settings import AceSettings
from n3c_assets.acedb.store.database import DATASET
from n3c_assets.acedb.store.tables import TEMP_TABLES
from n3c_assets.core.archives import is_litter
from n3c_assets.core.project import Project
from n3c_assets.core.watch import Arrival, Refusal
from n3c_assets.orchestration.acedb.assets import is_configured
from n3c_assets.orchestration.acedb.jobs import LOG_STEP, PIPELINE, excise_ace, import_ace
from n3c_assets.orchestration.resources import ProjectResource
from n3c_assets.orchestration.sensing import drop_sensor


def _refusal(name: str) -> str | None:
    is_taken = name.lower().endswith(SUFFIXES) and not is_litter(name)
    return None if is_taken else "it is not .ace or .ace.gz"


def _folders(project: Project) -> dict[str, Refusal]:
    settings = project.settings(AceSettings)
    folders = (settings.dumps_folder, settings.patches_folder) if is_configured(project) else ()
    return {folder: _refusal for folder in folders if folder}


def _request(project: Project, arrival: Arrival) -> dg.RunRequest:
    is_patch = arrival.folder == project.settings(AceSettings).patches_folder
    config = {"dropped": arrival.file.name, "is_patch": is_patch}
    return dg.RunRequest(run_config={"ops": {LOG_STEP: {"config": config}}})


def build(project: Project) -> dg.Definitions:
    @dg.schedule(
        job=excise_ace,
        cron_schedule=project.settings(AceSettings).excise_schedule,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def ace_excisions(project: ProjectResource) -> dg.RunRequest | dg.SkipReason:
        """Removes the temp IDs that imports and patches have left."""
        dataset = project.open().lake.current(DATASET) if project.exists else None
        if dataset and any(dataset.tables[name].rows for name in TEMP_TABLES):
            return dg.RunRequest()
        return dg.SkipReason("There is no temp ID.")

    description = "Starts import_ace for each new file in the folders for dumps and patches."
    sensor = drop_sensor("ace_files", description, project, import_ace, _folders, _request)
    return dg.Definitions.merge(
        PIPELINE, dg.Definitions(sensors=[sensor], schedules=[ace_excisions])
    )
