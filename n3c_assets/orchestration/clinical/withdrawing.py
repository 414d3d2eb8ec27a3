"""What follows a change to the release that no ingest made."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from n3c_assets.biomarkers.measured import MEASURED, publish_measured
from n3c_assets.clinical.quality.portal import build_portal
from n3c_assets.clinical.releases.record import current_release
from n3c_assets.core.project import Project
from n3c_assets.orchestration.running import project_instance
from n3c_assets.orchestration.search.jobs import refresh_after_withdrawal


@contextmanager
def followed_up(project: Project, description: str) -> Iterator[None]:
    """Afterwards, show a new release in Dagster, and rebuild what is made from it.

    That is done even after a failure, since the release may have lost a site all the same.
    """
    before = current_release(project)
    try:
        yield
    finally:
        after = current_release(project)
        if after and (before is None or after.number != before.number):
            with project_instance(project) as instance:
                for name in after.notes.sets:
                    event = dg.AssetMaterialization(
                        name.value, description, {"release": after.number}
                    )
                    instance.report_runless_asset_event(event)
        if project.lake.current(MEASURED):
            publish_measured(project)
        refresh_after_withdrawal(project)
        build_portal(project)
