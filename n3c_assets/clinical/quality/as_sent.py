"""An OMOP extract as it was sent, with no row dropped, which is what DQD would be run on."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from n3c_assets.clinical.catalogue import TABLES, VOCABULARY_TABLES
from n3c_assets.clinical.packages import match_tables, package_members
from n3c_assets.clinical.parsing import FileTask, Parsed, parse_files, parse_zip
from n3c_assets.clinical.quality.database import Relation
from n3c_assets.clinical.quality.in_place import InPlace, read_in_place
from n3c_assets.clinical.settings import SubmissionSettings
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.sources.model import Alike, ParsedFile, SourceTable, alike_files
from n3c_assets.core.engine import Connection, describe
from n3c_assets.core.errors import InputError
from n3c_assets.core.findings import Finding
from n3c_assets.core.lake import Lake, StoredFile
from n3c_assets.core.project import Project
from n3c_assets.core.sql import identifier, union_all
from n3c_assets.core.tables import ColumnType, ReadTable
from n3c_assets.core.tables.plain import is_parquet
from n3c_assets.core.tables.typing_pass import fallible
from n3c_assets.core.tasks import run_tasks

# The tables that checks look values up in, and the columns that they read.
_LOOKUPS = {
    "concept": (
        "concept_id",
        "domain_id",
        "concept_class_id",
        "standard_concept",
        "invalid_reason",
    ),
    "concept_ancestor": ("ancestor_concept_id", "descendant_concept_id"),
    "domain": ("domain_id",),
    "vocabulary": ("vocabulary_id",),
    "drug_strength": tuple(TABLES["drug_strength"].columns),
}
_LOCAL = [name for name, table in TABLES.items() if table.role == "local"]


class AsSent(NamedTuple):
    parsed: Parsed
    tables: dict[str, Relation]


def outside_file(path: Path) -> StoredFile:
    """A user's file or folder, for a temporary project: its lake finds an absolute key as it is."""
    return StoredFile(key=str(path.absolute()), size=path.stat().st_size, sha256="")


def read_as_sent(project: Project, site: Site, path: Path, vocabulary: Path | None) -> AsSent:
    """Read the extract's clinical tables as ingestion does, and its other tables beside them."""
    extra = _tasks(project, site, path, _LOCAL) + _tasks(
        project, site, vocabulary or path, _LOOKUPS
    )
    if vocabulary and not any(task.table.name == "concept" for task in extra):
        raise InputError(f"{vocabulary} has no CONCEPT table.", "Give an Athena zip or its folder.")
    files: dict[str, list[ParsedFile]] = defaultdict(list)
    problems = []

    def parse(_: Project, clinical: list[FileTask]) -> list[ParsedFile | Finding]:
        if not clinical:
            raise InputError(
                f"{path} holds no OMOP table.",
                "Name each file after its table, as in PERSON.csv, or give another --cdm.",
            )
        tasks = sorted([*clinical, *extra], key=lambda task: -task.member.size)
        results = dict(zip(map(id, tasks), _parse(project, tasks), strict=True))
        for task in [*clinical, *extra]:
            if isinstance(result := results[id(task)], ParsedFile):
                files[task.table.name].append(result)
            elif vocabulary and task.table.name in VOCABULARY_TABLES:
                raise InputError(f"{result.file}: {result.message}", result.remedy)
            elif TABLES[task.table.name].role != "clinical":
                problems.append(result.model_copy(update={"severity": "warn"}))
        return [results[id(task)] for task in clinical]

    parsed = parse_zip(project, site, outside_file(path), {}, parse)
    with project.connect() as connection:
        tables = {
            name: _relation(project.lake, connection, name, part) for name, part in files.items()
        }
    return AsSent(parsed.model_copy(update={"findings": (*parsed.findings, *problems)}), tables)


def _tasks(project: Project, site: Site, path: Path, names: Collection[str]) -> list[FileTask]:
    members = package_members(path, project.settings(SubmissionSettings).largest_unpacked)
    tasks = []
    for name, files in match_tables(members, {name: name for name in names}).tables.items():
        types = TABLES[name].types
        table = SourceTable(name, {column: types[column] for column in _LOOKUPS.get(name, types)})
        tasks += [
            FileTask(site.dataset("parsed"), outside_file(path), m, table, None) for m in files
        ]
    return tasks


def _parse(project: Project, tasks: list[FileTask]) -> list[ParsedFile | Finding]:
    in_place = run_tasks(project, _in_place, tasks, label="Opening files")
    rest = [task for task, found in zip(tasks, in_place, strict=True) if not found]
    parsed = iter(parse_files(project, rest))
    return [found or next(parsed) for found in in_place]


def _in_place(project: Project, task: FileTask) -> ParsedFile | None:
    path = project.lake.path(task.archive) / task.member.name
    if not path.is_file() or not is_parquet(path):
        return None
    with project.connect() as connection:
        read = read_in_place(connection, path, task.table)
    return ParsedFile(member=task.member, read=read, rows=outside_file(path)) if read else None


def _relation(
    lake: Lake, connection: Connection, table: str, files: Sequence[ParsedFile]
) -> Relation:
    # One bad id must not make all of the vocabulary useless, so there it is left empty.
    is_vocabulary = table in ("concept", "concept_ancestor")
    groups = alike_files(lake, files)
    mistyped = {} if is_vocabulary else _mistyped(connection, groups)
    parts = [_columns(read, mistyped) for read, _ in groups]
    queries = []
    for (read, paths), columns in zip(groups, parts, strict=True):
        scan = read.typed_rows_by_file if isinstance(read, InPlace) else read.all_rows_by_file
        listed = "".join(f"{sql} AS {identifier(name)}, " for name, (sql, _) in columns.items())
        queries.append(f"SELECT {listed}_file, _line FROM {scan(paths)}")
    query = union_all(queries)
    types = {name: kind for name, (_, kind) in parts[0].items()}
    return Relation(
        describe(connection, query) if len(groups) > 1 else types,
        sum(file.read.rows - file.read.malformed_rows for file in files),
        f"({query})",
        frozenset(mistyped),
    )


def _mistyped(connection: Connection, groups: Sequence[Alike]) -> dict[str, str]:
    """The type of each column with unread values: DOUBLE for fractions, and otherwise text."""
    types: dict[str, str] = {}
    for read, paths in (group for group in groups if group.read.unread_rows):
        names = fallible(read.columns)
        tests = (
            f"bool_and(isfinite(try_cast(_unread[{n}] AS DOUBLE)) IS TRUE) "
            f"FILTER (_unread[{n}] IS NOT NULL)"
            for n in range(1, len(names) + 1)
        )
        rows = read.all_rows_by_file(paths)
        found = connection.execute(f"SELECT {', '.join(tests)} FROM {rows} WHERE _unread NOT NULL")
        for name, is_number in zip(names, found.fetchall()[0], strict=True):
            if is_number is not None and types.get(name) != "VARCHAR":
                is_fraction = is_number and read.columns[name] is ColumnType.INTEGER
                types[name] = "DOUBLE" if is_fraction else "VARCHAR"
    return types


def _columns(read: ReadTable, mistyped: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """Each column's expression and type."""
    columns = {
        name: (
            identifier(name),
            read.expressions[name][1] if isinstance(read, InPlace) else kind.sql,
        )
        for name, kind in read.columns.items()
    }
    for position, name in enumerate(fallible(read.columns), 1):
        if kind := mistyped.get(name):
            unread = f"_unread[{position}]" if read.unread_rows else "NULL"
            columns[name] = f"coalesce({identifier(name)}::{kind}, {unread}::{kind})", kind
    return columns
