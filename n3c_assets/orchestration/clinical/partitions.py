"""Sites as dynamic partitions, keyed by their abbreviations, and the tag of a site's run."""

import dagster as dg

from n3c_assets.clinical.sites import Site, find_site
from n3c_assets.core.project import Project
from n3c_assets.orchestration.resources import ProjectResource

SITES_NAME = "sites"
SITES = dg.DynamicPartitionsDefinition(name=SITES_NAME)
# What became of the zip that a run was given.
VERDICT_TAG = "n3c/verdict"


def open_site(
    context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext, project: ProjectResource
) -> tuple[Project, Site]:
    opened = project.open()
    return opened, find_site(opened, context.partition_key)
