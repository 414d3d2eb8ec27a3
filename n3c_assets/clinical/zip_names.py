"""What the name of a site's zip says: whether it is a submission, and how new."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime

from n3c_assets.clinical.sites import Site

_DATE = re.compile(r"(?<!\d)(\d{8}|\d{4}[-_.]\d\d[-_.]\d\d|\d\d[-_.]\d\d[-_.]\d{4})")


def today() -> date:
    """The later of the local and the UTC date."""
    now = datetime.now(UTC)
    return max(now.date(), now.astimezone().date())


def why_not_taken(site: Site, name: str) -> str | None:
    """Why a file in the site's incoming folder is not a submission, if it is not."""
    models = "|".join(site.cdm.spellings)
    pattern = rf"(?!\.).*{re.escape(site.abbreviation)}_({models})_.*\.zip"
    if re.fullmatch(pattern, name, re.IGNORECASE):
        return None
    return f"its name is not {site.abbreviation}_{site.cdm.spellings[0]}_<YYYYMMDD>.zip"


def date_and_revision(site: Site, name: str) -> tuple[date, int] | None:
    """The date in a name, year or month first, and the number after it, as in `_2`."""
    text = name.lower().replace(f"{site.abbreviation.lower()}_", "_")
    for found in _DATE.finditer(text):
        digits = re.sub(r"\D", "", found[0])
        for spelled in (digits, digits[4:] + digits[:4]):
            with suppress(ValueError):
                day = date.fromisoformat(spelled)
                if day.year >= 1990:
                    return day, int(re.sub(r"\D", "", text[found.end() :]) or 0)
    return None
