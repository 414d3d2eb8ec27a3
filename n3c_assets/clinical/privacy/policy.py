"""Rewriting a site's private OMOP tables as its part of the Limited Data Set."""

from collections.abc import Mapping
from typing import NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES, Column, OmopTable, Privacy
from n3c_assets.clinical.privacy.text import CHECKED_TEXT, checked_text, find_allowed_text
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.vocabulary import Vocabulary
from n3c_assets.core.lake import Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import identifier
from n3c_assets.core.tasks import run_tasks

_ZIP = r"'^(?:(\d{5})(?:[- ]?\d{4})?|(\d{3})(?:[xX]{2})?)$'"
_TIME_OF_DAY = r"'([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d)?'"


class _TableTask(NamedTuple):
    site: Site
    name: str
    private: Table
    allowed_text: Table


def released_columns(table: OmopTable) -> list[Column]:
    return [column for column in table.columns.values() if column.privacy]


def empty_released_table(table: OmopTable) -> Table:
    columns = {column.name: column.type.sql for column in released_columns(table)}
    columns["data_partner_id"] = "INTEGER"
    return Table(columns=columns, key=table.lake_key, links=table.lake_links)


def apply_policy(
    project: Project, site: Site, tables: Mapping[str, Table], vocabulary: Vocabulary | None
) -> dict[str, Table]:
    """The released form of each table that has rows."""
    allowed = find_allowed_text(project, site.dataset("work"), tables, vocabulary)
    names = sorted((n for n in tables if tables[n].rows), key=lambda name: -tables[name].rows)
    tasks = [_TableTask(site, name, tables[name], allowed) for name in names]
    released = run_tasks(project, _release_table, tasks, label="Removing identifiers")
    project.lake.discard(allowed.files)
    return dict(zip(names, released, strict=True))


def _release_table(project: Project, task: _TableTask) -> Table:
    lake, table = project.lake, CLINICAL_TABLES[task.name]
    with project.connect() as connection:
        texts = checked_text(connection, lake.scan(task.allowed_text), table)
        columns = ", ".join(
            f"({_released_value(column, texts)})::{column.type.sql} AS {identifier(column.name)}"
            for column in released_columns(table)
        )
        query = f"""SELECT {columns}, {task.site.id}::INTEGER AS data_partner_id
            FROM {lake.scan(task.private)} WHERE _suppressed IS NULL"""
        return lake.write_table(connection, task.site.dataset("released"), query)


def _released_value(column: Column, texts: Mapping[str, str]) -> str:
    name = identifier(column.name)
    if column.privacy in CHECKED_TEXT:
        return texts.get(column.name, "NULL")
    if column.privacy is Privacy.ZIP:
        digits = rf"regexp_replace(trim({name}), {_ZIP}, '\1\2')"
        return f"CASE WHEN regexp_matches(trim({name}), {_ZIP}) THEN {digits} END"
    if column.privacy is Privacy.TIME_OF_DAY:
        return f"CASE WHEN {name} SIMILAR TO {_TIME_OF_DAY} THEN {name} END"
    return "NULL" if column.privacy is Privacy.WITHHELD else name
