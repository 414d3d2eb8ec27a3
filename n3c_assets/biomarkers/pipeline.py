"""From files to IDs, for the command line and for Python callers."""

from collections.abc import Sequence
from pathlib import Path

from n3c_assets.biomarkers.output import RecordWriter, output_paths, whole_file
from n3c_assets.biomarkers.registry import open_registry
from n3c_assets.biomarkers.submissions import State, Submission, assign, receive, validate
from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project


def assign_files(
    project: Project, paths: Sequence[Path], out: Path | None = None
) -> list[Submission]:
    """Assign files in the order given. IDs depend on it, so one unusable file stops them all."""
    targets = output_paths(paths, out) if out else [None] * len(paths)
    with open_registry(project) as store:
        validated = [_validated(project, path) for path in paths]
        assigned = []
        for submission, target in zip(validated, targets, strict=True):
            if target is None:
                assigned.append(assign(project, store, submission))
                continue
            with whole_file(target) as file:
                writer = RecordWriter(store, file)
                assigned.append(assign(project, store, submission, writer.write))
                writer.finish()
    return [s.model_copy(update={"name": p.name}) for s, p in zip(assigned, paths, strict=True)]


def _validated(project: Project, path: Path) -> Submission:
    submission = validate(project, receive(project, path))
    if submission.state is State.REFUSED:
        [finding] = submission.findings
        raise InputError(f"{path}: {finding.message}", finding.remedy)
    return submission
