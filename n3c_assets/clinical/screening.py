"""Which parsed rows go on: copies merge, and rows with a bad key or no parent are quarantined."""

from collections.abc import Mapping
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import NamedTuple

from n3c_assets.clinical.link_targets import target_table
from n3c_assets.clinical.quarantine import Quarantined, quarantine_rows
from n3c_assets.clinical.sources.model import Parent, RowRule, SentTable, Source, SourceTable
from n3c_assets.core.engine import Connection, records, scalar
from n3c_assets.core.findings import LINES_SHOWN, Finding
from n3c_assets.core.lake import StoredFile
from n3c_assets.core.project import Project
from n3c_assets.core.sql import identifier, identifiers, literal, literals
from n3c_assets.core.tables.spellings import settle_time
from n3c_assets.core.tasks import run_tasks
from n3c_assets.core.text import counted


class Screened(NamedTuple):
    table: SentTable
    quarantined: Quarantined
    merged: int
    # Rows that hold no fact, and carried-over ones that no longer fit. Neither is a fault.
    skipped: int
    respelled: Mapping[str, str]
    findings: tuple[Finding, ...] = ()


class _TableTask(NamedTuple):
    source: Source
    archive: StoredFile
    name: str


def screen(project: Project, source: Source, archive: StoredFile) -> dict[str, Screened]:
    """Screen each table after its parents, so that a refused row takes its children along."""
    tables = {name: source.model.tables[name] for name in source.sent if source.has_rows(name)}
    fixed = [name for name, t in tables.items() if not any(p.chosen_by for p in t.parents)]
    order = TopologicalSorter(
        {
            name: [p.table for p in t.parents] if name in fixed else fixed
            for name, t in tables.items()
        }
    )
    order.prepare()
    screened: dict[str, Screened] = {}
    while order.is_active():
        ready = order.get_ready()
        names = sorted(set(ready) & set(tables), key=lambda name: -source.sent[name].rows_read)
        tasks = [_TableTask(after(source, screened), archive, name) for name in names]
        results = run_tasks(project, _screen_table, tasks, label="Screening rows")
        screened |= zip(names, results, strict=True)
        order.done(*ready)
    return screened


def after(source: Source, screened: Mapping[str, Screened]) -> Source:
    """The source without the rows that screening took out."""
    sent = {**source.sent, **{name: result.table for name, result in screened.items()}}
    respelled = {name: result.respelled for name, result in screened.items()}
    return replace(source, sent=sent, respelled=respelled)


def _screen_table(project: Project, task: _TableTask) -> Screened:
    source, lake, work = task.source, project.lake, task.source.site.dataset("work")
    sent, declared = source.sent[task.name], source.model.tables[task.name]
    with project.connect() as connection:
        times = _settled_times(connection, declared, source.rows(lake, task.name))
        find_dropped_rows(project, connection, source, task.name)
        source = replace(source, respelled={task.name: times})
        dropped = lake.write_table(connection, work, "SELECT _file, _line FROM dropped")
        merged = scalar(connection, "SELECT count(*) FROM dropped WHERE reason IS NULL")
        rows, ordinals = source.rows(lake, task.name), None
        if declared.identity and scalar(connection, "SELECT count(*) FROM repeated"):
            ordinals = lake.write_table(connection, work, _ordinals(declared, rows))
        table = sent.model_copy(update={"dropped": dropped, "ordinals": ordinals})
        if sent.carried_over:
            unread = sum(file.read.unread_rows + file.read.malformed_rows for file in sent.files)
            return Screened(table, Quarantined(), merged, dropped.rows - merged + unread, times)
        skips = literals(["", *(rule.reason for rule in declared.rules if rule.action == "skip")])
        skipped = scalar(connection, f"SELECT count(*) FROM dropped WHERE reason IN ({skips})")
        refused = f"SELECT * FROM dropped WHERE reason NOT IN ({skips})"
        quarantined = quarantine_rows(
            lake, connection, source.site, task.archive, task.name, sent, refused
        )
        noted = _noted(connection, declared, rows)
        return Screened(table, quarantined, merged, skipped, times, noted)


def _settled_times(connection: Connection, table: SourceTable, rows: str) -> dict[str, str]:
    return {name: sql for name in table.times if (sql := settle_time(connection, rows, name))}


def _ordinals(table: SourceTable, rows: str) -> str:
    """Rows are numbered in file order, so that correcting a value moves no key."""
    return f"""SELECT _file, _line,
            row_number() OVER (PARTITION BY {", ".join(table.identity)} ORDER BY _file, _line) - 1
                AS _ordinal
        FROM (SELECT * EXCLUDE (_ordinal) FROM {rows})
        ANTI JOIN (FROM dropped WHERE reason IS NULL) USING (_file, _line)
        WHERE {_identity_hash(table)} IN (FROM repeated) QUALIFY _ordinal > 0"""


def _meeting(rule: RowRule, rows: str) -> str:
    return (
        f"SELECT _file, _line, {literal(rule.reason)} AS reason FROM {rows} WHERE {rule.condition}"
    )


