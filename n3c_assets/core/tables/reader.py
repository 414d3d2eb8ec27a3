"""Reading a user's table into Parquet, with every row accounted for and traceable to its line."""

import tempfile
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb

from n3c_assets.core.engine import Connection, describe, records, write_parquet
from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Record
from n3c_assets.core.sql import file_literal, identifier, identifiers, literal, literals
from n3c_assets.core.tables.layout import Layout, Quoting, column_names, find_layout
from n3c_assets.core.tables.plain import (
    LONGEST_RECORD_BYTES,
    as_plain_text,
    is_parquet,
    line_batches,
)
from n3c_assets.core.tables.spellings import ColumnType, DateOrder
from n3c_assets.core.tables.typing_pass import fallible, plain_pass, second_pass

_NOUNS = {ColumnType.INTEGER: "a whole number", ColumnType.FLOAT: "a number"}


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


class ReadTable(Record):
    """What was read. In a Parquet input, a row's line is its position from 1."""

    columns: dict[str, ColumnType] = {}
    unknown_columns: tuple[str, ...] = ()
    # In a text table, the heading of each column that was given another name.
    headings: dict[str, str] = {}
    # Rows in the input, apart from blank ones; of them, those that have no place in the output;
    # and those that are in it with a value unread.
    rows: int = 0
    malformed_rows: int = 0
    unread_rows: int = 0
    blank_rows: int = 0
    title_lines: int = 0
    # The line of the first row where each row has one line; None where rows store their lines.
    first_line: int | None = None
    date_order: DateOrder | None = None
    ambiguous_columns: tuple[str, ...] = ()
    null_word: str = ""

    @property
    def shape(self) -> Hashable:
        """Files of one shape can be read together, which spares a query plan for each."""
        return tuple(self.columns), self.first_line, bool(self.blank_rows), bool(self.unread_rows)

    def all_rows(self, parquet: Path) -> str:
        """Every stored row, also with unread values, for use after FROM."""
        return self._stored([parquet])

    def good_rows(self, parquet: Path) -> str:
        """The rows that were read whole, with their `_line`, for use after FROM."""
        return self._good(self.all_rows(parquet))

    def good_rows_by_file(self, parquets: Mapping[str, Path]) -> str:
        """The good rows of files of this shape, with their file's name as `_file`."""
        names, paths = literals(parquets), list(parquets.values())
        if len(paths) == 1:
            return f"(SELECT *, {names} AS _file FROM {self.good_rows(paths[0])})"
        return self._good(self._stored(paths, f", [{names}][file_index::BIGINT + 1] AS _file"))

    def _stored(self, parquets: list[Path], more: str = "") -> str:
        line = f"file_row_number + {self.first_line}"
        lines = f"{line} AS _line, {line} AS _last_line" if self.first_line else "_line, _last_line"
        files = ", ".join(map(file_literal, parquets))
        return (
            f"(SELECT {identifiers([*self.columns, '_unread'])}, {lines}{more} "
            f"FROM read_parquet([{files}], hive_partitioning = false)"
            f"{' WHERE NOT _blank' if self.blank_rows else ''})"
        )

    def _good(self, rows: str) -> str:
        where = " WHERE _unread IS NULL" if self.unread_rows else ""
        return f"(SELECT * EXCLUDE (_unread, _last_line) FROM {rows}{where})"

    def unread_reasons(self, parquet: Path) -> str:
        """A query for the `line` and `reason` of rows with an unread value."""
        branches = [
            f"WHEN _unread[{position}] IS NOT NULL THEN {literal(self._reason(name))}"
            for position, name in enumerate(fallible(self.columns), 1)
        ]
        reason = f"CASE {' '.join(branches)} END" if branches else "NULL::VARCHAR"
        rows = self.all_rows(parquet)
        return f"SELECT _line AS line, {reason} AS reason FROM {rows} WHERE _unread IS NOT NULL"

    def _reason(self, name: str) -> str:
        kind = self.columns[name]
        if name not in self.ambiguous_columns:
            return f"{name} is not {_NOUNS.get(kind, 'a date, or has a time zone offset')}"
        if kind in _NOUNS:
            return f"{name} is ambiguous: its comma may mark decimals or thousands"
        return f"{name} is ambiguous: it may put the day or the month first"


def malformed_path(target: Path) -> Path:
    """Where `read_table` puts the `line`, `raw` and `reason` of malformed rows, if any."""
    return target.with_suffix(".malformed.parquet")


