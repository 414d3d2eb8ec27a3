"""The second half of an import or patch: staged files become one new version of the database."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from n3c_assets.acedb.editing.difference import difference
from n3c_assets.acedb.editing.editor import Editor, Text
from n3c_assets.acedb.editing.exclusive_links import end_displaced_links
from n3c_assets.acedb.editing.minting import Mint
from n3c_assets.acedb.publishing import changing, drop_temp_ids, publish
from n3c_assets.acedb.reading.sources import CHUNK_CHARACTERS, Source, chunk_text
from n3c_assets.acedb.report import FileReport, Report
from n3c_assets.acedb.settings import AceSettings
from n3c_assets.acedb.staging import (
    Lines,
    Logged,
    Staged,
    StagedFile,
    already_applied,
    load_models,
    stage,
    store_lines,
)
from n3c_assets.acedb.store.database import DATASET, Database, Models, State, current_contents
from n3c_assets.acedb.store.locatables import add_locatables
from n3c_assets.acedb.store.replay import replay
from n3c_assets.acedb.store.transactions import open_session
from n3c_assets.core.errors import DidNotPassError, InputError
from n3c_assets.core.findings import QUARANTINE_COLUMNS
from n3c_assets.core.lake import StoredFile, Table
from n3c_assets.core.process import collector_paused
from n3c_assets.core.project import Project
from n3c_assets.core.sql import literals


def choose_models(project: Project, path: Path | None = None) -> Models:
    """The models at a path, else those of the setting `ace.models`, else the database's."""
    setting = project.settings(AceSettings).models
    path = path or (project.path(setting) if setting else None)
    dataset = project.lake.current(DATASET)
    known = State.model_validate(dataset.meta).models if dataset else None
    given = load_models(project, path) if path else None
    if given and known and given.sha256 == known.sha256:
        project.lake.discard([given.file])
        return known
    if chosen := given or known:
        return chosen
    raise InputError("No models are known.", "Give --models FILE, or set ace.models in n3c.toml.")


def import_dumps(project: Project, paths: Sequence[Path], models: Path | None = None) -> Report:
    staged = stage(project, paths, choose_models(project, models), is_patch=False)
    try:
        return apply(project, staged)
    finally:
        project.lake.discard(staged.working_files)


def apply_patches(
    project: Project, paths: Sequence[Path], *, is_dry_run: bool = False, again: bool = False
) -> Report:
    models = State.model_validate(current_contents(project).meta).models
    staged = stage(project, paths, models, is_patch=True)
    try:
        return apply(project, staged, is_dry_run=is_dry_run, again=again)
    finally:
        project.lake.discard(staged.working_files)


def excise(project: Project) -> int:
    """Remove every temp ID, and count them."""
    with changing(project) as database:
        if removed := drop_temp_ids(database):
            publish(database)
        return removed


def apply(
    project: Project, staged: Staged, *, is_dry_run: bool = False, again: bool = False
) -> Report:
    with changing(project, None if staged.is_patch else staged.models) as database:
        run = _Run(database, staged, is_dry_run)
        seen = {digest for (digest,) in database.rows(already_applied("imports", staged.models))}
        repeats = []
        for file in staged.files:
            if file.source.sha256 in seen and not again:
                repeats.append(FileReport(name=file.source.name, is_repeat=True))
            else:
                seen.add(file.source.sha256)
                run.take(file)
        reports = run.finish()
        is_new = bool(reports)
        excises = is_new and project.settings(AceSettings).excise_after_import
        report = Report(
            files=(*reports, *repeats),
            counts=database.counts,
            excised=drop_temp_ids(database) if excises and not is_dry_run else 0,
            minted=tuple((label, model.name, name) for label, model, name, _ in run.mint.minted),
            difference=tuple(run.difference),
        )
        _refuse_if_unusable(report, staged.is_patch)
        if is_new and not is_dry_run:
            publish(database)
        return report


class _Taken(NamedTuple):
    kind: str
    source: Source
    # For each chunk that has been read.
    lines: list[Lines]