def _noted(connection: Connection, table: SourceTable, rows: str) -> tuple[Finding, ...]:
    return tuple(
        Finding(
            severity="warn" if rule.action == "warn" else "info",
            rule="unread_values" if rule.action == "warn" else "skipped_rows",
            message=f"{counted(group['count'], 'row')} "
            f"{'noted' if rule.action == 'warn' else 'left out'}: {rule.reason}.",
            table=table.name,
            **group,
        )
        for rule in table.rules
        if rule.action != "refuse"
        for group in records(
            connection,
            f"""SELECT _file AS file, count(*) AS count, min(_line, {LINES_SHOWN}) AS lines
            FROM ({_meeting(rule, rows)})
            GROUP BY ALL ORDER BY count DESC, file LIMIT 10""",
        )
    )


def find_dropped_rows(project: Project, connection: Connection, source: Source, name: str) -> None:
    """Fill the table `dropped` with each such row's `_file`, `_line` and `reason`.

    A copy of an earlier row has no reason. A row with several faults has the first.
    """
    table, rows = source.model.tables[name], source.rows(project.lake, name)
    faults = [_orphans(project, connection, source, rows, parent) for parent in table.parents]
    if table.key:
        faults.insert(0, _without_key(table, rows))
    faults[:0] = (_meeting(rule, rows) for rule in table.rules if rule.action != "warn")
    merges = table.key or table.merges_copies
    if (merges or table.identity) and _find_repeats(connection, table, rows) and merges:
        faults.append(_repeats(table, rows))
    nothing = "SELECT '' AS _file, 0::BIGINT AS _line, '' AS reason LIMIT 0"
    ranked = " UNION ALL ".join(
        f"SELECT *, {rank} AS rank FROM ({query})" for rank, query in enumerate([nothing, *faults])
    )
    connection.execute(
        f"""CREATE OR REPLACE TABLE dropped AS
        SELECT _file, _line, arg_min_null(reason, rank) AS reason FROM ({ranked}) GROUP BY ALL"""
    )


def _without_key(table: SourceTable, rows: str) -> str:
    reason = literal(f"the key {', '.join(table.key)} is empty")
    empty = " OR ".join(f"{identifier(column)} IS NULL" for column in table.key)
    return f"SELECT _file, _line, {reason} AS reason FROM {rows} WHERE {empty}"


def _identity_hash(table: SourceTable) -> str:
    return f"hash({', '.join(table.identity) or identifiers(table.key or table.columns)})"


def _find_repeats(connection: Connection, table: SourceTable, rows: str) -> bool:
    """Narrow the search for repeats: grouping by one number is far cheaper than by whole rows."""
    connection.execute(
        f"""CREATE OR REPLACE TABLE repeated AS
        SELECT {_identity_hash(table)} AS identity FROM {rows} GROUP BY 1 HAVING count(*) > 1"""
    )
    return bool(scalar(connection, "SELECT count(*) FROM repeated"))


def _repeats(table: SourceTable, rows: str) -> str:
    columns = identifiers(table.columns)
    reason = literal(f"repeated key {', '.join(table.key)} in rows that differ")
    conflicts = (
        f"count(*) FILTER (_copy = 1) OVER (PARTITION BY {identifiers(table.key)}) > 1"
        if table.key
        else "false"
    )
    return f"""
        SELECT _file, _line, CASE WHEN _conflicts THEN {reason} END AS reason
        FROM (SELECT _file, _line, _copy, {conflicts} AS _conflicts FROM (
            SELECT *, row_number() OVER (PARTITION BY {columns} ORDER BY _file, _line) AS _copy
            FROM {rows} WHERE {_identity_hash(table)} IN (FROM repeated)))
        WHERE _conflicts OR _copy > 1"""


def _orphans(
    project: Project, connection: Connection, source: Source, rows: str, parent: Parent
) -> str:
    def ids(name: str) -> str:
        key = identifier(source.model.tables[name].key[0])
        return f"SELECT {literal(name)} AS name, {key} AS id FROM {source.rows(project.lake, name)}"

    column = f"child.{identifier(parent.column)}"
    if parent.chosen_by:
        target = target_table(project, f"child.{identifier(parent.chosen_by)}")
        named = connection.execute(f"SELECT DISTINCT {target} FROM {rows} AS child").fetchall()
        tables = source.model.tables
        targets = [name for (name,) in named if name in tables and tables[name].key]
        known = " UNION ALL ".join(map(ids, targets or [source.model.person_table]))
        found = f"parent.id = {column} AND parent.name = {target}"
        where = f"the table that {parent.chosen_by} names"
    else:
        known, found, where = ids(parent.table), f"parent.id = {column}", parent.table
    reason = literal(f"orphans whose {parent.column} names no good row of {where}")
    return f"""SELECT _file, _line, {reason} AS reason
        FROM {rows} AS child ANTI JOIN ({known}) AS parent ON {found}"""
