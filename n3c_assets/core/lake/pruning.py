"""Freeing earlier versions of datasets, and the files that nothing else names."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from n3c_assets.core.lake.lake import Lake
from n3c_assets.core.lake.manifest import Dataset

# A younger file that no manifest names may be about to be published.
_UNPUBLISHED_SECONDS = 24 * 3600


class Version(NamedTuple):
    name: str
    number: int

    @property
    def key(self) -> str:
        return f"history/{self.name}/{self.number}.json"


@dataclass(frozen=True)
class Garbage:
    versions: frozenset[Version]
    # Sizes by key.
    files: Mapping[str, int]

    def __and__(self, other: "Garbage") -> "Garbage":
        files = {key: size for key, size in self.files.items() if key in other.files}
        return Garbage(self.versions & other.versions, files)


def folder_of(key: str) -> str:
    """The dataset that a file or an earlier version was written for."""
    return key.partition("/")[2].rpartition("/")[0]


def _earlier_versions(lake: Lake) -> Iterator[Version]:
    for entry in lake.store.entries("history/"):
        yield Version(folder_of(entry.key), int(entry.key.rpartition("/")[2].partition(".")[0]))


def _keys(dataset: Dataset | None) -> set[str]:
    return {file.key for file in dataset.stored_files()} if dataset else set()


def find_garbage(lake: Lake, owns: Callable[[str], bool], needed: Collection[Version]) -> Garbage:
    """Among the datasets that the caller `owns`: earlier versions, but for the `needed`.

    Current versions are read first, so a file that passes to the history meanwhile is seen in use.
    """
    stored = [entry for entry in lake.store.entries("data/") if owns(folder_of(entry.key))]
    current = lake.currents(lake.names())
    used = set().union(*map(_keys, current.values()))
    spent, freed = set(), set()
    for version in _earlier_versions(lake):
        latest = current.get(version.name)
        if not owns(version.name) or (latest and version.number >= latest.version):
            continue
        keys = _keys(lake.earlier(*version))
        if version in needed:
            used |= keys
        else:
            spent.add(version)
            freed |= keys
    abandoned = time.time() - _UNPUBLISHED_SECONDS
    files = {
        entry.key: entry.size
        for entry in stored
        if entry.key not in used and (entry.key in freed or entry.modified < abandoned)
    }
    return Garbage(frozenset(spent), files)


def remove_garbage(lake: Lake, garbage: Garbage) -> None:
    """Manifests go first, so that a kill leaves no version without its files."""
    for key in (*(version.key for version in sorted(garbage.versions)), *garbage.files):
        lake.store.delete(key)


def _erase(lake: Lake, prefix: str) -> None:
    for entry in list(lake.store.entries(prefix)):
        lake.store.delete(entry.key)


def erase_files(lake: Lake, name: str) -> None:
    """Delete a dataset's earlier versions, and every file that was written for it."""
    _erase(lake, f"history/{name}/")
    _erase(lake, f"data/{name}/")


def erase_dataset(lake: Lake, name: str) -> None:
    """The same, leaving no current version. The caller holds the lock of the dataset's writers."""
    _erase(lake, f"history/{name}/")
    lake.store.delete(f"current/{name}.json")
    _erase(lake, f"data/{name}/")
