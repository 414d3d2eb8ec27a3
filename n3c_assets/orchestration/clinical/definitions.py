"""The clinical part of the asset graph, with the sensor that starts it."""

from functools import lru_cache, partial

import dagster as dg

from n3c_assets.clinical.sites import Site, list_sites
from n3c_assets.clinical.zip_names import why_not_taken
from n3c_assets.core.project import Project
from n3c_assets.core.watch import Arrival, Refusal
from n3c_assets.orchestration.clinical.alerting import crashes, health_checks
from n3c_assets.orchestration.clinical.jobs import PIPELINE, ingest_site
from n3c_assets.orchestration.clinical.partitions import SITES
from n3c_assets.orchestration.clinical.registry import site_registry
from n3c_assets.orchestration.sensing import drop_sensor


def _folders(project: Project) -> dict[str, Refusal]:
    sites = (site for site in list_sites(project) if not site.is_withdrawn)
    return {site.incoming: partial(why_not_taken, site) for site in sites}


@lru_cache(maxsize=1)
def _senders(project: Project) -> dict[str, Site]:
    """Read once for each tick, which opens the project anew, however many zips it finds."""
    return {site.incoming: site for site in list_sites(project)}


def _request(project: Project, arrival: Arrival) -> dg.RunRequest:
    site = _senders(project)[arrival.folder]
    config = {"ops": {"raw_zips": {"config": {"name": arrival.file.name}}}}
    return dg.RunRequest(partition_key=site.abbreviation, run_config=config)


def _partitions(project: Project) -> list[dg.AddDynamicPartitionsRequest]:
    return [SITES.build_add_request([site.abbreviation for site in list_sites(project)])]


def build(project: Project) -> dg.Definitions:
    description = "Starts ingest_site for each new zip in a site's incoming folder."
    sensor = drop_sensor(
        "site_uploads", description, project, ingest_site, _folders, _request, _partitions
    )
    return dg.Definitions.merge(
        PIPELINE, dg.Definitions(assets=[site_registry], sensors=[sensor, health_checks, crashes])
    )
