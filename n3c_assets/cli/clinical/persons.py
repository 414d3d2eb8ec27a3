"""`n3c person`."""

from typing import Annotated

import typer

from n3c_assets.cli.clinical.options import ReasonOption, SiteOption, open_site
from n3c_assets.cli.clinical.releases import report_release
from n3c_assets.cli.common import command_group


def withdraw(
    context: typer.Context,
    ids: Annotated[
        list[str],
        typer.Argument(metavar="ID...", help="The site's patient ids, or person_ids of the LDS."),
    ],
    abbreviation: SiteOption,
    reason: ReasonOption = "",
    unsent: Annotated[
        bool, typer.Option("--unsent", help="Also take ids that the site has not sent yet.")
    ] = False,
) -> None:
    """Leave persons out of this and every later release, even if the site sends them again."""
    project, site = open_site(context, abbreviation)
    from n3c_assets.clinical.releases.withdrawals import withdraw_persons
    from n3c_assets.orchestration.clinical.withdrawing import followed_up

    with followed_up(project, "After a withdrawal of consent."):
        release = withdraw_persons(project, site, ids, reason, unsent=unsent)
    report_release("The withdrawal is recorded.", release)


def register(app: typer.Typer) -> None:
    command_group(app, "person", "Withdrawals of consent.").command()(withdraw)
