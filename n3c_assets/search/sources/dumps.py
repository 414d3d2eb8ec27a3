"""Reading a dump of one of Sheepdog's tables, which need not have a header."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from n3c_assets.core.errors import InputError, named_after
from n3c_assets.core.sql import file_literal, identifier, literal
from n3c_assets.core.tables.layout import column_names, find_layout
from n3c_assets.core.tables.plain import LONGEST_RECORD_BYTES, as_plain_text

_SHARED_COLUMNS = ("created", "acl", "_sysan", "_props")
_DELIMITER = re.compile(r"[,;|\t]")
_HEADER = re.compile(r"^(?=.*props)(?=.*(node|src).?id)", re.IGNORECASE | re.MULTILINE)
_SAMPLE_CHARACTERS = 1 << 16
_FAULTS = {
    "Malformed JSON": "a value of _props is not JSON",
    "Expected Number of Columns": "the row has too few or too many columns",
    "Invalid unicode": "it is not UTF-8 throughout",
    "Maximum line size": f"the row has over {LONGEST_RECORD_BYTES >> 20} MB",
}


@contextmanager
def dumped_rows(table: str, path: Path, keys: tuple[str, ...], scratch: Path) -> Iterator[str]:
    """Yields `_props` and the keys for use after FROM, and words the errors of reading them."""
    columns = (*_SHARED_COLUMNS, *keys)
    try:
        with named_after(f"Table {table}"):
            yield _rows(as_plain_text(path, scratch).path, columns, keys)
    # DuckDB may cut the value that its message quotes in the middle of a character.
    except (duckdb.InvalidInputException, duckdb.ConversionException, UnicodeError) as error:
        line = re.search(r"CSV Error on Line: (\d+)", str(error))
        # Its message quotes the row, so only the kind of fault is taken from it.
        faults = (fault for words, fault in _FAULTS.items() if words in str(error))
        raise InputError(
            f"Table {table} cannot be read{f' at row {line[1]}' if line else ''}: "
            f"{next(faults, 'a quote, a line end or the JSON of _props is out of place')}.",
            f"Dump the columns {', '.join(columns)} with PostgreSQL's COPY.",
        ) from None


def _rows(path: Path, columns: tuple[str, ...], keys: tuple[str, ...]) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        sample = file.read(_SAMPLE_CHARACTERS)
    layout = find_layout(path, columns) if _HEADER.search(sample) else None
    names = column_names(layout.headings, columns) if layout else []
    if layout and {"_props", *keys} <= set(names):
        delimiter, skipped = layout.delimiter, layout.header_line
    else:
        # The JSON has more commas than a row has columns, but the first column holds no delimiter.
        first = _DELIMITER.search(sample)
        names, delimiter, skipped = list(columns), first[0] if first else ",", 0
    # COPY's text format quotes nothing, and doubles each backslash.
    is_text_format = delimiter == "\t" and '\t"' not in sample
    quote = literal("" if is_text_format else '"')
    props = r"replace(nullif(_props, '\N'), '\\', '\')" if is_text_format else "_props"
    # The reader's buffers grow with the longest row that it must allow for.
    longest = min(path.stat().st_size + 100, LONGEST_RECORD_BYTES)
    types = ", ".join(f"{identifier(name)}: 'VARCHAR'" for name in names)
    return f"""(SELECT {props} AS _props, {", ".join(f"trim({key}) AS {key}" for key in keys)}
        FROM read_csv({file_literal(path)}, columns = {{{types}}}, header = false, skip = {skipped},
            auto_detect = false, delim = {literal(delimiter)}, quote = {quote}, escape = {quote},
            compression = 'none', hive_partitioning = false,
            max_line_size = {longest}, buffer_size = {longest})
        WHERE coalesce({", ".join(keys)}, _props) IS NOT NULL)"""
