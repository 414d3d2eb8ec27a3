"""A site's unmapped codes, in a form that can be filled in and fed back as a code map."""

import csv
import io

from n3c_assets.clinical.mapping.codes import CONCEPT_IDS
from n3c_assets.clinical.sites import Site
from n3c_assets.core.drop import DropFolders
from n3c_assets.core.engine import Connection, records
from n3c_assets.core.errors import InputError
from n3c_assets.core.findings import Finding
from n3c_assets.core.lake import Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import literal
from n3c_assets.core.text import counted, spreadsheet_text

FILE = "unmapped_codes"
UNITS = "unit"
_COLUMNS = ("source_vocabulary_id", "source_code", "target_concept_id", "frequency", "source_table")
_MESSAGES = {
    "unmapped_codes": "a code that has no standard concept, kept with concept 0",
    "unknown_concepts": "a concept that the vocabulary lacks, kept as sent",
    "unmapped_units": "a unit that is no known UCUM code",
}


def list_unmapped(
    project: Project, connection: Connection, site: Site, counts_unknown: bool
) -> tuple[Table, list[Finding]]:
    """From the planner's tables. `counts_unknown` is for concept ids that the site chose."""
    connection.execute(
        f"""CREATE TABLE unmapped AS
        SELECT if(concept_id = 0, 'unmapped_codes', 'unknown_concepts') AS rule, source_table,
            if(sent_concept_id = 0, system, {literal(CONCEPT_IDS)}) AS source_vocabulary_id,
            if(sent_concept_id = 0, code, sent_concept_id::VARCHAR) AS source_code,
            sum(rows)::BIGINT AS frequency
        FROM routes JOIN parts USING (part)
        WHERE source_code IS NOT NULL
            AND (concept_id = 0 OR {counts_unknown} AND NOT is_known AND sent_concept_id <> 0)
        GROUP BY ALL
        UNION ALL SELECT 'unmapped_units', source_table, {literal(UNITS)}, unit_source_value,
            sum(rows)::BIGINT
        FROM surveyed JOIN parts USING (part) ANTI JOIN units USING (unit_source_value)
        WHERE is_event AND unit_source_value IS NOT NULL GROUP BY ALL"""
    )
    totals = """SELECT rule, source_table, count(*) AS codes, sum(frequency) AS rows
        FROM unmapped GROUP BY ALL ORDER BY ALL"""
    findings = [
        Finding(
            severity="info",
            rule=total["rule"],
            message=f"{total['source_table']} has {counted(total['rows'], 'row')} with "
            f"{_MESSAGES[total['rule']]} ({total['codes']:,} distinct).",
            remedy="`n3c vocab unmapped` lists them.",
            table=total["source_table"],
            count=total["rows"],
        )
        for total in records(connection, totals)
    ]
    return project.lake.write_table(connection, site.dataset("omop"), "FROM unmapped"), findings


def unmapped_csv(project: Project, site: Site) -> str:
    """The most frequent first. The codes are the site's own text, so they are patient data."""
    stored = project.lake.current(site.dataset("omop"))
    if stored is None:
        raise InputError(f"{site.abbreviation} has no converted data.", "Ingest a zip first.")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_COLUMNS)
    if FILE in stored.files:
        rows = project.lake.scan(Table(columns={}, files=(stored.files[FILE],)))
        query = f"""SELECT {", ".join(_COLUMNS)}
            FROM (SELECT *, '' AS target_concept_id FROM {rows}) ORDER BY frequency DESC, 1, 2, 5"""
        with project.connect() as connection:
            for row in connection.execute(query).fetchall():
                writer.writerow(spreadsheet_text(str(cell)) for cell in row)
    return text.getvalue()


def send_unmapped(project: Project, site: Site) -> str:
    name = f"{FILE}.csv"
    with DropFolders(project) as drop:
        drop.write(site.outgoing, name, unmapped_csv(project, site).encode())
    return f"{site.outgoing}/{name}"
