"""Which text may be released: codes of the vocabulary, value sets and the operator's list."""

import csv
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from n3c_assets.clinical.catalogue import CLINICAL_TABLES, OmopTable, Privacy
from n3c_assets.clinical.privacy.settings import PrivacySettings
from n3c_assets.clinical.vocabulary import Vocabulary
from n3c_assets.core.engine import Connection
from n3c_assets.core.lake import Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import identifier, literal, literals
from n3c_assets.core.tables import ColumnType, read_rows

CHECKED_TEXT = (Privacy.CODE, Privacy.CITY, Privacy.STATE)


@cache
def _value_sets() -> dict[str, list[str]]:
    with (Path(__file__).parent / "value_sets.csv").open(encoding="utf-8", newline="") as file:
        return {row["column"]: row["values"].lower().split("|") for row in csv.DictReader(file)}


def find_allowed_text(
    project: Project, dataset: str, tables: Mapping[str, Table], vocabulary: Vocabulary | None
) -> Table:
    """The `text` that may pass in each `table_name` and `column_name` of a site's OMOP tables.

    A record number can equal a code by chance, so text with digits and no letter passes only in
    a row that has that code's `concept_id`.
    """
    lake = project.lake
    with project.connect() as connection:
        connection.execute(
            """CREATE TABLE allowed (
                table_name VARCHAR, column_name VARCHAR, text VARCHAR, concept_id BIGINT)"""
        )
        listed = _operator_list(project, connection)
        sent = [
            f"""SELECT DISTINCT {literal(name)} AS table_name,
                {literal(column.name)} AS column_name, {identifier(column.name)} AS text
                FROM {lake.scan(table)}"""
            for name, table in tables.items()
            for column in CLINICAL_TABLES[name].columns.values()
            if table.rows
            and column.privacy in CHECKED_TEXT
            and (vocabulary or listed or column.name in _value_sets())
        ]
        if sent:
            connection.execute(f"CREATE TABLE sent AS {' UNION ALL '.join(sent)}")
            _allow_listed(connection, listed)
            if vocabulary:
                _allow_codes(connection, vocabulary.scan(lake, "concept"))
        return lake.write_table(connection, dataset, "SELECT DISTINCT * FROM allowed")


def _operator_list(project: Project, connection: Connection) -> list[str]:
    path = project.settings(PrivacySettings).allowed_text
    if path is None:
        return []
    with project.lake.scratch() as scratch:
        rows = read_rows(
            connection, project.path(path), scratch, {"text": ColumnType.TEXT}, ["text"]
        )
    return [row["text"].strip().lower() for row in rows if row["text"]]


def _allow_listed(connection: Connection, listed: list[str]) -> None:
    in_sets = (
        f"(column_name = {literal(column)} AND lower(trim(text)) IN ({literals(values)}))"
        for column, values in _value_sets().items()
    )
    connection.execute(
        f"""INSERT INTO allowed SELECT *, NULL FROM sent WHERE {" OR ".join(in_sets)}
        OR lower(trim(text)) IN (SELECT unnest([{literals(listed)}]::VARCHAR[]))"""
    )


def _allow_codes(connection: Connection, concepts: str) -> None:
    connection.execute(
        f"""INSERT INTO allowed
        SELECT sent.*, CASE WHEN text SIMILAR TO '[^A-Za-z]*[0-9][^A-Za-z]*' THEN concept_id END
        FROM sent JOIN {concepts} ON replace(concept_code, '.', '') = replace(text, '.', '')
        WHERE column_name NOT IN ('city', 'state')
            AND text IN (concept_code, replace(concept_code, '.', ''))"""
    )


def checked_text(connection: Connection, allowed: str, table: OmopTable) -> dict[str, str]:
    """For each text column of the table that has any allowed text, what it becomes."""
    mine = f"FROM {allowed} WHERE table_name = {literal(table.name)}"
    kinds = connection.execute(f"SELECT DISTINCT column_name, concept_id IS NULL {mine}").fetchall()
    tests: dict[str, list[str]] = {}
    for column, is_free in sorted(kinds):
        value, where = identifier(column), f"{mine} AND column_name = {literal(column)}"
        stem = column.removesuffix("_source_value")
        own = [c for c in (f"{stem}_source_concept_id", f"{stem}_concept_id") if c in table.columns]
        tests.setdefault(column, []).extend(
            [f"{value} IN (SELECT text {where} AND concept_id IS NULL)"]
            if is_free
            else [
                f"hash({value}, {concept}) IN "
                f"(SELECT hash(text, concept_id) {where} AND concept_id IS NOT NULL)"
                for concept in own
            ]
        )
    return {
        column: f"CASE WHEN {' OR '.join(passes)} THEN {identifier(column)} END"
        for column, passes in tests.items()
        if passes
    }
