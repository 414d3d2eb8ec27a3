"""The events that health-check groups hear of."""

from collections.abc import Iterable, Iterator
from datetime import date

from n3c_assets.clinical.quality.delivery import Event
from n3c_assets.clinical.quality.history import History, open_histories
from n3c_assets.clinical.quality.outbox import event_id
from n3c_assets.clinical.quality.rules import RULES
from n3c_assets.clinical.quality.schedule import due_date, lateness
from n3c_assets.clinical.sites import Site, list_sites
from n3c_assets.clinical.submissions import Submission, open_inbox
from n3c_assets.clinical.verdicts import Outcome, Verdict, read_verdict
from n3c_assets.core.findings import Finding
from n3c_assets.core.project import Project

_MOST_LINES = 30


def _named(finding: Finding) -> str:
    """A finding without its message, unless that is about the zip and so counts no patients."""
    if finding.rule == Outcome.REFUSED:
        return finding.message
    title = RULES[finding.rule].title if finding.rule in RULES else finding.rule.replace("_", " ")
    title = "Quarantined rows" if finding.rule == "quarantined_rows" else title
    return f"{title[0].upper()}{title[1:]}{f' in {finding.table}' if finding.table else ''}"


def _listed(site: Site, submission: Submission, names: Iterable[str]) -> tuple[str, ...]:
    lines = [f"- {name}" for name in dict.fromkeys(names)]
    more = ["- and more"] if len(lines) > _MOST_LINES else []
    command = f"n3c submission show {site.abbreviation} {submission.number}"
    return (*lines[:_MOST_LINES], *more, "", f"For details, see the portal or run `{command}`.")


def verdict_events(
    project: Project, site: Site, submission: Submission, verdict: Verdict, history: History
) -> Iterator[Event]:
    which = f"Submission {submission.number} of {site.abbreviation}"
    if verdict.outcome in (Outcome.HELD, Outcome.REFUSED):
        reasons = sorted(set(map(_named, verdict.errors)))
        yield Event(
            id=event_id("hold", site.id, submission.number, reasons),
            kind="hold",
            severity="error",
            site=site.abbreviation,
            subject=f"{which} is {verdict.outcome}",
            lines=_listed(site, submission, reasons),
        )
    if new := _new_warnings(project, site, verdict, history):
        yield Event(
            id=event_id("warning", site.id, submission.number, new),
            kind="warning",
            severity="warn",
            site=site.abbreviation,
            subject=f"{which} has new warnings",
            lines=_listed(site, submission, new),
        )


def _new_warnings(project: Project, site: Site, verdict: Verdict, history: History) -> list[str]:
    card = history.scorecard(verdict.submission)
    if card is None:
        return []
    previous = max((number for number in history.entries if number < verdict.submission), default=0)
    earlier = read_verdict(project, site, previous)
    known = {_named(finding) for finding in earlier.findings} if earlier else set()
    unmeasured = (
        f for f in verdict.findings if f.severity == "warn" and f.rule not in card.wordings
    )
    return sorted(set(map(_named, unmeasured)) - known) + [
        f"{card.wordings[failure.rule].title} in {failure.place}"
        for failure in card.failures
        if failure.level == "warn" and (card.new is None or failure.id in card.new)
    ]


def overdue_events(project: Project, today: date) -> Iterator[Event]:
    for site, history in open_histories(project, list_sites(project)).items():
        for latest in open_inbox(project, site).submissions[-1:]:
            due = due_date(project, latest, history)
            if late := lateness(project, site, due, today):
                yield Event(
                    id=event_id("overdue", site.id, latest.number),
                    kind="overdue",
                    severity="error" if late.level == "error" else "warn",
                    site=site.abbreviation,
                    subject=f"{site.abbreviation} is overdue",
                    lines=(f"Its next submission was due on {due}.", RULES["siteOverdue"].remedy),
                )


def crash_event(run_id: str, job: str, steps: Iterable[str], domain: str, site: str) -> Event:
    """The error's own text is left out, as nothing vouches for what it quotes."""
    return Event(
        id=event_id("crash", run_id),
        kind="crash",
        severity="error",
        domain=domain,
        site=site,
        subject=f"A run of {job} failed{f' for {site}' if site else ''}",
        lines=(*(f"- step {step}" for step in steps), f"See run {run_id} in the Dagster UI."),
    )
