"""Checking a written set against its policy, from its own files alone."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES, Column, Privacy
from n3c_assets.clinical.privacy import numbers, places
from n3c_assets.clinical.privacy.dates import Window, last_pooled_birth_year
from n3c_assets.clinical.privacy.layout import (
    AGE_FLAG,
    PARTNER,
    empty_released_table,
    filled_columns,
    released_columns,
    row_order,
    why_empty,
)
from n3c_assets.clinical.privacy.plan import Terms
from n3c_assets.clinical.privacy.text import NOT_ALLOWED, find_refused_text, outside_value_set
from n3c_assets.clinical.privacy.values import TIME_OF_DAY
from n3c_assets.clinical.set_names import SetName
from n3c_assets.core.engine import Connection, describe, scalar
from n3c_assets.core.findings import Finding
from n3c_assets.core.lake import Lake, Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import identifier, literals
from n3c_assets.core.tasks import run_tasks

REMEDY = (
    "Nothing of this build was published. Run `n3c release build`; if the check fails again, the "
    "fault is ours and not the site's, so please report it."
)


class Subject(NamedTuple):
    set_name: SetName
    terms: Terms
    tables: Mapping[str, Table]
    window: Window | None
    # The persons of the site's other sets, none of whose keys may be met here.
    other_persons: tuple[Table, ...]


def verify(project: Project, subject: Subject) -> list[Finding]:
    """Each way in which the set breaks its policy."""
    tasks: list[tuple[Subject, str, Table] | Subject] = [
        (subject, name, piece)
        for name, table in sorted(subject.tables.items(), key=lambda pair: -pair[1].rows)
        for piece in table.by_share().values()
    ]
    if subject.set_name is SetName.LDS:
        tasks.insert(0, subject)
    results = run_tasks(project, _breaches, tasks, label=f"Verifying the {subject.set_name.label}")
    return [
        Finding(
            severity="error",
            rule="privacy_policy",
            message=f"{subject.set_name}.{table} breaks the policy: {breach}.",
            remedy=REMEDY,
            table=table,
        )
        for table, breach in sorted({breach for found in results for breach in found})
    ]


def _breaches(
    project: Project, task: tuple[Subject, str, Table] | Subject
) -> list[tuple[str, str]]:
    lake = project.lake
    with project.connect() as connection:
        if isinstance(task, Subject):
            vocabulary, listed = task.terms.vocabulary, task.terms.lists.allowed_text
            refused = find_refused_text(connection, lake, task.tables, vocabulary, listed)
            return [(table, f"{column} has {NOT_ALLOWED}") for table, column in refused]
        subject, name, piece = task
        return [(name, breach) for breach in _of_piece(connection, lake, subject, name, piece)]


def _of_piece(
    connection: Connection, lake: Lake, subject: Subject, name: str, piece: Table
) -> Iterator[str]:
    table, rows = CLINICAL_TABLES[name], lake.scan(piece)
    if (
        describe(connection, f"FROM {rows}")
        != empty_released_table(subject.set_name, table).columns
    ):
        yield "its columns are not those of the catalogue"
        return
    tests = {"it has rows of another site": f"{PARTNER} <> {subject.terms.site.id}"}
    filled = filled_columns(lake, piece)
    for column in (c for c in released_columns(name) if c.name in filled):
        if why_empty(subject.set_name, column):
            yield f"{column.name} is not empty"
        else:
            for breach, test in _tests(lake, subject, name, column):
                tests[f"{column.name} {breach}"] = test
    for watched in subject.terms.suppression.watched(lake, table):
        if watched.column in filled:
            tests[f"{watched.column} is on the sensitive list"] = watched.condition
    flags = ", ".join(f"bool_or({test})" for test in tests.values())
    [found] = connection.execute(f"SELECT {flags} FROM {rows}").fetchall()
    yield from (breach for breach, is_found in zip(tests, found, strict=True) if is_found)
    if subject.window and table.key and not _is_sorted(connection, lake, piece, row_order(table)):
        yield "its rows are not in the order of their keys"


def _is_sorted(connection: Connection, lake: Lake, piece: Table, order: list[str]) -> bool:
    """A window without an order streams over a file's rows as they are stored."""
    steps = [f"({name} - lag({name}) OVER ())" for name in order]
    first_step = f"coalesce({', '.join(f'nullif({step}, 0)' for step in steps)})"
    return not any(
        scalar(
            connection,
            f"""SELECT bool_or(step) FROM (
                SELECT {first_step} < 0 AS step FROM {lake.scan(piece.only([file]))})""",
        )
        for file in piece.files
    )


