"""A curator's file in the lake, and its stages: received, validated, assigned."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from enum import StrEnum
from functools import partial
from itertools import islice
from pathlib import Path

from n3c_assets.biomarkers.assignment import Outcome, assign_batch
from n3c_assets.biomarkers.draft import Draft, transact
from n3c_assets.biomarkers.records import Candidate
from n3c_assets.biomarkers.settings import BiomarkerSettings
from n3c_assets.biomarkers.stores.base import Store
from n3c_assets.biomarkers.validation import (
    FILES,
    read_candidates,
    validate_file,
)
from n3c_assets.core.drop import DropFolders
from n3c_assets.core.errors import InputError
from n3c_assets.core.findings import QUARANTINE_COLUMNS, Balance, Finding
from n3c_assets.core.lake import Contents, Record, StoredFile, Table
from n3c_assets.core.process import collector_paused
from n3c_assets.core.project import Project
from n3c_assets.core.sql import literal
from n3c_assets.core.tasks import progress

LARGEST_FILE_BYTES = 20 << 30
MOST_BATCHES_PER_COMMIT = 5
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".tsv", ".csv", ".txt", ".xlsx")


class State(StrEnum):
    RECEIVED = "received"
    VALIDATED = "validated"
    ASSIGNED = "assigned"
    REFUSED = "refused"


class Submission(Record):
    name: str
    raw: StoredFile
    received_at: datetime
    # Only files from the drop folder are taken further by the Dagster job.
    was_dropped: bool
    state: State = State.RECEIVED
    text_sha256: str = ""
    batches: tuple[StoredFile, ...] = ()
    findings: tuple[Finding, ...] = ()
    records_read: int = 0
    quarantined: int = 0
    # How many records got `collision` 0, 1 and 2.
    collisions: tuple[int, int, int] = (0, 0, 0)
    held: int = 0

    @property
    def remarks(self) -> list[Finding]:
        """The findings, each with the file's name in its place."""
        return [
            f.model_copy(update={"file": f"{self.name} {f.file}".strip()}) for f in self.findings
        ]

    @property
    def balance(self) -> Balance:
        return Balance(
            table=self.name,
            rows_in=self.records_read,
            rows_out=sum(self.collisions),
            quarantined=self.quarantined,
        )


def why_not_taken(name: str) -> str | None:
    if name.startswith((".", "~$")):
        return "it is a hidden or temporary file"
    if not name.lower().removesuffix(".gz").endswith(_SUFFIXES):
        return f"its name does not end in {', '.join(_SUFFIXES)}, with or without .gz"
    return None


def list_submissions(project: Project) -> list[Submission]:
    """In order of arrival."""
    datasets = project.lake.currents(project.lake.names(f"{FILES}/")).values()
    found = (Submission.model_validate(dataset.meta) for dataset in datasets)
    return sorted(found, key=lambda submission: submission.received_at)


def dropped(project: Project, state: State) -> list[Submission]:
    return [s for s in list_submissions(project) if s.was_dropped and s.state is state]


def _save(project: Project, submission: Submission, **changes: object) -> Submission:
    saved = submission.model_copy(update=changes)
    files = {"raw": saved.raw} | {f"batch_{n}": file for n, file in enumerate(saved.batches)}
    contents = Contents(files=files, meta=saved.model_dump(mode="json"))
    project.lake.publish(f"{FILES}/{saved.raw.sha256}", contents)
    return saved


def receive(project: Project, source: Path | str) -> Submission:
    """Keep a file unchanged: a path on this machine, or a name in the drop folder."""
    lake, was_dropped = project.lake, isinstance(source, str)
    with lake.scratch() as scratch:
        copy = scratch / "raw"
        if isinstance(source, Path):
            shutil.copyfile(source, copy)
        else:
            folder = project.settings(BiomarkerSettings).drop_folder
            with DropFolders(project) as drop:
                drop.download(folder, source, copy, LARGEST_FILE_BYTES)
        raw = lake.put_file(FILES, copy)
    if known := lake.current(f"{FILES}/{raw.sha256}"):
        lake.discard([raw])
        earlier = Submission.model_validate(known.meta)
        if earlier.state in (State.VALIDATED, State.ASSIGNED):
            # A curator who drops a file again gets its result again, with any decisions since.
            again = {"was_dropped": True, "state": State.VALIDATED} if was_dropped else {}
            return _save(project, earlier, **again)
        raw = earlier.raw
    name = Path(source).name.encode(errors="backslashreplace").decode()
    fresh = Submission(name=name, raw=raw, received_at=datetime.now(UTC), was_dropped=was_dropped)
    return _save(project, fresh)


