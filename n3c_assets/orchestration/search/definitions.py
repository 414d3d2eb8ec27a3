"""The search part of the asset graph, with the sensor that keeps it current."""

import json
import time
from collections.abc import Mapping

import dagster as dg

from n3c_assets.core.errors import InputError, N3cError
from n3c_assets.core.project import Project
from n3c_assets.orchestration.home import SERIAL_TAG
from n3c_assets.orchestration.resources import ProjectResource
from n3c_assets.orchestration.search.assets import GEN3_COMMONS, index_assets
from n3c_assets.orchestration.sensing import unfinished_runs
from n3c_assets.search.building import pending_change
from n3c_assets.search.catalogue import Recipe, recipes
from n3c_assets.search.settings import SearchSettings
from n3c_assets.search.sources.opening import NotPublishedError

JOB = "build_indices"
# How long a change whose run failed waits for the next one.
_RETRY_SECONDS = 900
# The job of the runs that automation and backfills start.
_ANY_ASSETS = "__ASSET_JOB"


def build(project: Project) -> dg.Definitions:
    assets = index_assets(project)
    if not assets:
        return dg.Definitions()
    job = dg.define_asset_job(
        JOB, list(assets.values()), description="Rebuilds and loads the indices that are stale."
    )
    commons = [GEN3_COMMONS] if any(recipe.commons for recipe in recipes(project)) else []
    sensor = dg.sensor(
        name="index_sources",
        description="Rebuilds an index when its mapping, its dataset or Gen3's transaction log "
        "changes, or when the server lacks it.",
        job=job,
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=project.settings(SearchSettings).poll_seconds,
    )

    @sensor
    def sources(context: dg.SensorEvaluationContext, project: ProjectResource) -> dg.SensorResult:
        if not project.exists:
            return dg.SensorResult(skip_reason=f"No project in {project.home}; set N3C_HOME.")
        return _look(context, project.open(), assets)

    return dg.Definitions(assets=[*commons, *assets.values()], jobs=[job], sensors=[sources])


def _look(
    context: dg.SensorEvaluationContext, project: Project, assets: Mapping[str, dg.AssetsDefinition]
) -> dg.SensorResult:
    """The cursor holds each mapping's last requested change. A run key could not be retried."""
    requested: dict[str, tuple[str, float]] = json.loads(context.cursor or "{}")
    requests, remarks = [], []
    under_way = [
        run for job in (JOB, _ANY_ASSETS) for run in unfinished_runs(context.instance, job)
    ]
    for recipe in recipes(project):
        tags = {SERIAL_TAG: recipe.dataset}
        if recipe.name not in assets:
            remarks.append(f"Reload the definitions to add the mapping {recipe.name}.")
            continue
        keys = assets[recipe.name].keys
        if any(not run.asset_selection or keys & run.asset_selection for run in under_way):
            remarks.append(f"{recipe.name} is being built.")
            continue
        try:
            change = _change(project, recipe)
        except N3cError as error:
            remarks.append(f"{recipe.name}: {error}")
            continue
        last, at = requested.pop(recipe.name, ("", 0))
        if change and (change != last or time.time() - at > _RETRY_SECONDS):
            requests.append(dg.RunRequest(asset_selection=list(keys), tags=tags))
            at = time.time()
        if change:
            requested[recipe.name] = change, at
            remarks.append(f"{recipe.name} is stale: see its last run, which will be repeated.")
    reason = None if requests else " ".join(remarks) or "Nothing has changed."
    return dg.SensorResult(requests, skip_reason=reason, cursor=json.dumps(requested))


def _change(project: Project, recipe: Recipe) -> str | None:
    try:
        return pending_change(project, recipe)
    except NotPublishedError:
        return None
    except (InputError, OSError) as error:
        # Only an operator can mend this, and a failed run is where they will see it.
        return str(error)
