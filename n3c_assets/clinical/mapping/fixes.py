"""A site's fixes, read from the files that the settings name."""

from pathlib import Path
from typing import Any, NamedTuple

from n3c_assets.clinical.mapping.settings import MappingSettings, SiteMapping
from n3c_assets.clinical.sites import Site
from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets.core.tables import ColumnType, read_rows
from n3c_assets.core.tables.layout import squashed
from n3c_assets.core.text import spreadsheet_text

_TEXT = ("source_code", "source_vocabulary_id", "invalid_reason", "mapping_status", "mapping_type")
_IDS = ("source_concept_id", "target_concept_id", "concept_id")
_COLUMNS = dict.fromkeys(_TEXT, ColumnType.TEXT) | dict.fromkeys(_IDS, ColumnType.INTEGER)


class LocalCode(NamedTuple):
    # Squashed. Empty where the file names none, as Usagi's do not.
    system: str
    code: str
    source_concept_id: int
    concept_id: int
    is_value: bool


class Fixes(NamedTuple):
    codes: list[LocalCode]
    # By the site's squashed name for a code system, ours.
    code_systems: dict[str, str]
    code_prefixes: list[str]

    def values(self, system: str) -> dict[str, int]:
        """What the maps add to a value set, or to the units."""
        named = (local for local in self.codes if local.system == squashed(system))
        return {local.code: local.concept_id for local in named}


def load_fixes(project: Project, site: Site) -> Fixes:
    settings = project.settings(MappingSettings)
    by_site = {abbreviation.lower(): own for abbreviation, own in settings.sites.items()}
    own = by_site.get(site.abbreviation.lower(), SiteMapping())
    codes: list[LocalCode] = []
    for path in (*settings.code_maps, *own.code_maps):
        later = _local_codes(project, path)
        replaced = {(local.system, local.code) for local in later}
        codes = [local for local in codes if (local.system, local.code) not in replaced] + later
    systems = {squashed(name): ours for name, ours in own.code_systems.items()}
    return Fixes(codes, systems, [*own.code_prefixes, f"{site.abbreviation}-"])


def configured_rows(
    project: Project, path: Path, types: dict[str, ColumnType], required: tuple[str, ...]
) -> list[dict[str, Any]]:
    if not project.path(path).is_file():
        raise InputError(f"[mapping] names {path}, which is no file.", "Correct it in n3c.toml.")
    with project.connect() as connection, project.lake.scratch() as scratch:
        return read_rows(connection, project.path(path), scratch, types, required)


def _local_codes(project: Project, path: Path) -> list[LocalCode]:
    rows = configured_rows(project, path, _COLUMNS, ("source_code",))
    if rows and all(row["target_concept_id"] is None and row["concept_id"] is None for row in rows):
        raise InputError(
            f"{path.name} maps no code: it has no target_concept_id or, from Usagi, conceptId.",
            "Fill that column in, or take the file out of [mapping] in n3c.toml.",
        )
    return [
        LocalCode(
            system=squashed(row["source_vocabulary_id"] or ""),
            code=_as_sent(row["source_code"].strip()),
            source_concept_id=row["source_concept_id"] or 0,
            concept_id=target,
            is_value=_word(row["mapping_type"]) == "mapstovalue",
        )
        for row in rows
        if (target := row["target_concept_id"] or row["concept_id"])
        and row["source_code"]
        and not _word(row["invalid_reason"])
        and _word(row["mapping_status"]) in ("", "approved")
        and _word(row["mapping_type"]) in ("", "mapsto", "mapstovalue")
    ]


def _word(cell: str | None) -> str:
    return squashed(cell or "").removeprefix("null")


def _as_sent(code: str) -> str:
    """Undo the mark that keeps a code in our own list from running as a formula."""
    return code[1:] if spreadsheet_text(code[1:]) == code else code
