"""Changing the database under its lock, and publishing each change whole."""

from collections.abc import Iterator
from contextlib import contextmanager

from n3c_assets.acedb.models import Attribute, Schema
from n3c_assets.acedb.output.genes import refresh_genes
from n3c_assets.acedb.output.views import views
from n3c_assets.acedb.reading.sources import WORK
from n3c_assets.acedb.store.database import (
    DATASET,
    Database,
    Models,
    State,
    current_contents,
    empty_tables,
)
from n3c_assets.acedb.store.tables import TEMP_TABLES
from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Contents, Dataset, Lake
from n3c_assets.core.lake.pruning import Version, find_garbage, remove_garbage
from n3c_assets.core.project import Project

GENES = "ace_genes"
_REFUSED = f"quarantine/{DATASET}"
# The history is in the facts, so earlier versions serve only the readers that have them open.
_KEPT_VERSIONS = 20


@contextmanager
def changing(project: Project, models: Models | None = None) -> Iterator[Database]:
    """The database, to change and then `publish`. Files that were not published are removed."""
    lake = project.lake
    with lake.lock(DATASET), project.connect() as connection:
        if models and not lake.current(DATASET):
            database = Database(project, connection, empty_tables(), State(models=models))
        else:
            current = current_contents(project)
            state = State.model_validate(current.meta)
            database = Database(project, connection, current.tables, state)
        try:
            if models and models.sha256 != database.state.models.sha256:
                _change_models(database, models)
            yield database
        finally:
            published = lake.current(DATASET)
            kept = set(published.stored_files() if published else ())
            lake.discard(file for file in database.written if file not in kept)
        if published:
            _publish_parts(project, published)
            if models or published.version % _KEPT_VERSIONS == 0:
                _prune(lake)


def publish(database: Database) -> None:
    if database.touched != set():
        refresh_genes(database)
    database.compact()
    database.update(totals=database.state.totals + database.counts)
    contents = Contents(
        tables=database.tables,
        files={"models": database.state.models.file},
        views=views(database.schema),
        meta=database.state.model_dump(mode="json"),
    )
    database.project.lake.publish(DATASET, contents)


def drop_temp_ids(database: Database) -> int:
    """Take the temp IDs out of the draft. Their files go once it is published."""
    removed = 0
    for name in TEMP_TABLES:
        removed += database.tables[name].rows
        database.written += database.tables[name].files
        database.replace(name, [])
    return removed


def _publish_parts(project: Project, dataset: Dataset) -> None:
    """Other datasets show some of the same files. After a crash, the next run catches them up."""
    genes = dataset.tables["_genes"].model_copy(update={"key": ("id",)})
    project.lake.publish(GENES, Contents(tables={"gene": genes}))
    refused = Contents(tables={"rows": dataset.tables["_quarantine"]})
    project.lake.publish(_REFUSED, refused)


def _prune(lake: Lake) -> None:
    """Free old versions, and the files of runs that were killed."""
    names = (DATASET, GENES, _REFUSED)
    needed = {Version(name, n) for name in names for n in lake.versions(name)[-_KEPT_VERSIONS:]}
    remove_garbage(lake, find_garbage(lake, (*names, WORK).__contains__, needed))


def _change_models(database: Database, models: Models) -> None:
    """Take new models, provided that they read the stored facts as the old ones did."""
    old, new = database.schema, models.schema_in(database.project.lake)
    used = database.rows("SELECT DISTINCT attribute FROM _facts WHERE slot < 0 ORDER BY ALL")
    changed = [name for (name,) in used if not _still_fits(old.attributes[name], new)]
    for (name,) in database.rows("SELECT DISTINCT class FROM _names ORDER BY ALL"):
        before, after = old.models[name.lower()], new.find_class(name)
        facets = ("name", "namespace", "is_case_sensitive")
        if any(getattr(before, facet) != getattr(after, facet, None) for facet in facets):
            changed.append(f"?{name}")
    if changed:
        more = f" and {len(changed) - 5} more" if len(changed) > 5 else ""
        raise InputError(
            f"These models drop or reshape stored data: {', '.join(changed[:5])}{more}.",
            "Use models that only add to the earlier ones, or import into a new project.",
        )
    database.schema, database.touched = new, None
    database.update(models=models)


def _still_fits(old: Attribute, schema: Schema) -> bool:
    def shape(attribute: Attribute) -> list[object]:
        slots = ((s.kind, s.attribute, s.target and s.target.name) for s in attribute.slots)
        return [attribute.is_component, attribute.owner is None, bool(attribute.slots), *slots]

    new = schema.attributes.get(old.name)
    return (
        new is not None
        and shape(new)[: len(shape(old))] == shape(old)
        and old.choices.keys() <= new.choices.keys()
        and (old.inbound is None or new.inbound is not None)
    )
