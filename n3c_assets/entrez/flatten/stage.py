"""Flattening raw pages, a task each, into tables in the lake."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from n3c_assets.core.errors import InputError
from n3c_assets.core.findings import QUARANTINE_COLUMNS, Balance, Finding
from n3c_assets.core.lake import Link, StoredFile, Table
from n3c_assets.core.process import collector_paused
from n3c_assets.core.project import Project
from n3c_assets.core.tasks import run_tasks
from n3c_assets.core.text import counted
from n3c_assets.entrez.flatten.envelope import Envelope
from n3c_assets.entrez.flatten.moulds import Row
from n3c_assets.entrez.flatten.naming import snake_case
from n3c_assets.entrez.flatten.pages import Page, read_page, uid_of
from n3c_assets.entrez.flatten.repair import UnreadableError
from n3c_assets.entrez.flatten.walk import Flattener
from n3c_assets.entrez.tables import MAIN, TableWriter, column_types, unused

MOST_PATHS = 5000
REPAIRS, QUARANTINE = "repairs", "quarantine"
_NUMBERS = ("_record", "_item", "_parent_item")
# Below this many compressed bytes, starting processes takes longer than they save.
_WORTH_PROCESSES_BYTES = 3 << 20


class Flat(NamedTuple):
    """`main`, its child tables and, where there are any, `repairs` and `quarantine`."""

    tables: dict[str, Table]
    balance: Balance
    findings: list[Finding]


class _Job(NamedTuple):
    dataset: str
    page: Page
    first_record: int
    repeated: frozenset[str]


class _Parts(NamedTuple):
    files: dict[str, StoredFile]
    paths: frozenset[str] = frozenset()
    repeated: frozenset[str] = frozenset()


class _Gathering(NamedTuple):
    dataset: str
    name: str
    parts: list[StoredFile]


def flatten_pages(project: Project, dataset: str, pages: Sequence[Page], label: str) -> Flat:
    firsts = accumulate((page.records for page in pages), initial=1)
    jobs = [
        _Job(dataset, page, first, frozenset()) for page, first in zip(pages, firsts, strict=False)
    ]
    done = _run(project, jobs)
    # What repeats on any page is a child table on all of them.
    repeated = frozenset().union(*(parts.repeated for parts in done))
    stale = [n for n, parts in enumerate(done) if (repeated - parts.repeated) & parts.paths]
    again = _run(project, [jobs[n]._replace(repeated=repeated) for n in stale])
    for index, parts in zip(stale, again, strict=True):
        project.lake.discard(done[index].files.values())
        done[index] = parts

    by_table: dict[str, list[StoredFile]] = defaultdict(list, {MAIN: []})
    for parts in done:
        for name, file in parts.files.items():
            by_table[name].append(file)
    gatherings = [_Gathering(dataset, name, files) for name, files in by_table.items()]
    gathered = run_tasks(project, _gather, gatherings, label="Writing tables")
    project.lake.discard(chain.from_iterable(by_table.values()))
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


def _run(project: Project, jobs: list[_Job]) -> list[_Parts]:
    is_large = sum(job.page.file.size for job in jobs) > _WORTH_PROCESSES_BYTES
    return run_tasks(project, _flatten_page, jobs, label="Flattening", python_bound=is_large)


def _flatten_page(project: Project, job: _Job) -> _Parts:
    if job.page.is_table:
        table = _numbered(pq.read_table(project.lake.path(job.page.file)), job)
        return _Parts({MAIN: _store(project, job.dataset, table)})
    xml = read_page(project.lake, job.page)
    repeated = job.repeated
    with collector_paused():
        while (flattener := _read_records(xml, job, repeated)).newly_repeated:
            repeated |= flattener.newly_repeated
        tables = {name: _as_table(rows) for name, rows in flattener.tables.items()}
    files = {name: _store(project, job.dataset, table) for name, table in tables.items()}
    return _Parts(files, frozenset(flattener.paths), repeated)


def _read_records(xml: bytes, job: _Job, repeated: frozenset[str]) -> Flattener:
    flattener, page = Flattener(repeated), job.page
    wanted = None if page.only is None else set(page.only)
    number, line, position = job.first_record, page.first_line, 0
    for start, end, fault in Envelope(xml).pieces():
        if wanted is not None:
            if fault or (uid := uid_of(xml, start, end)) not in wanted:
                continue
            wanted.remove(uid)
        try:
            if fault:
                raise UnreadableError(fault)
            for repair in flattener.add(number, page.name, xml[start:end]):
                flattener.tables[REPAIRS].append({"_record": number, **repair._asdict()})
        except UnreadableError as error:
            line, position = line + xml.count(b"\n", position, start), start
            raw = xml[start:end].decode(errors="backslashreplace")
            refused = ("entrez", page.name, line, raw, str(error))
            flattener.tables[QUARANTINE].append(dict(zip(QUARANTINE_COLUMNS, refused, strict=True)))
        number += 1
        if len(flattener.paths) > MOST_PATHS:
            raise InputError(
                f"{page.name} has more than {MOST_PATHS:,} different fields.",
                "Check that it holds Entrez records.",
            )
    return flattener


def _as_table(rows: list[Row]) -> pa.Table:
    names = dict.fromkeys(chain.from_iterable(rows))
    numbers = _NUMBERS if "_record" in names else ("line",)
    kinds = [(name, pa.int64() if name in numbers else pa.string()) for name in names]
    return pa.Table.from_struct_array(pa.array(rows, pa.struct(kinds)))


def _numbered(table: pa.Table, job: _Job) -> pa.Table:
    """A saved table as rows of `main`."""
    columns = {
        "_record": pa.array(range(job.first_record, job.first_record + len(table)), pa.int64()),
        "_source": pa.repeat(job.page.name, len(table)),
    }
    for heading, values in zip(table.column_names, table.columns, strict=True):
        name = unused(snake_case(heading), columns)
        try:
            columns[name] = values.cast(pa.string())
        except pa.ArrowException:
            columns[name] = pa.array(
                [v if v is None else str(v) for v in values.to_pylist()], "string"
            )
    return pa.table(columns)


def _store(project: Project, dataset: str, table: pa.Table) -> StoredFile:
    with project.lake.scratch() as folder:
        # A part is read once, soon, so it is not worth encoding well.
        pq.write_table(table, folder / "part.parquet", use_dictionary=False, write_statistics=False)
        return project.lake.put_file(dataset, folder / "part.parquet", len(table))


def _gather(project: Project, job: _Gathering) -> Table:
    """Pages differ in their columns. One file takes them all, in the order of the pages."""
    lake = project.lake
    paths = [lake.path(part) for part in job.parts]
    schema = pa.unify_schemas(
        [pq.read_schema(path) for path in paths] or [pa.schema({"_record": "int64"})]
    )
    with lake.scratch() as folder:
        with TableWriter(folder / "table.parquet", schema) as writer:
            for path in paths:
                part = pq.ParquetFile(path).read()
                writer.write(
                    pa.concat_tables([schema.empty_table(), part], promote_options="default")
                )
        file = lake.put_file(job.dataset, folder / "table.parquet", writer.rows)
    is_child = job.name not in (MAIN, QUARANTINE)
    return Table(
        columns=column_types(schema),
        files=(file,),
        key=()
        if job.name == REPAIRS
        else tuple(n for n in ("_record", "_item") if n in schema.names),
        links=(Link(column="_record", table=MAIN, target="_record"),) if is_child else (),
    )
