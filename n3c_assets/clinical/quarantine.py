"""Keeping refused rows, with their file, line, raw text and reason."""

from typing import NamedTuple

from n3c_assets.clinical.packages import member_file
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.sources.model import ParsedFile, SentTable
from n3c_assets.core.engine import Connection, records
from n3c_assets.core.findings import LINES_SHOWN, QUARANTINE_COLUMNS, Finding
from n3c_assets.core.lake import Contents, Lake, StoredFile, Table
from n3c_assets.core.sql import literal
from n3c_assets.core.tables import malformed_path, refused_rows
from n3c_assets.core.text import counted

QUARANTINE_RULE = "quarantined_rows"


class Quarantined(NamedTuple):
    files: tuple[StoredFile, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)


def quarantine_rows(
    lake: Lake,
    connection: Connection,
    site: Site,
    archive: StoredFile,
    name: str,
    sent: SentTable,
    refused: str,
) -> Quarantined:
    """Store the rows that the reader refused, and the `_file` and `_line` in `refused`."""
    stored: list[StoredFile] = []
    found = connection.execute(f"SELECT DISTINCT _file FROM ({refused})").fetchall()
    with_refused = {file_name for (file_name,) in found}
    for file in sent.files:
        later = f"SELECT _line, reason FROM ({refused}) WHERE _file = {literal(file.member.name)}"
        unreadable = file.read.unread_rows + file.read.malformed_rows
        if unreadable or file.member.name in with_refused:
            query = f"""
                SELECT {literal(site.abbreviation)} AS source, {literal(file.member.name)} AS file,
                    line::BIGINT AS line, raw, reason
                FROM ({_raw_rows(lake, connection, archive, file, later)})"""
            stored += lake.write_table(connection, site.quarantine, query).files
    rows = lake.scan(Table(columns=QUARANTINE_COLUMNS, files=tuple(stored)))
    return Quarantined(tuple(stored), reasons_found(connection, name, rows) if stored else ())


def _raw_rows(
    lake: Lake, connection: Connection, archive: StoredFile, file: ParsedFile, later: str
) -> str:
    with lake.scratch() as scratch, member_file(lake.path(archive), file.member, scratch) as path:
        # The reader expects its own output side by side, in a folder that it may work in.
        target = scratch / "rows.parquet"
        target.symlink_to(lake.path(file.rows))
        if file.malformed:
            malformed_path(target).symlink_to(lake.path(file.malformed))
        return refused_rows(connection, path, target, file.read, later)


def reasons_found(connection: Connection, table: str, rows: str) -> tuple[Finding, ...]:
    """One finding for each `file` and `reason` in `rows`, with the first of their `line`s."""
    groups = records(
        connection,
        f"""SELECT file, reason, count(*) AS count, min(line, {LINES_SHOWN}) AS lines
        FROM {rows} GROUP BY ALL ORDER BY count DESC, file, reason LIMIT 50""",
    )
    return tuple(
        Finding(
            severity="warn",
            rule=QUARANTINE_RULE,
            message=f"{counted(group['count'], 'row')} quarantined: {group['reason']}.",
            table=table,
            file=group["file"],
            lines=group["lines"],
            count=group["count"],
        )
        for group in groups
    )


def publish_quarantine(lake: Lake, site: Site, parts: list[Quarantined]) -> None:
    files = tuple(file for part in parts for file in part.files)
    rows = Table(columns=QUARANTINE_COLUMNS, files=files)
    lake.publish(site.quarantine, Contents(tables={"rows": rows}))
