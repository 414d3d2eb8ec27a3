"""Reading a user's table into Parquet, with every row accounted for and traceable to its line."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from n3c_assets.core.engine import Connection, describe, records, write_parquet
from n3c_assets.core.errors import InputError, named_after
from n3c_assets.core.sql import file_literal, identifier, literal
from n3c_assets.core.tables.layout import Layout, Quoting, column_names, find_layout
from n3c_assets.core.tables.plain import (
    LONGEST_RECORD_BYTES,
    as_plain_text,
    has_uneven_lines,
    is_parquet,
    scratch_beside,
)
from n3c_assets.core.tables.refused import first_refusal
from n3c_assets.core.tables.settling import Spellings, foresee, null_word_of, settle
from n3c_assets.core.tables.spellings import ColumnType, DateOrder
from n3c_assets.core.tables.stored import ReadTable, malformed_path, parquet_scan
from n3c_assets.core.tables.typing_pass import Cells, typed_rows


@dataclass(frozen=True)
class ReadOptions:
    # Expected columns. Headings match them in any case and spacing, and locate the header.
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    # Whether other columns are kept, as text. They are reported either way.
    keep_unknown: bool = True
    # For dates whose own file cannot tell the day from the month.
    date_order: DateOrder | None = None
    # For formats that fix it; otherwise it is settled from the file.
    quoting: Quoting | None = None


class _FirstPass(NamedTuple):
    table: ReadTable
    cells: Cells
    spellings: Spellings = Spellings()
    # Whether the first lines of a text file showed how it writes no value.
    knows_null_word: bool = False


def read_table(
    connection: Connection, path: Path, target: Path, options: ReadOptions | None = None
) -> ReadTable:
    """Read the table in `path` into the Parquet file `target`, in a scratch folder.

    Raises InputError, worded to follow the file's name, if the whole file is unusable.
    """
    options = options or ReadOptions()
    with scratch_beside(target) as scratch:
        if is_parquet(path):
            first = _read_parquet(connection, path, target, options)
        else:
            first = _read_text(connection, path, target, options, scratch)
        return _respelled(connection, first, target, options) if first.table.rows else first.table


def _write(
    connection: Connection, cells: Cells, table: ReadTable, spellings: Spellings, target: Path
) -> int:
    query = typed_rows(cells, table.columns, spellings.null_word, spellings.by_column)
    return write_parquet(connection, query, target, ordered=True, columns=len(table.columns))


def _respelled(
    connection: Connection, first: _FirstPass, target: Path, options: ReadOptions
) -> ReadTable:
    """Read the table again wherever its unread values show how it spells them."""
    table, cells, spellings, knows_null_word = first
    stored = parquet_scan(target)
    faults = f"SELECT count(_unread), count(*) FILTER (_blank) FROM {stored}"
    unread, blank = connection.execute(faults).fetchall()[0]

    def read_with(others: Spellings) -> None:
        nonlocal spellings, unread
        if others.null_word != spellings.null_word or others.by_column != spellings.by_column:
            _write(connection, cells, table, others, target)
            unread = connection.execute(faults).fetchall()[0][0]
        spellings = others

    def further() -> Spellings:
        return settle(
            connection, stored, table.columns, spellings, cells.delimiter, options.date_order
        )

    declared = {name: kind for name, kind in table.columns.items() if name in options.types}
    # Among numbers and dates such a word stays unread. Among text it must be looked for.
    may_hide = cells.delimiter and not all(kind.can_fail for kind in declared.values())
    if not spellings.null_word and (unread or (may_hide and not knows_null_word)):
        word = null_word_of(connection, stored, declared)
        read_with(spellings._replace(null_word=word))
    if unread:
        found = further()
        # A column has one spelling, so first lines that misled are forgotten.
        if any(found.by_column[name] is not one for name, one in spellings.by_column.items()):
            read_with(Spellings(spellings.null_word))
            found = further()
        read_with(found)
    return table.model_copy(
        update={
            "rows": table.rows - blank,
            "blank_rows": blank,
            "unread_rows": unread,
            "date_order": spellings.date_order,
            "ambiguous_columns": spellings.ambiguous,
            "null_word": spellings.null_word,
        }
    )


def _planned(names: list[str], options: ReadOptions) -> ReadTable:
    kept = [name for name in names if options.keep_unknown or name in options.types]
    return ReadTable(
        columns={name: options.types.get(name, ColumnType.TEXT) for name in kept},
        unknown_columns=tuple(name for name in names if name not in options.types),
    )


def _read_parquet(
    connection: Connection, path: Path, target: Path, options: ReadOptions
) -> _FirstPass:
    try:
        stored = list(describe(connection, f"FROM {parquet_scan(path)}"))
        names = column_names([heading.strip() for heading in stored], options.types)
        table = _planned(names, options)
        texts = {
            name: f"nullif({identifier(heading)}::VARCHAR, '')"
            for name, heading in zip(names, stored, strict=True)
        }
        cells = Cells(parquet_scan(path), texts, {"_blank": "false"})
        rows = _write(connection, cells, table, Spellings(), target)
    except (duckdb.IOException, duckdb.OutOfMemoryException, duckdb.InterruptException):
        raise
    except duckdb.Error:
        raise InputError("It is a damaged Parquet file.", "Export it again.") from None
    return _FirstPass(table.model_copy(update={"rows": rows, "first_line": 1}), cells)


def _read_text(
    connection: Connection, path: Path, target: Path, options: ReadOptions, scratch: Path
) -> _FirstPass:
    text = as_plain_text(path, scratch, options.types)
    layout = find_layout(text.path, options.types)
    if layout is None:
        _write_no_rows(connection, {}, target)
        return _FirstPass(ReadTable(first_line=1), Cells("", {}, {}))
    names = column_names(layout.headings, options.types)
    named = max((n for n, heading in enumerate(layout.headings, 1) if heading), default=1)
    head = {name: [row[n] for row in layout.head] for n, name in enumerate(names)}
    spellings, knows_null_word = foresee(connection, head, options.types)
    facts = {
        "title_lines": layout.title_lines,
        "ends_mid_line": text.ends_mid_line,
        "headings": {n: h for n, h in zip(names, layout.headings, strict=True) if n != h},
    }

    def first_pass(source: Path, quoting: Quoting, malformed: int | None) -> _FirstPass:
        cells = _csv_cells(source, layout, names, quoting, tidied=malformed is not None)
        # Spreadsheets leave empty columns with no heading at the end.
        unnamed = names[named:]
        counts = f"SELECT {', '.join(f'count({cells.texts[n]})' for n in unnamed)}"
        filled = connection.execute(f"{counts} FROM {cells.scan}").fetchall()[0] if unnamed else ()
        used = [name for name, count in zip(unnamed, filled, strict=True) if count]
        table = _planned(names[:named] + used, options)
        if text.lines == 1 and malformed is None:
            rows = _write_no_rows(connection, table.columns, target)
        else:
            rows = _write(connection, cells, table, spellings, target)
        found: dict[str, Any] = {"rows": rows, "first_line": 2}
        if malformed is not None:
            found = {"rows": rows + malformed, "malformed_rows": malformed}
        return _FirstPass(table.model_copy(update=facts | found), cells, spellings, knows_null_word)

    # Most files have one whole row on every line, which the count of lines proves.
    if layout.starts_evenly and options.quoting is not Quoting.BACKSLASH:
        with suppress(duckdb.InvalidInputException, duckdb.ConversionException):
            if layout.header_is_quoted or not has_uneven_lines(text.path, layout):
                first = first_pass(text.path, options.quoting or Quoting.DOUBLED, None)
                if first.table.rows == text.lines - 1:
                    return first

    from n3c_assets.core.tables.tidy import tidy

    tidied = scratch / "tidied"
    quoting, malformed = tidy(text.path, layout, options.quoting, tidied, malformed_path(target))
    return first_pass(tidied, quoting, malformed)


def _write_no_rows(connection: Connection, columns: Mapping[str, ColumnType], target: Path) -> int:
    """Extracts hold many tables with only a header, and planning the casts takes time."""
    nulls = "".join(f"NULL::{kind.sql} AS {identifier(name)}, " for name, kind in columns.items())
    return write_parquet(
        connection, f"SELECT {nulls}false AS _blank, [''] AS _unread LIMIT 0", target
    )


def _csv_cells(
    path: Path, layout: Layout, names: list[str], quoting: Quoting, tidied: bool
) -> Cells:
    lines = ["_line", "_last_line"] if tidied else []
    columns = [f"{name}: 'BIGINT'" for name in lines]
    columns += [f"c{position}: 'VARCHAR'" for position in range(len(names))]
    quote = literal("" if quoting is Quoting.NONE else '"')
    # DuckDB sizes its buffers by the longest line, so only irregular files get the full limit.
    longest = f", max_line_size = {LONGEST_RECORD_BYTES + 4096}, new_line = '\\n'" if tidied else ""
    scan = (
        f"read_csv({file_literal(path)}, columns = {{{', '.join(columns)}}}, auto_detect = false, "
        f"header = {not tidied}, delim = {literal(layout.delimiter)}, quote = {quote}, "
        f"escape = {quote}, compression = 'none', hive_partitioning = false{longest}"
    )
    cell = "nullif(trim(c{}), '')" if layout.is_padded else "c{}"
    texts = {name: cell.format(position) for position, name in enumerate(names)}
    blank = (
        f"CASE WHEN c0 IS NULL THEN coalesce({', '.join(texts.values())}) IS NULL ELSE false END"
    )
    carried = {"_blank": blank} | {name: name for name in lines}
    without_na = f"{scan}, nullstr = ['', 'NA'], allow_quoted_nulls = false)"
    return Cells(f"{scan})", texts, carried, layout.delimiter, without_na * layout.header_is_quoted)


def read_whole(
    connection: Connection, path: Path, target: Path, options: ReadOptions, name: str, remedy: str
) -> ReadTable:
    """Read a table that is of use only whole. A fault is an InputError that begins with `name`."""
    with named_after(name):
        table = read_table(connection, path, target, options)
    if refusal := first_refusal(connection, target, table):
        raise InputError(f"{name} {refusal}.", remedy)
    return table


def read_rows(
    connection: Connection,
    path: Path,
    scratch: Path,
    types: Mapping[str, ColumnType],
    required: Collection[str] = (),
    name: str | None = None,
) -> list[dict[str, Any]]:
    """A small table, such as a list of rules, in file order. Any bad row is an InputError.

    Each row has its `_line`, every expected column (None if absent) and the file's other columns.
    """
    name = name or path.name
    with scratch_beside(scratch / "rows") as folder:
        target = folder / "rows.parquet"
        table = read_whole(connection, path, target, ReadOptions(types), name, "Correct that row.")
        if missing := [column for column in required if column not in table.columns]:
            raise InputError(f"{name} has no column {', '.join(missing)}.", "Add it to the header.")
        rows = records(connection, f"FROM {table.good_rows(target)} ORDER BY _line")
    return [dict.fromkeys(types) | row for row in rows]
