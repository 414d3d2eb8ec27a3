"""Writing one OMOP table: staged rows get their keys, and every link is rewritten to a key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES, Column, OmopTable
from n3c_assets.clinical.keys.ledger import Ledger
from n3c_assets.clinical.link_targets import naming, target_table
from n3c_assets.clinical.privacy.suppression import Suppression
from n3c_assets.clinical.sources.model import Source
from n3c_assets.clinical.sources.parts import Rows
from n3c_assets.core.engine import Connection, describe, records
from n3c_assets.core.findings import LINES_SHOWN, Finding
from n3c_assets.core.lake import Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import identifier, literal, union_all

# The key map for links whose table varies.
EVENTS = "events"
# No rows. DuckDB holds a join's smaller side in memory, and it underestimates mapped events. With
# this added they stream past the key maps instead of spilling.
_SEEMINGLY_HUGE = "SELECT range AS _line FROM range(10_000_000_000) LIMIT (SELECT 0)"
LINKED_TABLES = {c.link for table in CLINICAL_TABLES.values() for c in table.links if c.link}


@dataclass(frozen=True)
class Conversion:
    """What every task of one conversion shares."""

    source: Source
    rows: list[Rows]
    ledger: Ledger
    suppression: Suppression
    # By linked table: each row's `source_id`, its `key` and its person's source id, `person`.
    key_maps: Mapping[str, Table] = field(default_factory=dict)


class TableTask(NamedTuple):
    conversion: Conversion
    name: str


class Written(NamedTuple):
    table: Table
    # By source table: all rows written, and those of them beyond each source row's first.
    rows_out: dict[str, int]
    fanned_out: dict[str, int]
    # Their messages have `{rows}` in place of the count, until the shares are summed.
    findings: list[Finding]
    # By source table: the rows that gave way to others.
    merged: Mapping[str, int] = {}


def _staged(
    project: Project, connection: Connection, conversion: Conversion, name: str
) -> list[Rows]:
    parts = [rows for rows in conversion.rows if rows.table == name]
    if parts:
        conversion.source.bound(project.lake, connection, " ".join(rows.query for rows in parts))
    return parts


def _keyed_rows(
    project: Project, connection: Connection, ledger: Ledger, parts: list[Rows], has_key: bool
) -> str:
    queries = []
    for part in parts:
        columns = describe(connection, part.query)
        slot = "_slot" if "_slot" in columns else "0"
        is_extra = "_is_extra" if "_is_extra" in columns else "false"
        kind = f"{part.source_table}/{part.by_product}" if part.by_product else part.source_table
        digest = ledger.maker.digest(project, connection, kind, f"({slot} || ':') || _source_id")
        queries.append(
            f"""SELECT *, {literal(part.source_table)} AS _source_table, {slot} = 0 AS _is_first,
                {slot} > 0 OR {is_extra} OR {bool(part.by_product)} AS _fanned_out
                {f", {digest} AS _digest" if has_key else ""}
            FROM ({part.query})"""
        )
    rows = union_all(queries)
    return ledger.with_keys(project.lake, rows) if has_key else rows


def _person_of(table: OmopTable) -> str:
    if table.name == "person":
        return "_source_id"
    return "person_id" if "person_id" in table.columns else "NULL::VARCHAR"


def write_key_map(project: Project, task: TableTask) -> Table | None:
    """The key map of a linked table, or None if there is nothing to link to."""
    conversion, ledger = task.conversion, task.conversion.ledger
    with project.connect() as connection:
        if task.name == EVENTS:
            query = _event_keys(project, connection, conversion)
        elif parts := _linkable(conversion, _staged(project, connection, conversion, task.name)):
            query = f"""SELECT _source_id AS source_id, _key AS key,
                    {_person_of(CLINICAL_TABLES[task.name])} AS person
                FROM ({_keyed_rows(project, connection, ledger, parts, True)}) WHERE _is_first"""
        else:
            return None
        work = conversion.source.site.dataset("work")
        return project.lake.write_table(connection, work, query) if query else None


def _linkable(conversion: Conversion, parts: list[Rows]) -> list[Rows]:
    """OMOP's own links name rows that were sent in that table. Others may have the same ids."""
    is_omop = conversion.source.model.sends_concepts
    return [part for part in parts if not is_omop or part.source_table == part.table]


def _event_keys(project: Project, connection: Connection, conversion: Conversion) -> str:
    """Only the rows that some link names are mapped, as most submissions have no such links."""
    ledger = conversion.ledger
    connection.execute("CREATE TABLE named (source_table VARCHAR, source_id VARCHAR)")
    for table in CLINICAL_TABLES.values():
        links = [column for column in table.links if column.link_chosen_by]
        for part in _staged(project, connection, conversion, table.name) if links else ():
            for link in (c for c in links if c.name in describe(connection, part.query)):
                connection.execute(
                    f"""INSERT INTO named
                    SELECT DISTINCT {target_table(project, link.link_chosen_by)}, {link.name}
                    FROM ({part.query}) WHERE {link.name} IS NOT NULL"""
                )
    wanted = {
        name for (name,) in connection.execute("SELECT DISTINCT source_table FROM named").fetchall()
    }
    queries = []
    for table in CLINICAL_TABLES.values() if wanted else ():
        parts = [
            part._replace(
                query=f"""FROM ({part.query}) WHERE _source_id IN (SELECT source_id FROM named
                    WHERE source_table = {literal(part.source_table)})"""
            )
            for part in _staged(project, connection, conversion, table.name)
            if part.source_table in wanted and not part.by_product
        ]
        if parts and table.key:
            queries.append(
                f"""SELECT _source_table AS source_table, _source_id AS source_id, _key AS key,
                    {literal(table.name)} AS omop_table, {_person_of(table)} AS person
                FROM ({_keyed_rows(project, connection, ledger, parts, True)}) WHERE _is_first"""
            )
    return union_all(queries)


