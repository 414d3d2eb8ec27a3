"""The ACeDB table of `n3c.toml`."""

import re

from pydantic import Field, field_validator

from n3c_assets.core.settings import Section

NAME_TEMPLATE = re.compile(r"([^%]*)%(0\d\d?)?d([^%]*)")


class AceSettings(Section):
    """ACeDB dumps and patches."""

    table = "ace"
    models: str = Field(
        "",
        description="The models.wrm for dropped dumps, relative to the project. The drop folders "
        "are watched once this is set or a dump has been imported.",
    )
    dumps_folder: str = Field("ace/dumps", description="The drop folder for dumps.")
    patches_folder: str = Field("ace/patches", description="The drop folder for patches.")
    curator: str = Field(
        "", description="The curator of lines without a stamp. Empty means your login name."
    )
    name_templates: dict[str, str] = Field(
        {"Gene": "WBGene%08d", "Variation": "WBVar%08d", "Feature": "WBsf%08d"},
        description="By class, the names minted for __ALLOCATE__ and __ASSIGN__.",
    )
    excise_after_import: bool = Field(
        True, description="Remove temp IDs at the end of each import and patch."
    )
    excise_schedule: str = Field(
        "30 3 * * *", description="When leftover temp IDs are removed, as cron in UTC."
    )

    @field_validator("name_templates")
    @classmethod
    def _has_one_number(cls, templates: dict[str, str]) -> dict[str, str]:
        if not all(map(NAME_TEMPLATE.fullmatch, templates.values())):
            raise ValueError("a template has one %d or %08d, as in WBGene%08d")
        return templates


SECTIONS = (AceSettings,)
