"""Sites as dynamic partitions, keyed by their abbreviations."""

import dagster as dg

from n3c_assets.clinical.sites import Site, find_site
from n3c_assets.core.project import Project
from n3c_assets.orchestration.resources import ProjectResource

SITES_NAME = "sites"
SITES = dg.DynamicPartitionsDefinition(name=SITES_NAME)


def open_site(
    context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext, project: ProjectResource
) -> tuple[Project, Site]:
    opened = project.open()
    return opened, find_site(opened, context.partition_key)
