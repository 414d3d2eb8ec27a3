"""The ACeDB jobs."""

import dagster as dg

from n3c_assets.acedb.applying import excise
from n3c_assets.acedb.store.database import DATASET
from n3c_assets.orchestration.acedb.assets import database, fact_log, genes, schema
from n3c_assets.orchestration.resources import ProjectResource

LOG_STEP = "ace__fact_log"
_ASSETS = [schema, fact_log, database, genes]

import_ace = dg.define_asset_job(
    "import_ace", _ASSETS, description="Takes a dump or a patch into the ACeDB database."
)


@dg.op(pool="ace")
def remove_temp_ids(context: dg.OpExecutionContext, project: ProjectResource) -> None:
    opened = project.open()
    context.add_output_metadata({"excised": excise(opened) if opened.lake.current(DATASET) else 0})


@dg.job(description="Removes the temp IDs of the ACeDB database.")
def excise_ace() -> None:
    remove_temp_ids()


PIPELINE = dg.Definitions(assets=_ASSETS, jobs=[import_ace, excise_ace])
