"""Dividing a large conversion into shares of persons, and putting their results together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.linking import Conversion, Written
from n3c_assets.clinical.sources.model import Source
from n3c_assets.clinical.sources.parts import Rows
from n3c_assets.core.engine import describe
from n3c_assets.core.findings import LINES_SHOWN, Finding
from n3c_assets.core.lake import Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import identifier, literal
from n3c_assets.core.tasks import run_tasks
from n3c_assets.core.text import counted


class _Division(NamedTuple):
    shares: int
    salt: str

    def share(self, person: str) -> str:
        return f"hash({literal(self.salt)} || {identifier(person)}) % {self.shares}"


def split_by_person(project: Project, whole: Conversion) -> list[Conversion]:
    """The whole if it is small; else the tables that have no person, and shares of the rest.

    Each share's rows of a source table are stored apart, so that no task reads another's.
    """
    source, compute = whole.source, project.compute
    owned = [rows for rows in whole.rows if "person_id" in CLINICAL_TABLES[rows.table].columns]
    sizes = {rows.source_table: source.sent[rows.source_table].rows_read for rows in owned}
    count = -(-sum(sizes.values()) // compute.task_rows)
    # On one machine the copy pays only where it keeps joins and sorts from spilling.
    if count < (2 if project.cluster else 3):
        return [whole]
    # Released files keep these shares, so which one a person is in must not tell of their id.
    division = _Division(count, whole.ledger.maker.salt(project, "+shares"))
    names = sorted((n for n in sizes if _person_column(source, n)), key=lambda n: -sizes[n])
    tasks = [(source, name, division) for name in names]
    parts = dict(zip(names, run_tasks(project, _split, tasks, label="Splitting"), strict=True))
    shares = [
        replace(
            whole,
            source=replace(source, lookups={**source.lookups, **{n: parts[n][i] for n in names}}),
            rows=[_of_share(rows, i, division) for rows in owned],
        )
        for i in range(count)
    ]
    return [replace(whole, rows=[rows for rows in whole.rows if rows not in owned]), *shares]


def _person_column(source: Source, name: str) -> str | None:
    table, person_table = source.model.tables[name], source.model.person_table
    if name == person_table:
        return table.key[0]
    return next((parent.column for parent in table.parents if parent.table == person_table), None)


def _of_share(rows: Rows, number: int, division: _Division) -> Rows:
    """A query may take its rows from a look-up, which has every person's."""
    person = "_source_id" if rows.table == "person" else "person_id"
    return rows._replace(query=f"FROM ({rows.query}) WHERE {division.share(person)} = {number}")


def _split(project: Project, task: tuple[Source, str, _Division]) -> list[Table]:
    (source, name, division), lake = task, project.lake
    share = division.share(str(_person_column(source, name)))
    with lake.scratch() as scratch, project.connect() as connection:
        rows = source.rows(lake, name)
        empty = Table(columns=describe(connection, f"FROM {rows}"))
        written = connection.execute(
            f"""COPY (SELECT *, {share} AS _share FROM {rows}) TO {literal(scratch / "shares")}
            (FORMAT parquet, PARTITION_BY (_share), DICTIONARY_SIZE_LIMIT 4096, RETURN_STATS)"""
        ).fetchall()
        files = defaultdict(list)
        for path, row_count, *_, partition, _ in written:
            stored = lake.put_file(source.site.dataset("work"), scratch / path, row_count)
            files[int(partition["_share"])].append(stored)
    return [empty.with_files(files[number]) for number in range(division.shares)]


def joined(tables: Sequence[Table]) -> Table:
    return tables[0].with_files(file for table in tables[1:] for file in table.files)


def summed(parts: Sequence[Written]) -> Written:
    """One table's result, with the counts put into its findings. The first part is no share."""
    return Written(
        table=joined([part.table.as_share(number or None) for number, part in enumerate(parts)]),
        rows_out=sum((Counter(part.rows_out) for part in parts), Counter()),
        fanned_out=sum((Counter(part.fanned_out) for part in parts), Counter()),
        findings=_worded(finding for part in parts for finding in part.findings),
        merged=sum((Counter(part.merged) for part in parts), Counter()),
    )


def _worded(findings: Iterable[Finding]) -> list[Finding]:
    alike = defaultdict(list)
    for finding in findings:
        alike[finding.message, finding.file].append(finding)
    worded = []
    for (message, _), group in sorted(alike.items()):
        count = sum(finding.count for finding in group)
        lines = sorted(line for finding in group for line in finding.lines)[:LINES_SHOWN]
        text = message.format(rows=counted(count, "row"))
        worded.append(
            group[0].model_copy(update={"message": text, "count": count, "lines": tuple(lines)})
        )
    return worded
