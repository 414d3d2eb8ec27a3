"""The stored outcome of each submission."""

from datetime import datetime
from enum import StrEnum

from n3c_assets.clinical.sites import Site
from n3c_assets.core.errors import InputError
from n3c_assets.core.findings import Balance, Finding
from n3c_assets.core.lake import Contents, Dataset, Record
from n3c_assets.core.project import Project

_HEADINGS = {"error": "To put right", "warn": "Warnings", "info": "Notes"}


class Outcome(StrEnum):
    PASSED = "passed"
    HELD = "held"
    # The zip could not be opened, or its name is dated in the future.
    REFUSED = "refused"
    # A newer submission was released before this one came.
    OUTDATED = "outdated"


class Summary(Record):
    outcome: Outcome
    reason: str


class Approval(Record):
    """An operator's decision to release a held submission."""

    by: str
    reason: str
    at: datetime
    # The reasons to hold that were accepted. Any other holds the submission again.
    accepted: tuple[str, ...]


class Verdict(Record):
    submission: int
    outcome: Outcome
    # The version of the site's OMOP dataset that was judged. No other may be released on it.
    omop_version: int = 0
    findings: tuple[Finding, ...] = ()
    balances: tuple[Balance, ...] = ()
    # Set if the submission passed only because it was approved.
    approval: Approval | None = None

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    def listed_findings(self) -> list[str]:
        """The findings as lines of text, under a heading for each severity."""
        lines = []
        for severity, heading in _HEADINGS.items():
            if found := [finding for finding in self.findings if finding.severity == severity]:
                lines += ["", f"{heading}:", *(f"- {finding}" for finding in found)]
        return lines

    @property
    def summary(self) -> Summary:
        if self.approval:
            reason = f"Approved by {self.approval.by}: {self.approval.reason}"
            return Summary(outcome=self.outcome, reason=reason)
        errors = self.errors
        more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
        return Summary(outcome=self.outcome, reason=errors[0].message + more if errors else "")


def store_verdict(project: Project, site: Site, verdict: Verdict) -> Verdict:
    if read_verdict(project, site, verdict.submission) == verdict:
        return verdict
    name, number = site.dataset("verdicts"), str(verdict.submission)
    file = project.lake.put_bytes(name, verdict.model_dump_json().encode(), ".json")

    def with_verdict(current: Dataset | None) -> Contents:
        known = current or Contents()
        return Contents(
            files=known.files | {number: file},
            meta=known.meta | {number: verdict.summary.model_dump()},
        )

    project.lake.update(name, with_verdict)
    return verdict


def read_verdict(project: Project, site: Site, submission: int) -> Verdict | None:
    dataset = project.lake.current(site.dataset("verdicts"))
    file = dataset.files.get(str(submission)) if dataset else None
    return Verdict.model_validate_json(project.lake.path(file).read_bytes()) if file else None


def find_verdict(project: Project, site: Site, submission: int) -> Verdict:
    verdict = read_verdict(project, site, submission)
    if verdict is None:
        raise InputError(
            f"Submission {submission} of {site.abbreviation} has not been judged.",
            "Its run is still going or has failed: see the Dagster UI, or ingest it again.",
        )
    return verdict


def summaries(project: Project, site: Site) -> dict[int, Summary]:
    dataset = project.lake.current(site.dataset("verdicts"))
    rows = dataset.meta.items() if dataset else ()
    return {int(number): Summary.model_validate(row) for number, row in rows}
