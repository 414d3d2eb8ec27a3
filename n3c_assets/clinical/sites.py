"""The registry of sites."""

import re
from collections.abc import Callable

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.core.drop import DropFolders
from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Contents, Dataset, Record
from n3c_assets.core.project import Project
from n3c_assets.core.settings import nearest

PARTNER_ID_BITS = 10
_PARTNER_IDS = range(1 << PARTNER_ID_BITS)
_ABBREVIATION = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
_REGISTRY = "sites"


class Site(Record):
    id: int
    abbreviation: str
    name: str
    cdm: Cdm
    folder: str
    is_withdrawn: bool = False

    @property
    def incoming(self) -> str:
        return f"{self.folder}/incoming"

    @property
    def outgoing(self) -> str:
        return f"{self.folder}/outgoing"

    @property
    def quarantine(self) -> str:
        return f"quarantine/site_{self.id}"

    def dataset(self, stage: str) -> str:
        return f"site_{self.id}__{stage}"


def _sites(registry: Dataset | None) -> list[Site]:
    return [Site.model_validate(row) for row in registry.meta["sites"]] if registry else []


def list_sites(project: Project) -> list[Site]:
    return _sites(project.lake.current(_REGISTRY))


def find_site(project: Project, abbreviation: str) -> Site:
    sites = {site.abbreviation.lower(): site for site in list_sites(project)}
    if abbreviation.lower() not in sites:
        raise InputError(
            f"No site is registered as {abbreviation}{nearest(abbreviation.lower(), sites)}.",
            "See `n3c site list`, or register it with `n3c site add`.",
        )
    return sites[abbreviation.lower()]


def update_sites(project: Project, change: Callable[[list[Site]], list[Site]]) -> list[Site]:
    """Publish a change to the registry. No row is ever removed, so no id is reused."""

    def changed(registry: Dataset | None) -> Contents:
        return Contents(meta={"sites": [site.model_dump() for site in change(_sites(registry))]})

    return _sites(project.lake.update(_REGISTRY, changed))


def set_withdrawn(project: Project, site: Site, is_withdrawn: bool) -> None:
    state = {"is_withdrawn": is_withdrawn}
    update_sites(
        project, lambda sites: [s.model_copy(update=state) if s.id == site.id else s for s in sites]
    )


def require_active(project: Project, site: Site) -> None:
    if find_site(project, site.abbreviation).is_withdrawn:
        raise InputError(
            f"{site.abbreviation} is withdrawn, so nothing is taken from it.",
            f"Put it back first with `n3c site restore {site.abbreviation}`.",
        )


def check_abbreviation(abbreviation: str) -> None:
    if not _ABBREVIATION.fullmatch(abbreviation):
        raise InputError(
            f"{abbreviation!r} cannot abbreviate a site.",
            "Use up to 40 letters, digits, dashes and underscores, starting with no sign.",
        )


def add_site(
    project: Project,
    abbreviation: str,
    cdm: Cdm | str,
    *,
    name: str = "",
    partner_id: int | None = None,
    folder: str = "",
) -> Site:
    """Register a site, by default under the lowest free id from 1."""
    check_abbreviation(abbreviation)
    if cdm.lower() not in set(Cdm):
        raise InputError(f"{cdm} is not a source model.", f"Choose from {', '.join(Cdm)}.")
    own_folder = folder.rstrip("/") or abbreviation
    DropFolders(project).place(own_folder)

    def with_new_site(sites: list[Site]) -> list[Site]:
        for other in sites:
            if other.abbreviation.lower() == abbreviation.lower():
                raise InputError(f"{other.abbreviation} is registered already.")
            if other.folder.lower() == own_folder.lower():
                raise InputError(f"{other.abbreviation} has that folder.", "Choose another.")
        site = Site(
            id=_free_id(sites, partner_id),
            abbreviation=abbreviation,
            name=name or abbreviation,
            cdm=Cdm(cdm.lower()),
            folder=own_folder,
        )
        return [*sites, site]

    return update_sites(project, with_new_site)[-1]


def _free_id(sites: list[Site], wanted: int | None) -> int:
    taken = {site.id: site for site in sites}
    if wanted is None:
        free = [number for number in (*_PARTNER_IDS[1:], 0) if number not in taken]
        if not free:
            raise InputError(f"All {len(_PARTNER_IDS):,} partner ids are taken.")
        return free[0]
    if wanted not in _PARTNER_IDS:
        raise InputError(f"A partner id lies between 0 and {_PARTNER_IDS[-1]}.")
    if wanted in taken:
        raise InputError(
            f"Partner id {wanted} was given to {taken[wanted].abbreviation}.",
            "An id is never reused: choose another, or leave it out.",
        )
    return wanted


def create_folders(project: Project, site: Site) -> None:
    with DropFolders(project) as drop:
        drop.create(site.incoming)
        drop.create(site.outgoing)
