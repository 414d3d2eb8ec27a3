"""The clinical tables of `n3c.toml`."""

from pydantic import ByteSize, Field

from n3c_assets.clinical.mapping import settings as mapping
from n3c_assets.clinical.privacy import settings as privacy
from n3c_assets.clinical.quality import settings as quality
from n3c_assets.core.settings import Section
from n3c_assets.core.tables import DateOrder


class SubmissionSettings(Section):
    """How sites' zips are read."""

    table = "submissions"
    largest_zip: ByteSize = Field(
        default="200GB", validate_default=True, description="A larger zip is refused."
    )
    largest_unpacked: ByteSize = Field(
        default="2TB", validate_default=True, description="A zip that unpacks to more is refused."
    )
    date_order: dict[str, DateOrder] = Field(
        {},
        description="By site, month-first or day-first. Needed only if no date in a whole "
        "submission tells the day from the month.",
    )
    link_targets: dict[str, str] = Field(
        {},
        description="Further concept ids that name the table of an event link, such as the field "
        'concept of episode.episode_id, as { "<concept id>" = "episode" }.',
    )


SECTIONS = (SubmissionSettings, *mapping.SECTIONS, *quality.SECTIONS, *privacy.SECTIONS)
