"""Writing a table in the format that its file's name asks for."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from n3c_assets.core.errors import InputError
from n3c_assets.core.files import whole_file
from n3c_assets.entrez.tables import TableWriter

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_SHEET_ROWS, _SHEET_COLUMNS, CELL_CHARACTERS = 1_048_576, 16_384, 32_767


def write_table(
    path: Path,
    schema: pa.Schema,
    headings: Sequence[str],
    batches: Iterable[pa.Table],
    text: Callable[[str], str] | None = None,
) -> None:
    """Write the file whole or not at all. `text` is applied to the text cells of a text file.

    Without `headings`, a text file or sheet has no header.
    """
    suffix = path.suffix.lower()
    if suffix not in (*_DELIMITERS, ".xlsx", ".parquet"):
        raise InputError(
            f"{path.name} names no format.", "End it in .csv, .tsv, .xlsx or .parquet."
        )
    with whole_file(path) as draft:
        if suffix == ".parquet":
            with TableWriter(draft, schema) as writer:
                for batch in batches:
                    writer.write(batch)
        elif suffix == ".xlsx":
            _write_sheet(draft, headings, _rows(batches))
        else:
            rows: Iterable[Iterable[Any]] = _rows(batches)
            if text:
                rows = ([text(c) if isinstance(c, str) else c for c in row] for row in rows)
            with draft.open("w", encoding="utf-8", newline="") as file:
                lines = csv.writer(file, delimiter=_DELIMITERS[suffix])
                lines.writerows([headings] if headings else [])
                lines.writerows(rows)


def _rows(batches: Iterable[pa.Table]) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        for start in range(0, len(batch), 5000):
            yield from zip(*(c.to_pylist() for c in batch.slice(start, 5000).columns), strict=True)


def check_room(path: Path, rows: int) -> None:
    """Refuse at once what would otherwise be refused a million rows later."""
    if path.suffix.lower() == ".xlsx" and rows >= _SHEET_ROWS:
        raise _too_large()


def _too_large() -> InputError:
    return InputError(
        f"A sheet holds {_SHEET_ROWS:,} rows, {_SHEET_COLUMNS:,} columns and "
        f"{CELL_CHARACTERS:,} characters in a cell, and this table has more.",
        "Write it as CSV or Parquet.",
    )


def _write_sheet(path: Path, headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    options = {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}
    try:
        with Workbook(path, options) as book:
            _fill_sheet(book, headings, rows)
    except FileCreateError as error:
        raise error.args[0] from None


def _fill_sheet(book: Any, headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
    first_row = 1 if headings else 0
    sheet.freeze_panes(first_row, 0)
    for position, heading in enumerate(headings):
        sheet.set_column(position, position, min(len(heading), 40) + 6)
        if sheet.write_string(0, position, heading, bold):
            raise _too_large()
    for number, row in enumerate(rows, first_row):
        for position, cell in enumerate(row):
            if cell is None:
                continue
            # Text is never taken for a formula or a link, and 16 digits would be rounded.
            is_number = type(cell) in (int, float) and abs(cell) < 1e15
            write = sheet.write_number if is_number else sheet.write_string
            if write(number, position, cell if is_number else str(cell)):
                raise _too_large()