class _Run:
    """Dumps that follow each other are replayed together, and so are edits."""

    def __init__(self, database: Database, staged: Staged, is_dry_run: bool) -> None:
        self._database, self._staged, self._is_dry_run = database, staged, is_dry_run
        self._logs: list[Logged] = []
        self._edits: list[tuple[_Taken, Text]] = []
        self._edits_size = 0
        self._taken: list[_Taken] = []
        self.mint = Mint(database)
        self.difference: list[str] = []

    def take(self, file: StagedFile) -> None:
        edited = file.source.chunks[len(file.logs) :]
        kind = "patch" if self._staged.is_patch else "edits" if edited else "dump"
        self._taken.append(taken := _Taken(kind, file.source, [log.lines for log in file.logs]))
        if file.logs:
            self._apply_edits()
            self._logs += file.logs
        if edited:
            self._replay_logs()
            lake, session = self._database.project.lake, open_session(self._database)
            for chunk in edited:
                if self._edits_size + chunk.size > CHUNK_CHARACTERS:
                    self._apply_edits()
                text = Text(chunk_text(lake, chunk), chunk.first_line, session)
                self._edits.append((taken, text))
                self._edits_size += chunk.size

    def finish(self) -> list[FileReport]:
        self._replay_logs()
        self._apply_edits()
        self._quarantine()
        state = self._database.state
        reports = [FileReport.of(source, lines) for _, source, lines in self._taken]
        rows: list[Any] = []
        for (kind, source, _), report in zip(self._taken, reports, strict=True):
            rows += (state.last_session, kind, source.name, source.sha256)
            rows += (state.models.sha256, *report.line_counts().values())
        self._database.append_rows("imports", rows)
        return reports

    def _quarantine(self) -> None:
        """A file that is read again, corrected or with other models, has its own refusals."""
        database, scan = self._database, self._database.project.lake.scan
        earlier = database.tables["_quarantine"]
        is_read = f"file IN ({literals(['', *(taken.source.name for taken in self._taken)])})"
        if earlier.files and database.rows(f"FROM _quarantine WHERE {is_read} LIMIT 1"):
            database.replace("_quarantine", [])
            database.append("_quarantine", f"FROM {scan(earlier)} WHERE NOT {is_read}")
        parts = (part.quarantine for taken in self._taken for part in taken.lines)
        if refused := tuple(filter(None, parts)):
            rows = scan(Table(columns=QUARANTINE_COLUMNS, files=refused))
            database.append("_quarantine", f"FROM {rows}")

    def _replay_logs(self) -> None:
        if not self._logs:
            return
        database, logs = self._database, [(log.facts, log.names) for log in self._logs]
        with self._locating():
            replay(database, logs, self._staged.read_at, open_session(database))
        end_displaced_links(database)
        self.mint.catch_up()
        self._logs = []

    def _apply_edits(self) -> None:
        if not self._edits:
            return
        database, lake = self._database, self._database.project.lake
        with collector_paused():
            editor = Editor(database, self.mint, [text for _, text in self._edits])
            for (taken, _), tally in zip(self._edits, editor.apply(), strict=True):
                taken.lines.append(store_lines(lake, taken.source.name, tally))
                database.written += filter(None, [taken.lines[-1].quarantine])
            if self._is_dry_run:
                self.difference += difference(editor.workspace)
            with self._locating():
                editor.save()
        self._edits, self._edits_size = [], 0

    @contextmanager
    def _locating(self) -> Iterator[None]:
        before: set[StoredFile] = set(self._database.tables["_facts"].files)
        yield
        facts = self._database.tables["_facts"]
        new = tuple(file for file in facts.files if file not in before)
        add_locatables(self._database, facts.model_copy(update={"files": new}))


def _refuse_if_unusable(report: Report, is_patch: bool) -> None:
    refusals = "\n".join(line for file in report.files for line in file.refusal_lines())
    if is_patch and refusals:
        raise DidNotPassError(f"{refusals}\nNothing was changed.", "Correct the patch.")
    if refusals and not any(file.stored or file.is_repeat for file in report.files):
        raise InputError(
            f"{refusals}\nNo line fits the models, so nothing was imported.",
            "Check that these are .ace files, and that the models belong to them.",
        )
