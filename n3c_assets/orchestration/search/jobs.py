"""Building indices here and now, recorded in Dagster."""

import dagster as dg

from n3c_assets.core.project import Project
from n3c_assets.orchestration.running import project_instance, run_job
from n3c_assets.orchestration.search.assets import index_key, index_metadata
from n3c_assets.orchestration.search.definitions import JOB, build
from n3c_assets.search.building import erase_withdrawn


def run_index_builds(project: Project) -> None:
    run_job(project, build(project), JOB)


def refresh_after_withdrawal(project: Project) -> dict[str, int]:
    """Rebuild the indices of the lake that are stale, and erase their earlier versions.

    Call it once the datasets are republished. It gives each index's number of documents.
    """
    outcomes = erase_withdrawn(project).values()
    if rebuilt := [outcome for outcome in outcomes if outcome.rebuilt]:
        with project_instance(project) as instance:
            for outcome in rebuilt:
                for name in outcome.documents:
                    event = dg.AssetMaterialization(
                        index_key(name), "After a withdrawal.", index_metadata(name, outcome)
                    )
                    instance.report_runless_asset_event(event)
    return {name: count for outcome in outcomes for name, count in outcome.documents.items()}
