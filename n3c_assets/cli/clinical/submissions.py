"""`n3c submission`."""

from typing import Annotated

import typer

from n3c_assets.cli.clinical.options import SiteArgument, open_site
from n3c_assets.cli.common import (
    command_group,
    open_project,
    print_rows,
    print_table,
    result,
)
from n3c_assets.core.process import login_name

WhichSubmission = Annotated[
    str, typer.Argument(metavar="[NUMBER|ZIP]", help="By default the last to arrive.")
]


def list_(context: typer.Context, abbreviation: SiteArgument = "") -> None:
    """List what has arrived, from one site or all."""
    from n3c_assets.clinical.sites import find_site, list_sites
    from n3c_assets.clinical.status import submission_rows, with_submissions_read

    project = open_project(context)
    sites = [find_site(project, abbreviation)] if abbreviation else list_sites(project)
    informed = with_submissions_read(project, sites)
    rows = [row for site in sites for row in submission_rows(informed, site)]
    print_rows(rows, "Nothing has arrived yet.")


def show(context: typer.Context, abbreviation: SiteArgument, which: WhichSubmission = "") -> None:
    """Show a submission's verdict, with files and line numbers."""
    project, site = open_site(context, abbreviation)
    from n3c_assets.clinical.notices import describe_verdict
    from n3c_assets.clinical.submissions import find_submission
    from n3c_assets.clinical.verdicts import find_verdict

    submission = find_submission(project, site, which)
    result(describe_verdict(site, submission, find_verdict(project, site, submission.number)))


def approve(
    context: typer.Context,
    abbreviation: SiteArgument,
    reason: Annotated[str, typer.Option(help="Why it may be released. The site sees this too.")],
    which: WhichSubmission = "",
    by: Annotated[str, typer.Option(help="Who decided. By default, your login name.")] = "",
) -> None:
    """Release a held submission, and record who decided and why."""
    project, site = open_site(context, abbreviation)
    from n3c_assets.clinical import approvals
    from n3c_assets.clinical.notices import describe_verdict
    from n3c_assets.clinical.submissions import find_submission
    from n3c_assets.clinical.verdicts import Outcome, find_verdict
    from n3c_assets.orchestration.clinical.jobs import run_ingest

    with project.lake.lock(site.dataset("ingest")):
        submission = find_submission(project, site, which)
        approvals.approve(project, site, submission, by or login_name(), reason)
        run_ingest(project, site, None)
        verdict = find_verdict(project, site, submission.number)
    result(describe_verdict(site, submission, verdict))
    raise typer.Exit(0 if verdict.outcome is Outcome.PASSED else 1)


def rows(
    context: typer.Context,
    abbreviation: SiteArgument,
    check_id: Annotated[str, typer.Argument(metavar="CHECK_ID", help="The id of a failing check.")],
    limit: Annotated[int, typer.Option(min=1, help="The most rows to list.")] = 100,
) -> None:
    """List the file and line of the rows that a check counted in the current submission."""
    project, site = open_site(context, abbreviation)
    from n3c_assets.clinical.quality.offenders import offending_lines

    print_table(["file", "line"], offending_lines(project, site, check_id, limit))


def register(app: typer.Typer) -> None:
    group = command_group(app, "submission", "What sites have sent, and what became of it.")
    group.command("list")(list_)
    group.command()(show)
    group.command()(approve)
    group.command()(rows)
