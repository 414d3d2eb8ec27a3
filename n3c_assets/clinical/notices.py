"""Telling a site, and the operator, what became of a submission."""

import re
from pathlib import PurePosixPath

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
_HEADINGS = {"error": "To put right", "warn": "Warnings", "info": "Notes"}


def describe_verdict(site: Site, submission: Submission, verdict: Verdict) -> str:
    """The verdict as plain text, with counts, files and line numbers, and no patient values."""
    lines = [
        f"Submission {submission.number} of {site.abbreviation}, {submission.name}, "
        + _OPENINGS[verdict.outcome]
    ]
    for severity, heading in _HEADINGS.items():
        if found := [finding for finding in verdict.findings if finding.severity == severity]:
            lines += ["", f"{heading}:", *(f"- {finding}" for finding in found)]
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
    """Write the verdict to the site's outgoing folder, and return the file's name."""
    name = outgoing_name(submission, "verdict.txt")
    with DropFolders(project) as drop:
        drop.write(site.outgoing, name, f"{describe_verdict(site, submission, verdict)}\n".encode())
    return name
