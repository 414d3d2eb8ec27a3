"""The first half of an import, which needs no lock: models and files become a fact log."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from n3c_assets.acedb.models import build_schema
from n3c_assets.acedb.reading.batches import NeedsOrder
from n3c_assets.acedb.reading.lines import Tally
from n3c_assets.acedb.reading.log import FactLog
from n3c_assets.acedb.reading.sources import (
    CHUNK_CHARACTERS,
    WORK,
    Chunk,
    Source,
    chunk_text,
    cut_file,
    find_files,
    read_text,
)
from n3c_assets.acedb.rows import write_rows
from n3c_assets.acedb.store.database import DATASET, Models
from n3c_assets.acedb.store.transactions import now, session_stamp
from n3c_assets.core.findings import LINES_SHOWN, QUARANTINE_COLUMNS
from n3c_assets.core.lake import Lake, Record, StoredFile
from n3c_assets.core.process import collector_paused
from n3c_assets.core.project import Project
from n3c_assets.core.tasks import run_tasks

LARGEST_MODELS = 5 << 20
_MOST_OPEN_FILES = 4
_CASE_SENSITIVE = re.compile(r"^_V(\w+)[^\n/]*\s-CaseSensitive\b", re.MULTILINE)


class Lines(Record):
    """Where a chunk's lines went."""

    blank: int
    stored: int
    ignored: int
    quarantined: int
    quarantine: StoredFile | None
    # The first few that were refused, with the reason, and that a comment cut short.
    refusals: tuple[tuple[int, str], ...]
    cut: tuple[int, ...]


class Logged(Record):
    facts: StoredFile
    names: StoredFile
    lines: Lines


class StagedFile(Record):
    source: Source
    # For each chunk up to the first that must be applied in order.
    logs: tuple[Logged, ...] = ()


class Staged(Record):
    """Files that wait in the lake to be applied together."""

    models: Models
    is_patch: bool
    # The stamp of lines that have none, until they are applied.
    read_at: str
    files: tuple[StagedFile, ...]
    working_files: tuple[StoredFile, ...]


def load_models(project: Project, path: Path) -> Models:
    """Check a models file and put it into the lake, with the options.wrm beside it if any."""
    text = read_text(path, LARGEST_MODELS)
    options = path.with_name("options.wrm")
    found = _CASE_SENSITIVE.findall(read_text(options, LARGEST_MODELS)) if options.is_file() else []
    case_sensitive = tuple(sorted(name.lower() for name in found))
    build_schema(text, case_sensitive)
    file = project.lake.put_bytes(DATASET, text.encode(), ".wrm")
    return Models(file=file, case_sensitive=case_sensitive)


def store_lines(lake: Lake, name: str, tally: Tally) -> Lines:
    refusals = sorted(tally.refusals)
    flat: list[Any] = [part for refusal in refusals for part in (DATASET, name, *refusal)]
    return Lines(
        blank=tally.blank,
        stored=tally.stored,
        ignored=tally.ignored,
        quarantined=tally.quarantined,
        quarantine=write_rows(lake, WORK, QUARANTINE_COLUMNS, flat) if flat else None,
        refusals=tuple((line, reason) for line, _, reason in refusals[:LINES_SHOWN]),
        cut=tuple(tally.cut[:LINES_SHOWN]),
    )


def stage(project: Project, paths: Sequence[Path], models: Models, *, is_patch: bool) -> Staged:
    written: list[StoredFile] = []
    try:
        # Only this process can read the files, so this is not a task.
        with ThreadPoolExecutor(min(project.compute.cores, _MOST_OPEN_FILES)) as threads:
            sources = list(threads.map(partial(cut_file, project.lake, written), find_files(paths)))
        read_at = f"{session_stamp(project, now())}?"
        taken = set() if is_patch else _imported_before(project, models)
        items = [
            (models, source.name, chunk, read_at)
            for source in sources
            if not is_patch and source.sha256 not in taken
            for chunk in source.chunks
        ]
        is_large = sum(chunk.size for _, _, chunk, _ in items) > CHUNK_CHARACTERS
        logs = run_tasks(project, _log_chunk, items, label="Reading", python_bound=is_large)
        for log in filter(None, logs):
            written += filter(None, (log.facts, log.names, log.lines.quarantine))
        by_chunk = {item[2]: log for item, log in zip(items, logs, strict=True)}
        files = [StagedFile(source=s, logs=tuple(_leading(s, by_chunk))) for s in sources]
    except BaseException:
        project.lake.discard(written)
        raise
    return Staged(
        models=models,
        is_patch=is_patch,
        read_at=read_at,
        files=tuple(files),
        working_files=tuple(written),
    )


def _imported_before(project: Project, models: Models) -> set[str]:
    dataset = project.lake.current(DATASET)
    if dataset is None:
        return set()
    with project.connect() as connection:
        rows = connection.execute(
            already_applied(project.lake.scan(dataset.tables["imports"]), models)
        )
        return {digest for (digest,) in rows.fetchall()}


def already_applied(imports: str, models: Models) -> str:
    """SQL for the digests of files that need no second reading.

    Other models may take lines of a dump that these refused. Edits are never applied twice.
    """
    return f"SELECT sha256 FROM {imports} WHERE kind <> 'dump' OR models_sha256 = '{models.sha256}'"


def _leading(source: Source, logs: dict[Chunk, Logged | None]) -> Iterator[Logged]:
    for chunk in source.chunks:
        if (log := logs.get(chunk)) is None:
            return
        yield log


def _log_chunk(project: Project, item: tuple[Models, str, Chunk, str]) -> Logged | None:
    models, name, chunk, read_at = item
    lake, log = project.lake, FactLog()
    schema, text = models.schema_in(lake), chunk_text(lake, chunk)
    try:
        with collector_paused():
            tally = log.read(schema, text, chunk.first_line, read_at)
    except NeedsOrder:
        return None
    facts, names = log.write(lake)
    return Logged(facts=facts, names=names, lines=store_lines(lake, name, tally))
