"""The merged record set, cleaned as the merge of two tables is."""

from n3c_assets.core.engine import write_parquet
from n3c_assets.core.fingerprints import fingerprint
from n3c_assets.core.lake import Contents, Dataset, Table
from n3c_assets.core.project import Project
from n3c_assets.core.tasks import run_tasks
from n3c_assets.entrez.clean.plan import Plan
from n3c_assets.entrez.clean.report import REPORT_FILE
from n3c_assets.entrez.clean.stored import Cleaned, clean_into
from n3c_assets.entrez.merge.entities import VIEWS, create_views
from n3c_assets.entrez.queries import free_old_versions
from n3c_assets.entrez.stages import add_tables

STAR = "entrez/star"


def clean_records(project: Project, merged: Dataset) -> tuple[Dataset, Plan]:
    """Publish `records__clean` and its side tables, with their report."""
    lake, inputs = project.lake, fingerprint(project, merged.meta["fingerprint"])
    with lake.lock("entrez-star"):
        star = lake.current(STAR)
        if not star or star.meta["fingerprint"] != inputs:
            ((plan, own, report),) = run_tasks(project, _clean, [merged], label="Cleaning")
            tables: dict[str, Table] = {}
            add_tables(tables, "records__clean", own)
            meta = {"fingerprint": inputs, "plan": plan.model_dump()}
            star = lake.publish(
                STAR, Contents(tables=tables, files={REPORT_FILE: report}, meta=meta)
            )
            free_old_versions(project, [STAR])
    return star, Plan.model_validate(star.meta["plan"])


def _clean(project: Project, merged: Dataset) -> Cleaned:
    with project.lake.scratch() as scratch:
        path = scratch / "records.parquet"
        with project.connect() as connection:
            create_views(connection, project.lake, merged.tables)
            write_parquet(connection, f"{VIEWS['records']} ORDER BY record", path)
        return clean_into(project, STAR, "Cleaning of the merged records", path, moves_sparse=False)
