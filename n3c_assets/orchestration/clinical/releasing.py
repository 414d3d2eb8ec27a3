"""Assets that release sites and pool them."""

import dagster as dg

from n3c_assets.clinical.releases import publish_lds, release_site
from n3c_assets.orchestration.clinical.intake import Result
from n3c_assets.orchestration.clinical.partitions import SITES, open_site
from n3c_assets.orchestration.reporting import ON_ANY_UPDATE, row_counts
from n3c_assets.orchestration.resources import ProjectResource


@dg.asset(partitions_def=SITES, deps=["verdict"], group_name="releases", kinds={"duckdb"})
def released(context: dg.AssetExecutionContext, project: ProjectResource) -> Result:
    """The site's last submission that passed, without identifiers. A held one changes nothing."""
    part = release_site(*open_site(context, project))
    metadata = {"zip": part.notes.submission.name, **row_counts(part.tables)} if part else {}
    version = dg.DataVersion(str(part.version if part else 0))
    return dg.MaterializeResult(metadata=metadata, data_version=version)


@dg.asset(
    deps=[released], group_name="releases", kinds={"parquet"}, automation_condition=ON_ANY_UPDATE
)
def lds(project: ProjectResource) -> Result:
    """The Limited Data Set: every released site's rows, as the SQL schema `lds`."""
    dataset = publish_lds(project.open())
    return dg.MaterializeResult(
        metadata={"sites": len(dataset.meta["submissions"]), **row_counts(dataset.tables)},
        data_version=dg.DataVersion(str(dataset.version)),
    )
