"""From files to IDs, for the command line and for Python callers."""

from collections.abc import Sequence
from pathlib import Path

from n3c_assets.biomarkers.output import RecordWriter, output_paths
from n3c_assets.biomarkers.registry import open_registry
from n3c_assets.biomarkers.settings import BiomarkerSettings
from n3c_assets.biomarkers.stores.base import Store
from n3c_assets.biomarkers.submissions import (
    State,
    Submission,
    assign,
    dropped,
    receive,
    refuse,
    validate,
)
from n3c_assets.core.drop import DropFolders
from n3c_assets.core.errors import InputError, named_after
from n3c_assets.core.files import whole_file
from n3c_assets.core.project import Project


def assign_files(
    project: Project, paths: Sequence[Path], out: Path | None = None
) -> list[Submission]:
    """Assign files in the order given. IDs depend on it, so one unusable file stops them all."""
    targets = output_paths(paths, out) if out else [None] * len(paths)
    with open_registry(project) as store:
        validated = [_validated(project, path) for path in paths]
        pairs = zip(validated, targets, strict=True)
        assigned = [_assigned(project, store, *pair) for pair in pairs]
    return [s.model_copy(update={"name": p.name}) for s, p in zip(assigned, paths, strict=True)]


def assign_dropped(project: Project) -> list[Submission]:
    """Assign the validated files from the drop folder, and put each result in `assigned` there."""
    if not dropped(project, State.VALIDATED):
        return []
    folder = f"{project.settings(BiomarkerSettings).drop_folder}/assigned"
    assigned = []
    with open_registry(project) as store, DropFolders(project) as drop:
        for submission in dropped(project, State.VALIDATED):
            with project.lake.scratch() as scratch:
                [target] = output_paths([Path(submission.name)], scratch)
                assigned.append(_assigned(project, store, submission, target))
                drop.write(folder, target.name, target)
    return assigned


def _assigned(
    project: Project, store: Store, submission: Submission, target: Path | None
) -> Submission:
    try:
        if target is None:
            return assign(project, store, submission)
        with whole_file(target) as draft, draft.open("wb") as file:
            writer = RecordWriter(store, file)
            assigned = assign(project, store, submission, writer.write)
            writer.finish()
        return assigned
    except InputError as error:
        # Left as validated, it would stop every later file from the drop folder too.
        refuse(project, submission, error)
        with named_after(submission.name):
            raise


def _validated(project: Project, path: Path) -> Submission:
    submission = validate(project, receive(project, path))
    if submission.state is State.REFUSED:
        [finding] = submission.findings
        raise InputError(f"{path}: {finding.message}", finding.remedy)
    return submission
