"""A site's stored stages, read back as typed values."""

from collections.abc import Sequence
from dataclasses import dataclass

from n3c_assets.clinical.declarations import Manifest
from n3c_assets.clinical.parsing import Parsed
from n3c_assets.clinical.privacy.dates import Window
from n3c_assets.clinical.privacy.lists import ListInForce
from n3c_assets.clinical.privacy.rules import Suppressed
from n3c_assets.clinical.set_names import SetName, split_sets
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


class SetNotes(Record):
    """What one set leaves out of a site's data."""

    suppressed: tuple[Suppressed, ...]
    balances: tuple[Balance, ...]
    window: Window | None


class ReleasedNotes(Record):
    """The `meta` of `site_<id>__released`."""

    inputs: str
    submission: Submission
    omop_version: int
    # The parsed tables that stand in for files which a later zip leaves out.
    carried: Parsed
    vocabulary_version: int
    # Whether the site says that it shifts dates itself.
    shifts_dates: bool
    lists: dict[str, ListInForce | None]
    # How many of the site's persons had withdrawn.
    withdrawals: int
    sets: dict[SetName, SetNotes]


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
    # The tables that have rows.
    sets: dict[SetName, dict[str, Table]]
    notes: ReleasedNotes

    @property
    def tables(self) -> dict[str, Table]:
        """Those of the Limited Data Set."""
        return self.sets[SetName.LDS]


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
    return sites_released(project, [site]).get(site)


def sites_released(project: Project, sites: Sequence[Site]) -> dict[Site, SiteReleased]:
    found = project.lake.currents(site.dataset("released") for site in sites)
    return {
        site: SiteReleased(one.version, split_sets(one.tables), ReleasedNotes(**one.meta))
        for site in sites
        if (one := found.get(site.dataset("released")))
    }
