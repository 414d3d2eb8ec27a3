"""Flattening raw pages into tables in the lake."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

from n3c_assets.core.findings import Balance, Finding
from n3c_assets.core.lake import Link, StoredFile, Table
from n3c_assets.core.project import Project
from n3c_assets.core.tasks import run_tasks
from n3c_assets.core.text import counted
from n3c_assets.entrez.flatten.naming import refuse_too_many, snake_case
from n3c_assets.entrez.flatten.pages import Page
from n3c_assets.entrez.flatten.parts import QUARANTINE, REPAIRS, Job, Parts, flatten_job
from n3c_assets.entrez.tables import MAIN, Source, TableWriter, column_types, unused

# Both in compressed bytes. Small pages share a task up to the first. Below the second, starting
# processes takes longer than they save.
_SHARED_TASK_BYTES = 512 << 10
_WORTH_PROCESSES_BYTES = 2 << 20


class Flat(NamedTuple):
    """`main`, its child tables and, where there are any, `repairs` and `quarantine`."""

    tables: dict[str, Table]
    balance: Balance
    findings: list[Finding]


class _Part(NamedTuple):
    file: StoredFile
    # For a saved table, whose rows are numbered as they are gathered.
    source: str = ""
    first_record: int = 0


class _Gathering(NamedTuple):
    dataset: str
    name: str
    parts: list[_Part]


def flatten_pages(project: Project, dataset: str, pages: Sequence[Page], label: str) -> Flat:
    jobs = _jobs(dataset, pages)
    done = _flatten_alike(project, [job for job in jobs if not job.pages[0].is_table])
    by_table: dict[str, list[_Part]] = defaultdict(list, {MAIN: []})
    results = iter(done)
    for job in jobs:
        if (page := job.pages[0]).is_table:
            by_table[MAIN].append(_Part(page.file, page.name, job.first_record))
        else:
            for name, file in next(results).files.items():
                by_table[name].append(_Part(file))
    gatherings = [_Gathering(dataset, name, parts) for name, parts in by_table.items()]
    gathered = run_tasks(project, _gather, gatherings, label="Writing tables")
    project.lake.discard(chain.from_iterable(parts.files.values() for parts in done))
    tables = dict(zip(by_table, gathered, strict=True))
    balance = Balance(
        table=label,
        rows_in=sum(page.records for page in pages),
        rows_out=tables[MAIN].rows,
        quarantined=tables[QUARANTINE].rows if QUARANTINE in tables else 0,
    )
    return Flat(tables, balance, list(_findings(project, tables, label)))


def _findings(project: Project, tables: dict[str, Table], label: str) -> Iterator[Finding]:
    if refused := tables.get(QUARANTINE):
        rows = pq.read_table(
            project.lake.path(refused.files[0]), columns=["file", "line", "reason"]
        )
        first = rows.slice(0, 1).to_pylist()[0]
        yield Finding(
            severity="warn",
            rule=QUARANTINE,
            table=label,
            file=first["file"],
            lines=(first["line"],),
            count=refused.rows,
            message=f"{counted(refused.rows, 'record')} quarantined "
            f"(the first: {first['reason']}).",
            remedy="The quarantine has each one's text and reason.",
        )
    if repairs := tables.get(REPAIRS):
        message = f"{counted(repairs.rows, 'repair')} to broken XML, listed in the table repairs."
        yield Finding(severity="info", rule=REPAIRS, table=label, message=message)


def _jobs(dataset: str, pages: Sequence[Page]) -> list[Job]:
    jobs: list[Job] = []
    first, room = 1, 0
    for page in pages:
        if page.is_table or page.file.size > room:
            jobs.append(Job(dataset, [], first))
            room = 0 if page.is_table else _SHARED_TASK_BYTES
        jobs[-1].pages.append(page)
        first, room = first + page.records, room - page.file.size
    return jobs


def _flatten_alike(project: Project, jobs: list[Job]) -> list[Parts]:
    """What repeats on any page is a child table on all of them."""
    done = _run(project, jobs)
    while True:
        refuse_too_many(frozenset().union(*(parts.paths for parts in done)))
        repeated = frozenset().union(*(parts.repeated for parts in done))
        stale = [n for n, parts in enumerate(done) if (repeated - parts.repeated) & parts.paths]
        if not stale:
            return done
        again = _run(project, [jobs[n]._replace(repeated=repeated) for n in stale])
        for index, parts in zip(stale, again, strict=True):
            project.lake.discard(done[index].files.values())
            done[index] = parts


def _run(project: Project, jobs: list[Job]) -> list[Parts]:
    is_large = sum(page.file.size for job in jobs for page in job.pages) > _WORTH_PROCESSES_BYTES
    return run_tasks(project, flatten_job, jobs, label="Flattening", python_bound=is_large)


def _numbered(table: pa.Table, source: str, first_record: int) -> pa.Table:
    """Rows of a saved table as rows of `main`."""
    columns = {
        "_record": pa.array(np.arange(len(table)) + first_record),
        "_source": pa.repeat(source, len(table)),
    }
    headings = table.column_names
    if "Run_s" in headings:
        # The first Run Selector ended each heading with its type: a string or a long.
        headings = [re.sub(r"_[sl]$", "", heading) for heading in headings]
    for heading, values in zip(headings, table.columns, strict=True):
        name = unused(snake_case(heading), columns)
        try:
            columns[name] = values if values.type == pa.string() else values.cast(pa.string())
        except pa.ArrowException:
            texts = [value if value is None else str(value) for value in values.to_pylist()]
            columns[name] = pa.array(texts, pa.string())
    return pa.table(columns)


def _gather(project: Project, job: _Gathering) -> Table:
    """Pages differ in their columns. One file takes them all, in the order of the pages."""
    lake = project.lake

    def rows_of(part: _Part) -> Iterator[pa.Table]:
        path, first = lake.path(part.file), part.first_record
        if not part.source:
            yield feather.read_table(path, use_threads=False)
            return
        for batch in Source.of(path).batches():
            yield _numbered(batch, part.source, first)
            first += len(batch)

    def schema_of(part: _Part) -> pa.Schema:
        path = lake.path(part.file)
        if part.source:
            return _numbered(pq.read_schema(path).empty_table(), "", 0).schema
        return pa.ipc.open_file(path).schema

    schema = pa.unify_schemas([*map(schema_of, job.parts)] or [pa.schema({"_record": "int64"})])
    no_rows = schema.empty_table()
    with lake.scratch() as folder:
        with TableWriter(folder / "table.parquet", schema) as writer:
            for rows in chain.from_iterable(map(rows_of, job.parts)):
                writer.write(pa.concat_tables([no_rows, rows], promote_options="default"))
        file = lake.put_file(job.dataset, folder / "table.parquet", writer.rows)
    is_child = job.name not in (MAIN, QUARANTINE)
    key = () if job.name == REPAIRS else (n for n in ("_record", "_item") if n in schema.names)
    return Table(
        columns=column_types(schema),
        files=(file,),
        key=tuple(key),
        links=(Link(column="_record", table=MAIN, target="_record"),) if is_child else (),
    )
