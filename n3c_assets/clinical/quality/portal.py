"""The quality portal, in the project's folder `portal`. It reads stored summaries and no rows."""

from datetime import date
from pathlib import Path
from typing import NamedTuple

from n3c_assets.clinical.digests import inputs_digest
from n3c_assets.clinical.quality.charts import Chart, trend_charts
from n3c_assets.clinical.quality.history import History, open_histories
from n3c_assets.clinical.quality.pages import render, site_page
from n3c_assets.clinical.quality.rules import CATEGORIES
from n3c_assets.clinical.quality.schedule import Lateness, due_date, lateness
from n3c_assets.clinical.quality.scorecards import Scorecard
from n3c_assets.clinical.sites import Site, list_sites
from n3c_assets.clinical.status import submission_rows
from n3c_assets.clinical.submissions import Submission, open_inbox
from n3c_assets.clinical.verdicts import read_verdict
from n3c_assets.clinical.zip_names import today
from n3c_assets.core.project import Project

_TONES = {"released": "pass", "passed": "pass", "held": "error", "refused": "error"}


class SiteRow(NamedTuple):
    site: Site
    state: str = "nothing sent"
    reason: str = ""
    card: Scorecard | None = None
    trends: list[Chart] = []
    due: date | None = None
    lateness: Lateness | None = None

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
        histories = open_histories(project, list_sites(project))
        rows = [_site_row(project, site, history, folder) for site, history in histories.items()]
        rows.sort(key=lambda row: (row.tone != "error", row.site.abbreviation.lower()))
        cards = {row.site.abbreviation: row.card for row in rows if row.card}
        judged = {
            rule: card.wordings[rule]
            for card in cards.values()
            for rule, tally in card.by_rule.items()
            if tally.judged
        }
        by_category = {
            category: titles
            for category in CATEGORIES
            if (titles := {r: w.title for r, w in judged.items() if w.category == category})
        }
        figures = dict.fromkeys(name for card in cards.values() for name in card.figures)
        page = render(
            "portal.html", rows=rows, by_category=by_category, figures=figures, today=today()
        )
        _write(folder / "index.html", page)
        for path in (folder / "sites").glob("*.html"):
            if path.stem not in cards:
                path.unlink()
    return Portal(folder / "index.html", rows)


def _site_row(project: Project, site: Site, history: History, folder: Path) -> SiteRow:
    submissions = open_inbox(project, site).submissions
    if not submissions:
        return SiteRow(site)
    latest, due = submission_rows(project, site)[-1], due_date(project, submissions[-1], history)
    row = SiteRow(
        site,
        "withdrawn" if site.is_withdrawn else str(latest["state"]),
        str(latest["reason"]),
        due=due,
    )
    row = row._replace(lateness=lateness(project, site, due, today()))
    measured = [submission for submission in submissions if submission.number in history.entries]
    path = folder / "sites" / f"{site.abbreviation}.html"
    if not measured or not _write_site_page(project, site, measured[-1], history, path):
        return row
    card = history.scorecard(measured[-1].number)
    return row._replace(card=card, trends=trend_charts(history.entries))


def _write_site_page(
    project: Project, site: Site, submission: Submission, history: History, path: Path
) -> bool:
    """Write the page unless it is up to date, and tell whether there is one."""
    verdict = read_verdict(project, site, submission.number)
    if verdict is None:
        return False
    stamp = f"\n<!-- {inputs_digest(project, site, verdict, history.entries)} -->\n"
    if not path.exists() or not path.read_text("utf-8").endswith(stamp):
        _write(
            path, f"{site_page(site, submission, verdict, history, back='../index.html')}{stamp}"
        )
    return True


def _write(path: Path, page: str) -> None:
    draft = path.with_suffix(".part")
    draft.write_text(page, encoding="utf-8")
    draft.replace(path)
