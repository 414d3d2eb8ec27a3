"""The dataset `ace`, opened on a connection. Changes stay unseen until they are published."""

import hashlib
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from n3c_assets.acedb.models import Schema, build_schema
from n3c_assets.acedb.rows import as_arrow
from n3c_assets.acedb.store.tables import COLUMNS
from n3c_assets.core.engine import Connection
from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Contents, Lake, Record, StoredFile, Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import identifier, literal

DATASET = "ace"
# Each patch adds small files. Beyond this many, they are merged into one.
_MOST_SMALL_FILES = 16
_SMALL_ROWS = 10_000
BATCH_ROWS = 200_000
# Up to this many values are written into a query. Arrow would first import pandas, for 0.3 s.
_MOST_LITERALS = 500


class Models(Record):
    """A models file in the lake, with the classes that options.wrm makes case-sensitive."""

    file: StoredFile
    case_sensitive: tuple[str, ...] = ()

    @property
    def sha256(self) -> str:
        return hashlib.sha256(repr((self.file.sha256, self.case_sensitive)).encode()).hexdigest()

    def schema_in(self, lake: Lake) -> Schema:
        return build_schema(lake.path(self.file).read_text(encoding="utf-8"), self.case_sensitive)


class Counts(Record):
    """What became of facts and components."""

    logged: int = 0
    merged: int = 0
    # Facts of the log that were new, and rows written for any other reason, such as a fusion.
    added: int = 0
    rewritten: int = 0
    retracted: int = 0
    components: int = 0
    temp_ids: int = 0
    allocated: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(**{name: count + getattr(other, name) for name, count in self})


class State(Record):
    """What the manifest holds beside the tables."""

    models: Models
    next_id: int = 1
    # The time of the last import or patch, in milliseconds.
    last_session: int = 0
    # By class, the last number minted.
    counters: dict[str, int] = {}
    # By class, the most objects that had a paragraph in any one import.
    defined: dict[str, int] = {}
    totals: Counts = Counts()


def empty_tables() -> dict[str, Table]:
    return {name: Table(columns=columns) for name, columns in COLUMNS.items()}


def current_contents(project: Project) -> Contents:
    contents = project.lake.current(DATASET)
    if contents is None:
        raise InputError(
            "The project has no ACeDB database.", "Run `n3c ace import DUMP --models FILE` first."
        )
    return contents


class Database:
    """Each stored table is a view of the same name on the connection."""

    def __init__(
        self, project: Project, connection: Connection, tables: Mapping[str, Table], state: State
    ) -> None:
        self.project = project
        self.connection = connection
        self.state = state
        self.schema = state.models.schema_in(project.lake)
        self.tables = dict(tables)
        self.counts = Counts()
        # The objects that may have changed, or None for all.
        self.touched: set[int] | None = set()
        # Every file that was written through this object, for removal unless it is published.
        self.written: list[StoredFile] = []
        for name in COLUMNS:
            self._show(name)

    def update(self, **changes: Any) -> None:
        self.state = self.state.model_copy(update=changes)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(query).fetchall()

    def object_ranges(self, rows: str) -> list[tuple[int, int]]:
        """Split rows into batches that fit in memory, each given by its first and last object."""
        return self.rows(f"""SELECT min(object), max(object) FROM (
                SELECT object, sum(count(*)) OVER (ORDER BY object) // {BATCH_ROWS} AS batch
                FROM {rows} GROUP BY object
            ) GROUP BY batch ORDER BY batch""")

    def replace(self, name: str, files: Iterable[StoredFile]) -> None:
        self.tables[name] = Table(columns=COLUMNS[name], files=tuple(files))
        self._show(name)

    def add_files(self, name: str, files: Sequence[StoredFile]) -> None:
        new = [file for file in files if file.rows]
        self.written += files
        if new:
            self.replace(name, [*self.tables[name].files, *new])

    def append(self, name: str, query: str) -> Table:
        """Add a query's rows to a table, and give those rows alone."""
        casts = (f"{identifier(c)}::{kind} AS {identifier(c)}" for c, kind in COLUMNS[name].items())
        typed = f"SELECT {', '.join(casts)} FROM ({query})"
        table = self.project.lake.write_table(self.connection, DATASET, typed, ordered=True)
        self.add_files(name, table.files)
        return table

    def append_rows(self, name: str, flat: list[Any]) -> None:
        if flat:
            with self.holding(COLUMNS[name], flat) as rows:
                self.append(name, f"FROM {rows}")

    @contextmanager
    def holding(self, columns: Mapping[str, str], flat: list[Any]) -> Iterator[str]:
        """Rows from Python, as something to put after FROM."""
        if len(flat) <= _MOST_LITERALS:
            lists = (
                f"unnest([{', '.join(map(_constant, flat[at :: len(columns)]))}]::{kind}[]) "
                f"AS {identifier(name)}"
                for at, (name, kind) in enumerate(columns.items())
            )
            yield f"(SELECT {', '.join(lists)})"
            return
        name = f"rows_{uuid.uuid4().hex}"
        self.connection.register(name, as_arrow(columns, flat))
        yield name
        self.connection.unregister(name)

    def compact(self) -> None:
        lake = self.project.lake
        for name, columns in COLUMNS.items():
            files = self.tables[name].files
            small = tuple(file for file in files if file.rows < _SMALL_ROWS)
            if len(small) > _MOST_SMALL_FILES:
                self.replace(name, [file for file in files if file not in small])
                self.append(name, f"FROM {lake.scan(Table(columns=columns, files=small))}")

    def _show(self, name: str) -> None:
        scan = self.project.lake.scan(self.tables[name])
        self.connection.execute(f"CREATE OR REPLACE VIEW {name} AS FROM {scan}")


def _constant(value: str | bytes | int | None) -> str:
    if isinstance(value, bytes):
        return f"unhex('{value.hex()}')"
    return "NULL" if value is None else literal(value) if isinstance(value, str) else str(value)


@contextmanager
def open_database(project: Project) -> Iterator[Database]:
    """The published database, for reading."""
    contents = current_contents(project)
    with project.connect() as connection:
        yield Database(project, connection, contents.tables, State.model_validate(contents.meta))
