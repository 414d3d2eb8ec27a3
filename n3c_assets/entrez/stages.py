"""A query's way through the lake: raw, flat and cleaned. A stage with unchanged input is kept."""

import glob
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from n3c_assets.core.drop import DropFolders
from n3c_assets.core.errors import InputError
from n3c_assets.core.files import sha256_of
from n3c_assets.core.findings import Balance, Finding
from n3c_assets.core.fingerprints import fingerprint
from n3c_assets.core.lake import Contents, Record, StoredFile, Table
from n3c_assets.core.project import Project
from n3c_assets.core.tasks import run_tasks
from n3c_assets.entrez.clean.plan import Plan
from n3c_assets.entrez.clean.restore import differing_columns
from n3c_assets.entrez.clean.stored import Cleaned, clean_into
from n3c_assets.entrez.flatten.pages import Page
from n3c_assets.entrez.flatten.parts import QUARANTINE
from n3c_assets.entrez.flatten.saved import import_file
from n3c_assets.entrez.flatten.stage import flatten_pages
from n3c_assets.entrez.harvest.stage import UID_COLUMNS, harvest, with_live_records
from n3c_assets.entrez.queries import (
    DROPPED,
    dataset_name,
    free_old_versions,
    list_queries,
    own_datasets,
    query_lock,
    stored,
)
from n3c_assets.entrez.settings import EntrezSettings, Query
from n3c_assets.entrez.tables import MAIN, Source

LARGEST_DROPPED_BYTES = 20 << 30


class SavedFile(Record):
    sha256: str
    pages: tuple[Page, ...]


class Notes(Record):
    """The `meta` of a stage's dataset."""

    fingerprint: str = ""
    balances: tuple[Balance, ...] = ()
    findings: tuple[Finding, ...] = ()


class RawNotes(Notes):
    query: dict[str, Any] = {}
    by_hand: bool = False
    translation: str = ""
    # How many records the last harvest asked NCBI for.
    fetched: int = 0
    harvested: tuple[Page, ...] = ()
    saved: dict[str, SavedFile] = {}

    @property
    def pages(self) -> list[Page]:
        return [*self.harvested, *(page for file in self.saved.values() for page in file.pages)]


class FlatNotes(Notes):
    # By database, the name in the dataset of each of its tables.
    databases: dict[str, dict[str, str]] = {}


class CleanedNotes(FlatNotes):
    plans: dict[str, Plan] = {}


def gather(
    project: Project, name: str, *, online: bool, given: Query | None = None, dropped: str = ""
) -> RawNotes:
    """Take in a query's saved files and, only if `online`, harvest its search.

    `given` is a search from the command line, and `dropped` a file in the drop folder.
    """
    lake, dataset = project.lake, dataset_name(name, "raw")
    with query_lock(project, name):
        known = list_queries(project).get(name)
        query = (
            given.model_copy(update={"files": known.files}) if given and known else given or known
        )
        if query is None:
            said = f"{name} is not a query in n3c.toml, so it is neither harvested nor merged."
            gone = Finding(
                severity="warn",
                rule="unknown",
                message=said,
                remedy="Add it, or delete its partition.",
            )
            return RawNotes(findings=(gone,))
        before = stored(project, name, "raw")
        notes, tables = RawNotes.model_validate(before.meta), before.tables
        searched = (notes.query.get("db"), notes.query.get("term"))
        # The connection keeps DuckDB open from one saved table to the next.
        with project.connect():
            saved = _saved_files(project, name, query, notes.saved, dropped)
        if searched != (query.db, query.term):
            notes, tables = RawNotes(), {}
        if online and query.term:
            earlier = tables.get(f"{name}__uids", Table(columns=UID_COLUMNS))
            got = harvest(project, dataset, name, query, earlier)
            tables = {f"{name}__uids": got.uids}
            notes = RawNotes(
                balances=tuple(got.balances),
                findings=tuple(got.findings),
                translation=got.translation,
                fetched=got.fetched,
                harvested=tuple(got.pages),
            )
        by_hand = name not in project.settings(EntrezSettings).queries
        notes = notes.model_copy(
            update={"query": query.model_dump(), "by_hand": by_hand, "saved": saved}
        )
        files = {f"page_{n}": page.file for n, page in enumerate(notes.pages)}
        lake.publish(dataset, Contents(tables=tables, files=files, meta=notes.model_dump()))
        if online or dropped or notes.saved != RawNotes.model_validate(before.meta).saved:
            free_old_versions(project, own_datasets(project, name))
    return notes


def _saved_files(
    project: Project, name: str, query: Query, known: dict[str, SavedFile], dropped: str
) -> dict[str, SavedFile]:
    def take(label: str, path: Path) -> SavedFile:
        checksum = sha256_of(path)
        if label in known and known[label].sha256 == checksum:
            return known[label]
        pages = import_file(project, dataset_name(name, "raw"), path)
        return SavedFile(sha256=checksum, pages=tuple(pages))

    saved = dict(known) if name == DROPPED else {}
    for pattern in query.files:
        plain = project.path(pattern)
        found = glob.glob(str(Path(pattern).expanduser()), root_dir=project.home, recursive=True)  # noqa: PTH207
        labels = [pattern] if plain.is_file() else sorted(found)
        paths = {label: project.path(label) for label in labels if project.path(label).is_file()}
        if not paths:
            raise InputError(f"No file matches {plain}.", f"Correct entrez.queries.{name}.files.")
        saved |= {label: take(label, path) for label, path in paths.items()}
    if dropped:
        with DropFolders(project) as drop, project.lake.scratch() as scratch:
            folder, path = (
                project.settings(EntrezSettings).drop_folder,
                scratch / Path(dropped).name,
            )
            drop.download(folder, dropped, path, LARGEST_DROPPED_BYTES)
            saved[dropped] = take(dropped, path)
    return saved


