"""The privacy tables of `n3c.toml`."""

from pathlib import Path

from pydantic import Field

from n3c_assets.core.settings import Section


class PrivacySettings(Section):
    """What is kept out of the releases."""

    table = "privacy"
    allowed_text: Path | None = Field(
        None, description="A table whose column `text` lists further values that may be released."
    )
    sensitive_concepts: Path | None = Field(
        None, description="A table whose column `concept_id` lists concepts to keep out."
    )


SECTIONS = (PrivacySettings,)
