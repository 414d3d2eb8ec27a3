"""A scorecard as a page: for `n3c check`, for the site, and in the portal."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

from n3c_assets.clinical.quality.charts import Chart, cohort_charts, trend_charts
from n3c_assets.clinical.quality.comparisons import Figure, peer_values
from n3c_assets.clinical.quality.history import History
from n3c_assets.clinical.quality.results import percent
from n3c_assets.clinical.quality.rules import CATEGORIES
from n3c_assets.clinical.quality.scorecards import Failure, Scorecard
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.submissions import Submission
from n3c_assets.clinical.verdicts import Outcome, Verdict
from n3c_assets.core.reports import render_page
from n3c_assets.core.text import counted

_ORIGINS = {
    "dqd": "OHDSI's",
    "n3c": "N3C's",
    "covid": "N3C's",
    "own": "our own",
    "drift": "our own",
    "peers": "our own",
    "custom": "this project's",
}
_BALANCE_COLUMNS = {
    "rows_in": "In",
    "fanned_out": "Added",
    "rows_out": "Out",
    "quarantined": "Quarantined",
    "suppressed": "Suppressed",
    "merged": "Merged",
}


class Heading(NamedTuple):
    title: str
    subtitle: str
    outcome: str
    # The address of the portal's first page.
    back: str = ""


def render(template: str, **values: object) -> str:
    return render_page(__package__, template, percent=percent, counted=counted, **values)


def scorecard_page(
    heading: Heading,
    verdict: Verdict,
    card: Scorecard,
    trends: Sequence[Chart] = (),
    peers: Sequence[Mapping[str, Figure]] = (),
) -> str:
    failures: dict[str, list[Failure]] = defaultdict(list)
    for failure in card.failures:
        failures[failure.rule].append(failure)
    used = {name for balance in verdict.balances for name, value in balance if value}
    return render(
        "scorecard.html",
        heading=heading,
        verdict=verdict,
        card=card,
        categories=CATEGORIES,
        origins=_ORIGINS,
        failures=failures,
        remarks=[f for f in verdict.findings if f.severity != "error" and f.rule not in failures],
        balance_columns={
            name: title
            for name, title in _BALANCE_COLUMNS.items()
            if name in used or name == "quarantined"
        },
        charts=cohort_charts(card),
        trends=trends,
        comparisons=[
            (name, own, others, median(others))
            for name, own in card.figures.items()
            if (others := peer_values(name, peers))
        ],
    )


def site_page(
    site: Site,
    submission: Submission,
    verdict: Verdict,
    history: History,
    peers: Sequence[Mapping[str, Figure]] = (),
    back: str = "",
) -> str | None:
    """The page of a submission, if it was measured."""
    card = history.scorecard(submission.number)
    if card is None:
        return None
    heading = Heading(
        f"Scorecard of {site.name}",
        f"Submission {submission.number}, {submission.name}, "
        f"received {submission.received_at:%Y-%m-%d}",
        "Passed the release gate" if verdict.outcome is Outcome.PASSED else "Held: not released",
        back,
    )
    entries = {n: entry for n, entry in history.entries.items() if n <= submission.number}
    trends = trend_charts(entries) if len(entries) > 1 else []
    return scorecard_page(heading, verdict, card, trends, peers)
