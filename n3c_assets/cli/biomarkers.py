"""`n3c biomarkers`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from n3c_assets.cli.common import (
    command_group,
    note,
    open_project,
    print_listings,
    print_table,
    result,
)
from n3c_assets.core.errors import InputError
from n3c_assets.core.process import login_name
from n3c_assets.core.text import counted

if TYPE_CHECKING:
    from n3c_assets.core.project import Project


_MOST_ROWS_PRINTED = 1000


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


FormatOption = Annotated[Format, typer.Option("--format", help="json is an array of objects.")]
Names = Annotated[
    list[str],
    typer.Argument(
        metavar="ID…", help="Review IDs, or biomarker IDs under which one record waits."
    ),
]
Reviewer = Annotated[str, typer.Option(metavar="NAME", help="Who decides; by default your login.")]
Reason = Annotated[str, typer.Option("--note", metavar="TEXT", help="Why, for the record.")]


def _project(context: typer.Context) -> "Project":
    """For the commands that run without Dagster."""
    from n3c_assets.core.tasks import forgo_pandas

    forgo_pandas()
    return open_project(context)


def assign(
    context: typer.Context,
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE…",
            exists=True,
            dir_okay=False,
            help="JSON, JSON Lines or the 16-column table, gzipped or not; taken in this order.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Write <file stem>.json with the IDs."),
    ] = None,
) -> None:
    """Give records their IDs. Exits 1 if all of a file's records are quarantined."""
    from n3c_assets.biomarkers.pipeline import assign_files
    from n3c_assets.biomarkers.status import file_row
    from n3c_assets.core.findings import Listing

    submissions = assign_files(_project(context), paths, out)
    for submission in submissions:
        for remark in submission.remarks:
            note(remark)
    print_listings([Listing(title="", rows=list(map(file_row, submissions)))])
    if any(submission.quarantined for submission in submissions):
        note("""Quarantined records: n3c sql "FROM quarantine.rows WHERE source = 'biomarkers'" """)
    if any(submission.held for submission in submissions):
        note("Held records: n3c biomarkers review")
    raise typer.Exit(any(s.quarantined and not s.batches for s in submissions))


def _print_rows(rows: list[dict[str, Any]], form: Format, if_none: str) -> None:
    if form is Format.JSON:
        print(json.dumps(rows, indent=1))
    elif rows:
        print_table(list(rows[0]), (list(row.values()) for row in rows[:_MOST_ROWS_PRINTED]))
        if len(rows) > _MOST_ROWS_PRINTED:
            note(f"These are the first of {len(rows):,}. --format json gives them all.")
    else:
        note(if_none)


def _caught_up(context: typer.Context) -> "Project":
    from n3c_assets.biomarkers.registry import open_registry

    project = _project(context)
    with open_registry(project):
        return project


def review(context: typer.Context, form: FormatOption = Format.TABLE) -> None:
    """List the records that wait for review, or decide on them."""
    if context.invoked_subcommand is None:
        list_(context, form)


def list_(context: typer.Context, form: FormatOption = Format.TABLE) -> None:
    """List the records that wait, each with its difference from the base."""
    from n3c_assets.biomarkers import backlog

    _print_rows(backlog.waiting(_caught_up(context)), form, "No record waits for review.")
    if form is Format.TABLE:
        note("Likely synonyms under different IDs: n3c biomarkers review hints")


def hints(context: typer.Context, form: FormatOption = Format.TABLE) -> None:
    """List likely synonyms: different IDs for the same change in the same entities."""
    from n3c_assets.biomarkers import backlog

    _print_rows(backlog.hints(_caught_up(context)), form, "There are no likely synonyms.")


def history(context: typer.Context, form: FormatOption = Format.TABLE) -> None:
    """List the decisions: who made each, when and why."""
    from n3c_assets.biomarkers import backlog

    _print_rows(backlog.decisions(_caught_up(context)), form, "Nothing has been decided yet.")


def _decide(context: typer.Context, status: str, names: list[str], by: str, reason: str) -> None:
    from n3c_assets.biomarkers.collisions import REVIEW_ID_LENGTH, Status
    from n3c_assets.biomarkers.registry import open_registry
    from n3c_assets.biomarkers.review import Decision, decide

    with open_registry(_project(context)) as store:
        decided = decide(store, names, Decision(Status(status), by or login_name(), reason))
    for held in decided:
        given = f" as {held['decided_id']}" if held["decided_id"] else ""
        result(f"{held['_id'][:REVIEW_ID_LENGTH]} ({held['biomarker_id']}) {status}{given}")


def accept(context: typer.Context, names: Names, by: Reviewer = "", reason: Reason = "") -> None:
    """It is the same biomarker: merge it into its base, or publish its provisional ID."""
    _decide(context, "accepted", names, by, reason)


def reject(context: typer.Context, names: Names, by: Reviewer = "", reason: Reason = "") -> None:
    """Leave the record out, and retire its provisional ID."""
    _decide(context, "rejected", names, by, reason)


def split(context: typer.Context, names: Names, by: Reviewer = "", reason: Reason = "") -> None:
    """It is another biomarker: give it a new canonical ID, and retire its provisional ID."""
    _decide(context, "split", names, by, reason)


def publish(context: typer.Context) -> None:
    """Check the store, and rebuild the search tables and patient counts. Exits 1 on a fault."""
    from n3c_assets.biomarkers.audit import audit
    from n3c_assets.biomarkers.registry import open_registry
    from n3c_assets.orchestration.biomarkers.jobs import run_publish

    project = open_project(context)
    if run_publish(project):
        result("The IDs passed their checks and are published.")
        return
    with open_registry(project) as store:
        for finding in audit(project, store):
            result(finding)
    raise typer.Exit(1)


def import_maps(
    context: typer.Context,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH…]", exists=True, help="A folder from export-maps, or the map files."
        ),
    ] = None,
    from_lake: Annotated[
        bool, typer.Option("--from-lake", help="Take what this project last published instead.")
    ] = False,
) -> None:
    """Add ID maps to the store. A conflict with its IDs refuses the whole import."""
    from n3c_assets.biomarkers import maps

    if bool(paths) == from_lake:
        raise InputError("It is unclear what to import.", "Give either paths or --from-lake.")
    added = maps.import_maps(_project(context), paths or [])
    for kind, count in added.items():
        result(f"{kind}: {counted(count, 'document')} imported")
    if not added:
        note("The store has all of it already.")


def export_maps(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="Where to write.")],
) -> None:
    """Write the ID maps, records and decisions as JSON Lines."""
    from n3c_assets.biomarkers import maps

    for path, count in maps.export_maps(_project(context), out).items():
        result(f"{path}: {counted(count, 'document')}")


def register(app: typer.Typer) -> None:
    group = command_group(app, "biomarkers", "Assign and review biomarker IDs.")
    for command in (assign, publish, import_maps, export_maps):
        group.command()(command)
    reviewing = typer.Typer(rich_markup_mode=None)
    reviewing.callback(invoke_without_command=True)(review)
    reviewing.command("list")(list_)
    for step in (accept, reject, split, hints, history):
        reviewing.command()(step)
    group.add_typer(reviewing, name="review")
