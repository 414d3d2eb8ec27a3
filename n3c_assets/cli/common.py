"""What commands share: opening the project, and printing."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import typer

from n3c_assets.core.text import printable

if TYPE_CHECKING:
    from n3c_assets.core.findings import Listing
    from n3c_assets.core.project import Project

_LONGEST_CELL = 40


def open_project(context: typer.Context) -> "Project":
    from n3c_assets.core.project import Project

    return Project.open(context.obj)


def command_group(app: typer.Typer, name: str, summary: str) -> typer.Typer:
    group = typer.Typer(help=summary, no_args_is_help=True, rich_markup_mode=None)
    app.add_typer(group, name=name)
    return group


def result(text: object) -> None:
    """Print a result, on stdout."""
    print(printable(str(text)))


def note(text: object) -> None:
    """Print anything that is not a result, on stderr."""
    print(printable(str(text)), file=sys.stderr)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    listed = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, name in enumerate(columns):
        numeric = any(isinstance(row[position], int | float) for row in listed)
        table.add_column(
            Text(printable(name)), justify="right" if numeric else "left", overflow="fold"
        )
    for row in listed:
        table.add_row(*(Text("" if cell is None else printable(str(cell))) for cell in row))
    # Outside a terminal nothing is wrapped, so that the output can be searched.
    console = Console(width=None if sys.stdout.isatty() else 100_000)
    with console.capture() as drawn:
        if title:
            console.print(Text(title, style="bold"))
        console.print(table)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def print_listings(listings: Iterable["Listing"]) -> None:
    for listing in listings:
        if listing.rows:
            _print_listing(listing.rows, listing.title)
            print()


def print_rows(rows: Sequence[Mapping[str, object]], if_none: str) -> None:
    if rows:
        _print_listing(rows, "")
    else:
        note(if_none)


def _print_listing(rows: Sequence[Mapping[str, object]], title: str) -> None:
    """On a terminal, sentences in the last column go below the table, which they would crush."""
    columns = list(rows[0])
    remarks = [(row[columns[0]], row[columns[-1]]) for row in rows if row[columns[-1]]]
    is_prose = any(len(str(remark)) > _LONGEST_CELL for _, remark in remarks)
    # Each remark is told by its row's first cell, so those must differ.
    is_apart = (
        is_prose and sys.stdout.isatty() and len({row[columns[0]] for row in rows}) == len(rows)
    )
    shown = columns[:-1] if is_apart else columns
    print_table(shown, ([row[name] for name in shown] for row in rows), title)
    for name, remark in remarks if is_apart else ():
        result(f"  {name}: {remark}")
