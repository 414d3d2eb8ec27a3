"""The Entrez jobs, and running them here and now."""

import dagster as dg

from n3c_assets.core.project import Project
from n3c_assets.orchestration.entrez.assets import cleaned, flat, merged, queries, ranked, raw
from n3c_assets.orchestration.running import run_job

RAW_STEP = raw.op.name

harvest_entrez = dg.define_asset_job(
    "harvest_entrez",
    selection=[queries, raw, flat, cleaned],
    config={"ops": {RAW_STEP: {"config": {"online": True}}}},
    description="Fetches a query's new and changed records from NCBI, then flattens and cleans.",
)
load_entrez_files = dg.define_asset_job(
    "load_entrez_files",
    selection=[queries, raw, flat, cleaned],
    description="Flattens and cleans a query's saved files, without calling NCBI.",
)
rank_entrez = dg.define_asset_job(
    "rank_entrez", selection=[merged, ranked], description="Merges all queries and ranks studies."
)
PIPELINE = dg.Definitions(
    assets=[queries, raw, flat, cleaned, merged, ranked],
    jobs=[harvest_entrez, load_entrez_files, rank_entrez],
)


def run_query(project: Project, name: str, *, online: bool, **source: object) -> bool:
    """Take a query as far as its cleaned tables. False if a check ended in an error."""
    job = harvest_entrez if online else load_entrez_files
    ops = {RAW_STEP: {"online": online, **source}}
    run = run_job(project, PIPELINE, job.name, partition_key=name, ops=ops)
    checks = run.get_asset_check_evaluations()
    return all(check.passed or check.severity is dg.AssetCheckSeverity.WARN for check in checks)
