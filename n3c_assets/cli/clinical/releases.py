"""`n3c release`."""

import sys
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from n3c_assets.cli.clinical.options import SiteArgument, open_site
from n3c_assets.cli.common import command_group, note, open_project, print_rows, result
from n3c_assets.cli.sql import OverrideOption, ReleaseOption
from n3c_assets.clinical.set_names import SetName
from n3c_assets.core.errors import InputError
from n3c_assets.core.text import counted

if TYPE_CHECKING:
    from n3c_assets.clinical.releases.pruning import Pruning
    from n3c_assets.clinical.releases.record import Release


class Format(StrEnum):
    PARQUET = "parquet"
    CSV = "csv"
    DUCKDB = "duckdb"
    POSTGRES = "postgres"


def report_release(done: str, release: "Release | None") -> None:
    if release is None:
        result(f"{done} There is no release yet.")
    else:
        sites = counted(len(release.notes.sites), "site")
        result(f"{done} The latest release is {release.number}, with {sites}.")


def list_(
    context: typer.Context,
    last: Annotated[int, typer.Option(min=1, help="How many of the latest to list.")] = 50,
) -> None:
    """List the releases that are kept."""
    from n3c_assets.clinical.status import release_rows

    print_rows(release_rows(open_project(context), last), "There is no release yet.")


def show(
    context: typer.Context,
    number: Annotated[int | None, typer.Argument(help="By default the latest.")] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the whole record, with every file's checksum.")
    ] = False,
) -> None:
    """Print a release's notes: what changed, its sites, lists, rows and suppressions."""
    from n3c_assets.clinical.releases.notes import notes_for_operators
    from n3c_assets.clinical.releases.record import find_release

    release = find_release(open_project(context), number)
    result(release.dataset.model_dump_json(indent=2) if as_json else notes_for_operators(release))


def suppressed(context: typer.Context, abbreviation: SiteArgument) -> None:
    """Count what a site's sets leave out, by table, column and reason."""
    from n3c_assets.clinical.site_data import site_released

    part = site_released(*open_site(context, abbreviation))
    rows = [
        {"set": name.value, **one.model_dump(), "column": one.column or "(whole row)"}
        for name, notes in (part.notes.sets.items() if part else ())
        for one in notes.suppressed
    ]
    print_rows(rows, "Nothing is left out." if part else "The site has nothing released.")


def log(context: typer.Context) -> None:
    """List the recorded withdrawals, overrides and prunings."""
    from n3c_assets.clinical.releases.decisions import list_decisions

    decisions = list_decisions(open_project(context))
    rows = [one.model_dump() | {"at": f"{one.at:%Y-%m-%d %H:%M}"} for one in decisions]
    print_rows(rows, "Nothing is recorded yet.")


def build(context: typer.Context) -> None:
    """Rebuild what the settings, the lists or a new year have made stale, and publish it."""
    project = open_project(context)
    from n3c_assets.clinical.releases.publishing import build_release
    from n3c_assets.orchestration.clinical.withdrawing import followed_up

    with followed_up(project, "By `n3c release build`."):
        release = build_release(project)
    report_release("Every site is up to date.", release)


def export(
    context: typer.Context,
    set_name: Annotated[
        SetName, typer.Argument(metavar="SET", help="lds, safe_harbor or date_shifted.")
    ],
    output: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="What to write.")
    ] = Format.PARQUET,
    out: Annotated[Path | None, typer.Option(help="A new folder, or file for duckdb.")] = None,
    url: Annotated[
        str,
        typer.Option(
            help="For postgres: postgresql://user@host/database. The password is the secret "
            "export_password."
        ),
    ] = "",
    schema: Annotated[str, typer.Option(help="For postgres; by default <set>_<release>.")] = "",
    replace: Annotated[
        bool, typer.Option("--replace", help="For postgres: drop the schema's CDM tables first.")
    ] = False,
    vocabulary: Annotated[bool, typer.Option(help="Fill the vocabulary's tables too.")] = True,
    number: ReleaseOption = None,
    override: OverrideOption = "",
) -> None:
    """Write one set of a release as Parquet, CSV or a DuckDB file, or into PostgreSQL."""
    from n3c_assets.clinical.releases.export import export_duckdb, export_folder, prepare_export

    if (output is Format.POSTGRES) != bool(url) or bool(url) == bool(out):
        raise InputError(
            "The export has no clear destination.",
            "Give --out PATH, or --format postgres --url URL.",
        )
    project = open_project(context)
    prepared = prepare_export(project, set_name, number, override, with_vocabulary=vocabulary)
    schema = schema or f"{set_name}_{prepared.release.number}"
    if out is None:
        from n3c_assets.clinical.releases.postgres import export_postgres

        export_postgres(project, prepared, url, schema, replace=replace)
    elif output is Format.DUCKDB:
        export_duckdb(project, prepared, out)
    else:
        export_folder(project, prepared, out, output)
    place = out or f"the schema {schema}"
    result(f"Wrote the {set_name.label} of release {prepared.release.number} to {place}.")


def prune(
    context: typer.Context,
    keep: Annotated[
        int | None, typer.Option(min=1, help="How many of the latest to keep; else releases.keep.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Remove it without asking.")] = False,
) -> None:
    """Show what no kept release uses and, once you agree, remove it."""
    from n3c_assets.clinical.releases import pruning
    from n3c_assets.core.copies import remove_deleted_copies

    project = open_project(context)
    planned = pruning.plan_pruning(project, keep)
    if not planned.garbage.versions and not planned.garbage.files:
        # An earlier prune may have ended before it reached the workers.
        remove_deleted_copies(project)
        result("There is nothing to remove.")
        return
    _print_garbage(planned)
    result(f"Pruning would remove {_summary(planned)}.")
    if yes or (sys.stdin.isatty() and typer.confirm("Remove it?", err=True)):
        result(f"Removed {_summary(pruning.prune(project, planned))}.")
    else:
        note("Nothing was removed. To remove it, add --yes.")


def _print_garbage(planned: "Pruning") -> None:
    from n3c_assets.core.lake.pruning import folder_of

    versions = Counter(name for name, _ in planned.garbage.versions)
    files, sizes = Counter[str](), Counter[str]()
    for key, size in planned.garbage.files.items():
        files[folder_of(key)] += 1
        sizes[folder_of(key)] += size
    print_rows(
        [
            {
                "dataset": name,
                "versions": versions[name],
                "files": files[name],
                "bytes": sizes[name],
            }
            for name in sorted(versions | files)
        ],
        "",
    )


def _summary(pruning: "Pruning") -> str:
    from rich.filesize import decimal

    files, numbers = pruning.garbage.files, ", ".join(map(str, pruning.releases))
    releases = counted(len(pruning.releases), "release") + (f" ({numbers})" if numbers else "")
    return f"{releases} and {counted(len(files), 'file')}, {decimal(sum(files.values()))}"


def register(app: typer.Typer) -> None:
    group = command_group(app, "release", "Numbered snapshots of the released sets.")
    group.command("list")(list_)
    for command in (show, suppressed, log, build, export, prune):
        group.command()(command)
