"""Staged files that wait in the lake between the steps of a job."""

import uuid
from collections.abc import Sequence
from pathlib import Path

from n3c_assets.acedb.applying import apply, choose_models
from n3c_assets.acedb.reading.sources import WORK
from n3c_assets.acedb.report import Report
from n3c_assets.acedb.staging import Staged, stage
from n3c_assets.core.drop import DropFolders
from n3c_assets.core.errors import DidNotPassError, InputError
from n3c_assets.core.lake import Contents, Dataset
from n3c_assets.core.project import Project

_LARGEST_DOWNLOAD = 1 << 40


def stage_dropped(project: Project, folder: str, name: str, *, is_patch: bool) -> Staged:
    with project.lake.scratch() as scratch, DropFolders(project) as drop:
        path = scratch / Path(name).name
        drop.download(folder, name, path, _LARGEST_DOWNLOAD)
        return stage_pending(project, [path], is_patch=is_patch)


def stage_pending(project: Project, paths: Sequence[Path], *, is_patch: bool) -> Staged:
    staged = stage(project, paths, choose_models(project), is_patch=is_patch)
    _change(project, uuid.uuid4().hex, staged)
    return staged


def apply_pending(project: Project) -> list[Report]:
    """Apply all that waits, oldest first. What a crash or a full disk stopped still waits."""
    reports = []
    with project.lake.lock(WORK):
        for ticket, staged in _waiting(project.lake.current(WORK)).items():
            try:
                reports.append(apply(project, staged))
            except (DidNotPassError, InputError):
                _finish(project, ticket, staged)
                raise
            _finish(project, ticket, staged)
    return reports


def _waiting(dataset: Dataset | None) -> dict[str, Staged]:
    queue = dataset.meta["queue"] if dataset else []
    return {ticket: Staged.model_validate(staged) for ticket, staged in queue}


def _finish(project: Project, ticket: str, staged: Staged) -> None:
    _change(project, ticket, None)
    project.lake.discard(staged.working_files)


def _change(project: Project, ticket: str, staged: Staged | None) -> None:
    def change(current: Dataset | None) -> Contents:
        queue = {t: s for t, s in (_waiting(current) | {ticket: staged}).items() if s}
        files = (file for s in queue.values() for file in (s.models.file, *s.working_files))
        return Contents(
            files={file.key: file for file in files},
            meta={"queue": [[t, waiting.model_dump(mode="json")] for t, waiting in queue.items()]},
        )

    project.lake.update(WORK, change)
