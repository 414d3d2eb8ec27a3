"""Writing one derived table."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.derived.derivation import Derivation
from n3c_assets.clinical.linking import Conversion, Written, count_rows, empty_table
from n3c_assets.clinical.vocabulary import vocabulary_scans
from n3c_assets.core.engine import Connection, describe, scalar
from n3c_assets.core.findings import Finding
from n3c_assets.core.lake import Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import identifier, literal


class DerivationTask(NamedTuple):
    conversion: Conversion
    name: str
    derivation: Derivation
    written: Mapping[str, Written]


def derive_table(project: Project, task: DerivationTask) -> Written:
    lake, derivation, sent = project.lake, task.derivation, task.written[task.name]
    dataset = task.conversion.source.site.dataset("omop")
    result = sent
    with project.connect() as connection:
        findings = _attach(project, connection, task)
        if derivation.made:
            # Only a table that is compared with the site's own rows has to be held whole.
            kind = "TABLE" if derivation.kept and sent.table.rows else "VIEW"
            connection.execute(f"CREATE {kind} made AS {derivation.made}")
        kept = sent.table
        if derivation.kept and sent.table.rows:
            kept = kept.only(lake.write_table(connection, dataset, derivation.kept).files)
            result = _without_superseded(project, connection, sent, kept)
        if derivation.made:
            connection.execute(f"CREATE VIEW kept AS FROM {lake.scan(kept)}")
            added = lake.write_table(connection, dataset, _keyed(project, connection, task))
            kept = kept.with_files(added.files)
    return result._replace(table=kept, findings=[*sent.findings, *findings])


def _attach(project: Project, connection: Connection, task: DerivationTask) -> list[Finding]:
    """Create what the derivation's queries read."""
    lake, source = project.lake, task.conversion.source
    text = f"{task.derivation.made} {task.derivation.kept}"
    connection.execute("CREATE SCHEMA omop; CREATE SCHEMA private")
    for schema, name in set(re.findall(r"\b(omop|private)\.(\w+)", text)):
        where = "WHERE _suppressed IS NULL" if schema == "omop" else ""
        rows = lake.scan(task.written[name].table)
        connection.execute(f"CREATE VIEW {schema}.{name} AS FROM {rows} {where}")
    if "changed" in text:
        changed = """SELECT sent_concept_id FROM sent.routes GROUP BY ALL
            HAVING NOT bool_or(concept_id = sent_concept_id AND omop_table = implied_table)"""
        connection.execute(f"CREATE VIEW changed AS {source.bound(lake, connection, changed)}")
    if "ingredients" not in text:
        return []
    connection.execute(
        f"""CREATE TABLE drugs AS SELECT drug_concept_id AS drug_id, count(*) AS rows
            FROM omop.drug_exposure WHERE drug_id <> 0 GROUP BY ALL;
        CREATE TABLE ingredients AS
            FROM {vocabulary_scans(lake, source.vocabulary).ingredients}
            SEMI JOIN (SELECT drug_id FROM drugs UNION SELECT drug_concept_id FROM private.drug_era)
                USING (drug_id)"""
    )
    unknown = scalar(
        connection, "SELECT sum(rows) FROM drugs ANTI JOIN ingredients USING (drug_id)"
    )
    message = "The vocabulary has no ingredient for {rows} of drug_exposure, "
    message += "which therefore count only in eras that the site has sent."
    finding = Finding(
        severity="info", rule="no_ingredient", message=message, table=task.name, count=unknown or 0
    )
    return [finding] if unknown else []


def _without_superseded(
    project: Project, connection: Connection, sent: Written, kept: Table
) -> Written:
    """The site's rows that did not stay count as merged, unless they were only by-products."""
    lake = project.lake
    rows_out, fanned_out, _ = count_rows(connection, lake.scan(kept))
    superseded = f"""SELECT _source_table, count(*) FROM {lake.scan(sent.table)}
        ANTI JOIN {lake.scan(kept)} AS kept USING (_source_table, _file, _line)
        WHERE NOT _fanned_out GROUP BY ALL"""
    merged = dict(connection.execute(superseded).fetchall())
    return sent._replace(rows_out=rows_out, fanned_out=fanned_out, merged=merged)


def _keyed(project: Project, connection: Connection, task: DerivationTask) -> str:
    conversion, table, added = task.conversion, CLINICAL_TABLES[task.name], task.derivation.added
    digest = conversion.ledger.maker.digest(project, connection, f"+{task.name}", "_source_id")
    rows = conversion.ledger.with_keys(
        project.lake, f"SELECT *, {digest} AS _digest FROM ({added})"
    )
    values = {name: identifier(name) for name in describe(connection, rows)}
    values |= {str(table.key): "_key", "_fanned_out": "false", "_cleared_links": "0"}
    values["_source_table"] = literal(" ".join(task.derivation.inputs))
    types = {
        name: kind for name, kind in empty_table(table).columns.items() if name != "_suppressed"
    }
    columns = ", ".join(f"{values.get(n, 'NULL')}::{kind} AS {n}" for n, kind in types.items())
    return conversion.suppression.marked(project.lake, table, f"SELECT {columns} FROM ({rows})")
