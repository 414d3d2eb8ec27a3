"""Copying a query's tables and reports out of the lake."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from n3c_assets.core.lake import Contents
from n3c_assets.core.project import Project
from n3c_assets.entrez.queries import stored
from n3c_assets.entrez.stages import FlatNotes
from n3c_assets.entrez.tables import MAIN, output_folder

REPORTS_FOLDER = "reports/entrez"


def export_flat(project: Project, name: str, database: str, out: Path) -> None:
    """The query's own database gives `main.parquet`; the tables of others bear their name."""
    flat = stored(project, name, "flat")
    tables = {"uids": stored(project, name, "raw").tables[f"{name}__uids"]}
    for db, names in FlatNotes.model_validate(flat.meta).databases.items():
        for own, full in names.items():
            tables[own if db == database else full.removeprefix(f"{name}__")] = flat.tables[full]
    with output_folder(out) as folder:
        pq.write_table(pa.schema({"_record": "int64"}).empty_table(), folder / f"{MAIN}.parquet")
        for own, table in tables.items():
            for file in table.files:
                shutil.copyfile(project.lake.path(file), folder / f"{own}.parquet")


def export_cleaning_reports(project: Project, name: str) -> Path:
    return _export_files(project, stored(project, name, "cleaned"), f"cleaning/{name}")


def export_merging_report(project: Project, star: Contents) -> Path:
    return _export_files(project, star, "merging")


def _export_files(project: Project, dataset: Contents, below: str) -> Path:
    out = project.path(REPORTS_FOLDER) / below
    with output_folder(out) as folder:
        for name, file in dataset.files.items():
            shutil.copyfile(project.lake.path(file), folder / name)
    return out
