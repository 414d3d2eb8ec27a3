"""The query that types a table's cells.

A row with a value that could not be read stays in the file. Its `_unread` lists the text of each
column that can fail, with NULL for those that were read.
"""

from collections.abc import Mapping
from typing import NamedTuple

from n3c_assets.core.sql import identifier, literal
from n3c_assets.core.tables.spellings import (
    ColumnType,
    Spelling,
    is_unread,
    plain_value,
    quick_cast,
    trimmed,
)

# Words for no value that may be real codes in a column of text.
NO_NUMBERS = ("NA", "NaN", ".")


class Cells(NamedTuple):
    """A file's rows as text."""

    scan: str
    # By column, the expression for its text; and further expressions to store under their names.
    texts: Mapping[str, str]
    carried: Mapping[str, str]
    delimiter: str = ""
    # Where text is quoted, as R writes it: the scan in which only a bare `NA` is NULL.
    scan_without_na: str = ""


def fallible(types: Mapping[str, ColumnType]) -> list[str]:
    return [name for name, kind in types.items() if kind.can_fail]


def typed_rows(
    cells: Cells, types: Mapping[str, ColumnType], null_word: str, spellings: Mapping[str, Spelling]
) -> str:
    as_text = [f"{sql} AS {identifier(name)}" for name, sql in cells.carried.items()]
    quick, values, outputs, unread = ["*"], ["*"], [], {}
    by_quotes = cells.scan_without_na if null_word == "NA" else ""
    for n, (name, kind) in enumerate(types.items()):
        text = f"nullif({cells.texts[name]}, '')" if by_quotes else cells.texts[name]
        if null_word and (null_word not in NO_NUMBERS or kind.can_fail or kind is ColumnType.ID):
            text = f"nullif({text}, {literal(null_word)})"
        as_text.append(f"{text} AS _t{n}")
        # A cast that fails is slow, and most would in a column of dates that are spelled otherwise.
        is_foreign = kind.is_date and name in spellings
        value = plain_value(kind, f"_t{n}", "NULL::TIMESTAMP" if is_foreign else f"_q{n}")
        if name in spellings:
            # To the plain spelling, a column's `2.000` is two whatever its other values say.
            ways = [spellings[name](trimmed(f"_t{n}")), value]
            value = f"coalesce({', '.join(ways if kind.is_number else reversed(ways))})"
        values.append(f"{value} AS _v{n}")
        outputs.append(f"_v{n} AS {identifier(name)}")
        if kind.can_fail:
            quick.append(f"{quick_cast(kind, f'_t{n}')} AS _q{n}")
            unread[f"_t{n}"] = is_unread(f"_t{n}", f"_v{n}")
    items = ", ".join(f"CASE WHEN {test} THEN {text} END" for text, test in unread.items())
    listed = f"CASE WHEN {' OR '.join(unread.values())} THEN [{items}] END"
    outputs += [
        *map(identifier, cells.carried),
        f"{listed if unread else 'NULL::VARCHAR[]'} AS _unread",
    ]
    return f"""SELECT {", ".join(outputs)} FROM (SELECT {", ".join(values)} FROM (
        SELECT {", ".join(quick)} FROM (
            SELECT {", ".join(as_text)} FROM {by_quotes or cells.scan})))"""
