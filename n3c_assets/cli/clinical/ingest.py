"""`n3c ingest`."""

from pathlib import Path
from typing import Annotated

import typer

from n3c_assets.cli.clinical.options import SiteOption, open_site
from n3c_assets.cli.common import result


def ingest(
    context: typer.Context,
    path: Annotated[
        Path, typer.Argument(metavar="ZIP", exists=True, dir_okay=False, help="A zip of any name.")
    ],
    abbreviation: SiteOption,
) -> None:
    """Take a site's zip through to the releases. Exits 1 if it is held."""
    project, site = open_site(context, abbreviation)
    from n3c_assets.clinical.notices import describe_verdict
    from n3c_assets.clinical.submissions import find_submission
    from n3c_assets.clinical.verdicts import Outcome, find_verdict
    from n3c_assets.orchestration.clinical.jobs import run_ingest

    with project.lake.lock(site.dataset("ingest")):
        run_ingest(project, site, path)
        submission = find_submission(project, site, path.name)
        verdict = find_verdict(project, site, submission.number)
    result(describe_verdict(site, submission, verdict))
    raise typer.Exit(0 if verdict.outcome is Outcome.PASSED else 1)


def register(app: typer.Typer) -> None:
    app.command()(ingest)
