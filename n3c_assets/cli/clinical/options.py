"""Arguments that several clinical commands take."""

from typing import Annotated

import typer

from n3c_assets.clinical.cdm import Cdm

SiteArgument = Annotated[str, typer.Argument(metavar="ABBREV", help="The site's short name.")]
SiteOption = Annotated[str, typer.Option("--site", metavar="ABBREV", help="The site's short name.")]
CdmOption = Annotated[Cdm, typer.Option(case_sensitive=False, help="The site's source model.")]
ReasonOption = Annotated[str, typer.Option(help="Why, for `n3c release log`. Name no patient.")]
