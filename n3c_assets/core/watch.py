"""Watching drop folders for files that are new and fully uploaded."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

from pydantic import BaseModel

from n3c_assets.core.drop import DropFolders, DroppedFile
from n3c_assets.core.errors import N3cError
from n3c_assets.core.findings import Listing
from n3c_assets.core.lake import Contents
from n3c_assets.core.project import Project

# A Dagster sensor tick is abandoned after 60 seconds.
_LONGEST_LOOK_SECONDS = 45
_MOST_IGNORED_FILES_SHOWN = 20
_MOST_RETRIES = 3

# Says why a file name is not taken, or None if it is.
Refusal = Callable[[str], str | None]


class Arrival(NamedTuple):
    folder: str
    file: DroppedFile


class FolderState(BaseModel):
    listed_at: float = 0
    # By name: size and modification time, and for a waiting file when it was first seen so.
    taken: dict[str, tuple[int, float]] = {}
    waiting: dict[str, tuple[int, float, float]] = {}
    ignored: dict[str, str] = {}
    problem: str = ""
    # By name: how often a file was given back.
    retries: dict[str, int] = {}

    def give_back(self, name: str) -> None:
        """Have a taken file arrive again after the next listing, unless it has done so often."""
        if self.retries.get(name, 0) < _MOST_RETRIES:
            del self.taken[name]
            self.retries[name] = self.retries.get(name, 0) + 1


class WatchState(BaseModel):
    """What a watcher remembers between looks; a sensor keeps it as its cursor."""

    folders: dict[str, FolderState] = {}


def look(
    project: Project,
    watcher: str,
    folders: Mapping[str, Refusal],
    state: WatchState,
    now: float | None = None,
) -> list[Arrival]:
    """List the folders that are due, update `state`, and return the files to take.

    A folder is due once per `drop.poll_seconds`, and at every look while an upload is settling.
    """
    now = time.time() if now is None else now
    has_lost_folders = bool(state.folders.keys() - folders.keys())
    state.folders = {folder: state.folders.get(folder, FolderState()) for folder in folders}
    arrivals = []
    with DropFolders(project) as drop:
        due = [
            folder
            for folder, known in state.folders.items()
            if known.waiting or now - known.listed_at >= drop.settings.poll_seconds
        ]
        for folder, listing in _list_all(drop, due).items():
            known = state.folders[folder]
            known.listed_at = now
            known.problem = listing if isinstance(listing, str) else ""
            if not isinstance(listing, str):
                ready = _advance(known, listing, folders[folder], now, drop.settings.settle_seconds)
                arrivals += [Arrival(folder, file) for file in ready]
    if due or has_lost_folders:
        project.lake.publish(f"drop/{watcher}", Contents(meta={"notes": notes(state)}))
    return arrivals


def _list_all(drop: DropFolders, folders: list[str]) -> dict[str, list[DroppedFile] | str]:
    """Each folder's files, or why it gave none. Servers do not wait for each other."""
    pools: dict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(8))
    listings: dict[str, list[DroppedFile] | str] = {}
    futures = {}
    for folder in folders:
        try:
            futures[folder] = pools[drop.place(folder).server].submit(drop.files, folder)
        except N3cError as error:
            listings[folder] = str(error)
    patience = min(_LONGEST_LOOK_SECONDS, 2 * drop.settings.timeout_seconds)
    finished = wait(futures.values(), timeout=patience).done
    for pool in pools.values():
        pool.shutdown(wait=False, cancel_futures=True)
    for folder, future in futures.items():
        try:
            listings[folder] = future.result() if future in finished else "It gave no answer."
        except N3cError as error:
            listings[folder] = str(error)
    return listings


def _advance(
    known: FolderState, listing: list[DroppedFile], refusal: Refusal, now: float, settle: float
) -> list[DroppedFile]:
    taken, waiting, ignored, ready = {}, {}, {}, []
    for file in listing:
        name, signature = file.name, (file.size, file.modified)
        if reason := refusal(name) or _not_text(name):
            ignored[ascii(name)[1:-1]] = reason
        elif known.taken.get(name) == signature:
            taken[name] = signature
        elif (earlier := known.waiting.get(name)) is None or earlier[:2] != signature:
            waiting[name] = (*signature, now)
        elif now - earlier[2] < settle:
            waiting[name] = earlier
        else:
            taken[name] = signature
            ready.append(file)
    known.taken, known.waiting = taken, waiting
    present = taken.keys() | waiting.keys()
    known.retries = {name: n for name, n in known.retries.items() if name in present}
    known.ignored = dict(list(ignored.items())[:_MOST_IGNORED_FILES_SHOWN])
    return sorted(ready, key=lambda file: (file.modified, file.name))


def _not_text(name: str) -> str | None:
    """One such name in the watcher's state would stop it for every folder."""
    return "its name is not UTF-8" if re.search("[\ud800-\udfff]", name) else None


def notes(state: WatchState) -> list[dict[str, str]]:
    """What was seen and not taken, by folder and file."""
    found = []
    for folder, known in state.folders.items():
        remarks = {"": f"unreachable: {known.problem}"} if known.problem else {}
        remarks |= dict.fromkeys(known.waiting, "waiting for the upload to settle")
        remarks |= {name: f"not ingested: {reason}" for name, reason in known.ignored.items()}
        found += [{"folder": folder, "file": name, "note": note} for name, note in remarks.items()]
    return found


def drop_notes(project: Project) -> Listing:
    """What the watchers last saw and did not take."""
    datasets = filter(None, map(project.lake.current, project.lake.names("drop/")))
    return Listing(title="Drop folders", rows=[n for d in datasets for n in d.meta["notes"]])
