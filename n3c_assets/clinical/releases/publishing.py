"""Pooling the released sites into a numbered release. It names their files, and copies none."""

from collections.abc import Iterator, Mapping

from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.gate import judge_site
from n3c_assets.clinical.privacy.layout import empty_released_table
from n3c_assets.clinical.releases.consent import withdrawn_keys_by_site
from n3c_assets.clinical.releases.parts import release_site, sets_built
from n3c_assets.clinical.releases.record import (
    DATASET,
    Change,
    Release,
    ReleaseNotes,
    SiteEntry,
    current_release,
)
from n3c_assets.clinical.set_names import SetName, flatten_sets
from n3c_assets.clinical.site_data import SiteReleased, sites_released
from n3c_assets.clinical.sites import Site, list_sites
from n3c_assets.clinical.stages import convert_site
from n3c_assets.clinical.vocabulary import current_vocabulary
from n3c_assets.core.errors import N3cError
from n3c_assets.core.lake import Contents, Table
from n3c_assets.core.project import Project

LOCK = "release"


def publish_release(project: Project) -> Release | None:
    """Make a new release if anything has changed, and point the three sets' datasets at it.

    A site whose part is older than a withdrawal is left out until it has been rebuilt.
    """
    lake, names = project.lake, sets_built(project)
    with lake.lock(LOCK):
        parts = _parts(project)
        pooled = {name: _pooled(name, parts if name in names else {}) for name in SetName}
        release, vocabulary = current_release(project), current_vocabulary(project)
        notes = ReleaseNotes(
            sites=tuple(SiteEntry.of(site, part, names) for site, part in parts.items()),
            sets=tuple(names),
            vocabulary_version=vocabulary.version if vocabulary else 0,
            vocabulary_label=vocabulary.label if vocabulary else "",
        )
        tables = flatten_sets({name: pooled[name] for name in names})
        if (parts or release) and not _is_same(release, tables, notes):
            before = release.dataset.tables if release else {}
            news = {
                "changes": tuple(_changes(release.notes if release else None, notes)),
                "rows_before": {name: table.rows for name, table in before.items() if table.rows},
            }
            meta = notes.model_copy(update=news).model_dump(mode="json")
            release = Release(lake.publish(DATASET, Contents(tables=tables, meta=meta)))
        for name in SetName:
            lake.publish(name, Contents(tables=pooled[name]))
        return release


def build_release(project: Project) -> Release | None:
    """Bring every site up to date with the settings, lists, vocabulary and year, and publish."""
    failure = None
    for site in list_sites(project):
        try:
            if not site.is_withdrawn and convert_site(project, site):
                judge_site(project, site)
            release_site(project, site)
        except N3cError as error:
            failure = failure or error
    release = publish_release(project)
    if failure:
        raise failure
    return release


def _parts(project: Project) -> dict[Site, SiteReleased]:
    sites = [site for site in list_sites(project) if not site.is_withdrawn]
    withdrawn = withdrawn_keys_by_site(project, sites)
    return {
        site: part
        for site, part in sites_released(project, sites).items()
        if part.notes.withdrawals == len(withdrawn[site.id])
    }


def _pooled(set_name: SetName, parts: Mapping[Site, SiteReleased]) -> dict[str, Table]:
    own = [part.sets[set_name] for part in parts.values()]
    return {
        name: empty_released_table(set_name, table).with_files(
            file for tables in own if name in tables for file in tables[name].files
        )
        for name, table in CLINICAL_TABLES.items()
    }


def _is_same(release: Release | None, tables: Mapping[str, Table], notes: ReleaseNotes) -> bool:
    if release is None or release.dataset.tables != tables:
        return False
    return release.notes.model_copy(update={"changes": (), "rows_before": {}}) == notes


def _changes(before: ReleaseNotes | None, after: ReleaseNotes) -> Iterator[Change]:
    if before and before.vocabulary_version != after.vocabulary_version:
        yield Change(what="The vocabulary was replaced")
    for name in SetName if before else ():
        if before and (name in before.sets) != (name in after.sets):
            yield Change(
                what=f"The {name.label} was {'added' if name in after.sets else 'dropped'}"
            )
    old = {site.id: site for site in before.sites} if before else {}
    new = {site.id: site for site in after.sites}
    for partner, site in sorted((old | new).items()):
        for what in _site_changes(old.get(partner), new.get(partner)):
            yield Change(what=what, site=partner, abbreviation=site.abbreviation)


def _site_changes(old: SiteEntry | None, new: SiteEntry | None) -> list[str]:
    if old is None or new is None:
        return ["joined" if new else "was taken out"]
    causes = {
        "has a new submission": old.submission != new.submission,
        "has withdrawn persons": old.withdrawals != new.withdrawals,
        "was converted with another vocabulary": old.vocabulary_version != new.vocabulary_version,
        "was rebuilt under other lists": old.lists != new.lists,
    }
    found = [what for what, differs in causes.items() if differs]
    return found or (["was rebuilt"] if old != new else [])
