"""Foreseeing which rows of an OMOP extract ingestion would quarantine or merge.

Screening takes a further pass over a table, so it is run only where the checks leave a doubt.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from n3c_assets.clinical.quality.as_sent import outside_file
from n3c_assets.clinical.quality.measuring import Measures
from n3c_assets.clinical.quality.rules import Check, default_check
from n3c_assets.clinical.screening import screen
from n3c_assets.clinical.sources.model import Source, SourceTable
from n3c_assets.core.findings import Balance, Finding
from n3c_assets.core.project import Project


def _filled_tables(source: Source) -> dict[str, SourceTable]:
    return {name: table for name, table in source.model.tables.items() if source.has_rows(name)}


def probes(source: Source) -> list[Check]:
    """Each has an id of its own, and shares its counts with the equal check of DQD."""
    return [probe for table in _filled_tables(source).values() for probe in _probes(table)]


def _probes(table: SourceTable) -> Iterator[Check]:
    """Checks that, if none finds a row, prove that screening would keep all of the table."""
    key = ("person_id",) if table.name == "death" else table.key
    if not key or table.rules or any(parent.chosen_by for parent in table.parents):
        return
    yield default_check("isPrimaryKey", table.name, key[0], "probe")
    for column in table.needed_columns:
        yield default_check("isRequired", table.name, column, "probe")
    for parent in table.parents:
        target = f"{parent.table}.{parent.table}_id"
        yield default_check("isForeignKey", table.name, parent.column, "probe", target)


def _is_sound(source: Source, table: SourceTable, measures: Measures) -> bool:
    found = {measures.checks[probe.id].violated for probe in _probes(table)}
    files = source.sent[table.name].files
    return found == {0} and not any(f.read.unread_rows or f.read.malformed_rows for f in files)


def foresee_screening(
    project: Project, source: Source, path: Path, measures: Measures
) -> tuple[list[Finding], list[Balance]]:
    tables = _filled_tables(source)
    parents = {
        name: {other for parent in table.parents for other in tables if parent.table in ("", other)}
        for name, table in tables.items()
    }
    # A refused row takes its children along, and a table is screened after its parents.
    needed = {name for name, table in tables.items() if not _is_sound(source, table, measures)}
    for _ in tables:
        needed |= {name for name in tables if parents[name] & needed}
    for _ in tables:
        needed = needed.union(*(parents[name] for name in needed))
    part = replace(source, sent={name: source.sent[name] for name in needed})
    screened = screen(project, part, outside_file(path))
    balances = []
    for name in sorted(tables):
        rows, result = source.sent[name].rows_read, screened.get(name)
        refused, merged = (result.quarantined.rows, result.merged) if result else (0, 0)
        kept = rows - refused - merged
        balances.append(
            Balance(table=name, rows_in=rows, rows_out=kept, quarantined=refused, merged=merged)
        )
    return [f for result in screened.values() for f in result.quarantined.findings], balances
