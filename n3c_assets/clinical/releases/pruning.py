"""Which versions of the clinical datasets are still needed, and freeing the rest."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from n3c_assets.clinical import vocabulary
from n3c_assets.clinical.privacy.settings import ReleaseSettings
from n3c_assets.clinical.releases import publishing, record
from n3c_assets.clinical.releases.decisions import record_decision
from n3c_assets.clinical.set_names import SetName
from n3c_assets.clinical.site_data import site_omop, site_released
from n3c_assets.clinical.sites import Site, list_sites
from n3c_assets.core.copies import remove_deleted_copies
from n3c_assets.core.lake.pruning import Garbage, Version, find_garbage, remove_garbage
from n3c_assets.core.project import Project

_CLINICAL = re.compile(
    rf"site_\d+__\w+|(quarantine|quality)/site_\d+|{record.DATASET}|{vocabulary.DATASET}|{'|'.join(SetName)}"
)


class Pruning(NamedTuple):
    keep: int
    garbage: Garbage

    @property
    def releases(self) -> list[int]:
        return sorted(number for name, number in self.garbage.versions if name == record.DATASET)


def plan_pruning(project: Project, keep: int | None = None) -> Pruning:
    """What pruning would remove. It changes nothing."""
    settings, lake = project.settings(ReleaseSettings), project.lake
    keep = keep or settings.keep
    kept = {*lake.versions(record.DATASET)[-keep:], *settings.pinned}
    needed = {Version(record.DATASET, number) for number in kept}
    for number in kept:
        if release := lake.version(record.DATASET, number):
            needed.add(Version(vocabulary.DATASET, release.meta["vocabulary_version"]))
    for site in list_sites(project):
        needed.update(_needed_versions(project, site))
    garbage = find_garbage(lake, lambda name: bool(_CLINICAL.fullmatch(name)), needed)
    return Pruning(keep, garbage)


def _needed_versions(project: Project, site: Site) -> Iterable[Version]:
    """A held site is rebuilt from what it last had released, and its next zip is compared to it."""
    released = site_released(project, site)
    for version in (None, released.notes.omop_version if released else None):
        if omop := site_omop(project, site, version):
            yield Version(site.dataset("omop"), omop.version)
            yield Version(site.dataset("parsed"), omop.notes.parsed_version)


def prune(project: Project, planned: Pruning) -> Pruning:
    """Remove what was planned, unless it has come into use since, and return what was removed.

    Only a stage that was running when the plan was made can still reach anything in it. So each
    lock is taken in turn, which waits for those stages, and then the plan is made again.
    """
    lake = project.lake
    for name in (*(site.dataset("stage") for site in list_sites(project)), publishing.LOCK):
        with lake.lock(name):
            pass
    removed = Pruning(planned.keep, planned.garbage & plan_pruning(project, planned.keep).garbage)
    if removed.releases:
        record_decision(project, f"Pruned releases {', '.join(map(str, removed.releases))}", "")
    remove_garbage(lake, removed.garbage)
    remove_deleted_copies(project)
    return removed
