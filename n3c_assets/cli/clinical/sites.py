"""`n3c site`."""

from typing import Annotated

import typer

from n3c_assets.cli.clinical.options import CdmOption, SiteArgument
from n3c_assets.cli.common import command_group, note, open_project, print_table, result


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
    from n3c_assets.core.errors import UnavailableError

    project = open_project(context)
    site = add_site(project, abbreviation, cdm, name=name, partner_id=partner_id, folder=folder)
    result(f"Registered {site.abbreviation} as partner {site.id}.")
    try:
        create_folders(project, site)
    except UnavailableError as error:
        note(f"Its folders were not created. {error}")
    else:
        note(
            f"It uploads {site.abbreviation}_{cdm.spellings[0]}_<YYYYMMDD>.zip to {site.incoming}."
        )


def list_(context: typer.Context) -> None:
    """List the registered sites."""
    from n3c_assets.clinical.sites import Site, list_sites

    sites = list_sites(open_project(context))
    print_table(list(Site.model_fields), (list(site.model_dump().values()) for site in sites))


def register(app: typer.Typer) -> None:
    group = command_group(app, "site", "The registry of sites.")
    group.command()(add)
    group.command("list")(list_)
