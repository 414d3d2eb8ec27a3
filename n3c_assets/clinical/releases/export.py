"""Writing one set of a release as files, with the vocabulary that it was released with."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from n3c_assets.clinical.catalogue import TABLES
from n3c_assets.clinical.releases.access import not_built, open_release, release_vocabulary
from n3c_assets.clinical.releases.notes import notes_for_export
from n3c_assets.clinical.releases.record import Release
from n3c_assets.clinical.set_names import SetName
from n3c_assets.core.engine import Connection, describe, write_parquet
from n3c_assets.core.errors import InputError, N3cError
from n3c_assets.core.files import sha256_of
from n3c_assets.core.lake import Lake, Table
from n3c_assets.core.project import Project
from n3c_assets.core.scratch import draft_folder
from n3c_assets.core.sql import identifier, literal
from n3c_assets.core.tasks import progress
from n3c_assets.core.text import spreadsheet_sql

# The oldest format that is still current, since R's DuckDB is often older than ours.
_DUCKDB_FORMAT = "v1.0.0"
_CDM_5_4 = 756265


class Export(NamedTuple):
    release: Release
    set_name: SetName
    # By table, including the CDM's tables that are empty here.
    queries: Mapping[str, str]
    notes: str


def prepare_export(
    project: Project,
    set_name: SetName,
    number: int | None = None,
    override: str = "",
    *,
    with_vocabulary: bool = True,
) -> Export:
    lake = project.lake
    release = open_release(project, number, f"export of {set_name}", override)
    if set_name not in release.notes.sets:
        raise not_built(release, set_name)
    vocabulary = release_vocabulary(project, release) if with_vocabulary else None
    stored = release.sets[set_name] | (vocabulary.tables if vocabulary else {})
    queries = {}
    for name, table in TABLES.items():
        empty = Table(columns={column: kind.sql for column, kind in table.types.items()})
        _require_checksums(lake, release, stored.get(name, empty))
        queries[name] = f"FROM {lake.scan(stored.get(name, empty))}"
    queries["cdm_source"] += f" UNION ALL BY NAME {_cdm_source(release, set_name)}"
    return Export(release, set_name, queries, notes_for_export(release, set_name))


def _require_checksums(lake: Lake, release: Release, table: Table) -> None:
    for file in table.files:
        if sha256_of(lake.path(file)) != file.sha256:
            raise N3cError(
                f"{file.key} no longer has the checksum that release {release.number} recorded.",
                "Restore that file of the lake from your backup.",
            )


def _cdm_source(release: Release, set_name: SetName) -> str:
    day = f"DATE '{release.dataset.published_at:%Y-%m-%d}'"
    return f"""SELECT '{set_name.label}, release {release.number}' AS cdm_source_name,
        '{set_name}_{release.number}' AS cdm_source_abbreviation,
        'Coordinating centre' AS cdm_holder, {day} AS source_release_date,
        {day} AS cdm_release_date, '5.4' AS cdm_version, {_CDM_5_4} AS cdm_version_concept_id,
        {literal(release.notes.vocabulary_label or "unknown")} AS vocabulary_version"""


def each_table(export: Export) -> Iterator[tuple[str, str]]:
    with progress("Exporting", len(export.queries)) as advance:
        for name, query in export.queries.items():
            yield name, query
            advance(1)


@contextmanager
def _whole_or_nothing(out: Path) -> Iterator[Path]:
    """A private path to write to, which becomes `out` at the end."""
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} exists already.", "Remove it, or choose another --out.")
    out = out.resolve()
    with draft_folder(out.parent) as folder:
        yield folder / "export"
        (folder / "export").rename(out)


def export_folder(project: Project, export: Export, out: Path, suffix: str) -> None:
    """A Parquet or CSV file for each table, the notes, and a manifest with their checksums."""
    with _whole_or_nothing(out) as folder, project.connect() as connection:
        folder.mkdir(mode=0o700)
        for name, query in each_table(export):
            path = folder / f"{name}.{suffix}"
            if suffix == "parquet":
                write_parquet(connection, query, path, ordered=True)
            else:
                _write_csv(connection, query, path)
        (folder / "RELEASE_NOTES.md").write_text(export.notes, encoding="utf-8")
        checksums = {path.name: sha256_of(path) for path in sorted(folder.iterdir())}
        manifest = {"release": export.release.number, "set": export.set_name, "sha256": checksums}
        (folder / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n")


def _write_csv(connection: Connection, query: str, path: Path) -> None:
    columns = ", ".join(
        f"{spreadsheet_sql(identifier(name)) if kind == 'VARCHAR' else identifier(name)} "
        f"AS {identifier(name)}"
        for name, kind in describe(connection, query).items()
    )
    connection.execute(
        f"COPY (SELECT {columns} FROM ({query})) TO {literal(path)} "
        "(FORMAT csv, PRESERVE_ORDER true)"
    )


def export_duckdb(project: Project, export: Export, out: Path) -> None:
    """One file with the tables in the schema `main`, and the notes in `release_notes`."""
    if out.is_dir():
        raise InputError(f"{out} is a folder.", "Name the file to write, such as cdm.duckdb.")
    with _whole_or_nothing(out) as path, project.connect() as connection:
        target = identifier(path.parent.name)
        connection.execute(
            f"ATTACH {literal(path)} AS {target} (STORAGE_VERSION '{_DUCKDB_FORMAT}')"
        )
        try:
            for name, query in each_table(export):
                connection.execute(f"CREATE TABLE {target}.main.{name} AS {query}")
            notes = f"SELECT {literal(export.notes)} AS notes"
            connection.execute(f"CREATE TABLE {target}.main.release_notes AS {notes}")
            connection.execute(f"CHECKPOINT {target}")
        finally:
            connection.execute(f"DETACH {target}")
        path.chmod(0o600)
