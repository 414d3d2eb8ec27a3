"""Writing the database as an ACeDB dump with stamps, as it is or as it was."""

from collections.abc import Iterator
from typing import Any

from n3c_assets.acedb.output.rendering import Renderer
from n3c_assets.acedb.reading.sources import WORK
from n3c_assets.acedb.reading.syntax import LONGTEXT_END, quote
from n3c_assets.acedb.rows import LINK, OWN, write_rows
from n3c_assets.acedb.store.database import Database, State, open_database
from n3c_assets.acedb.store.objects import LOADED, assemble
from n3c_assets.acedb.store.tables import ALIAS, OPEN, as_of, named
from n3c_assets.acedb.store.transactions import last_transaction_at
from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Record, StoredFile, Table
from n3c_assets.core.process import collector_paused
from n3c_assets.core.project import Project
from n3c_assets.core.settings import nearest
from n3c_assets.core.sql import literals
from n3c_assets.core.tasks import run_tasks

_LINE_COLUMNS = {**dict.fromkeys(("entity", "tag", "position", "row"), "BIGINT"), "text": "VARCHAR"}


class _Batch(Record):
    state: State
    tables: dict[str, Table]
    tx: int | None
    # The first and last object.
    objects: tuple[int, int]


def export(project: Project, time: str = "", classes: tuple[str, ...] = ()) -> Iterator[str]:
    """The text of the dump, in pieces."""
    tx = last_transaction_at(time) if time else None
    with open_database(project) as database:
        wanted = _class_names(database, classes)
        ranges = database.object_ranges("_facts")
        state, tables = database.state, database.tables
        batches = [_Batch(state=state, tables=tables, tx=tx, objects=ends) for ends in ranges]
        files = run_tasks(project, _render, batches, label="Exporting", python_bound=True)
        try:
            lines = project.lake.scan(Table(columns=_LINE_COLUMNS, files=tuple(files)))
            yield from _paragraphs(database, lines, tx, wanted)
            yield from _aliases(database, tx, wanted)
        finally:
            project.lake.discard(files)


def _class_names(database: Database, classes: tuple[str, ...]) -> str:
    names = {model.name.lower(): model.name for model in database.schema.classes}
    for name in classes:
        if name.lower() not in names:
            hint = nearest(name, names.values())
            raise InputError(f"The models have no class {name}{hint}.", "Check its spelling.")
    return literals([names[name.lower()] for name in classes] or names.values())


@collector_paused()
def _render(project: Project, batch: _Batch) -> StoredFile:
    with project.connect() as connection:
        database = Database(project, connection, batch.tables, batch.state)
        within = "(FROM _facts WHERE object BETWEEN {} AND {})".format(*batch.objects)
        connection.execute(
            f"CREATE TABLE part AS SELECT *, {OPEN} AS until FROM {as_of(within, batch.tx)}"
        )
        names = dict(
            database.rows(f"""SELECT entity, name FROM {named(batch.tx)}
                WHERE entity IN (SELECT object FROM part UNION SELECT ref FROM part)""")
        )
        stamps = dict(
            database.rows("""SELECT tx, ' -O "' || stamp || '"' FROM transactions
                SEMI JOIN part USING (tx)""")
        )
        rows = database.rows(f"""SELECT {LOADED} FROM part WHERE slot = {LINK} OR ref IS NULL
            OR ref IN (SELECT entity FROM {named(batch.tx)}) ORDER BY fact""")
    renderer = Renderer(database.schema, names.__getitem__, stamps)
    flat: list[Any] = []
    for entity, holder in assemble(database.schema, rows).items():
        for line in renderer.lines(holder) if entity in names else ():
            flat += (*line[:3], len(flat), line.text)
    return write_rows(project.lake, WORK, _LINE_COLUMNS, flat)


def _paragraphs(database: Database, lines: str, tx: int | None, classes: str) -> Iterator[str]:
    """Objects that are only referred to are left out, as reading the reference restores them."""
    facts = as_of("_facts", tx)
    blocks = literals(m.attributes[0].name for m in database.schema.classes if m.is_block)
    database.connection.execute(f"""CREATE TABLE paragraphs AS
        SELECT row_number() OVER (ORDER BY class, name) AS number, n.entity, class, name, stamp
        FROM {named(tx)} n
        LEFT JOIN (SELECT object, tx FROM {facts} WHERE attribute IN ({blocks})) b
            ON b.object = n.entity
        JOIN transactions t ON t.tx = coalesce(b.tx, n.tx)
        WHERE class IN ({classes}) AND (origin = {OWN} OR n.entity IN (SELECT entity FROM {lines})
            OR NOT EXISTS (FROM {facts} f WHERE f.ref = n.entity AND f.tx = n.tx))""")
    result = database.connection.execute(f"""SELECT class, name, text FROM (
            SELECT number, -1 AS tag, 0 AS position, 0 AS row, class, name, stamp AS text
            FROM paragraphs
            UNION ALL SELECT number, tag, position, row, NULL, NULL, text
            FROM {lines} JOIN paragraphs USING (entity)
        ) ORDER BY number, tag, position, row""")
    ending = ""
    while rows := result.fetchmany(10_000):
        pieces = []
        for class_name, name, text in rows:
            if class_name is None:
                pieces.append(f"{text}\n")
            else:
                pieces.append(f'{ending}{class_name} : {quote(name)} -O "{text}"\n')
                ending = f"{LONGTEXT_END}\n\n" if class_name == "LongText" else "\n"
        yield "".join(pieces)
    yield ending


def _aliases(database: Database, tx: int | None, classes: str) -> Iterator[str]:
    """A dump has no form for an alias, so each is written as the edit that makes it."""
    for class_name, alias, name, stamp in database.rows(f"""SELECT a.class, a.name, n.name, stamp
        FROM {as_of("_names", tx)} a JOIN {named(tx)} n USING (entity)
        JOIN transactions t ON t.tx = a.tx WHERE a.kind = '{ALIAS}' AND a.class IN ({classes})
        ORDER BY ALL"""):
        ending = f"{LONGTEXT_END}\n" * (class_name == "LongText")
        yield f'{class_name} : {quote(alias)} -O "{stamp}"\n{ending}\n'
        yield f'-A {class_name} {quote(alias)} {quote(name)} -O "{stamp}"\n\n'
