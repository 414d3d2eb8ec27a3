"""What a site declares about its submission, in MANIFEST and DATA_COUNTS."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Any

from n3c_assets.clinical.packages import member_file
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.sources.model import SentTable, SourceModel
from n3c_assets.core.archives import Member
from n3c_assets.core.errors import InputError
from n3c_assets.core.findings import Finding
from n3c_assets.core.lake import Record, StoredFile
from n3c_assets.core.project import Project
from n3c_assets.core.tables import ColumnType, read_rows
from n3c_assets.core.tables.layout import squashed

DECLARATION_TABLES = ("manifest", "data_counts", "extract_validation")
COUNTS_RULE = "row_counts"
_LARGEST_BYTES = 1 << 20
_MANIFEST_TEXT = ("site_abbrev", "cdm_name", "cdm_version", "shift_date_yn", "max_num_shift_days")
_MANIFEST_DATES = ("run_date", "update_date", "next_submission_date")
_COUNTS = {"table_name": ColumnType.TEXT, "row_count": ColumnType.INTEGER}


class Manifest(Record):
    """The fields that we use. Its text is the site's own, so it is never shown or released."""

    site_abbrev: str = ""
    cdm_name: str = ""
    cdm_version: str = ""
    shift_date_yn: str = ""
    max_num_shift_days: str = ""
    run_date: date | None = None
    update_date: date | None = None
    next_submission_date: date | None = None


def _read(
    project: Project,
    archive: StoredFile,
    member: Member,
    types: Mapping[str, ColumnType],
    required: tuple[str, ...],
) -> list[dict[str, Any]]:
    if not member.size:
        return []
    if member.size > _LARGEST_BYTES:
        raise InputError(f"{member.name} is over its limit of {_LARGEST_BYTES:,} bytes.")
    with (
        project.lake.scratch() as scratch,
        member_file(project.lake.path(archive), member, scratch) as path,
        project.connect() as connection,
    ):
        return read_rows(connection, path, scratch, types, required, member.name)


def _unreadable(error: InputError) -> Finding:
    return Finding(
        severity="error", rule="unreadable_file", message=error.cause, remedy=error.remedy
    )


def read_manifest(
    project: Project, archive: StoredFile, members: list[Member]
) -> tuple[Manifest | None, list[Finding]]:
    if not members:
        return None, []
    text = dict.fromkeys(_MANIFEST_TEXT, ColumnType.TEXT)
    try:
        rows = _read(project, archive, members[0], text, ("site_abbrev",))
    except InputError as error:
        return None, [_unreadable(error)]
    if not rows:
        return None, []
    fields: dict[str, Any] = {name: (rows[0][name] or "").strip() for name in _MANIFEST_TEXT}
    # The dates only inform, so ones that cannot be read hold nothing back.
    with suppress(InputError):
        dates = dict.fromkeys(_MANIFEST_DATES, ColumnType.DATE)
        dated = _read(project, archive, members[0], text | dates, ())[0]
        fields |= {name: dated[name] for name in _MANIFEST_DATES}
    return Manifest(**fields), []


def check_manifest(site: Site, manifest: Manifest | None) -> list[Finding]:
    if manifest is None or not manifest.site_abbrev:
        message = "No MANIFEST names the site that made this zip."
        return [Finding(severity="warn", rule="no_manifest", message=message)]
    findings = []
    if squashed(manifest.site_abbrev) != squashed(site.abbreviation):
        findings.append(
            Finding(
                severity="error",
                rule="other_site",
                message=f"MANIFEST names another site: its SITE_ABBREV is not {site.abbreviation}.",
                remedy="Check that this is the right zip, and correct the exporter's settings.",
            )
        )
    declared = squashed(manifest.cdm_name)
    if declared and not any(spelling in declared for spelling in site.cdm.spellings):
        findings.append(
            Finding(
                severity="warn",
                rule="other_model",
                message=f"The CDM_NAME in MANIFEST is not the registered model, {site.cdm}.",
                remedy="Tell the coordinating centre if the site has changed its model.",
            )
        )
    return findings


def check_counts(
    project: Project,
    archive: StoredFile,
    members: list[Member],
    model: SourceModel,
    sent: Mapping[str, SentTable],
) -> list[Finding]:
    """Compare DATA_COUNTS with the rows read. Fewer rows mean that a file was cut short."""
    try:
        rows = [r for m in members for r in _read(project, archive, m, _COUNTS, tuple(_COUNTS))]
    except InputError as error:
        return [_unreadable(error)]
    names = {squashed(n): t.name for t in model.tables.values() for n in (t.name, *t.aliases)}
    declared = {names.get(squashed(row["table_name"] or "")): row for row in rows}
    findings = []
    for name, row in declared.items():
        read = sent[name].rows_read if name and name in sent else 0
        if name and row["row_count"] not in (None, read):
            ends_mid_line = read > 0 and any(file.read.ends_mid_line for file in sent[name].files)
            may_differ = model.tables[name].is_overcounted and read > 0 and not ends_mid_line
            is_cut_short = read < row["row_count"] and not may_differ
            findings.append(
                Finding(
                    severity="error" if is_cut_short else "warn",
                    rule=COUNTS_RULE,
                    message=f"DATA_COUNTS declares {row['row_count']:,} rows of {name}, "
                    f"and {read:,} were read.{' The file ends within a line.' * ends_mid_line}",
                    remedy="Export the table and the counts again, in one run.",
                    table=name,
                    file=f"{members[0].name} line {row['_line']}",
                    count=max(row["row_count"] - read, 0),
                )
            )
    return findings
