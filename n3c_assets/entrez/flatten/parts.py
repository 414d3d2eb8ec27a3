"""Flattening some pages of XML into their parts of each table."""

from collections import deque
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

import pyarrow as pa
from pyarrow import feather

from n3c_assets.core.findings import QUARANTINE_COLUMNS
from n3c_assets.core.lake import StoredFile
from n3c_assets.core.process import collector_paused
from n3c_assets.core.project import Project
from n3c_assets.entrez.flatten.envelope import Envelope
from n3c_assets.entrez.flatten.moulds import Row
from n3c_assets.entrez.flatten.pages import Page, read_page, uid_of
from n3c_assets.entrez.flatten.repair import UnreadableError
from n3c_assets.entrez.flatten.walk import Flattener

REPAIRS, QUARANTINE = "repairs", "quarantine"
_NUMBERS = ("_record", "_item", "_parent_item")


class Job(NamedTuple):
    dataset: str
    pages: list[Page]
    first_record: int
    # The paths that are known to repeat.
    repeated: frozenset[str] = frozenset()


class Parts(NamedTuple):
    files: dict[str, StoredFile]
    paths: frozenset[str] = frozenset()
    repeated: frozenset[str] = frozenset()


class _Record(NamedTuple):
    number: int
    file: str
    line: int
    xml: bytes
    fault: str


def flatten_job(project: Project, job: Job) -> Parts:
    files = {}
    with collector_paused(), project.lake.scratch() as folder:
        flattener = _flattened(deque(_records(project, job)), job.repeated)
        for name, rows in flattener.tables.items():
            # A part is read once, soon, so it is not worth encoding as Parquet.
            feather.write_feather(_as_table(name, rows), path := folder / "part.arrow", "lz4")
            files[name] = project.lake.put_file(job.dataset, path, len(rows))
    return Parts(files, frozenset(flattener.paths), flattener.repeated)


def _records(project: Project, job: Job) -> Iterator[_Record]:
    number = job.first_record
    for page in job.pages:
        xml = read_page(project.lake, page)
        wanted = None if page.only is None else set(page.only)
        line, position = page.first_line, 0
        for start, end, fault in Envelope(xml).pieces():
            if wanted is not None:
                if fault or (uid := uid_of(xml, start, end)) not in wanted:
                    continue
                wanted.remove(uid)
            line, position = line + xml.count(b"\n", position, start), start
            yield _Record(number, page.name, line, xml[start:end], fault)
            number += 1


def _flattened(waiting: deque[_Record], repeated: frozenset[str]) -> Flattener:
    """A path that turns out to repeat sends the records read so far to the back of the queue."""
    flattener = Flattener(repeated)
    done: list[_Record] = []
    while waiting:
        _add(flattener, waiting[0])
        if flattener.newly_repeated:
            flattener = Flattener(flattener.repeated | flattener.newly_repeated)
            waiting += done
            done = []
        else:
            done.append(waiting.popleft())
    return flattener


def _add(flattener: Flattener, record: _Record) -> None:
    number, file, line, xml, fault = record
    try:
        for repair in () if fault else flattener.add(number, file, xml):
            flattener.tables[REPAIRS].append({"_record": number, **repair._asdict()})
    except UnreadableError as error:
        fault = str(error)
    if fault:
        cells = ("entrez", file, line, xml.decode(errors="backslashreplace"), fault)
        refused = dict(zip(QUARANTINE_COLUMNS, cells, strict=True))
        flattener.tables[QUARANTINE].append({"_record": number, **refused})


def _as_table(name: str, rows: list[Row]) -> pa.Table:
    rows.sort(key=itemgetter("_record"))
    columns = QUARANTINE_COLUMNS if name == QUARANTINE else dict.fromkeys(chain.from_iterable(rows))
    numbers = ("line",) if name == QUARANTINE else _NUMBERS
    kinds = [(column, pa.int64() if column in numbers else pa.string()) for column in columns]
    return pa.Table.from_struct_array(pa.array(rows, pa.struct(kinds)))
