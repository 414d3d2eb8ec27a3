"""The privacy tables of `n3c.toml`."""

from datetime import date
from pathlib import Path

from pydantic import Field

from n3c_assets.core.settings import Section


class PrivacySettings(Section):
    """What is kept out of the releases."""

    table = "privacy"
    allowed_text: Path | None = Field(
        None,
        description="A table whose column `text` lists further values that the Limited Data Set "
        "may hold.",
    )
    sensitive_concepts: Path | None = Field(
        None,
        description="A table of what no release may hold, by `concept_id` or `source_value`, with "
        "optional `domains` and `removal_reason`.",
    )
    tribal_zips: Path | None = Field(
        None, description="A table whose column `zip` lists ZIP codes to cut to three digits."
    )


class ReleaseSettings(Section):
    """Which sets are built, and which releases are kept. `n3c release build` applies a change."""

    table = "releases"
    safe_harbor: bool = Field(True, description="Build the set that has only years.")
    date_shifted: bool = Field(False, description="Build the set with shifted dates.")
    extract_start: dict[str, date] = Field(
        {},
        description="By site, the first day that its extract covers, for the date-shifted set. "
        "By default it is found from the data.",
    )
    keep: int = Field(10, ge=1, description="How many of the latest releases pruning keeps.")
    pinned: tuple[int, ...] = Field(
        (), description="Releases that are never pruned, such as those that a paper cites."
    )


SECTIONS = (PrivacySettings, ReleaseSettings)
