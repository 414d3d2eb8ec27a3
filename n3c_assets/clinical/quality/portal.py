"""The quality portal, in the project's folder `portal`. It reads stored summaries and no rows."""

from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from n3c_assets.clinical.gate import NO_VOCABULARY_RULE
from n3c_assets.clinical.quality.charts import Chart, trend_charts
from n3c_assets.clinical.quality.history import History, open_histories
from n3c_assets.clinical.quality.pages import render, site_page
from n3c_assets.clinical.quality.rules import CATEGORIES, RULES
from n3c_assets.clinical.quality.schedule import Lateness, due_date, lateness
from n3c_assets.clinical.quality.scorecards import Scorecard, Tally
from n3c_assets.clinical.sites import Site, list_sites
from n3c_assets.clinical.status import submission_rows, with_submissions_read
from n3c_assets.clinical.submissions import open_inbox
from n3c_assets.clinical.verdicts import read_verdict
from n3c_assets.clinical.zip_names import today
from n3c_assets.core.files import whole_file
from n3c_assets.core.fingerprints import fingerprint
from n3c_assets.core.project import Project

_TONES = {"released": "pass", "passed": "pass", "held": "error", "refused": "error"}


class SiteRow(NamedTuple):
    site: Site
    state: str
    reason: str = ""
    due: date | None = None
    lateness: Lateness | None = None
    card: Scorecard | None = None
    first_gate: Tally = Tally()
    trends: Sequence[Chart] = ()

    @property
    def tone(self) -> str:
        return _TONES.get(self.state, "")


class Portal(NamedTuple):
    path: Path
    rows: list[SiteRow]


def build_portal(project: Project) -> Portal:
    folder = project.path("portal")
    with project.lake.lock("portal"):
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / "sites").mkdir(exist_ok=True)
        sites = list_sites(project)
        reader, histories = with_submissions_read(project, sites), open_histories(project, sites)
        rows = [_site_row(reader, site, history, folder) for site, history in histories.items()]
        rows.sort(key=lambda row: (row.tone != "error", row.site.abbreviation.lower()))
        cards = {row.site.abbreviation: row.card for row in rows if row.card}
        figures = dict.fromkeys(name for card in cards.values() for name in card.figures)
        page = render(
            "portal.html",
            rows=rows,
            by_category=_columns(cards.values()),
            figures=figures,
            today=today(),
        )
        _write(folder / "index.html", page)
        for path in (folder / "sites").glob("*.html"):
            if path.stem not in cards:
                path.unlink()
    return Portal(folder / "index.html", rows)


def _columns(cards: Iterable[Scorecard]) -> dict[str, dict[str, str]]:
    """By category, the title of each rule that applies to some site."""
    used = {
        r: card.wordings[r] for card in cards for r, tally in card.by_rule.items() if tally.judged
    }
    ordered = [rule for rule in RULES | used if rule in used]
    return {
        category: titles
        for category in CATEGORIES
        if (titles := {r: used[r].title for r in ordered if used[r].category == category})
    }


def _site_row(project: Project, site: Site, history: History, folder: Path) -> SiteRow:
    """Also writes the site's own page, unless that is up to date."""
    submissions = open_inbox(project, site).submissions
    if not submissions:
        return SiteRow(site, "withdrawn" if site.is_withdrawn else "nothing sent")
    latest, due = submission_rows(project, site)[-1], due_date(project, submissions[-1], history)
    state = "withdrawn" if site.is_withdrawn else str(latest["state"])
    row = SiteRow(site, state, str(latest["reason"]), due, lateness(project, site, due, today()))
    number = max(history.entries, default=0)
    verdict, card = read_verdict(project, site, number), history.scorecard(number)
    if verdict is None or card is None:
        return row
    path = folder / "sites" / f"{site.abbreviation}.html"
    stamp = f"\n<!-- {fingerprint(project, site, verdict, history.entries[number])} -->\n"
    if not path.exists() or not path.read_text("utf-8").endswith(stamp):
        page = site_page(site, submissions[number - 1], verdict, history, back="../index.html")
        _write(path, f"{page}{stamp}")
    unmeasured = [
        f for f in verdict.findings if f.rule not in card.wordings and f.rule != NO_VOCABULARY_RULE
    ]
    levels = [finding.severity for finding in unmeasured]
    first_gate = Tally(1, levels.count("warn"), levels.count("error"))
    return row._replace(card=card, first_gate=first_gate, trends=trend_charts(history.entries))


def _write(path: Path, page: str) -> None:
    with whole_file(path) as draft:
        draft.write_text(page, encoding="utf-8")
