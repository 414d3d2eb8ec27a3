"""`n3c sql`."""

import csv
import sys
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from itertools import count
from typing import TYPE_CHECKING, Annotated, Any

import typer

from n3c_assets.cli.common import note, open_project, print_table
from n3c_assets.core.text import spreadsheet_text

if TYPE_CHECKING:
    from n3c_assets.core.engine import Connection

_MOST_TABLE_ROWS = 1000
_ROWS_PER_BATCH = 2048
# Their values need no change in any format.
_PLAIN_TYPES = {"BIGINT", "INTEGER", "DOUBLE", "DATE", "TIMESTAMP", "BOOLEAN"}


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


ReleaseOption = Annotated[
    int | None, typer.Option("--release", metavar="N", help="A release; by default the latest.")
]
OverrideOption = Annotated[
    str,
    typer.Option(metavar="REASON", help="Read a release that holds withdrawn data, on the record."),
]


def sql(
    context: typer.Context,
    query: Annotated[str, typer.Argument(help="One SELECT, such as 'FROM lds.person LIMIT 5'.")],
    output: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="How to print it.")
    ] = Format.TABLE,
    number: ReleaseOption = None,
    override: OverrideOption = "",
) -> None:
    """Query the lake with read-only SQL."""
    from n3c_assets.clinical.releases.access import pinned_schemas
    from n3c_assets.core.query import run_query

    project = open_project(context)
    with run_query(project, query, pinned_schemas(project, query, number, override)) as found:
        columns = [column[0] for column in found.description]
        if output is Format.JSON:
            _print_json(_distinct(columns), found)
        elif output is Format.CSV:
            writer = csv.writer(sys.stdout, lineterminator="\n")
            writer.writerow(map(spreadsheet_text, columns))
            for rows in _batches(found, str, spreadsheet_text):
                writer.writerows(rows)
        else:
            print_table(columns, found.fetchmany(_MOST_TABLE_ROWS))
            if found.fetchone():
                note(f"Only the first {_MOST_TABLE_ROWS:,} rows are shown; --format csv gives all.")


def _batches(
    found: "Connection", kind: type, change: Callable[[Any], object]
) -> Iterator[Iterable[tuple[Any, ...]]]:
    """The rows, with `change` applied to each cell of this kind. Plain columns are passed over."""
    plain = [str(column[1]) in _PLAIN_TYPES for column in found.description]
    while batch := found.fetchmany(_ROWS_PER_BATCH):
        columns = (
            cells if is_plain else [change(c) if type(c) is kind else c for c in cells]
            for is_plain, cells in zip(plain, zip(*batch, strict=True), strict=True)
        )
        yield zip(*columns, strict=True)


def _distinct(columns: list[str]) -> list[str]:
    """An object has each key once, so a repeated name gets a number."""
    names: list[str] = []
    for column in columns:
        numbered = (f"{column}_{number}" for number in count(1))
        is_repeated = column in names
        names.append(
            next(n for n in numbered if n not in {*names, *columns}) if is_repeated else column
        )
    return names


def _print_json(columns: list[str], found: "Connection") -> None:
    from decimal import Decimal

    import orjson

    def as_json(value: object) -> object:
        return orjson.Fragment(f"{value:f}") if isinstance(value, Decimal) else str(value)

    separator = "\n"
    sys.stdout.write("[")
    # A sum of keys can exceed the 64 bits that orjson takes.
    for rows in _batches(found, int, lambda number: orjson.Fragment(str(number))):
        records = (dict(zip(columns, row, strict=True)) for row in rows)
        lines = (orjson.dumps(r, as_json, orjson.OPT_NON_STR_KEYS).decode() for r in records)
        sys.stdout.write(separator + ",\n".join(lines))
        separator = ",\n"
    sys.stdout.write("\n]\n")


def register(app: typer.Typer) -> None:
    app.command()(sql)
