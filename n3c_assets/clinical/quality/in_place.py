"""Checking a user's Parquet file where it lies, if its values already have their types."""

from collections.abc import Hashable, Mapping
from pathlib import Path

import duckdb

from n3c_assets.clinical.sources.model import SourceTable
from n3c_assets.core.engine import Connection, describe
from n3c_assets.core.errors import InputError
from n3c_assets.core.sql import identifier
from n3c_assets.core.tables import ColumnType, ReadTable
from n3c_assets.core.tables.layout import column_names
from n3c_assets.core.tables.spellings import is_unread, plain_value, quick_cast
from n3c_assets.core.tables.stored import file_name, parquet_scan

_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER")
_TIMES = (
    "DATE",
    "TIMESTAMP",
    "TIMESTAMP_NS",
    "TIMESTAMP_MS",
    "TIMESTAMP_S",
    "TIMESTAMP WITH TIME ZONE",
)
# The stored types of which every value is sound, for each type of ours.
_SOUND = {"BIGINT": _INTEGERS, "DOUBLE": _INTEGERS, "DATE": _TIMES, "TIMESTAMP": _TIMES}


class InPlace(ReadTable):
    # Each column's expression and type. Ids that are stored as numbers stay numbers.
    expressions: dict[str, tuple[str, str]]
    stored_types: dict[str, str]

    @property
    def shape(self) -> Hashable:
        return tuple(self.expressions.items()), tuple(self.stored_types.items())

    def typed_rows_by_file(self, parquets: Mapping[str, Path]) -> str:
        return self._typed(list(parquets.values()), f", {file_name(parquets)} AS _file")

    def _typed(self, parquets: list[Path], more: str) -> str:
        columns = (f"{sql} AS {identifier(name)}" for name, (sql, _) in self.expressions.items())
        return f"""(SELECT {", ".join(columns)}, file_row_number + 1 AS _line{more}
            FROM {parquet_scan(*parquets)})"""

    def _stored(self, parquets: list[Path], more: str = "") -> str:
        columns = (
            f"{identifier(n)}::{kind.sql} AS {identifier(n)}" for n, kind in self.columns.items()
        )
        return f"""(SELECT * REPLACE ({", ".join(columns)}), NULL::VARCHAR[] AS _unread,
            _line AS _last_line FROM {self._typed(parquets, more)})"""


def read_in_place(connection: Connection, path: Path, table: SourceTable) -> InPlace | None:
    """None if the file needs the table reader, which settles spellings and words each fault."""
    types, expressions, doubts, scan = table.readable, {}, [], parquet_scan(path)
    try:
        stored = describe(connection, f"FROM {scan}")
        names = column_names([heading.strip() for heading in stored], types)
        for name, (heading, kind) in zip(names, stored.items(), strict=True):
            if name in types:
                expressions[name], doubt = _expression(identifier(heading), kind, types[name])
                doubts += [(name, heading, doubt)] if doubt else []
        tests = "".join(f", count({identifier(heading)})" for _, heading, _ in doubts)
        rows, *filled = connection.execute(f"SELECT count(*){tests} FROM {scan}").fetchall()[0]
        faults = [doubt for (_, _, doubt), values in zip(doubts, filled, strict=True) if values]
        faulty = f"SELECT 1 FROM {scan} WHERE {' OR '.join(faults)} LIMIT 1"
        if not expressions or (faults and connection.execute(faulty).fetchall()):
            return None
    except (duckdb.Error, InputError):
        return None
    for (name, _, _), values in zip(doubts, filled, strict=True):
        if not values:
            kind = "BIGINT" if types[name] is ColumnType.ID else types[name].sql
            expressions[name] = f"NULL::{kind}", kind
    return InPlace(
        columns={name: types[name] for name in expressions},
        unknown_columns=tuple(name for name in names if name not in types),
        rows=rows,
        first_line=1,
        expressions=expressions,
        stored_types=stored,
    )


def _expression(column: str, stored: str, kind: ColumnType) -> tuple[tuple[str, str], str]:
    """A column's expression and type, and a test for unreadable values if there may be any."""
    wanted = "BIGINT" if kind is ColumnType.ID else kind.sql
    if stored in _SOUND.get(wanted, ()):
        return (f"{column}::{wanted}", wanted), ""
    if wanted in ("BIGINT", "DOUBLE") and stored.startswith(("DOUBLE", "DECIMAL")):
        # pandas stores integers as doubles once one of them is missing.
        is_inexact = f"{column} % 1 <> 0 OR abs({column}) > 1e15"
        doubt = is_inexact if wanted == "BIGINT" else f"NOT isfinite({column})"
        return (f"{column}::{wanted}", wanted), doubt
    text = f"nullif({column}::VARCHAR, '')"
    value = plain_value(kind, text, quick_cast(kind, text))
    if kind.can_fail:
        return (value, kind.sql), is_unread(text, value)
    # An empty column of ids is often stored as text, and would make its joins compare text.
    return (value, kind.sql), "false" if kind is ColumnType.ID else ""