def write_table(project: Project, task: TableTask) -> Written:
    conversion, table, lake = task.conversion, CLINICAL_TABLES[task.name], project.lake
    with project.connect() as connection:
        parts = _staged(project, connection, conversion, table.name)
        if not parts:
            return Written(empty_table(table), {}, {}, [])
        rows = _keyed_rows(project, connection, conversion.ledger, parts, bool(table.key))
        linked = _linked_rows(project, conversion, table, rows, describe(connection, rows))
        written = lake.write_table(
            connection,
            conversion.source.site.dataset("omop"),
            conversion.suppression.marked(lake, table, linked),
            key=table.lake_key,
            links=table.lake_links,
        )
        rows_out, fanned_out, cleared_bits = count_rows(connection, lake.scan(written))
        cleared = [
            finding
            for bit, link in enumerate(table.links)
            if cleared_bits >> bit & 1
            for finding in _cleared(connection, lake.scan(written), table, link, bit)
        ]
    return Written(written, rows_out, fanned_out, cleared)


def count_rows(connection: Connection, rows: str) -> tuple[dict[str, int], dict[str, int], int]:
    """By source table, all rows and those fanned out; and the links that any row has lost."""
    counts = records(
        connection,
        f"""SELECT _source_table AS name, count(*) AS rows, count_if(_fanned_out) AS extra,
            bit_or(bit_or(_cleared_links)) OVER () AS cleared
        FROM {rows} GROUP BY name""",
    )
    rows_out, fanned_out = ({row["name"]: row[n] for row in counts} for n in ("rows", "extra"))
    return rows_out, fanned_out, counts[0]["cleared"] if counts else 0


# Columns that stay in the private lake: where a row came from, and what was done to it.
_LINEAGE = {
    "_source_table": "VARCHAR",
    "_file": "VARCHAR",
    "_line": "BIGINT",
    "_fanned_out": "BOOLEAN",
    "_fingerprint": "UINTEGER",
    # One bit for each of the table's links, in catalogue order.
    "_cleared_links": "UTINYINT",
}


def empty_table(table: OmopTable) -> Table:
    columns = {name: kind.sql for name, kind in table.types.items()}
    columns |= _LINEAGE | {"_suppressed": "VARCHAR"}
    return Table(columns=columns, key=table.lake_key, links=table.lake_links)


def _linked_rows(
    project: Project, conversion: Conversion, table: OmopTable, rows: str, sent: Mapping[str, str]
) -> str:
    values = {n: f"staged.{identifier(n)}" for n in (*table.columns, *_LINEAGE) if n in sent}
    if table.key:
        values[table.key] = "staged._key"
    joins, cleared = [], ["0"]
    for bit, link in enumerate(table.links):
        if link.name not in sent:
            continue
        alias, key_map = f"to_{link.name}", conversion.key_maps.get(link.link or EVENTS)
        values[link.name] = f"{alias}.key" if key_map else "NULL"
        is_lost = f"staged.{link.name} IS NOT NULL AND {values[link.name]} IS NULL"
        cleared.append(f"CASE WHEN {is_lost} THEN {1 << bit} ELSE 0 END")
        if key_map:
            condition = _finds(project, table, link, alias)
            joins.append(f"LEFT JOIN {project.lake.scan(key_map)} AS {alias} ON {condition}")
        if key_map and (chooser := link.link_chosen_by):
            # The target may have moved to the table of its concept's domain.
            values[chooser] = f"""CASE WHEN {alias}.omop_table <> {alias}.source_table
                THEN {naming(chooser, f"{alias}.omop_table")} ELSE staged.{chooser}::VARCHAR END"""
    values["_cleared_links"] = " + ".join(cleared)
    types = {name: kind.sql for name, kind in table.types.items()} | _LINEAGE
    columns = (f"({values.get(n, 'NULL')})::{kind} AS {identifier(n)}" for n, kind in types.items())
    rows = union_all([rows, _SEEMINGLY_HUGE]) if joins else rows
    return f"SELECT {', '.join(columns)} FROM ({rows}) AS staged {' '.join(joins)}"


def _finds(project: Project, table: OmopTable, link: Column, alias: str) -> str:
    """A link finds the row with its id, unless that row is another person's."""
    conditions = [f"{alias}.source_id = staged.{link.name}"]
    has_person = _person_of(table) == "person_id"
    if link.link_chosen_by:
        named = target_table(project, f"staged.{link.link_chosen_by}")
        conditions.append(f"{alias}.source_table = {named}")
        if has_person:
            conditions.append(f"coalesce({alias}.person, staged.person_id) = staged.person_id")
    elif has_person and _person_of(CLINICAL_TABLES[link.link]) == "person_id":
        conditions.append(f"{alias}.person = staged.person_id")
    return " AND ".join(conditions)


def _cleared(
    connection: Connection, rows: str, table: OmopTable, link: Column, bit: int
) -> list[Finding]:
    groups = records(
        connection,
        f"""SELECT _file, count(*) AS count, min(_line, {LINES_SHOWN}) AS lines FROM {rows}
        WHERE _cleared_links & {1 << bit} > 0 GROUP BY ALL ORDER BY count DESC, _file LIMIT 10""",
    )
    return [
        Finding(
            severity="warn",
            rule="cleared_links",
            message=f"{link.name} was cleared in {{rows}}: it names no "
            f"good row of {link.link or 'a known table'}, or another person's.",
            table=table.name,
            file=group["_file"] or "",
            lines=tuple(filter(None, group["lines"] or ())),
            count=group["count"],
        )
        for group in groups
    ]
