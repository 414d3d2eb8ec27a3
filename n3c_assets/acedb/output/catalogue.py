"""Comparing the database with ACeDB's catalogue of objects, one `"Class", "name"` on each line."""

from pathlib import Path
from typing import NamedTuple

from n3c_assets.acedb.store.database import Database
from n3c_assets.acedb.store.tables import ALIAS, as_of
from n3c_assets.core.engine import Connection, records
from n3c_assets.core.errors import InputError, named_after
from n3c_assets.core.sql import literal, literals
from n3c_assets.core.tables import ColumnType, Quoting, ReadOptions, read_table, refused_rows
from n3c_assets.core.tables.layout import find_layout, squashed
from n3c_assets.core.tables.plain import as_plain_text

_OPTIONS = ReadOptions(dict.fromkeys(("class", "name"), ColumnType.TEXT), quoting=Quoting.BACKSLASH)
_REMEDY = 'Each line of a catalogue is "Class", "name".'
# A spreadsheet saves ACeDB's quotes as part of the name.
_UNQUOTED = r"""regexp_replace(trim(name), '^"(.*)"$', '\1')"""
_NAME = rf"trim(regexp_replace({_UNQUOTED}, '\\(.)', '\1', 'g'))"


class Comparison(NamedTuple):
    """Names only in the catalogue, only in the database, and in both."""

    class_name: str
    namespace: str
    missing: int
    added: int
    identical: int


def compare(database: Database, catalogue: Path) -> list[Comparison]:
    """A row for each class of the models, and for each that only the catalogue has."""
    models = sorted(database.schema.classes, key=lambda model: model.namespace)
    exact = literals(["", *(model.name.lower() for model in models if model.is_case_sensitive)])
    keys = f"lower(class) AS kind, if(kind IN ({exact}), name, lower(name)) AS key"
    with database.project.lake.scratch() as folder:
        with named_after(catalogue):
            listed = _read(database.connection, catalogue, folder)
        counts = database.rows(f"""WITH listed AS (
                SELECT {keys}, min(class) AS spelt FROM {listed} GROUP BY ALL
            ), stored AS (
                SELECT {keys}, is_alias
                FROM (SELECT class, name, kind = '{ALIAS}' AS is_alias FROM {as_of("_names")})
            )
            SELECT kind, min(spelt), count(*) FILTER (is_alias IS NULL),
                count(*) FILTER (spelt IS NULL),
                count(*) FILTER (spelt NOT NULL AND is_alias NOT NULL)
            FROM listed FULL JOIN stored USING (kind, key)
            WHERE spelt NOT NULL OR NOT is_alias GROUP BY kind ORDER BY kind""")
    found = {kind: row for kind, *row in counts}
    known = [
        Comparison(m.name, m.namespace, *found.pop(m.name.lower(), ("", 0, 0, 0))[1:])
        for m in models
    ]
    return known + [Comparison(name, "", *numbers) for name, *numbers in found.values()]


def _read(connection: Connection, catalogue: Path, folder: Path) -> str:
    """The `class` and `name` of each line, for use after FROM."""
    path, target = _with_header(catalogue, folder), folder / "catalogue.parquet"
    table = read_table(connection, path, target, _OPTIONS)
    # An object may be named NULL.
    name = f"coalesce({_NAME}, {literal(table.null_word)})"
    rows = f"(SELECT trim(class) AS class, {name} AS name, _line FROM {table.good_rows(target)})"
    empty = f"""SELECT _line AS line, 'lacks a class or a name' AS reason FROM {rows}
        WHERE (class <> '' AND name <> '') IS NOT TRUE"""
    refused = refused_rows(connection, path, target, table, empty)
    for first in records(connection, f"{refused} ORDER BY line LIMIT 1"):
        raise InputError(f"Line {first['line'] - 1} {first['reason']}.", _REMEDY)
    return rows


def _with_header(catalogue: Path, folder: Path) -> Path:
    """A copy with one more line, a header. Titles and comments become blank lines."""
    text = as_plain_text(catalogue, folder).path
    if (layout := find_layout(text, ())) is None:
        raise InputError("It is empty.", _REMEDY)
    has_header = set(_OPTIONS.types) <= set(map(squashed, layout.headings))
    delimiter = layout.delimiter
    with (
        text.open(encoding="utf-8-sig", errors="surrogateescape") as source,
        (folder / "headed").open("w", encoding="utf-8", errors="surrogateescape") as copy,
    ):
        copy.write(delimiter.join(layout.headings if has_header else _OPTIONS.types) + "\n")
        for number, line in enumerate(source, 1):
            is_title = number <= layout.header_line and (
                has_header or delimiter not in line.strip(f"{delimiter} \n")
            )
            is_row = not (is_title or line.startswith("//"))
            # Without the blank, the reader takes a line several times faster.
            copy.write(line.replace('", "', '","', 1) if is_row else "\n")
    return folder / "headed"
