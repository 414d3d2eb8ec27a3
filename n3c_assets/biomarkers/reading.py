"""Cutting a curator's file into one piece of JSON text per record, without loading it whole."""

import codecs
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import orjson

from n3c_assets.biomarkers.tsv import Row
from n3c_assets.core.engine import Connection
from n3c_assets.core.errors import InputError
from n3c_assets.core.files import sha256_of
from n3c_assets.core.sql import file_literal, identifier
from n3c_assets.core.tables import ColumnType, ReadOptions, ReadTable, read_table, refused_rows
from n3c_assets.core.tables.plain import LONGEST_RECORD_BYTES, as_plain_text, is_parquet

_FETCHED_ROWS = 2048


# One record as it was sent: its position; its JSON, or a table's rows as a JSON array of arrays;
# and the reason, if it is refused already.
Piece = tuple[int, bytes, str | None]


class Pieces(NamedTuple):
    # What a position counts from 1: "line" or "record".
    unit: str
    are_rows: bool
    pieces: Iterator[Piece]
    # Set if the file had to be unpacked or decoded: packing it again makes it no other file.
    text_sha256: str | None = None
    # About the file as a whole.
    warnings: Sequence[str] = ()


def cut_into_pieces(connection: Connection, path: Path, scratch: Path) -> Pieces:
    """The content decides the format. Errors are worded to follow the file's name."""
    if is_parquet(path):
        return _cut_table(connection, path, scratch)
    text = as_plain_text(path, scratch).path
    pieces = _cut_text(connection, text, scratch)
    if text == path:
        return pieces
    return pieces._replace(text_sha256=sha256_of(text))


def _cut_text(connection: Connection, text: Path, scratch: Path) -> Pieces:
    with text.open("rb") as file:
        head = file.read(1 << 20).removeprefix(codecs.BOM_UTF8).lstrip()
    if not head:
        raise InputError("It is empty.", "Send it again.")
    if re.match(rb"\[\s*([\[\]{\"\d]|null|$)", head):
        return Pieces("record", False, _json_values(connection, text, "array", scratch))
    if re.match(rb"\{[ \t\r]*\n", head):
        return Pieces("record", False, _json_values(connection, text, "unstructured", scratch))
    if head.startswith(b"{") or _has_record_line(head):
        return Pieces("line", False, _json_lines(text))
    return _cut_table(connection, text, scratch)


def _has_record_line(head: bytes) -> bool:
    for line in head.splitlines()[:10]:
        with suppress(orjson.JSONDecodeError):
            if isinstance(orjson.loads(line), dict):
                return True
    return False


def _json_lines(path: Path) -> Iterator[Piece]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if text := line.removeprefix(codecs.BOM_UTF8).strip():
                yield number, text, None


def _json_values(connection: Connection, path: Path, layout: str, scratch: Path) -> Iterator[Piece]:
    with path.open("rb") as file:
        if file.read(3) == codecs.BOM_UTF8:
            path = scratch / "unmarked"
            with path.open("wb") as unmarked:
                shutil.copyfileobj(file, unmarked)
    query = f"""SELECT ordinality, encode(json::VARCHAR), NULL FROM read_json_objects(
        {file_literal(path)}, format = '{layout}', compression = 'uncompressed',
        maximum_object_size = {LONGEST_RECORD_BYTES}, hive_partitioning = false) WITH ORDINALITY"""
    try:
        yield from stream_rows(connection, query)
    except duckdb.InvalidInputException as error:
        if "maximum_object_size" in str(error):
            raise InputError(
                f"It has an unclosed record, or one of over {LONGEST_RECORD_BYTES:,} bytes.",
                "Check the file with a JSON validator.",
            ) from None
        # DuckDB's number is one too high.
        place = re.search(r"record/value (\d+)", str(error))
        where = f" near record {int(place[1]) - 1}" if place else ", or is cut short"
        raise InputError(
            f"It is not valid JSON{where}.",
            "Correct it and send it again.",
        ) from None


def stream_rows(connection: Connection, query: str) -> Iterator[tuple[Any, ...]]:
    result = connection.execute(query)
    while rows := result.fetchmany(_FETCHED_ROWS):
        yield from rows


def _cut_table(connection: Connection, path: Path, scratch: Path) -> Pieces:
    target = scratch / "rows.parquet"
    options = ReadOptions(dict.fromkeys(Row._fields, ColumnType.TEXT))
    table = read_table(connection, path, target, options)
    _require_columns(table)
    warnings = []
    columns = _row_columns(table)
    if unknown := ", ".join(name for name in table.unknown_columns if name != columns[0]):
        warnings.append(f"columns that are not among the 16 are left out: {unknown}")
    if absent := ", ".join(name for name in columns if name not in table.columns):
        warnings.append(f"columns that it lacks are taken as empty: {absent}")
    return Pieces("line", True, _table_pieces(connection, path, target, table), warnings=warnings)


def _row_columns(table: ReadTable) -> tuple[str, ...]:
    """BiomarkerKB's newer source tables have no IDs, and group their rows by a number."""
    is_numbered = "biomarker_id" not in table.columns and "biomarker_index" in table.columns
    return ("biomarker_index", *Row._fields[1:]) if is_numbered else Row._fields


def _table_pieces(
    connection: Connection, path: Path, target: Path, table: ReadTable
) -> Iterator[Piece]:
    damaged = set()
    if table.malformed_rows:
        refused = refused_rows(connection, path, target, table)
        for line, raw, reason in connection.execute(f"{refused} ORDER BY line").fetchall():
            # Its cells may have shifted, so any of them may be its ID.
            separator = "\t" if "\t" in raw else max(",;|", key=raw.count)
            damaged |= {cell.strip('" \r\n') for cell in raw.split(separator)}
            yield line, raw.encode(), reason
    columns = _row_columns(table)
    cells = ", ".join(
        f"coalesce({identifier(name)}, '')" if name in table.columns else "''" for name in columns
    )
    # A row without an ID is a record of its own.
    query = f"""SELECT min(_line) OVER (PARTITION BY id, if(id IS NULL, _line, 0)) AS first_line,
            encode(to_json([{cells}])::VARCHAR)
        FROM (SELECT *, nullif(trim({columns[0]}), '') AS id FROM {table.good_rows(target)})
        ORDER BY first_line, _line"""
    damaged.discard("")
    for line, rows in groupby(stream_rows(connection, query), itemgetter(0)):
        text = b"[%b]" % b",".join([row for _, row in rows])
        # Without one of its rows, a panel would get another biomarker's ID.
        is_partial = damaged and orjson.loads(text)[0][0].strip() in damaged
        yield line, text, "shares its biomarker_id with a broken row" if is_partial else None


def _require_columns(table: ReadTable) -> None:
    needed = [_row_columns(table)[0], "biomarker", "assessed_biomarker_entity_id"]
    if "exposure_agent_id" not in table.columns:
        needed.append("condition_id")
    if missing := [name for name in needed if name not in table.columns]:
        raise InputError(
            f"It is neither JSON nor a biomarker table: it has no column {', '.join(missing)}.",
            "Send a JSON array, JSON Lines or the 16-column table with its header.",
        )
