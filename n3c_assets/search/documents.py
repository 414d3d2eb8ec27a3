"""Built indices: their documents as files of JSON lines, in a scratch folder or from the lake."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar
from uuid import uuid4

from n3c_assets.core.engine import Connection
from n3c_assets.core.files import whole_file
from n3c_assets.core.findings import Finding
from n3c_assets.core.lake import Contents, Record, Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import file_literal
from n3c_assets.core.tasks import progress, run_tasks
from n3c_assets.search.assembly import Assembler, write_ndjson
from n3c_assets.search.compiler.feeds import WHOLE, Share
from n3c_assets.search.compiler.indices import Plan
from n3c_assets.search.schema import IndexSchema, index_schema
from n3c_assets.search.sources.opening import Source

PageT = TypeVar("PageT")
# Each share scans the whole source, so on one machine more would make the time quadratic.
_MOST_LOCAL_SHARES = 8


@dataclass(frozen=True)
class Index:
    name: str
    schema: IndexSchema
    documents: int
    # Yields files of JSON lines, in order. Each lasts until the next is asked for.
    files: Callable[[], Iterator[Path]]


class StoredNotes(Record):
    """The `meta` of a dataset `search/<mapping>`, which has one table for each index."""

    fingerprint: str
    schemas: dict[str, IndexSchema]
    warnings: list[Finding]
    # The mapping's text, so that a withdrawal can rebuild an index whose file is elsewhere.
    lake_mapping: str = ""
    # The server that was last given these documents.
    served_at: str = ""
    # Every index that it was ever given, since one may have left the mapping.
    served_names: list[str] = []
    # Whether that server may still hold documents that were withdrawn.
    must_erase: bool = False


def _schemas(plan: Plan) -> dict[str, IndexSchema]:
    return {
        name: index_schema(level.fields.values(), like_tube=plan.graph.has_projects)
        for name, level in plan.levels.items()
    }


def _write_pages(
    project: Project,
    connection: Connection,
    plan: Plan,
    write: Callable[[Connection, str], PageT],
    *,
    shown: bool = True,
) -> dict[str, list[PageT]]:
    assembler, pages = Assembler(connection, project.compute), {}
    bar = progress("Building indices", len(plan.levels)) if shown else nullcontext(lambda _: None)
    with bar as advance:
        assembler.prepare(plan.levels.values())
        for name, level in plan.levels.items():
            pages[name] = assembler.write(level, write)
            advance(1)
    return pages


def build_files(
    project: Project, source: Source, folder: Path
) -> tuple[list[Index], list[Finding]]:
    """Build the documents into a scratch folder."""

    def write(connection: Connection, query: str) -> tuple[Path, int]:
        path = folder / f"{uuid4().hex}.ndjson"
        return path, write_ndjson(connection, query, path)

    with project.connect() as connection:
        plan = source.compile(project, connection)
        warnings = plan.warnings + plan.graph.load(connection)
        written = _write_pages(project, connection, plan, write)
    counts = {name: dict(pages) for name, pages in written.items()}
    indices = [
        Index(name, schema, sum(counts[name].values()), counts[name].__iter__)
        for name, schema in _schemas(plan).items()
    ]
    return indices, warnings


class _Task(NamedTuple):
    source: Source
    dataset: str
    share: Share


def build_tables(project: Project, source: Source, dataset: str) -> Contents:
    """Build the documents into the lake, ready to be published."""
    with project.connect() as connection:
        plan = source.compile(project, connection)
        with source.for_tasks(project, plan) as (portable, rows):
            count = rows // project.compute.task_rows + 1
            count = count if project.cluster else min(count, _MOST_LOCAL_SHARES)
            tasks = [_Task(portable, dataset, Share(n + 1, count)) for n in range(count)]
            shares = run_tasks(project, _build_share, tasks, label="Building indices")
    tables = {}
    for name in plan.levels:
        first, *rest = (page for pages, _ in shares for page in pages[name])
        tables[name] = first.with_files(file for page in rest for file in page.files)
    _, unread = shares[0]
    notes = StoredNotes(
        fingerprint=source.fingerprint,
        schemas=_schemas(plan),
        warnings=plan.warnings + unread,
        lake_mapping="" if plan.graph.has_projects else source.mapping.text,
    )
    return Contents(tables=tables, meta=notes.model_dump())


def _build_share(project: Project, task: _Task) -> tuple[dict[str, list[Table]], list[Finding]]:
    def write(connection: Connection, query: str) -> Table:
        return project.lake.write_table(connection, task.dataset, query, ordered=True)

    with project.connect() as connection:
        plan = task.source.compile(project, connection, task.share)
        unread = plan.graph.load(connection)
        return _write_pages(project, connection, plan, write, shown=task.share == WHOLE), unread


def stored_indices(project: Project, contents: Contents) -> list[Index]:
    schemas = StoredNotes.model_validate(contents.meta).schemas
    return [
        Index(name, schemas[name], table.rows, partial(_stored_files, project, table))
        for name, table in contents.tables.items()
    ]


def _stored_files(project: Project, table: Table) -> Iterator[Path]:
    with project.lake.scratch() as folder, project.connect() as connection:
        for file in table.files:
            parquet = file_literal(project.lake.path(file))
            rows = f"FROM read_parquet({parquet}, hive_partitioning = false)"
            write_ndjson(connection, rows, folder / "page.ndjson")
            yield folder / "page.ndjson"


def write_out(indices: list[Index], folder: Path) -> None:
    """Write three files for each index, each whole or not at all."""
    folder.mkdir(parents=True, exist_ok=True)
    for index in indices:
        _write_index(index, folder)


def _write_index(index: Index, folder: Path) -> None:
    with whole_file(folder / f"{index.name}.ndjson") as draft, draft.open("wb") as lines:
        for path in index.files():
            with path.open("rb") as page:
                shutil.copyfileobj(page, lines, 1 << 20)
    described = {"mapping": index.schema.body, "array-config": {"array": index.schema.arrays}}
    for kind, document in described.items():
        with whole_file(folder / f"{index.name}.{kind}.json") as draft:
            draft.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
