"""From a zip's files to typed Parquet, with every row accounted for."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from n3c_assets.clinical.catalogue import VOCABULARY_TABLES
from n3c_assets.clinical.declarations import (
    DECLARATION_TABLES,
    Manifest,
    check_counts,
    check_manifest,
    read_manifest,
)
from n3c_assets.clinical.packages import match_tables, member_file, package_members
from n3c_assets.clinical.settings import SubmissionSettings
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.sources import source_model
from n3c_assets.clinical.sources.model import ParsedFile, SentTable, SourceModel, SourceTable
from n3c_assets.clinical.vocabulary import athena_quoting
from n3c_assets.core.archives import Member
from n3c_assets.core.errors import InputError
from n3c_assets.core.findings import Finding, Severity
from n3c_assets.core.lake import Record, StoredFile
from n3c_assets.core.project import Project
from n3c_assets.core.tables import DateOrder, ReadOptions, malformed_path, read_table
from n3c_assets.core.tasks import run_tasks
from n3c_assets.core.text import counted

_MOST_NAMES_SHOWN = 20


class Parsed(Record):
    tables: dict[str, SentTable]
    manifest: Manifest | None
    findings: tuple[Finding, ...]

    def stored_files(self) -> dict[str, StoredFile]:
        files = (file for table in self.tables.values() for file in table.files)
        return {f.key: f for file in files for f in (file.rows, file.malformed) if f}


class FileTask(NamedTuple):
    dataset: str
    archive: StoredFile
    member: Member
    table: SourceTable
    date_order: DateOrder | None


def parse_zip(
    project: Project,
    site: Site,
    archive: StoredFile,
    earlier: Mapping[str, SentTable],
    parse: Callable[[Project, list[FileTask]], list[ParsedFile | Finding]] | None = None,
) -> Parsed:
    """Read a site's zip. `earlier` has the tables of its last released one.

    Raises InputError if the zip as a whole is unusable.
    """
    model, settings = source_model(site.cdm), project.settings(SubmissionSettings)
    members = package_members(project.lake.path(archive), settings.largest_unpacked)
    matched = match_tables(members, _file_names(model))
    orders = {abbreviation.lower(): order for abbreviation, order in settings.date_order.items()}
    order = orders.get(site.abbreviation.lower())
    tasks = [
        FileTask(site.dataset("parsed"), archive, member, model.tables[name], order)
        for name, files in matched.tables.items()
        if name in model.tables
        for member in files
    ]
    tasks.sort(key=lambda task: -task.member.size)
    files: dict[str, list[ParsedFile]] = {}
    findings = _file_findings(matched.unknown, matched.tables, model)
    for task, result in zip(tasks, (parse or parse_files)(project, tasks), strict=True):
        parsed = files.setdefault(task.table.name, [])
        if isinstance(result, Finding):
            findings.append(result)
            continue
        findings += _reading_findings(task.table, result)
        if result.read.rows and not _missing_columns(task.table, result):
            parsed.append(result)
    tables = {name: SentTable(files=tuple(parsed)) for name, parsed in files.items()}
    manifest, problems = read_manifest(project, archive, matched.tables.get("manifest", []))
    findings += problems + check_manifest(site, manifest)
    findings += check_counts(project, archive, matched.tables.get("data_counts", []), model, tables)
    for name, table in earlier.items():
        if name not in tables and model.tables[name].carries_over and table.rows_read:
            tables[name] = table.model_copy(update={"carried_over": True})
            message = f"The zip has no {name} file, so the earlier rows are kept."
            findings.append(Finding(severity="info", rule="carried_over", message=message))
    return Parsed(tables=tables, manifest=manifest, findings=tuple(findings))


def _file_names(model: SourceModel) -> dict[str, str]:
    names = {name: name for name in (*DECLARATION_TABLES, *model.unread_tables)}
    return names | {n: t.name for t in model.tables.values() for n in (t.name, *t.aliases)}


def parse_files(project: Project, tasks: list[FileTask]) -> list[ParsedFile | Finding]:
    """Parse every file. One whose dates fit both orders takes the order that the others share."""
    results = run_tasks(project, _parse_file, tasks, label="Reading files")
    parsed = {n: result for n, result in enumerate(results) if isinstance(result, ParsedFile)}
    orders = {file.read.date_order for file in parsed.values()} - {None}
    unsure = [n for n, file in parsed.items() if file.read.ambiguous_columns]
    if len(orders) == 1:
        order = orders.pop()
        again = [tasks[n]._replace(date_order=order) for n in unsure]
        settled = run_tasks(project, _parse_file, again, label="Settling dates")
        for n, result in zip(unsure, settled, strict=True):
            results[n] = result
    return results


def _parse_file(project: Project, task: FileTask) -> ParsedFile | Finding:
    lake = project.lake
    with (
        lake.scratch() as scratch,
        member_file(lake.path(task.archive), task.member, scratch) as path,
        project.connect() as connection,
    ):
        target = scratch / "rows.parquet"
        quoting = athena_quoting(path) if task.table.name in VOCABULARY_TABLES else None
        options = ReadOptions(task.table.readable, False, task.date_order, quoting)
        try:
            read = read_table(connection, path, target, options)
        except InputError as error:
            return Finding(
                severity="error",
                rule="unreadable_file",
                message=error.cause,
                remedy=error.remedy,
                table=task.table.name,
                file=task.member.name,
            )
        malformed = malformed_path(target)
        return ParsedFile(
            member=task.member,
            read=read,
            rows=lake.put_file(task.dataset, target, read.rows - read.malformed_rows),
            malformed=lake.put_file(task.dataset, malformed) if read.malformed_rows else None,
        )


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES_SHOWN
    return ", ".join(names[:_MOST_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _file_findings(
    unknown: list[Member], tables: Mapping[str, list[Member]], model: SourceModel
) -> list[Finding]:
    findings = []
    if unknown:
        findings.append(
            Finding(
                severity="warn",
                rule="unknown_files",
                message=f"These files are no table of the model, and were not read: "
                f"{_listed([member.name for member in unknown])}.",
                remedy="Name each file after its table.",
                count=len(unknown),
            )
        )
    if unread := [name for name in model.unread_tables if name in tables]:
        message = f"These tables are not taken from a submission: {_listed(unread)}."
        findings.append(Finding(severity="info", rule="unread_tables", message=message))
    return findings


def _missing_columns(table: SourceTable, file: ParsedFile) -> list[str]:
    present = file.read.columns
    needed = (n for n in table.needed_columns if table.other_names.get(n) not in present)
    missing = [name for name in needed if name not in present]
    return missing if missing or present else list(table.columns)


def _reading_findings(table: SourceTable, file: ParsedFile) -> list[Finding]:
    def finding(severity: Severity, rule: str, message: str, remedy: str = "") -> Finding:
        return Finding(
            severity=severity,
            rule=rule,
            message=message,
            remedy=remedy,
            table=table.name,
            file=file.member.name,
        )

    unknown = [name for name in file.read.unknown_columns if not table.ignores(name)]
    # Without a header, the headings are a patient's values: they are counted and never shown.
    if (missing := _missing_columns(table, file)) and (file.read.rows or unknown):
        message = f"The header of {table.name} has no column {_listed(missing)}."
        return [finding("error", "missing_columns", message, "Start the file with its header.")]
    findings = []
    if titles := file.read.title_lines:
        message = f"Passed over {counted(titles, 'line')} above the header."
        findings.append(finding("warn", "title_lines", message, "Check that no row is among them."))
    if word := file.read.null_word:
        findings.append(finding("info", "null_word", f"The word {word} was read as no value."))
    if unknown:
        shown = _listed([n if re.fullmatch(r"[A-Za-z_][\w .-]{0,63}", n) else "?" for n in unknown])
        message = f"These columns are not part of {table.name}, and were not read: {shown}."
        findings.append(finding("warn", "unknown_columns", message, "Check their spelling."))
    return findings
