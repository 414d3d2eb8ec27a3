"""Flattening, cleaning, restoring and merging files, with no lake of the user's involved."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from n3c_assets.core.project import Project
from n3c_assets.entrez.clean.plan import PLAN_FILE, Plan
from n3c_assets.entrez.clean.report import REPORT_FILE, render_report
from n3c_assets.entrez.clean.restore import input_schema, open_cleaned, restored_batches
from n3c_assets.entrez.clean.split import clean
from n3c_assets.entrez.flatten.saved import import_file
from n3c_assets.entrez.flatten.stage import Flat, flatten_pages
from n3c_assets.entrez.formats import check_room, write_table
from n3c_assets.entrez.merge.join import Joined, join
from n3c_assets.entrez.merge.keys import find_match
from n3c_assets.entrez.reading import read_source
from n3c_assets.entrez.settings import EntrezSettings
from n3c_assets.entrez.tables import MAIN, Source, output_folder, written_to


def flatten_files(project: Project, paths: Sequence[Path], out: Path) -> Flat:
    # The connection keeps DuckDB open from one table to the next.
    with project.connect():
        pages = [page for path in paths for page in import_file(project, "pages", path)]
    flat = flatten_pages(project, "flat", pages, MAIN)
    with output_folder(out, paths) as folder:
        for name, table in flat.tables.items():
            shutil.copyfile(project.lake.path(table.files[0]), folder / f"{name}.parquet")
    return flat


def clean_file(project: Project, path: Path, out: Path) -> Plan:
    with project.lake.scratch() as scratch:
        source = _open(project, path, scratch)
        with output_folder(out, [path]) as folder:
            plan = clean(project, source, folder)
            report = render_report(f"Cleaning of {path.name}", plan)
            (folder / REPORT_FILE).write_text(report, encoding="utf-8")
    return plan


def restore_folder(folder: Path, out: Path) -> Plan:
    plan, tables = open_cleaned(folder)
    check_room(out, plan.rows)
    headings = [column.heading for column in plan.columns if plan.has_header]
    write_table(out, input_schema(plan), headings, restored_batches(plan, tables))
    return plan


def merge_files(
    project: Project, left: Path, right: Path, out: Path, on: Sequence[str] = ()
) -> tuple[Joined, Plan]:
    empty = project.settings(EntrezSettings).empty_cells
    with project.lake.scratch() as first, project.lake.scratch() as second:
        one, other = _open(project, left, first), _open(project, right, second)
        is_numbered = "_record" in one.headings and "_record" in other.headings
        if not on and is_numbered and _are_of_one_result(left, right):
            on = ["_record"]
        match = find_match(project, one, other, on)
        with output_folder(out, [left, right]) as folder:
            joined = join(one, other, match, empty, first / "joined", folder / "conflicts.parquet")
            plan = clean(project, joined.source, folder, moves_sparse=False)
            title = f"Merge of {left.name} and {right.name}"
            report = render_report(title, plan, joined.describe())
            (folder / REPORT_FILE).write_text(report, encoding="utf-8")
    return joined, plan


def _are_of_one_result(*paths: Path) -> bool:
    """Only then does a record's number mean the same in each."""
    files = [(path / f"{MAIN}.parquet" if path.is_dir() else path).resolve() for path in paths]
    return set(files) <= set(written_to(files[0].parent))


def _open(project: Project, path: Path, scratch: Path) -> Source:
    """A table, or the folder that an earlier command wrote."""
    if (path / PLAN_FILE).is_file():
        restore_folder(path, scratch / "restored.parquet")
        return Source.of(scratch / "restored.parquet")
    return read_source(project, path / f"{MAIN}.parquet" if path.is_dir() else path, scratch)
