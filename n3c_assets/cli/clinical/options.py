"""Arguments that several clinical commands take, and the site that they name."""

from typing import TYPE_CHECKING, Annotated

import typer

from n3c_assets.cli.common import open_project
from n3c_assets.clinical.cdm import Cdm

if TYPE_CHECKING:
    from n3c_assets.clinical.sites import Site
    from n3c_assets.core.project import Project

SiteArgument = Annotated[str, typer.Argument(metavar="ABBREV", help="The site's short name.")]
SiteOption = Annotated[str, typer.Option("--site", metavar="ABBREV", help="The site's short name.")]
CdmOption = Annotated[Cdm, typer.Option(case_sensitive=False, help="The site's source model.")]
ReasonOption = Annotated[str, typer.Option(help="Why, for `n3c release log`. Name no patient.")]


def open_site(context: typer.Context, abbreviation: str) -> "tuple[Project, Site]":
    """Call it before any slow import, so that a mistyped name is told at once."""
    from n3c_assets.clinical.sites import find_site

    project = open_project(context)
    return project, find_site(project, abbreviation)
