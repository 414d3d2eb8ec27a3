"""The registry as an asset. It is apart because pandas is slow to import."""

import dagster as dg
import pandas as pd
from dagster_pandas import PandasColumn, create_dagster_pandas_dataframe_type
from pydantic import Field

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.sites import Site, add_site, create_folders, list_sites
from n3c_assets.orchestration.clinical.partitions import SITES_NAME
from n3c_assets.orchestration.reporting import listing
from n3c_assets.orchestration.resources import ProjectResource

SiteRegistry = create_dagster_pandas_dataframe_type(
    name="SiteRegistry",
    description="One row for each registered site.",
    columns=[
        PandasColumn.integer_column("id", 0, 1023, non_nullable=True, unique=True),
        PandasColumn.string_column("abbreviation", non_nullable=True, unique=True),
        PandasColumn.string_column("name", non_nullable=True),
        PandasColumn.categorical_column("cdm", {cdm.value for cdm in Cdm}, of_types="object"),
        PandasColumn.string_column("folder", non_nullable=True, unique=True),
    ],
)


class NewSite(dg.Config):
    abbreviation: str = Field("", description="Leave empty to only list the sites.")
    cdm: str = Field("omop", description=f"One of {', '.join(Cdm)}.")
    name: str = ""
    partner_id: int | None = Field(None, description="0 to 1023; by default the lowest free one.")
    folder: str = Field("", description="By default the abbreviation, below drop.location.")


@dg.asset(
    group_name="clinical_intake",
    kinds={"pandas"},
    dagster_type=SiteRegistry,
)
def site_registry(
    context: dg.AssetExecutionContext, config: NewSite, project: ProjectResource
) -> dg.Output[pd.DataFrame]:
    """The registered sites. To add one, open the launchpad and fill in its abbreviation."""
    opened = project.open()
    if config.abbreviation:
        create_folders(opened, add_site(opened, **config.model_dump()))
    rows = [site.model_dump(mode="json") for site in list_sites(opened)]
    context.instance.add_dynamic_partitions(SITES_NAME, [row["abbreviation"] for row in rows])
    frame = pd.DataFrame(rows, columns=list(Site.model_fields)).astype({"id": "int64"})
    return dg.Output(frame, metadata={"dagster/row_count": len(rows), "sites": listing(rows)})
