"""The second half of an import or patch: staged files become one new version of the database."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from n3c_assets.acedb.editing.difference import difference
from n3c_assets.acedb.editing.editor import Editor
from n3c_assets.acedb.editing.exclusive_links import end_displaced_links
from n3c_assets.acedb.editing.minting import Mint
from n3c_assets.acedb.publishing import changing, drop_temp_ids, publish
from n3c_assets.acedb.reading.sources import Source, chunk_text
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
from n3c_assets.core.project import Project
from n3c_assets.core.sql import literal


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
        for file in staged.files:
            if file.source.sha256 in seen and not again:
                run.reports.append(FileReport(name=file.source.name, is_repeat=True))
            else:
                seen.add(file.source.sha256)
                run.take(file)
        run.finish()
        is_new = not all(report.is_repeat for report in run.reports)
        excises = is_new and project.settings(AceSettings).excise_after_import
        report = Report(
            files=tuple(run.reports),
            counts=database.counts,
            excised=drop_temp_ids(database) if excises and not is_dry_run else 0,
            minted=tuple(run.minted),
            difference=tuple(run.difference),
        )
        _refuse_if_unusable(report, staged.is_patch)
        if is_new and not is_dry_run:
            publish(database)
        return report


class _Run:
    """Dumps that follow each other are replayed together; edits wait for all before them."""

    def __init__(self, database: Database, staged: Staged, is_dry_run: bool) -> None:
        self._database, self._staged, self._is_dry_run = database, staged, is_dry_run
        self._waiting: list[Logged] = []
        self._imports: list[tuple[str, Source, FileReport]] = []
        self.reports: list[FileReport] = []
        self.minted: list[tuple[str, str, str]] = []
        self.difference: list[str] = []

    def take(self, file: StagedFile) -> None:
        source, kind = file.source, "dump"
        self._waiting += file.logs
        lines = [log.lines for log in file.logs]
        if len(file.logs) < len(source.chunks):
            kind = "patch" if self._staged.is_patch else "edits"
            self._replay_waiting()
            lines += self._edit(source, len(file.logs))
        self._forget_refusals(source.name)
        if refused := tuple(part.quarantine for part in lines if part.quarantine):
            rows = self._database.project.lake.scan(
                Table(columns=QUARANTINE_COLUMNS, files=refused)
            )
            self._database.append("_quarantine", f"FROM {rows}")
        self.reports.append(FileReport.of(source, lines))
        self._imports.append((kind, source, self.reports[-1]))

    def finish(self) -> None:
        self._replay_waiting()
        database = self._database
        rows: list[Any] = []
        for kind, source, report in self._imports:
            rows += (database.state.last_session, kind, source.name, source.sha256)
            rows += (database.state.models.sha256, *report.line_counts().values())
        database.append_rows("imports", rows)

    def _forget_refusals(self, name: str) -> None:
        """A file that is read again, corrected or with other models, has its own refusals."""
        database = self._database
        is_namesake = any(source.name == name for _, source, _ in self._imports)
        if is_namesake or not database.tables["_quarantine"].files:
            return
        if database.rows(f"SELECT 1 FROM _quarantine WHERE file = {literal(name)} LIMIT 1"):
            earlier = database.project.lake.scan(database.tables["_quarantine"])
            database.replace("_quarantine", [])
            database.append("_quarantine", f"FROM {earlier} WHERE file <> {literal(name)}")

    def _replay_waiting(self) -> None:
        if not self._waiting:
            return
        database, logs = self._database, [(log.facts, log.names) for log in self._waiting]
        with self._locating():
            replay(database, logs, self._staged.read_at, open_session(database))
        end_displaced_links(database)
        self._waiting = []

    def _edit(self, source: Source, first_chunk: int) -> list[Lines]:
        database, lake = self._database, self._database.project.lake
        mint, session, lines = Mint(database), open_session(database), []
        for chunk in source.chunks[first_chunk:]:
            editor = Editor(database, mint, chunk_text(lake, chunk), chunk.first_line, session)
            lines.append(store_lines(lake, source.name, editor.apply()))
            database.written += filter(None, [lines[-1].quarantine])
            if self._is_dry_run:
                self.difference += difference(editor.workspace)
            with self._locating():
                editor.save()
        self.minted += [(label, model.name, name) for label, model, name in mint.minted]
        return lines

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
