"""Bringing a mapping's indices up to date, in the lake and on the server."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from n3c_assets.core.errors import N3cError
from n3c_assets.core.findings import Finding
from n3c_assets.core.lake import Dataset
from n3c_assets.core.project import Project
from n3c_assets.search.catalogue import Recipe
from n3c_assets.search.documents import (
    Index,
    StoredNotes,
    build_files,
    build_tables,
    stored_indices,
    write_out,
)
from n3c_assets.search.settings import SearchSettings
from n3c_assets.search.sources import tube
from n3c_assets.search.sources.opening import Source, open_source
from n3c_assets.search.storage import (
    abandoned_names,
    annotate,
    built_datasets,
    discard_unused,
    store,
)

if TYPE_CHECKING:
    from n3c_assets.search.server.client import Server


@dataclass(frozen=True)
class Outcome:
    fingerprint: str
    # The number of documents in each index; empty if the server made building needless.
    documents: dict[str, int]
    warnings: list[Finding]
    rebuilt: bool
    loaded: bool


def configured_url(project: Project, recipe: Recipe) -> str:
    """Tube's ES_URL applies to Gen3 alone, so a stray variable never sends the lake anywhere."""
    return project.settings(SearchSettings).url or (tube.server_url() if recipe.commons else "")


@contextmanager
def _connected(project: Project, url: str, *, is_patient: bool = True) -> Iterator["Server | None"]:
    if not url:
        yield None
        return
    from n3c_assets.search.server.client import Server

    with closing(Server(project, url, is_patient=is_patient)) as server:
        yield server


def _is_serving(server: "Server", source: Source) -> bool:
    from n3c_assets.search.server.publishing import is_serving

    names = [index.name for index in source.mapping.indices]
    return bool(names) and is_serving(server, names, source.fingerprint)


def _serve(
    server: "Server", source: Source, indices: list[Index], is_stale: bool, keep: int
) -> bool:
    from n3c_assets.search.server.publishing import publish, remove_old_versions

    if is_stale:
        publish(server, indices, source.fingerprint, source.changed_at)
    remove_old_versions(server, [index.name for index in indices], keep)
    return is_stale


def _remove_abandoned(project: Project, server: "Server", stored: Dataset) -> None:
    from n3c_assets.search.server.publishing import remove_all_versions

    remove_all_versions(server, abandoned_names(project, stored))


def build_alone(
    project: Project, recipe: Recipe, url: str, out: Path | None, *, force: bool = False
) -> Outcome:
    """Build for a folder, a server or both, and keep nothing in the lake."""
    with (
        _connected(project, url) as server,
        open_source(project, recipe.read(), recipe.commons) as source,
        project.lake.scratch() as folder,
    ):
        is_stale = bool(server and not _is_serving(server, source)) or force
        if server and not (is_stale or out):
            return Outcome(source.fingerprint, {}, [], rebuilt=False, loaded=False)
        indices, warnings = build_files(project, source, folder)
        if out:
            write_out(indices, out)
        keep = project.settings(SearchSettings).keep_versions
        loaded = bool(server and _serve(server, source, indices, is_stale, keep))
    documents = {index.name: index.documents for index in indices}
    return Outcome(source.fingerprint, documents, warnings, rebuilt=True, loaded=loaded)


def refresh(
    project: Project,
    recipe: Recipe,
    url: str,
    out: Path | None = None,
    *,
    force: bool = False,
    erase_old: bool = False,
) -> Outcome:
    """Rebuild what is stale. `erase_old` keeps no earlier version, in the lake or on the server."""
    lake = project.lake
    with lake.lock(recipe.dataset), _connected(project, url) as server:
        with open_source(project, recipe.read(), recipe.commons) as source:
            stored = lake.current(recipe.dataset)
            rebuilt = force or stored is None or stored.meta["fingerprint"] != source.fingerprint
            if stored is None or rebuilt:
                stored = store(project, recipe, build_tables(project, source, recipe.dataset))
        if erase_old:
            stored = annotate(project, stored, must_erase=bool(stored.meta["served_at"]))
            discard_unused(project, stored)
        indices = stored_indices(project, stored)
        if out:
            write_out(indices, out)
        loaded = False
        if server:
            is_stale = not _is_serving(server, source) or force
            # Noted before the load, so that a withdrawal knows where to look after a kill.
            names = sorted({*stored.meta["served_names"], *stored.tables})
            stored = annotate(project, stored, served_at=server.address, served_names=names)
            if stored.meta["must_erase"]:
                _remove_abandoned(project, server, stored)
            keep = 0 if stored.meta["must_erase"] else server.settings.keep_versions
            loaded = _serve(server, source, indices, is_stale, keep)
            annotate(project, stored, must_erase=False)
    warnings = StoredNotes.model_validate(stored.meta).warnings
    documents = {index.name: index.documents for index in indices}
    return Outcome(source.fingerprint, documents, warnings, rebuilt, loaded)


def pending_change(project: Project, recipe: Recipe) -> str | None:
    """The fingerprint of a source that the lake or the server has yet to catch up with."""
    stored = project.lake.current(recipe.dataset)
    with (
        _connected(project, configured_url(project, recipe), is_patient=False) as server,
        open_source(project, recipe.read(), recipe.commons) as source,
    ):
        if stored is None or stored.meta["fingerprint"] != source.fingerprint:
            return source.fingerprint
        is_behind = server and (not _is_serving(server, source) or stored.meta["must_erase"])
        return source.fingerprint if is_behind else None


def erase_withdrawn(project: Project) -> dict[str, Outcome]:
    """Bring every index built from the lake up to date, and keep no earlier version anywhere.

    One that fails does not hold up the others; its error is raised afterwards.
    """
    outcomes, failures = {}, []
    for built in built_datasets(project):
        if not (built.tables and built.meta["lake_mapping"]):
            continue
        # The text that it was built from serves even if its file is gone or broken.
        recipe = Recipe(built.name.removeprefix("search/"), built.meta["lake_mapping"])
        try:
            url = _with_login(project, recipe, built.meta["served_at"])
            outcomes[recipe.name] = refresh(project, recipe, url, erase_old=True)
        except N3cError as error:
            failures.append(error)
    if failures:
        raise failures[0]
    return outcomes


def _with_login(project: Project, recipe: Recipe, address: str) -> str:
    """The configured URL if it has this address, since it may hold a login."""
    url = configured_url(project, recipe)
    with _connected(project, url) as server:
        return url if server and server.address == address else address
