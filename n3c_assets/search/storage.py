"""Keeping built indices in the lake, as one dataset `search/<mapping>` for each mapping."""

from n3c_assets.core.lake import Contents, Dataset
from n3c_assets.core.project import Project
from n3c_assets.search.catalogue import Recipe

_ABOUT_THE_SERVER = ("served_at", "served_names", "must_erase")


def built_datasets(project: Project) -> list[Dataset]:
    return list(project.lake.currents(project.lake.names("search/")).values())


def store(project: Project, recipe: Recipe, contents: Contents) -> Dataset:
    """Publish new documents. The version before stays, for queries that are reading it."""
    before = project.lake.current(recipe.dataset)
    carried = {key: before.meta[key] for key in _ABOUT_THE_SERVER} if before else {}
    meta = contents.meta | carried
    stored = project.lake.publish(recipe.dataset, Contents(tables=contents.tables, meta=meta))
    discard_unused(project, stored, *filter(None, [before]))
    _take_over(project, stored)
    return stored


def abandoned_names(project: Project, stored: Dataset) -> set[str]:
    """Indices that this mapping once put on its server, and that no mapping keeps fresh there."""
    fresh = (d for d in built_datasets(project) if d.meta["served_at"] == stored.meta["served_at"])
    return set(stored.meta["served_names"]).difference(*(dataset.tables for dataset in fresh))


def annotate(project: Project, stored: Dataset, **notes: object) -> Dataset:
    contents = Contents(tables=stored.tables, meta=stored.meta | notes)
    return project.lake.publish(stored.name, contents)


def discard_unused(project: Project, current: Dataset, *also_kept: Dataset) -> None:
    """Delete earlier documents and those of failed runs. The caller holds the dataset's lock."""
    kept = {file.key for dataset in (current, *also_kept) for file in dataset.stored_files()}
    for entry in list(project.lake.store.entries(f"data/{current.name}/")):
        if entry.key not in kept:
            project.lake.store.delete(entry.key)


def _take_over(project: Project, new: Dataset) -> None:
    """An index has one home in the lake, also after its mapping file is renamed."""
    for other in built_datasets(project):
        if other.name != new.name and (taken := other.tables.keys() & new.tables.keys()):
            tables = {name: table for name, table in other.tables.items() if name not in taken}
            meta = other.meta | {"fingerprint": ""}
            project.lake.publish(other.name, Contents(tables=tables, meta=meta))
            project.lake.discard(file for name in taken for file in other.tables[name].files)
