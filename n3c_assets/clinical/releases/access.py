"""Opening a release to read it. One that holds withdrawn data needs a recorded override."""

from collections.abc import Iterable

from n3c_assets.clinical import vocabulary
from n3c_assets.clinical.releases.consent import withdrawn_keys_by_site
from n3c_assets.clinical.releases.decisions import record_decision
from n3c_assets.clinical.releases.record import Release, current_release, find_release
from n3c_assets.clinical.set_names import SetName
from n3c_assets.clinical.sites import list_sites
from n3c_assets.core.engine import scalar
from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Contents, Dataset
from n3c_assets.core.project import Project
from n3c_assets.core.query import mentions


def withdrawn_data(project: Project, releases: Iterable[Release]) -> dict[int, list[str]]:
    """By release, what it holds that has been withdrawn since."""
    sites = {site.id: site for site in list_sites(project)}
    keys = withdrawn_keys_by_site(project, list(sites.values()))
    found: dict[int, list[str]] = {}
    for release in releases:
        entries = release.notes.sites
        held = [f"the withdrawn site {e.abbreviation}" for e in entries if sites[e.id].is_withdrawn]
        later = [key for entry in entries for key in keys[entry.id][entry.withdrawals :]]
        if later and _holds_any(project, release, later):
            held.append("a person whose consent is withdrawn")
        found[release.number] = held
    return found


def _holds_any(project: Project, release: Release, keys: list[int]) -> bool:
    persons = project.lake.scan(release.sets[SetName.LDS]["person"])
    with project.connect() as connection:
        query = f"SELECT count(*) FROM {persons} WHERE person_id IN (SELECT unnest({keys}))"
        return bool(scalar(connection, query))


def open_release(project: Project, number: int | None, purpose: str, override: str = "") -> Release:
    """A release, by default the latest, if it may be read for the `purpose`."""
    release = find_release(project, number)
    if held := withdrawn_data(project, [release])[release.number]:
        if not override.strip():
            is_latest = release.number == find_release(project).number
            first = "Run `n3c release build`" if is_latest else "Use a later release"
            raise InputError(
                f"Release {release.number} holds {' and '.join(held)}.",
                f'{first}, or give --override "REASON", which is recorded.',
            )
        record_decision(project, f"Override: {purpose} of release {release.number}", override)
    return release


def release_vocabulary(project: Project, release: Release) -> Dataset | None:
    number = release.notes.vocabulary_version
    return project.lake.version(vocabulary.DATASET, number) if number else None


def pinned_schemas(
    project: Project, query: str, number: int | None, override: str = ""
) -> dict[str, list[Contents]]:
    """For `run_query`: the three sets of one release and, if it is named, its vocabulary."""
    if number is None:
        is_clinical = any(mentions(query, name) for name in SetName)
        if not is_clinical or current_release(project) is None:
            return {}
    release = open_release(project, number, "query", override)
    pinned: dict[str, list[Contents]] = {}
    for name in SetName:
        if name not in release.notes.sets and f"{name}." in query.lower():
            raise not_built(release, name)
        pinned[name] = [Contents(tables=release.sets[name])]
    if number is not None:
        loaded = release_vocabulary(project, release)
        pinned[vocabulary.DATASET] = [loaded] if loaded else []
    return pinned


def not_built(release: Release, name: SetName) -> InputError:
    return InputError(
        f"Release {release.number} has no {name.label}.",
        f"Set {name} = true under [releases] in n3c.toml, and run `n3c release build`.",
    )
