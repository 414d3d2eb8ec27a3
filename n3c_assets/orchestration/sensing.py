"""The one way to start runs from files in drop folders."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg

from n3c_assets.core.drop import DroppedFile
from n3c_assets.core.errors import UnavailableError
from n3c_assets.core.project import Project
from n3c_assets.core.settings import DropSettings
from n3c_assets.core.watch import Arrival, Refusal, WatchState, look, notes
from n3c_assets.orchestration.home import SERIAL_TAG
from n3c_assets.orchestration.resources import ProjectResource

_SLOWEST_TICK_SECONDS = 60
_MOST_REMARKS = 5
_UNFINISHED = [dg.DagsterRunStatus[name] for name in ("QUEUED", "STARTING", "STARTED")]


def unfinished_runs(instance: dg.DagsterInstance, job_name: str) -> Sequence[dg.DagsterRun]:
    """For a sensor that must not ask for what is already under way."""
    return instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED, job_name=job_name))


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
    A run that fails because a server, the disk or memory did is requested again.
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
        _give_back_interrupted(context.instance, name, state)
        requests = [
            _keyed(request(opened, arrival), arrival, state)
            for arrival in look(opened, name, folders(opened), state)
        ]
        missing = []
        for wanted in partitions(opened):
            known = set(context.instance.get_dynamic_partitions(wanted.partitions_def_name))
            if keys := [key for key in wanted.partition_keys if key not in known]:
                missing.append(dg.AddDynamicPartitionsRequest(wanted.partitions_def_name, keys))
        return dg.SensorResult(
            run_requests=requests,
            skip_reason=None if requests else _why_idle(state),
            dynamic_partitions_requests=missing,
            cursor=state.model_dump_json(exclude_defaults=True),
        )

    return sensor


def _why_idle(state: WatchState) -> str:
    if not state.folders:
        return "No folder is set up to be watched."
    remarks = [
        " ".join(filter(None, (n["folder"], n["file"]))) + f": {n['note']}" for n in notes(state)
    ]
    more = ["`n3c status` lists the rest."] if remarks[_MOST_REMARKS:] else []
    return "\n".join(["No new file has settled.", *remarks[:_MOST_REMARKS], *more])


def _run_key(folder: str, file: DroppedFile, state: WatchState) -> str:
    retries = state.folders[folder].retries.get(file.name)
    digest = hashlib.sha256(repr((folder, *file)).encode()).hexdigest()
    return f"{digest}-{retries}" if retries else digest


def _keyed(request: dg.RunRequest, arrival: Arrival, state: WatchState) -> dg.RunRequest:
    return request.with_replaced_attrs(
        run_key=_run_key(*arrival, state), tags={**request.tags, SERIAL_TAG: arrival.folder}
    )


def _give_back_interrupted(instance: dg.DagsterInstance, sensor: str, state: WatchState) -> None:
    recent = dg.RunsFilter(
        statuses=[dg.DagsterRunStatus.FAILURE],
        tags={"dagster/sensor_name": sensor},
        updated_after=datetime.now(UTC) - timedelta(days=1),
    )
    failed = {run.tags.get("dagster/run_key"): run.run_id for run in instance.get_runs(recent)}
    for folder, known in state.folders.items() if failed else ():
        for name, signature in list(known.taken.items()):
            run_id = failed.get(_run_key(folder, DroppedFile(name, *signature), state))
            if run_id and _was_interrupted(instance, run_id):
                known.give_back(name)


def _was_interrupted(instance: dg.DagsterInstance, run_id: str) -> bool:
    entries = instance.all_logs(run_id, of_type=dg.DagsterEventType.STEP_FAILURE)
    errors = (entry.get_dagster_event().step_failure_data.error for entry in entries)
    return any(e and e.cause and e.cause.cls_name == UnavailableError.__name__ for e in errors)