def _tests(lake: Lake, subject: Subject, table: str, column: Column) -> Iterator[tuple[str, str]]:
    """Each breach that a column with values can have, and the condition that finds it."""
    name, terms = column.name, subject.terms
    if column.link == "person":
        persons = lake.scan(subject.tables.get("person", Table(columns={"person_id": "BIGINT"})))
        yield "names no released person", f"{name} NOT IN (SELECT person_id FROM {persons})"
    elif table == "person" and column.is_key:
        others = [f"SELECT person_id FROM {lake.scan(other)}" for other in subject.other_persons]
        others.append(f"SELECT unnest({list(terms.withdrawn)}::BIGINT[])")
        yield "is withdrawn or joins another set", f"{name} IN ({' UNION ALL '.join(others)})"
    elif column.privacy in (Privacy.NUMBER, Privacy.DURATION):
        rules = numbers.shape_rules(subject.set_name, CLINICAL_TABLES[table], name)
        rules += [numbers.rounding_rule(name)] if subject.window else []
        yield "may hide a date or an identifier", " OR ".join(f"({rule.when})" for rule in rules)
    elif subject.window:
        yield from _deidentified_tests(subject, column, subject.window)
    elif column.privacy is Privacy.ZIP:
        yield "is no ZIP code", r"zip NOT SIMILAR TO '\d{3}|\d{5}'"
        yield "is in a small area", f"zip[1:3] IN ({literals(places.SMALL_AREAS)})"
        listed = f"[{literals(terms.lists.tribal_zips)}]::VARCHAR[]"
        yield "is tribal", f"length(zip) = 5 AND list_has_any({listed}, [zip, zip[1:3]])"
    elif column.privacy is Privacy.CITY:
        yield "has no whole ZIP code", "city IS NOT NULL AND (zip >= '00001') IS NOT TRUE"
        yield "is finer than its ZIP code", "city IS NOT NULL AND length(zip) < 5"
    elif column.privacy is Privacy.TIME_OF_DAY:
        yield "is no time of day", f"{identifier(name)} NOT SIMILAR TO {TIME_OF_DAY}"


def _deidentified_tests(
    subject: Subject, column: Column, window: Window
) -> Iterator[tuple[str, str]]:
    name = column.name
    match column.privacy:
        case Privacy.DATE:
            inside = f"'{window.first}' AND '{window.last}'"
            yield "is outside the days that the set may show", f"{name}::DATE NOT BETWEEN {inside}"
            if subject.set_name is SetName.SAFE_HARBOR:
                yield "is more than a year", f"dayofyear({name}) <> 1"
        case Privacy.BIRTH_YEAR:
            pooled = last_pooled_birth_year(subject.terms.today)
            yield "reveals an age over 89", f"{name} <= {pooled} OR {AGE_FLAG} AND {name} > 0"
            yield "is too recent", f"{name} > {window.last.year}"
        case Privacy.BIRTH_MONTH:
            yield "reveals an age over 89", f"{AGE_FLAG} AND {name} > 0"
        case Privacy.ZIP:
            yield "is not three digits", r"zip NOT SIMILAR TO '\d{3}'"
            yield "is in a small area", f"zip IN ({literals(places.SMALL_AREAS)})"
        case Privacy.CODE | Privacy.STATE:
            yield f"has {NOT_ALLOWED}", outside_value_set(name)
