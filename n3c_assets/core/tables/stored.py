"""What the reader says of a table, and how its stored rows are queried."""

from collections.abc import Collection, Hashable, Mapping
from pathlib import Path

from n3c_assets.core.lake import Record
from n3c_assets.core.sql import file_literal, identifiers, literal, literals
from n3c_assets.core.tables.spellings import ColumnType, DateOrder
from n3c_assets.core.tables.typing_pass import fallible

_NOUNS = {ColumnType.INTEGER: "a whole number", ColumnType.FLOAT: "a number"}


def parquet_scan(*paths: Path) -> str:
    return f"read_parquet([{', '.join(map(file_literal, paths))}], hive_partitioning = false)"


def file_name(names: Collection[str]) -> str:
    """The name of a row's file, in a scan of files with these names."""
    return literals(names) if len(names) == 1 else f"[{literals(names)}][file_index::BIGINT + 1]"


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
    # Whether the last line has no line end, as when a file was cut short.
    ends_mid_line: bool = False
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

    def all_rows_by_file(self, parquets: Mapping[str, Path]) -> str:
        """The stored rows of files of this shape, with their file's name as `_file`."""
        return self._stored(list(parquets.values()), f", {file_name(parquets)} AS _file")

    def good_rows_by_file(self, parquets: Mapping[str, Path]) -> str:
        return self._good(self.all_rows_by_file(parquets))

    def _stored(self, parquets: list[Path], more: str = "") -> str:
        line = f"file_row_number + {self.first_line}"
        lines = f"{line} AS _line, {line} AS _last_line" if self.first_line else "_line, _last_line"
        return (
            f"(SELECT {identifiers([*self.columns, '_unread'])}, {lines}{more} "
            f"FROM {parquet_scan(*parquets)}{' WHERE NOT _blank' if self.blank_rows else ''})"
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
