"""Checking the database against its own accounts, and against ACeDB's catalogue of objects."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from n3c_assets.acedb.reading.keys import object_key
from n3c_assets.acedb.reading.sources import WORK, open_text
from n3c_assets.acedb.reading.syntax import LineError, unquote
from n3c_assets.acedb.rows import LINK, OWN, write_rows
from n3c_assets.acedb.store.database import Database
from n3c_assets.acedb.store.tables import ALIAS, TEMP_TABLES, as_of, named
from n3c_assets.core.engine import records, scalar
from n3c_assets.core.errors import InputError
from n3c_assets.core.findings import Balance
from n3c_assets.core.lake import StoredFile, Table

_CATALOGUE_LINE = re.compile(r'"?([\w-]+)"?\s*[,;:\t]\s*("(?:[^"\\]|\\.|"")*+"|[^"]*?)[\s,;]*')
_BATCH_LINES = 500_000


class Comparison(NamedTuple):
    """Names only in the catalogue, only in the database, and in both."""

    class_name: str
    namespace: str
    missing: int
    added: int
    identical: int


def balances(database: Database) -> list[Balance]:
    """Each file's lines against where they went, and the facts of all lines against the store."""
    files = [
        Balance(
            table=f"lines of {row['file']}",
            rows_in=row["lines"],
            rows_out=row["stored"],
            quarantined=row["quarantined"],
            suppressed=row["blank"] + row["ignored"],
        )
        for row in records(database.connection, "FROM imports ORDER BY applied_ms, file")
    ]
    totals = database.state.totals
    facts = Balance(
        table="facts",
        rows_in=totals.logged,
        fanned_out=totals.rewritten,
        merged=totals.merged,
        rows_out=scalar(database.connection, "SELECT count(fact) FROM _facts"),
    )
    return [*files, facts]


def class_counts(database: Database) -> list[dict[str, Any]]:
    """A dangling object is one that is referred to and has had no paragraph of its own."""
    return records(
        database.connection,
        f"""SELECT class, count(*) AS objects, count(*) FILTER (origin = {OWN}) AS with_paragraph,
            count(*) FILTER (origin <> {OWN} AND entity IN (
                SELECT ref FROM {as_of("_facts")} UNION SELECT object FROM {as_of("_facts")}
            )) AS dangling
        FROM {named()} GROUP BY class ORDER BY class""",
    )


def broken_references(database: Database) -> int:
    """Current facts about, or pointing at, something that does not exist. There should be none."""
    query = f"""WITH live AS NOT MATERIALIZED {as_of("_facts")}, entities AS (
            SELECT entity FROM {named()} UNION ALL SELECT ref FROM live WHERE slot = {LINK}
        ) SELECT count(*)
        FROM (SELECT entity FROM live UNION ALL SELECT ref FROM live WHERE ref NOT NULL)
        ANTI JOIN entities USING (entity)"""
    return int(scalar(database.connection, query))


def leftover_temp_ids(database: Database) -> int:
    return sum(database.tables[name].rows for name in TEMP_TABLES)


def compare(database: Database, catalogue: Path) -> list[Comparison]:
    """A row for each class of the models, and for each that only the catalogue has."""
    lake = database.project.lake
    files: list[StoredFile] = []
    try:
        rows = _catalogue_rows(database, catalogue)
        while flat := [part for row in islice(rows, _BATCH_LINES) for part in row]:
            files.append(write_rows(lake, WORK, {"class": "VARCHAR", "key": "BLOB"}, flat))
        listed = lake.scan(Table(columns={"class": "VARCHAR", "key": "BLOB"}, files=tuple(files)))
        counts = database.rows(f"""SELECT class, count(*) FILTER (entity IS NULL),
                count(*) FILTER (is_listed IS NULL), count(*) FILTER (is_listed AND entity NOT NULL)
            FROM (SELECT DISTINCT *, true AS is_listed FROM {listed})
            FULL JOIN {as_of("_names")} USING (class, key)
            WHERE is_listed OR kind <> '{ALIAS}' GROUP BY class""")
    finally:
        lake.discard(files)
    by_class = {name: numbers for name, *numbers in counts}
    models = sorted(database.schema.classes, key=lambda model: model.namespace)
    known = [Comparison(m.name, m.namespace, *by_class.pop(m.name, (0, 0, 0))) for m in models]
    return known + [Comparison(name, "", *by_class[name]) for name in sorted(by_class)]


def _catalogue_rows(database: Database, path: Path) -> Iterator[tuple[str, bytes]]:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            text = line.strip("\ufeff \t\n,;")
            if not text or text.startswith("//"):
                continue
            try:
                match = _CATALOGUE_LINE.fullmatch(text)
                if not match or not match[2]:
                    raise LineError
                name = _catalogue_name(match[2])
                model = database.schema.find_class(match[1])
                key = object_key(model, name) if model else name.encode()
            except (LineError, UnicodeError):
                raise InputError(
                    f"{path} line {number} is not a line of an ACeDB catalogue.",
                    'Each line is "Class", "name".',
                ) from None
            if model or (match[1].lower(), name.lower()) != ("class", "name"):
                yield (model.name if model else match[1]), key


def _catalogue_name(field: str) -> str:
    """A spreadsheet saves ACeDB's quotes as part of the name, and quotes the whole again."""
    inner = field[1:-1].replace('""', '"').strip(" ") if field[0] == '"' else field
    if not inner:
        raise LineError
    return unquote(inner)