def read_table(
    connection: Connection, path: Path, target: Path, options: ReadOptions | None = None
) -> ReadTable:
    """Read the table in `path` into the Parquet file `target`, in a scratch folder.

    Raises InputError, worded to follow the file's name, if the whole file is unusable.
    """
    options = options or ReadOptions()
    with _scratch(target) as scratch:
        if is_parquet(path):
            table, delimiter = _read_parquet(connection, path, target, options), ""
        else:
            table, delimiter = _read_text(connection, path, target, options, scratch)
        stored = f"read_parquet({file_literal(target)}, hive_partitioning = false)"
        unread, blank = _count_faults(connection, stored) if table.rows else (0, 0)
        found: dict[str, Any] = {"blank_rows": blank, "rows": table.rows - blank}
        if unread:
            second = second_pass(connection, stored, table.columns, delimiter, options.date_order)
            if second.query:
                write_parquet(connection, second.query, scratch / "respelled", ordered=True)
                (scratch / "respelled").replace(target)
                unread, _ = _count_faults(connection, stored)
            found |= {
                "unread_rows": unread,
                "date_order": second.date_order,
                "ambiguous_columns": second.ambiguous,
                "null_word": second.null_word,
            }
    return table.model_copy(update=found)


@contextmanager
def _scratch(beside: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=beside.parent) as folder:
        yield Path(folder)


def _count_faults(connection: Connection, stored: str) -> tuple[int, int]:
    query = f"SELECT count(_unread), count(*) FILTER (_blank) FROM {stored}"
    unread, blank = connection.execute(query).fetchall()[0]
    return unread, blank


def _planned(names: list[str], options: ReadOptions) -> ReadTable:
    kept = [name for name in names if options.keep_unknown or name in options.types]
    return ReadTable(
        columns={name: options.types.get(name, ColumnType.TEXT) for name in kept},
        unknown_columns=tuple(name for name in names if name not in options.types),
    )


def _read_parquet(
    connection: Connection, path: Path, target: Path, options: ReadOptions
) -> ReadTable:
    source = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
    try:
        stored = list(describe(connection, f"FROM {source}"))
        names = column_names([heading.strip() for heading in stored], options.types)
        table = _planned(names, options)
        texts = {
            name: f"nullif({identifier(heading)}::VARCHAR, '')"
            for name, heading in zip(names, stored, strict=True)
        }
        query = plain_pass(source, texts, table.columns, {"_blank": "false"})
        rows = write_parquet(connection, query, target, ordered=True)
    except (duckdb.IOException, duckdb.OutOfMemoryException, duckdb.InterruptException):
        raise
    except duckdb.Error:
        raise InputError("It is a damaged Parquet file.", "Export it again.") from None
    return table.model_copy(update={"rows": rows, "first_line": 1})


def _read_text(
    connection: Connection, path: Path, target: Path, options: ReadOptions, scratch: Path
) -> tuple[ReadTable, str]:
    text = as_plain_text(path, scratch)
    layout = find_layout(text.path, options.types)
    if layout is None:
        nothing = "SELECT [''] AS _unread, false AS _blank LIMIT 0"
        write_parquet(connection, nothing, target)
        return ReadTable(first_line=1), ""
    names = column_names(layout.headings, options.types)
    named = max((n for n, heading in enumerate(layout.headings, 1) if heading), default=1)
    cell = "nullif(trim(c{}, ' '), '')" if layout.is_padded else "c{}"
    fields = {name: cell.format(position) for position, name in enumerate(names)}
    renamed = {
        n: heading for n, heading in zip(names, layout.headings, strict=True) if n != heading
    }
    blank = (
        f"CASE WHEN c0 IS NULL THEN coalesce({', '.join(fields.values())}) IS NULL ELSE false END"
    )

    def write(source: Path, quoting: Quoting, tidied: bool) -> ReadTable:
        scan = _csv_scan(source, layout, quoting, tidied)
        # Spreadsheets leave empty columns with no heading at the end.
        unnamed = names[named:]
        counts = ", ".join(f"count({fields[name]})" for name in unnamed)
        filled = connection.execute(f"SELECT {counts} FROM {scan}").fetchall()[0] if unnamed else ()
        used = [name for name, count in zip(unnamed, filled, strict=True) if count]
        table = _planned(names[:named] + used, options)
        carried = {"_blank": blank} | ({n: n for n in ("_line", "_last_line")} if tidied else {})
        query = plain_pass(scan, fields, table.columns, carried)
        if text.lines == 1 and not tidied:
            # Extracts hold many tables with only a header, and planning the casts takes time.
            nulls = (f"NULL::{kind.sql} AS {identifier(n)}, " for n, kind in table.columns.items())
            query = f"SELECT {''.join(nulls)}false AS _blank, [''] AS _unread LIMIT 0"
        rows = write_parquet(connection, query, target, ordered=True, columns=len(names))
        found = {"rows": rows, "title_lines": layout.header_line - 1, "headings": renamed}
        return table.model_copy(update=found)

    # Most files have one whole row on every line, which the count of lines proves.
    with suppress(duckdb.InvalidInputException, duckdb.ConversionException):
        if layout.header_line == 1 and options.quoting is not Quoting.BACKSLASH:
            table = write(text.path, options.quoting or Quoting.DOUBLED, tidied=False)
            if table.rows == text.lines - 1:
                return table.model_copy(update={"first_line": 2}), layout.delimiter

    from n3c_assets.core.tables.tidy import tidy

    quoting, malformed = tidy(
        text.path, layout, options.quoting, scratch / "tidied", malformed_path(target)
    )
    table = write(scratch / "tidied", quoting, tidied=True)
    counts = {"rows": table.rows + malformed, "malformed_rows": malformed}
    return table.model_copy(update=counts), layout.delimiter


