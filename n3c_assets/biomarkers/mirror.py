"""The lake's copy of the store: one snapshot, followed by the commits since."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq

from n3c_assets.biomarkers.identity import as_json
from n3c_assets.biomarkers.stores.base import JOURNAL_COLUMNS, Changes, Kind, Store, journal_entry
from n3c_assets.biomarkers.views import DOCUMENTS, VIEWS
from n3c_assets.core.engine import Connection
from n3c_assets.core.lake import Contents, Dataset, Lake, StoredFile, Table
from n3c_assets.core.lake.pruning import Version, find_garbage, remove_garbage
from n3c_assets.core.project import Project

PUBLISHED = "biomarkers/ids"
NO_DOCUMENTS = Table(columns=JOURNAL_COLUMNS)
_DOCUMENTS_PER_FILE = 20_000
_MOST_SMALL_FILES = 50
_SMALL_ROWS = 1000


def documents_of(dataset: Dataset | None) -> Table:
    return dataset.tables[DOCUMENTS] if dataset else NO_DOCUMENTS


@contextmanager
def published(project: Project) -> Iterator[Connection]:
    """A connection on which the queries in `views` run."""
    scan = project.lake.scan(documents_of(project.lake.current(PUBLISHED)))
    with project.connect() as connection:
        connection.execute(f"CREATE VIEW {DOCUMENTS} AS FROM {scan}")
        yield connection


def snapshot(lake: Lake, store: Store, revision: int, kinds: Iterable[Kind] = Kind) -> Table:
    files = []
    for kind in kinds:
        documents, field = store.scan(kind), kind.key_field
        while batch := {
            str(document.get(field)): as_json(document)
            for document in islice(documents, _DOCUMENTS_PER_FILE)
        }:
            files.append(_put(lake, journal_entry(revision, {kind: Changes(batch, {}, [])})))
    return NO_DOCUMENTS.with_files(files)


def with_commits(lake: Lake, store: Store, documents: Table, after: int, last: int) -> Table:
    return documents.with_files(_put(lake, store.journal(n)) for n in range(after + 1, last + 1))


def has_same_counts(project: Project, store: Store, documents: Table) -> bool:
    """False if another program has added to the store, or removed from it."""
    with project.connect() as connection:
        query = f"SELECT collection, sum(added) FROM {project.lake.scan(documents)} GROUP BY ALL"
        counts = dict(connection.execute(query).fetchall())
    return all(store.has_count(kind, counts.get(kind.value, 0)) for kind in Kind)


def publish(project: Project, store: Store, documents: Table, revision: int) -> Dataset:
    contents = Contents(
        tables={DOCUMENTS: _compacted(project, documents)},
        views=VIEWS,
        meta={"revision": revision, "token": store.token(revision)},
    )
    before = documents_of(project.lake.current(PUBLISHED))
    dataset = project.lake.publish(PUBLISHED, contents)
    if not set(before.files) <= set(documents_of(dataset).files):
        prune(project.lake, dataset)
    return dataset


def prune(lake: Lake, dataset: Dataset) -> None:
    """Free all but this version and the last, which a reader or a check may be using."""
    last = Version(dataset.name, dataset.version - 1)
    remove_garbage(lake, find_garbage(lake, dataset.name.__eq__, [last]))


def _put(lake: Lake, entry: bytes) -> StoredFile:
    rows = pq.read_metadata(pa.BufferReader(entry)).num_rows
    return lake.put_bytes(PUBLISHED, entry, ".parquet").model_copy(update={"rows": rows})


def _compacted(project: Project, documents: Table) -> Table:
    """Each review decision is a commit, so small files are joined from time to time."""
    small = [file for file in documents.files if file.rows < _SMALL_ROWS]
    if len(small) <= _MOST_SMALL_FILES:
        return documents
    with project.connect() as connection:
        query = f"FROM {project.lake.scan(NO_DOCUMENTS.with_files(small))} ORDER BY collection"
        joined = project.lake.write_table(connection, PUBLISHED, query, ordered=True)
    return joined.with_files(file for file in documents.files if file.rows >= _SMALL_ROWS)
