"""A site's stored stages, read back as typed values."""

from dataclasses import dataclass

from n3c_assets.clinical.declarations import Manifest
from n3c_assets.clinical.parsing import Parsed
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.submissions import Submission
from n3c_assets.core.findings import Balance, Finding
from n3c_assets.core.lake import Record, Table
from n3c_assets.core.project import Project


class ParsedNotes(Record):
    """The `meta` of `site_<id>__parsed`."""

    inputs: str
    submission: Submission
    parsed: Parsed


class OmopNotes(Record):
    """The `meta` of `site_<id>__omop`."""

    inputs: str
    submission: Submission
    parsed_version: int
    # 0 if no vocabulary was loaded.
    vocabulary_version: int
    manifest: Manifest | None
    findings: tuple[Finding, ...]
    balances: tuple[Balance, ...]


class ReleasedNotes(Record):
    """The `meta` of `site_<id>__released`."""

    inputs: str
    submission: Submission
    omop_version: int
    # The parsed tables that stand in for files which a later zip leaves out.
    carried: Parsed


@dataclass(frozen=True)
class SiteParsed:
    version: int
    notes: ParsedNotes


@dataclass(frozen=True)
class SiteOmop:
    version: int
    tables: dict[str, Table]
    notes: OmopNotes


@dataclass(frozen=True)
class SiteReleased:
    version: int
    tables: dict[str, Table]
    notes: ReleasedNotes


def site_parsed(project: Project, site: Site) -> SiteParsed | None:
    found = project.lake.current(site.dataset("parsed"))
    return SiteParsed(found.version, ParsedNotes.model_validate(found.meta)) if found else None


def site_omop(project: Project, site: Site, version: int | None = None) -> SiteOmop | None:
    name = site.dataset("omop")
    found = project.lake.version(name, version) if version else project.lake.current(name)
    if found is None:
        return None
    return SiteOmop(found.version, found.tables, OmopNotes.model_validate(found.meta))


def site_released(project: Project, site: Site) -> SiteReleased | None:
    found = project.lake.current(site.dataset("released"))
    if found is None:
        return None
    return SiteReleased(found.version, found.tables, ReleasedNotes.model_validate(found.meta))
