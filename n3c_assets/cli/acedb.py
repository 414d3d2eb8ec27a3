"""`n3c ace`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from n3c_assets.cli.common import command_group, note, open_project, result
from n3c_assets.core.text import counted, spreadsheet_text

if TYPE_CHECKING:
    from n3c_assets.acedb.report import Report


def import_(
    context: typer.Context,
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="DUMP...", exists=True, help=".ace files, gzipped or not, or folders."
        ),
    ],
    models: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="models.wrm, plain or annotated. Needed the first time.",
        ),
    ] = None,
) -> None:
    """Import dumps with their history. Lines that do not fit the models are quarantined."""
    from n3c_assets.acedb.applying import import_dumps

    _print_report(import_dumps(open_project(context), paths, models))


def patch(
    context: typer.Context,
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATCH...", exists=True, help=".ace files or folders.")
    ],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the difference, and change nothing.")
    ] = False,
    again: Annotated[
        bool, typer.Option("--again", help="Apply a patch although it was applied before.")
    ] = False,
) -> None:
    """Apply patches in file order, all or nothing. Exits 1 if a line is refused."""
    from n3c_assets.acedb.applying import apply_patches

    report = apply_patches(open_project(context), paths, is_dry_run=dry_run, again=again)
    for paragraph in report.difference:
        result(f"{paragraph}\n")
    _print_report(report)
    if dry_run:
        note("This was a dry run: nothing was changed.")


def export(
    context: typer.Context,
    as_of: Annotated[
        str, typer.Option(metavar="TIME", help="A day, time or stamp in UTC, itself included.")
    ] = "",
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="CLASS", help="Only this class; repeatable."),
    ] = None,
) -> None:
    """Print the database as .ace text with stamps."""
    from n3c_assets.acedb.output.export import export as pieces
    from n3c_assets.core.text import printable

    is_terminal = sys.stdout.isatty()
    for text in pieces(open_project(context), as_of, tuple(classes or ())):
        sys.stdout.buffer.write((printable(text) if is_terminal else text).encode())


def qa(
    context: typer.Context,
    catalogue: Annotated[
        Path | None,
        typer.Argument(
            metavar="[CATALOGUE]",
            exists=True,
            dir_okay=False,
            help='ACeDB\'s objects, one "Class", "name" on each line.',
        ),
    ] = None,
) -> None:
    """Balance lines against facts, and compare the objects with a catalogue, as CSV.

    Exits 1 if the balance fails or an object of the catalogue is missing.
    """
    import csv

    from n3c_assets.acedb.output.catalogue import compare
    from n3c_assets.acedb.output.qa import balances, broken_references
    from n3c_assets.acedb.store.database import open_database

    with open_database(open_project(context)) as database:
        accounts, broken = balances(database), broken_references(database)
        rows = compare(database, catalogue) if catalogue else []
    if catalogue:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(("ACeDB", "datomic", "Missing", "Added", "Identical"))
        writer.writerows((*map(spreadsheet_text, row[:2]), *row[2:]) for row in rows)
    say = note if catalogue else result
    for b in accounts:
        say(
            f"{b.table}: {b.rows_in:,} in + {b.fanned_out:,} restated = {b.rows_out:,} stored + "
            f"{b.merged:,} merged + {b.suppressed:,} blank or ignored + {b.quarantined:,} "
            f"quarantined: {'balanced' if b.holds else 'NOT BALANCED'}"
        )
    say(f"{counted(broken, 'broken reference')}.")
    if missing := sum(row.missing for row in rows):
        note(f"The database lacks {counted(missing, 'object')} of the catalogue.")
    raise typer.Exit(1 if missing or broken or not all(b.holds for b in accounts) else 0)


def excise(context: typer.Context) -> None:
    """Remove all temp IDs. Later imports and patches find components by their values."""
    from n3c_assets.acedb import applying

    result(f"Excised {counted(applying.excise(open_project(context)), 'temp ID')}.")


def _print_report(report: "Report") -> None:
    for line in report.warnings():
        note(line)
    for line in report.summary():
        result(line)


def register(app: typer.Typer) -> None:
    group = command_group(app, "ace", "ACeDB dumps and patches, as facts with history.")
    group.command("import")(import_)
    for command in (patch, export, qa, excise):
        group.command()(command)
