"""Operators' decisions to release held submissions."""

from datetime import UTC, datetime

from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.submissions import Submission, current_submission
from n3c_assets.clinical.verdicts import Approval, Outcome, find_verdict
from n3c_assets.core.errors import InputError
from n3c_assets.core.findings import Finding
from n3c_assets.core.lake import Contents, Dataset
from n3c_assets.core.project import Project


def reason_to_hold(finding: Finding) -> str:
    return ": ".join(filter(None, (finding.rule, finding.table, finding.file, finding.message)))


def approve(project: Project, site: Site, submission: Submission, by: str, reason: str) -> Approval:
    """Accept the reasons for which a submission is held. It passes when it is next judged."""
    if not reason.strip():
        raise InputError("An approval needs a reason.", "Say why the submission may be released.")
    with project.lake.lock(site.dataset("stage")):
        verdict = find_verdict(project, site, submission.number)
        which = f"Submission {submission.number} of {site.abbreviation}"
        if verdict.outcome is not Outcome.HELD:
            raise InputError(f"{which} is not held: its outcome is {verdict.outcome}.")
        current = current_submission(project, site)
        if current and current.number != submission.number:
            raise InputError(
                f"{which} has been replaced by submission {current.number}.",
                "Ingest its zip again to return to it.",
            )
        accepted = tuple(map(reason_to_hold, verdict.errors))
        approval = Approval(by=by, reason=reason.strip(), at=datetime.now(UTC), accepted=accepted)

        def with_approval(stored: Dataset | None) -> Contents:
            known, number = stored.meta if stored else {}, str(submission.number)
            decisions = [*known.get(number, ()), approval.model_dump(mode="json")]
            return Contents(meta=known | {number: decisions})

        project.lake.update(site.dataset("approvals"), with_approval)
    return approval


def approval_of(
    project: Project, site: Site, submission: int, errors: list[Finding]
) -> Approval | None:
    """The latest approval that accepts every one of these errors."""
    stored = project.lake.current(site.dataset("approvals"))
    decisions = stored.meta.get(str(submission), []) if stored else []
    reasons = set(map(reason_to_hold, errors))
    approvals = map(Approval.model_validate, reversed(decisions))
    return next((approval for approval in approvals if reasons <= set(approval.accepted)), None)
