"""Cleaning a table into the lake."""

from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from n3c_assets.core.lake import Link, StoredFile, Table
from n3c_assets.core.project import Project
from n3c_assets.entrez.clean.plan import Plan
from n3c_assets.entrez.clean.report import render_report
from n3c_assets.entrez.clean.split import clean
from n3c_assets.entrez.tables import MAIN, Source, column_types


class Cleaned(NamedTuple):
    plan: Plan
    tables: dict[str, Table]
    report: StoredFile


def clean_into(
    project: Project, dataset: str, title: str, path: Path, *, moves_sparse: bool = True
) -> Cleaned:
    lake = project.lake
    with lake.scratch() as folder:
        plan = clean(project, Source.of(path), folder, moves_sparse=moves_sparse)
        keys = {MAIN: (plan.row_column,)} | {name: (key,) for key, name in plan.lookups.items()}
        to_lookups = tuple(Link(column=k, table=name, target=k) for k, name in plan.lookups.items())
        to_main = (Link(column=plan.row_column, table=MAIN, target=plan.row_column),)
        tables = {
            name: Table(
                columns=column_types(pq.read_schema(file := folder / f"{name}.parquet")),
                files=(lake.put_file(dataset, file, size.rows),),
                key=keys.get(name, ()),
                links=to_lookups if name == MAIN else () if name in keys else to_main,
            )
            for name, size in plan.tables.items()
        }
    report = lake.put_bytes(dataset, render_report(title, plan).encode(), ".html")
    return Cleaned(plan, tables, report)