def flatten_query(project: Project, name: str) -> FlatNotes:
    lake, dataset = project.lake, dataset_name(name, "flat")
    with query_lock(project, name):
        raw = stored(project, name, "raw")
        pages = RawNotes.model_validate(raw.meta).pages
        if uids := raw.tables.get(f"{name}__uids"):
            pages = with_live_records(project, pages, uids)
        inputs = fingerprint(project, [(page.file.sha256, page.name, page.only) for page in pages])
        before = FlatNotes.model_validate(stored(project, name, "flat").meta)
        if before.fingerprint == inputs:
            return before
        by_database = defaultdict(list)
        for page in pages:
            by_database[page.database].append(page)
        flats = {db: flatten_pages(project, dataset, own, db) for db, own in by_database.items()}
        tables: dict[str, Table] = {}
        refused = [
            flat.tables.pop(QUARANTINE) for flat in flats.values() if QUARANTINE in flat.tables
        ]
        notes = FlatNotes(
            fingerprint=inputs,
            balances=tuple(flat.balance for flat in flats.values()),
            findings=tuple(finding for flat in flats.values() for finding in flat.findings),
            databases={
                db: add_tables(tables, f"{name}__{db}", flat.tables) for db, flat in flats.items()
            },
        )
        rows = {"rows": refused[0].with_files(t.files[0] for t in refused[1:])} if refused else {}
        if rows or lake.current(f"quarantine/entrez.{name}"):
            lake.publish(f"quarantine/entrez.{name}", Contents(tables=rows))
        lake.publish(dataset, Contents(tables=tables, meta=notes.model_dump()))
    return notes


def add_tables(tables: dict[str, Table], prefix: str, own: dict[str, Table]) -> dict[str, str]:
    """Add a database's tables under names that start with the prefix, and return those."""
    names = {name: prefix if name == MAIN else f"{prefix}__{name}" for name in own}
    for name, table in own.items():
        links = tuple(link.model_copy(update={"table": names[link.table]}) for link in table.links)
        tables[names[name]] = table.model_copy(update={"links": links})
    return names


class _Cleaning(NamedTuple):
    dataset: str
    title: str
    file: StoredFile


def clean_query(project: Project, name: str) -> CleanedNotes:
    """Clean the main table of each database."""
    lake, dataset = project.lake, dataset_name(name, "cleaned")
    settings = project.settings(EntrezSettings)
    with query_lock(project, name):
        mains = _main_files(project, name)
        inputs = fingerprint(project, mains, settings.empty_cells, settings.sparse_share)
        before = CleanedNotes.model_validate(stored(project, name, "cleaned").meta)
        if before.fingerprint == inputs:
            return before
        # One at a time: each uses every core, and much of the memory.
        jobs = {
            db: [_Cleaning(dataset, f"Cleaning of {db} in {name}", f)] for db, f in mains.items()
        }
        done = {
            db: run_tasks(project, _clean, job, label="Cleaning")[0] for db, job in jobs.items()
        }
        tables: dict[str, Table] = {}
        notes = CleanedNotes(
            fingerprint=inputs,
            plans={db: cleaned.plan for db, cleaned in done.items()},
            databases={
                db: add_tables(tables, f"{name}__{db}__clean", cleaned.tables)
                for db, cleaned in done.items()
            },
        )
        reports = {f"{db}.html": cleaned.report for db, cleaned in done.items()}
        lake.publish(dataset, Contents(tables=tables, files=reports, meta=notes.model_dump()))
    return notes


def _main_files(project: Project, name: str) -> dict[str, StoredFile]:
    flat = stored(project, name, "flat")
    databases = FlatNotes.model_validate(flat.meta).databases
    return {db: flat.tables[names[MAIN]].files[0] for db, names in databases.items()}


def _clean(project: Project, job: _Cleaning) -> Cleaned:
    return clean_into(project, job.dataset, job.title, project.lake.path(job.file))


def check_restoring(project: Project, name: str) -> Iterable[Finding]:
    """Rebuild each flat table from the cleaned ones in the lake, and compare every cell."""
    lake = project.lake
    with query_lock(project, name):
        cleaned, mains = stored(project, name, "cleaned"), _main_files(project, name)
    notes = CleanedNotes.model_validate(cleaned.meta)
    for database, file in mains.items():
        names = notes.databases.get(database, {})
        paths = {own: lake.path(cleaned.tables[full].files[0]) for own, full in names.items()}
        source, plan = Source.of(lake.path(file)), notes.plans.get(database)
        is_of_it = plan and [column.name for column in plan.columns] == list(source.headings)
        if differing := differing_columns(source, plan, paths) if plan and is_of_it else ["all"]:
            yield Finding(
                severity="error",
                rule="restores",
                table=database,
                message=f"The restored table differs in these columns: {', '.join(differing)}.",
                remedy="Materialize entrez/cleaned again. If it still fails, use the flat table "
                "and report this fault.",
            )