def refuse(project: Project, submission: Submission, error: InputError) -> Submission:
    finding = Finding(severity="error", rule="refused", message=error.cause, remedy=error.remedy)
    return _save(project, submission, state=State.REFUSED, findings=(finding,))


def validate(project: Project, submission: Submission) -> Submission:
    """A file that is unusable as a whole comes back REFUSED, with the reason as its finding."""
    if submission.state is not State.RECEIVED:
        return submission
    try:
        validated = validate_file(project, submission.raw, submission.name)
    except InputError as error:
        return refuse(project, submission, error)
    if validated.refused:
        _quarantine(project, submission, validated.refused)
    return _save(
        project,
        submission,
        state=State.VALIDATED,
        text_sha256=validated.text_sha256,
        batches=tuple(validated.batches),
        findings=tuple(validated.findings),
        records_read=validated.records_read,
        quarantined=sum(file.rows for file in validated.refused),
    )


def quarantine_dataset(submission: Submission) -> str:
    return f"quarantine/biomarkers/{submission.raw.sha256}"


def _quarantine(project: Project, submission: Submission, refused: list[StoredFile]) -> None:
    lake, name = project.lake, quarantine_dataset(submission)
    scan = lake.scan(Table(columns=QUARANTINE_COLUMNS, files=tuple(refused)))
    query = f"SELECT 'biomarkers' AS source, {literal(submission.name)} AS file, * FROM {scan}"
    with project.connect() as connection:
        lake.publish(name, Contents(tables={"rows": lake.write_table(connection, name, query)}))
    lake.discard(refused)


def _assigned_batches(
    project: Project, store: Store, submission: Submission
) -> Iterator[tuple[list[Candidate], list[Outcome]]]:
    # Commits start small, so that the store soon has work. They grow, as adding a document in its
    # final state costs a fraction of adding and then changing it.
    remaining, size = iter(submission.batches), 1
    while batches := [read_candidates(project.lake, batch) for batch in islice(remaining, size)]:
        work = partial(_assign_all, submission=submission, batches=batches)
        yield from zip(batches, transact(store, work), strict=True)
        size = min(2 * size, MOST_BATCHES_PER_COMMIT)


def _assign_all(
    draft: Draft, submission: Submission, batches: list[list[Candidate]]
) -> list[list[Outcome]]:
    spans = (f"{batch[0].position}-{batch[-1].position}:{len(batch)}" for batch in batches)
    return [
        assign_batch(draft, f"{submission.text_sha256}:{span}", batch, submission.name)
        for span, batch in zip(spans, batches, strict=True)
    ]


def assign(
    project: Project,
    store: Store,
    submission: Submission,
    on_batch: Callable[[list[Candidate], list[Outcome]], None] | None = None,
) -> Submission:
    """Give a validated file its IDs. Batches that have them already are only read back."""
    collisions: Counter[int] = Counter()
    held = 0
    total = submission.records_read - submission.quarantined
    with collector_paused(), progress(f"Assigning {submission.name}", total) as advance:
        for candidates, outcomes in _assigned_batches(project, store, submission):
            collisions.update(outcome.collision for outcome in outcomes)
            held += sum(outcome.review is not None for outcome in outcomes)
            if on_batch:
                on_batch(candidates, outcomes)
            advance(len(candidates))
    counts = (collisions[0], collisions[1], collisions[2])
    return _save(project, submission, state=State.ASSIGNED, collisions=counts, held=held)