def _csv_scan(path: Path, layout: Layout, quoting: Quoting, tidied: bool) -> str:
    columns = ["_line: 'BIGINT'", "_last_line: 'BIGINT'"] if tidied else []
    columns += [f"c{position}: 'VARCHAR'" for position in range(len(layout.headings))]
    quote = literal("" if quoting is Quoting.NONE else '"')
    # DuckDB sizes its buffers by the longest line, so only irregular files get the full limit.
    longest = f", max_line_size = {LONGEST_RECORD_BYTES + 4096}, new_line = '\\n'" if tidied else ""
    return (
        f"read_csv({file_literal(path)}, columns = {{{', '.join(columns)}}}, auto_detect = false, "
        f"header = {not tidied}, delim = {literal(layout.delimiter)}, quote = {quote}, "
        f"escape = {quote}, compression = 'none', hive_partitioning = false{longest})"
    )


def refused_rows(
    connection: Connection, path: Path, target: Path, table: ReadTable, later: str | None = None
) -> str:
    """A query for the `line`, `raw` text and `reason` of every row that the reader refused.

    `later` is a query for the `line` and `reason` of further rows to include. The result is a
    temporary table that the next call replaces.
    """
    wanted = table.unread_reasons(target) + (f" UNION ALL ({later})" if later else "")
    connection.execute(
        f"""CREATE OR REPLACE TEMP TABLE wanted_lines AS SELECT line, _last_line, reason
        FROM ({wanted}) JOIN {table.all_rows(target)} ON line = _line"""
    )
    with _scratch(target) as scratch:
        if not connection.execute("FROM wanted_lines LIMIT 1").fetchall():
            raw = "SELECT line, '' AS raw, reason FROM wanted_lines"
        elif is_parquet(path):
            source = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
            raw = f"""SELECT line, to_json(sent)::VARCHAR AS raw, reason
                FROM {source} AS sent JOIN wanted_lines ON line = sent.file_row_number + 1"""
        else:
            _register_lines(connection, as_plain_text(path, scratch).path)
            raw = """SELECT line,
                    rtrim(string_agg(text, chr(10) ORDER BY number), chr(13)) AS raw, reason
                FROM file_lines JOIN (
                    SELECT line, reason, unnest(range(line, _last_line + 1)) AS number
                    FROM wanted_lines) USING (number)
                GROUP BY line, reason"""
        if table.malformed_rows:
            raw += f" UNION ALL FROM read_parquet({file_literal(malformed_path(target))})"
        connection.execute(f"CREATE OR REPLACE TEMP TABLE refused_rows AS {raw}")
    return "SELECT line, raw, reason FROM refused_rows"


def _register_lines(connection: Connection, path: Path) -> None:
    """Load the text of the lines in `wanted_lines` as the table `file_lines`."""
    import numpy as np
    import pyarrow as pa

    query = "SELECT DISTINCT unnest(range(line, _last_line + 1)) AS n FROM wanted_lines ORDER BY n"
    wanted = np.asarray(connection.execute(query).fetchnumpy()["n"])
    connection.execute("CREATE OR REPLACE TEMP TABLE file_lines (number BIGINT, text VARCHAR)")
    for batch in line_batches(path):
        start, end = wanted.searchsorted([batch.first_line, batch.first_line + len(batch.text)])
        numbers = wanted[start:end]
        found = pa.table({"number": numbers, "text": batch.text.take(numbers - batch.first_line)})
        connection.from_arrow(found).insert_into("file_lines")
        if end == len(wanted):
            break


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
    with _scratch(scratch / "rows") as folder:
        target = folder / "rows.parquet"
        try:
            table = read_table(connection, path, target, ReadOptions(types))
        except InputError as error:
            raise InputError(f"{name}: {error.cause}", error.remedy) from None
        if missing := [column for column in required if column not in table.columns]:
            raise InputError(f"{name} has no column {', '.join(missing)}.", "Add it to the header.")
        if table.malformed_rows or table.unread_rows:
            refused = refused_rows(connection, path, target, table)
            first = records(connection, f"{refused} ORDER BY line LIMIT 1")[0]
            raise InputError(
                f"{name} line {first['line']}: {first['reason']}.", "Correct that row."
            )
        rows = records(connection, f"FROM {table.good_rows(target)} ORDER BY _line")
    return [dict.fromkeys(types) | row for row in rows]
