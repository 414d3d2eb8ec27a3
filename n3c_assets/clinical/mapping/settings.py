"""The `[mapping]` table of `n3c.toml`."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from n3c_assets.core.settings import Section


class SiteMapping(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
    code_maps: list[Path] = []
    code_systems: dict[str, str] = {}
    code_prefixes: list[str] = []


class MappingSettings(Section):
    """How sites' codes and units become standard concepts."""

    table = "mapping"
    code_maps: list[Path] = Field(
        [],
        description="Local codes of every site, in source_to_concept_map or Usagi format.",
    )
    sites: dict[str, SiteMapping] = Field(
        {},
        description="One site's fixes, as [mapping.sites.<abbreviation>] with any of "
        'code_maps = ["<file>"], code_systems = { "<its name>" = "<vocabulary_id>" } and '
        'code_prefixes = ["<text to strip from codes>"].',
    )
    unit_concepts: list[Path] = Field(
        [],
        description="Further measurements to harmonise: tables of variable and concept_id.",
    )
    unit_variables: list[Path] = Field(
        [],
        description="Further or changed variables: tables of variable, unit, lowest and highest.",
    )


SECTIONS = (MappingSettings,)
