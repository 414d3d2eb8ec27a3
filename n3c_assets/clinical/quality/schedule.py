"""When each site's next submission is due."""

from datetime import date, timedelta
from typing import NamedTuple

from n3c_assets.clinical.quality.history import History
from n3c_assets.clinical.quality.results import Policy
from n3c_assets.clinical.quality.rules import Level, default_check
from n3c_assets.clinical.quality.settings import QualitySettings
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.submissions import Submission
from n3c_assets.core.project import Project


class Lateness(NamedTuple):
    days: int
    level: Level


def due_date(project: Project, latest: Submission, history: History) -> date:
    """The date in the latest zip's MANIFEST, unless it had passed when the zip came."""
    received, entry = latest.received_at.date(), history.entries.get(latest.number)
    if entry and entry.promised and entry.promised > received:
        return entry.promised
    return received + timedelta(project.settings(QualitySettings).submission_days)


def lateness(project: Project, site: Site, due: date, today: date) -> Lateness | None:
    days = (today - due).days
    if days <= 0 or site.is_withdrawn:
        return None
    level, grace, _ = Policy.load(project, site.abbreviation).terms(
        default_check("siteOverdue", "")
    )
    return Lateness(days, level) if level != "off" and days > (grace or 0) else None
