"""Telling a site, and the operator, what became of a submission."""

import re
from pathlib import PurePosixPath

from n3c_assets.clinical.quality.events import verdict_events
from n3c_assets.clinical.quality.history import open_history, peer_figures
from n3c_assets.clinical.quality.outbox import notify
from n3c_assets.clinical.quality.pages import site_page
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.submissions import Submission
from n3c_assets.clinical.verdicts import Outcome, Verdict
from n3c_assets.core.drop import DropFolders
from n3c_assets.core.project import Project
from n3c_assets.core.text import printable

_OPENINGS = {
    Outcome.PASSED: "passed the release gate.",
    Outcome.HELD: "is held. The site's last good release, if it has one, stays in place.",
    Outcome.REFUSED: "was refused. The site's last good release, if it has one, stays in place.",
    Outcome.OUTDATED: "was not released, because a newer submission is.",
}


def describe_verdict(site: Site, submission: Submission, verdict: Verdict) -> str:
    """The verdict as plain text, with counts, files and line numbers, and no patient values."""
    lines = [
        f"Submission {submission.number} of {site.abbreviation}, {submission.name}, "
        + _OPENINGS[verdict.outcome]
    ]
    if approval := verdict.approval:
        lines.append(f"Approved by {approval.by} on {approval.at.date()}: {approval.reason}")
    lines += verdict.listed_findings()
    if verdict.balances:
        lines += ["", "Rows:"]
    for balance in verdict.balances:
        parts = balance.model_dump(include={"quarantined", "suppressed", "merged", "fanned_out"})
        detail = "".join(f", {n:,} {name.replace('_', ' ')}" for name, n in parts.items() if n)
        lines.append(f"- {balance.table}: {balance.rows_in:,} in, {balance.rows_out:,} out{detail}")
    return printable("\n".join(lines))


def outgoing_name(submission: Submission, ending: str) -> str:
    stem = re.sub(r"[^\w.-]", "_", PurePosixPath(submission.name).stem, flags=re.ASCII)
    return f"{stem.lstrip('.')[:150]}_{ending}"


def send_notice(project: Project, site: Site, submission: Submission, verdict: Verdict) -> str:
    """Tell the site's groups, and write the verdict and the scorecard to its outgoing folder.

    Returns the name of the verdict's file.
    """
    history = open_history(project, site)
    notify(project, verdict_events(project, site, submission, verdict, history))
    name = outgoing_name(submission, "verdict.txt")
    page = site_page(site, submission, verdict, history, peer_figures(project, site))
    with DropFolders(project) as drop:
        if page:
            drop.write(site.outgoing, outgoing_name(submission, "scorecard.html"), page.encode())
        drop.write(site.outgoing, name, f"{describe_verdict(site, submission, verdict)}\n".encode())
    return name
