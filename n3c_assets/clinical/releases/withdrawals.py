"""Taking sites and persons out. Each step is recorded first, and is safe to run again."""

from collections.abc import Sequence

from n3c_assets.clinical.releases.consent import add_withdrawn_keys, find_persons
from n3c_assets.clinical.releases.decisions import record_decision
from n3c_assets.clinical.releases.parts import release_site
from n3c_assets.clinical.releases.publishing import publish_release
from n3c_assets.clinical.releases.record import Release
from n3c_assets.clinical.set_names import SetName
from n3c_assets.clinical.sites import Site, set_withdrawn
from n3c_assets.clinical.submissions import forget_zips
from n3c_assets.core.copies import remove_deleted_copies
from n3c_assets.core.errors import InputError
from n3c_assets.core.lake.pruning import erase_dataset, erase_files
from n3c_assets.core.project import Project
from n3c_assets.core.text import counted

# What a purge deletes beside the zips and the quarantine, since it is made from them.
_PURGED_STAGES = ("released", "parsed", "omop", "work", "approvals")


def withdraw_site(project: Project, site: Site, reason: str = "") -> Release | None:
    record_decision(project, f"Withdrew {site.abbreviation}", reason)
    set_withdrawn(project, site, True)
    return publish_release(project)


def restore_site(project: Project, site: Site, reason: str = "") -> Release | None:
    record_decision(project, f"Restored {site.abbreviation}", reason)
    set_withdrawn(project, site, False)
    return _rebuild(project, site)


def purge_site(project: Project, site: Site, reason: str = "") -> Release | None:
    """Withdraw the site, and delete all that it sent. Earlier releases stay until pruned."""
    lake = project.lake
    record_decision(project, f"Purged {site.abbreviation}", reason)
    set_withdrawn(project, site, True)
    release = publish_release(project)
    with lake.lock(site.dataset("stage")):
        forget_zips(project, site)
        erase_files(lake, site.dataset("raw_zips"))
        for name in (
            *map(site.dataset, _PURGED_STAGES),
            site.quarantine,
            f"quality/site_{site.id}",
        ):
            erase_dataset(lake, name)
    remove_deleted_copies(project)
    return release


def withdraw_persons(
    project: Project, site: Site, ids: Sequence[str], reason: str = "", *, unsent: bool = False
) -> Release | None:
    """Leave persons out of every later release. `unsent` takes ids that no zip has had yet."""
    if not ids or not all(id_.strip() for id_ in ids):
        raise InputError("An id is empty.", "Give each patient's id as the site sends it.")
    found = find_persons(project, site, ids)
    unknown = [str(place) for place, (_, is_known) in enumerate(found, 1) if not is_known]
    if unknown and not unsent:
        raise InputError(
            f"{site.abbreviation} has sent no person with the id in place {', '.join(unknown)}, so "
            "nobody was withdrawn.",
            f"Give the site's patient id or a person_id of {SetName.LDS}, or add --unsent.",
        )
    what = f"Withdrew {counted(len(set(found)), 'person')} of {site.abbreviation}"
    record_decision(project, what, reason)
    add_withdrawn_keys(project, site, (key for key, _ in found))
    return _rebuild(project, site)


def _rebuild(project: Project, site: Site) -> Release | None:
    """Should the site's build fail, the release is still made, without what was withdrawn."""
    try:
        release_site(project, site)
    finally:
        release = publish_release(project)
    return release
