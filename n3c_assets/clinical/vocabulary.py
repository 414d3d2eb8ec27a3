"""The project's OMOP vocabulary: loading it, and reading the current version."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from n3c_assets.clinical.catalogue import VOCABULARY_TABLES, OmopTable
from n3c_assets.clinical.mapping.shortcuts import SHORTCUTS
from n3c_assets.clinical.packages import match_tables, member_file, package_members
from n3c_assets.clinical.settings import SubmissionSettings
from n3c_assets.core.archives import Member
from n3c_assets.core.engine import Connection, scalar
from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Contents, Dataset, Lake, StoredFile, Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import identifier
from n3c_assets.core.tables import ColumnType, Quoting, ReadOptions, read_whole
from n3c_assets.core.tasks import progress

DATASET = "vocab"
# Athena ships CPT4 apart and without names, until its licensed tool adds it to CONCEPT.
_CPT4 = "concept_cpt4"


@dataclass(frozen=True)
class Vocabulary:
    dataset: Dataset

    @property
    def version(self) -> int:
        return self.dataset.version

    @property
    def label(self) -> str:
        """The release that the vocabulary says it is, if it says."""
        return str(self.dataset.meta["label"])

    def scan(self, lake: Lake, table: str) -> str:
        """A vocabulary table for after FROM. One that was not loaded is empty."""
        return lake.scan(self.dataset.tables[table])


class VocabularyScans(NamedTuple):
    """What mapping reads, each for after FROM, and the ids of the vocabularies."""

    concept: str
    mappings: str
    ingredients: str
    names: list[str]


def vocabulary_scans(lake: Lake, vocabulary: Vocabulary | None) -> VocabularyScans:
    """With no vocabulary, the tables are empty."""
    files = vocabulary.dataset.files if vocabulary else {}
    mappings, ingredients = (
        lake.scan(Table(columns=shortcut.columns, files=(files[name],) if name in files else ()))
        for name, shortcut in SHORTCUTS.items()
    )
    if vocabulary is None:
        concept = lake.scan(_empty(VOCABULARY_TABLES["concept"]))
        return VocabularyScans(concept, mappings, ingredients, [])
    names = vocabulary.dataset.meta["vocabularies"]
    return VocabularyScans(vocabulary.scan(lake, "concept"), mappings, ingredients, names)


def _empty(table: OmopTable) -> Table:
    columns = {column: kind.sql for column, kind in table.types.items()}
    return Table(columns=columns, key=table.lake_key)


def current_vocabulary(project: Project) -> Vocabulary | None:
    dataset = project.lake.current(DATASET)
    return Vocabulary(dataset) if dataset else None


def load_vocabulary(project: Project, path: Path) -> Vocabulary:
    """Load an Athena download, or any OMOP zip or folder with vocabulary tables."""
    members = package_members(path, project.settings(SubmissionSettings).largest_unpacked)
    found = match_tables(members, {name: name for name in (*VOCABULARY_TABLES, _CPT4)}).tables
    if "concept" not in found:
        raise InputError(f"{path} has no CONCEPT table.", "Give an Athena zip or its folder.")
    tables = {}
    size = sum(member.size for files in found.values() for member in files)
    with project.connect() as connection, progress("Loading the vocabulary", size) as advance:
        for name, table in VOCABULARY_TABLES.items():
            files = []
            for member in found.get(name, ()):
                files += _load_file(project.lake, connection, path, member, table)
                advance(member.size)
            tables[name] = _empty(table).with_files(files)
        if not tables["concept"].rows:
            raise InputError(f"The CONCEPT table in {path} has no rows.", "Download it again.")
        for member in found.get(_CPT4, ()):
            tables["concept"] = _with_cpt4(
                project.lake, connection, path, member, tables["concept"]
            )
        current = current_vocabulary(project)
        if current and _checksums(current.dataset.tables) == _checksums(tables):
            project.lake.discard(file for table in tables.values() for file in table.files)
            return current
        contents = _with_shortcuts(project.lake, connection, tables)
    return Vocabulary(project.lake.publish(DATASET, contents))


def _checksums(tables: dict[str, Table]) -> dict[str, list[str]]:
    return {name: [file.sha256 for file in table.files] for name, table in tables.items()}


def _with_cpt4(
    lake: Lake, connection: Connection, package: Path, member: Member, concepts: Table
) -> Table:
    table = VOCABULARY_TABLES["concept"]
    apart = _empty(table).with_files(_load_file(lake, connection, package, member, table))
    absent = f"""FROM {lake.scan(apart)} AS apart
        ANTI JOIN {lake.scan(concepts)} AS concept USING (concept_id) ORDER BY concept_id"""
    added = lake.write_table(connection, DATASET, absent, ordered=True)
    lake.discard(apart.files)
    return concepts.with_files(added.files)


def _with_shortcuts(lake: Lake, connection: Connection, tables: dict[str, Table]) -> Contents:
    for name, table in tables.items():
        connection.execute(f"CREATE VIEW {name} AS FROM {lake.scan(table)}")
    files = {
        name: file
        for name, shortcut in SHORTCUTS.items()
        for file in lake.write_table(connection, DATASET, shortcut.query).files
    }
    label = "SELECT min(vocabulary_version) FROM vocabulary WHERE vocabulary_id = 'None'"
    names = "SELECT DISTINCT vocabulary_id FROM concept WHERE vocabulary_id IS NOT NULL ORDER BY 1"
    meta = {
        "label": scalar(connection, label) or "",
        "vocabularies": [name for (name,) in connection.execute(names).fetchall()],
    }
    return Contents(tables=tables, files=files, meta=meta)


def _load_file(
    lake: Lake, connection: Connection, package: Path, member: Member, table: OmopTable
) -> list[StoredFile]:
    with lake.scratch() as scratch, member_file(package, member, scratch) as path:
        target = scratch / "rows.parquet"
        quoting = athena_quoting(path)
        # A database's export may pad its codes, which Athena never does.
        padded = {n: ColumnType.CODE for n, t in table.types.items() if t is ColumnType.TEXT}
        options = ReadOptions(table.types | ({} if quoting else padded), False, quoting=quoting)
        remedy = "Nothing was loaded. Download the vocabulary again."
        read = read_whole(connection, path, target, options, member.name, remedy)
        if not read.rows:
            return []
        needed = [c.name for c in table.columns.values() if c.required and "date" not in c.name]
        if missing := [name for name in needed if name not in read.columns]:
            raise InputError(f"{member.name} has no column {', '.join(missing)}.")
        columns = ", ".join(
            f"{identifier(name) if name in read.columns else 'NULL'}::{kind.sql} AS {name}"
            for name, kind in table.types.items()
        )
        query = f"SELECT {columns} FROM {read.good_rows(target)}"
        return list(lake.write_table(connection, DATASET, query, ordered=True).files)


def athena_quoting(path: Path) -> Quoting | None:
    """Athena separates by tabs and never quotes, so a quote in its files is part of a name."""
    with path.open("rb") as file:
        header = file.readline(4096)
    return Quoting.NONE if b"\t" in header and b'"' not in header else None
