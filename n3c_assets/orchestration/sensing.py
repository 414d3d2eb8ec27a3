"""The one way to start runs from files in drop folders."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import dagster as dg

from n3c_assets.core.project import Project
from n3c_assets.core.settings import DropSettings
from n3c_assets.core.watch import Arrival, Refusal, WatchState, look
from n3c_assets.orchestration.home import SERIAL_TAG
from n3c_assets.orchestration.resources import ProjectResource

_SLOWEST_TICK_SECONDS = 60


def drop_sensor(
    name: str,
    description: str,
    project: Project,
    job: Any,
    folders: Callable[[Project], Mapping[str, Refusal]],
    request: Callable[[Project, Arrival], dg.RunRequest],
    partitions: Callable[[Project], list[dg.AddDynamicPartitionsRequest]] = lambda _: [],
) -> dg.SensorDefinition:
    """A running sensor that requests one run for each file that is new and fully uploaded.

    The sensor only lists; the run downloads. Runs from one folder take turns, oldest file first.
    """
    poll_seconds = project.settings(DropSettings).poll_seconds

    @dg.sensor(
        name=name,
        description=description,
        job=job,
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=max(1, int(min(poll_seconds, _SLOWEST_TICK_SECONDS))),
    )
    def sensor(context: dg.SensorEvaluationContext, project: ProjectResource) -> dg.SensorResult:
        if not project.exists:
            return dg.SensorResult(skip_reason=f"No project in {project.home}; set N3C_HOME.")
        opened = project.open()
        state = WatchState.model_validate_json(context.cursor or "{}")
        requests = [
            _keyed(request(opened, arrival), arrival)
            for arrival in look(opened, name, folders(opened), state)
        ]
        missing = []
        for wanted in partitions(opened):
            known = set(context.instance.get_dynamic_partitions(wanted.partitions_def_name))
            if keys := [key for key in wanted.partition_keys if key not in known]:
                missing.append(dg.AddDynamicPartitionsRequest(wanted.partitions_def_name, keys))
        return dg.SensorResult(
            run_requests=requests,
            skip_reason=None if requests else "No new file has settled.",
            dynamic_partitions_requests=missing,
            cursor=state.model_dump_json(exclude_defaults=True),
        )

    return sensor


def _keyed(request: dg.RunRequest, arrival: Arrival) -> dg.RunRequest:
    return request.with_replaced_attrs(
        run_key=hashlib.sha256(repr((arrival.folder, *arrival.file)).encode()).hexdigest(),
        tags={**request.tags, SERIAL_TAG: arrival.folder},
    )
