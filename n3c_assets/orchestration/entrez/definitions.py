"""The Entrez assets, with the schedule and the sensor that start them."""

from collections.abc import Iterator

import dagster as dg

from n3c_assets.core.project import Project
from n3c_assets.core.watch import Arrival, Refusal
from n3c_assets.entrez.queries import DROPPED, list_queries
from n3c_assets.entrez.settings import EntrezSettings
from n3c_assets.orchestration.entrez.assets import QUERIES, QUERIES_NAME
from n3c_assets.orchestration.entrez.jobs import (
    PIPELINE,
    RAW_STEP,
    harvest_entrez,
    load_entrez_files,
)
from n3c_assets.orchestration.home import SERIAL_TAG
from n3c_assets.orchestration.resources import ProjectResource
from n3c_assets.orchestration.sensing import drop_sensor

_SUFFIXES = (".xml", ".json", ".csv", ".tsv", ".txt", ".xlsx", ".parquet")


def _refusal(name: str) -> str | None:
    is_known = name.lower().removesuffix(".gz").endswith(_SUFFIXES)
    return None if is_known and name[0] not in ".~" else f"it is not {', '.join(_SUFFIXES)}"


def _folders(project: Project) -> dict[str, Refusal]:
    folder = project.settings(EntrezSettings).drop_folder
    return {folder: _refusal} if folder else {}


def _request(project: Project, arrival: Arrival) -> dg.RunRequest:
    config = {"ops": {RAW_STEP: {"config": {"dropped": arrival.file.name}}}}
    return dg.RunRequest(partition_key=DROPPED, run_config=config)


def _partitions(project: Project) -> list[dg.AddDynamicPartitionsRequest]:
    return [QUERIES.build_add_request(list(list_queries(project)))]


def build(project: Project) -> dg.Definitions:
    @dg.schedule(
        job=harvest_entrez,
        cron_schedule=project.settings(EntrezSettings).schedule,
        execution_timezone="America/New_York",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def entrez_harvests(
        context: dg.ScheduleEvaluationContext, project: ProjectResource
    ) -> Iterator[dg.RunRequest | dg.SkipReason]:
        """Harvests each query in n3c.toml, one after another."""
        names = list(project.open().settings(EntrezSettings).queries) if project.exists else []
        if not names:
            yield dg.SkipReason("There is no query under [entrez.queries] in n3c.toml.")
        context.instance.add_dynamic_partitions(QUERIES_NAME, names)
        for name in names:
            yield dg.RunRequest(run_key=name, partition_key=name, tags={SERIAL_TAG: "entrez"})

    description = "Keeps a partition for each query, and loads files from entrez.drop_folder."
    sensor = drop_sensor(
        "entrez_files", description, project, load_entrez_files, _folders, _request, _partitions
    )
    return dg.Definitions.merge(
        PIPELINE, dg.Definitions(schedules=[entrez_harvests], sensors=[sensor])
    )
