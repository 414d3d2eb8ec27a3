"""Writing the database as an ACeDB dump with stamps, as it is or as it was."""

from collections.abc import Iterator
from typing import Any

from n3c_assets.acedb.models import Model
from n3c_assets.acedb.output.rendering import Renderer
from n3c_assets.acedb.reading.sources import WORK
from n3c_assets.acedb.reading.syntax import LONGTEXT_END, quote
from n3c_assets.acedb.rows import LINK, OWN, write_rows
from n3c_assets.acedb.store.database import Database, Models, open_database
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
    models: Models
    # Facts with the names and stamps that their lines need, in the order of their objects.
    facts: Table
    # The first and last object.
    objects: tuple[int, int]


def export(project: Project, time: str = "", classes: tuple[str, ...] = ()) -> Iterator[str]:
    """The text of the dump, in pieces."""
    tx, lake = last_transaction_at(time) if time else None, project.lake
    with open_database(project) as database:
        shown = _find_classes(database, classes)
        wanted = literals(model.name for model in shown)
        query = _named_facts(tx, _bearing_on(shown) if classes else "true")
        facts = lake.write_table(database.connection, WORK, query, ordered=True)
        files: list[StoredFile] = []
        try:
            ranges = database.object_ranges(lake.scan(facts))
            batches = [_Batch(models=database.state.models, facts=facts, objects=r) for r in ranges]
            files = run_tasks(project, _render, batches, label="Exporting", python_bound=True)
            lines = lake.scan(Table(columns=_LINE_COLUMNS, files=tuple(files)))
            yield from _paragraphs(database, lines, tx, wanted)
            yield from _aliases(database, tx, wanted)
        finally:
            lake.discard([*facts.files, *files])


def _find_classes(database: Database, names: tuple[str, ...]) -> list[Model]:
    schema = database.schema
    for name in names:
        if not schema.find_class(name):
            hint = nearest(name, [model.name for model in schema.classes])
            raise InputError(f"The models have no class {name}{hint}.", "Check its spelling.")
    return [schema.models[name.lower()] for name in names] or schema.classes


def _bearing_on(models: list[Model]) -> str:
    """A condition for these classes' objects, and those that own a link which they show."""
    links = literals(["", *(a.owner.link_name for m in models for a in m.attributes if a.owner)])
    return f"""o.class IN ({literals(model.name for model in models)})
        OR object IN (SELECT object FROM _facts WHERE attribute IN ({links}))"""


def _named_facts(tx: int | None, condition: str) -> str:
    return f"""SELECT f.*, {OPEN} AS until, o.name AS object_name, r.name AS ref_name, stamp
        FROM {as_of("_facts", tx)} f JOIN {named(tx)} o ON o.entity = object
        LEFT JOIN {named(tx)} r ON r.entity = ref JOIN transactions t ON t.tx = f.tx
        WHERE (slot = {LINK} OR ref IS NULL OR r.name NOT NULL) AND ({condition}) ORDER BY object"""


@collector_paused()
def _render(project: Project, batch: _Batch) -> StoredFile:
    lake, schema = project.lake, batch.models.schema_in(project.lake)
    part = "FROM {} WHERE object BETWEEN {} AND {}".format(lake.scan(batch.facts), *batch.objects)
    with project.connect() as connection:
        names, stamps, rows = (
            connection.execute(query).fetchall()
            for query in (
                f"SELECT object, object_name {part} UNION SELECT ref, ref_name {part}",
                f"""SELECT DISTINCT tx, ' -O "' || stamp || '"' {part}""",
                f"SELECT {LOADED} {part} ORDER BY fact",
            )
        )
    renderer = Renderer(schema, dict(names).__getitem__, dict(stamps))
    flat: list[Any] = []
    for holder in assemble(schema, rows).values():
        for line in renderer.lines(holder):
            flat += (*line[:3], len(flat), line.text)
    return write_rows(lake, WORK, _LINE_COLUMNS, flat)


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
        pieces: list[str] = []
        for class_name, name, text in rows:
            if class_name is None:
                pieces += (text, "\n")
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
