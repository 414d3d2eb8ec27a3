"""`n3c site`."""

import sys
from typing import Annotated

import typer

from n3c_assets.cli.clinical.options import CdmOption, ReasonOption, SiteArgument, open_site
from n3c_assets.cli.clinical.releases import report_release
from n3c_assets.cli.common import command_group, note, open_project, print_rows, result
from n3c_assets.core.errors import InputError, UnavailableError


def add(
    context: typer.Context,
    abbreviation: SiteArgument,
    cdm: CdmOption,
    name: Annotated[str, typer.Option(help="The site's full name.")] = "",
    partner_id: Annotated[
        int | None, typer.Option("--id", help="0 to 1023; by default the lowest free one from 1.")
    ] = None,
    folder: Annotated[
        str, typer.Option(help="A folder below drop.location, a whole path or an sftp:// URL.")
    ] = "",
) -> None:
    """Register a site, and create its incoming and outgoing folders."""
    from n3c_assets.clinical.sites import add_site, create_folders
    from n3c_assets.core.drop import DropFolders

    project = open_project(context)
    site = add_site(project, abbreviation, cdm, name=name, partner_id=partner_id, folder=folder)
    result(f"Registered {site.abbreviation} as partner {site.id}.")
    try:
        create_folders(project, site)
    except UnavailableError as error:
        note(f"Its folders were not created. {error}")
    else:
        place = DropFolders(project).place(site.incoming)
        note(f"It uploads {site.abbreviation}_{cdm.spellings[0]}_<YYYYMMDD>.zip to {place}.")


def list_(context: typer.Context) -> None:
    """List the registered sites."""
    from n3c_assets.clinical.sites import list_sites

    shown = {"id", "abbreviation", "name", "cdm", "folder"}
    rows = [
        site.model_dump(include=shown) | {"state": "withdrawn" if site.is_withdrawn else "active"}
        for site in list_sites(open_project(context))
    ]
    print_rows(rows, "No site is registered. Add one with `n3c site add ABBREV --cdm omop`.")


def withdraw(context: typer.Context, abbreviation: SiteArgument, reason: ReasonOption = "") -> None:
    """Take a site out of the release and its indices. Its data is kept, so it can be restored."""
    project, site = open_site(context, abbreviation)
    from n3c_assets.clinical.releases.withdrawals import withdraw_site
    from n3c_assets.orchestration.clinical.withdrawing import followed_up

    with followed_up(project, f"After the withdrawal of {site.abbreviation}."):
        release = withdraw_site(project, site, reason)
    report_release(f"{site.abbreviation} is withdrawn.", release)


def restore(context: typer.Context, abbreviation: SiteArgument, reason: ReasonOption = "") -> None:
    """Put a withdrawn site back. A purged one must send its data again."""
    project, site = open_site(context, abbreviation)
    from n3c_assets.clinical.releases.withdrawals import restore_site
    from n3c_assets.orchestration.clinical.withdrawing import followed_up

    with followed_up(project, f"After {site.abbreviation} was restored."):
        release = restore_site(project, site, reason)
    report_release(f"{site.abbreviation} is restored.", release)


def purge(
    context: typer.Context,
    abbreviation: SiteArgument,
    reason: ReasonOption = "",
    yes: Annotated[bool, typer.Option("--yes", help="Delete without asking.")] = False,
) -> None:
    """Withdraw a site, and delete its raw zips, quarantine and private tables for good."""
    project, site = open_site(context, abbreviation)
    from n3c_assets.clinical.releases.withdrawals import purge_site
    from n3c_assets.orchestration.clinical.withdrawing import followed_up

    question = f"Delete all that {site.abbreviation} has sent?"
    if not yes and not (sys.stdin.isatty() and typer.confirm(question, err=True)):
        raise InputError(
            "Nothing was deleted, as a purge cannot be undone.", "To do it, add --yes."
        )
    with followed_up(project, f"After the purge of {site.abbreviation}."):
        release = purge_site(project, site, reason)
    report_release(f"{site.abbreviation} is purged.", release)
    note(
        "Earlier releases keep its released rows until `n3c release prune` removes them. "
        f"Its own files in {site.folder} were not touched."
    )


def register(app: typer.Typer) -> None:
    group = command_group(app, "site", "The registry of sites.")
    group.command()(add)
    group.command("list")(list_)
    for command in (withdraw, restore, purge):
        group.command()(command)
