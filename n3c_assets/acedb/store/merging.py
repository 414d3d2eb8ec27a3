"""Replaying the log one entry at a time, for objects that have a past or rival values."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from typing import Any

from n3c_assets.acedb.models import Schema
from n3c_assets.acedb.reading.sources import WORK
from n3c_assets.acedb.rows import LINK, OWN, PLAIN, write_rows
from n3c_assets.acedb.store.database import DATASET, Counts, Database, Models
from n3c_assets.acedb.store.objects import LOADED, Changes, assemble, rows_of, tidy_after
from n3c_assets.acedb.store.tables import COLUMNS, with_ends
from n3c_assets.acedb.store.tree import Entry, Holder, add_by_stamp
from n3c_assets.core.lake import Record, StoredFile, Table
from n3c_assets.core.process import collector_paused
from n3c_assets.core.project import Project
from n3c_assets.core.tasks import run_tasks

_LOG_COLUMNS = "seq, object, entity, attribute, slot, value, ref, component, tx, origin, died"


class _Batch(Record):
    models: Models
    log: Table
    facts: Table
    retractions: Table
    # The first and last object.
    objects: tuple[int, int]
    # Batches take turns at the new numbers: the first, and the step between them.
    ids: tuple[int, int]


class _Merged(Record):
    files: dict[str, StoredFile]
    next_id: int
    counts: Counts


def merge_log(database: Database, query: str, facts_before: Table) -> None:
    """Apply log rows whose objects, references and stamps have been resolved."""
    project, connection = database.project, database.connection
    ordered = f"SELECT {_LOG_COLUMNS} FROM ({query}) ORDER BY object, seq"
    log = project.lake.write_table(connection, WORK, ordered)
    database.written += log.files
    ranges = database.object_ranges(project.lake.scan(log))
    batches = [
        _Batch(
            models=database.state.models,
            log=log,
            facts=facts_before,
            retractions=database.tables["_retractions"],
            objects=objects,
            ids=(database.state.next_id + turn, len(ranges)),
        )
        for turn, objects in enumerate(ranges)
    ]
    for merged in run_tasks(project, _merge, batches, label="Merging", python_bound=True):
        for name, file in merged.files.items():
            database.add_files(name, [file])
        database.update(next_id=max(database.state.next_id, merged.next_id))
        database.counts += merged.counts


@collector_paused()
def _merge(project: Project, batch: _Batch) -> _Merged:
    lake = project.lake
    schema = batch.models.schema_in(lake)
    within = "object BETWEEN {} AND {}".format(*batch.objects)
    log = f"FROM {lake.scan(batch.log)} WHERE {within}"
    with project.connect() as connection:
        facts = (
            f"(FROM {lake.scan(batch.facts)} WHERE {within} AND object IN (SELECT object {log}))"
        )
        stored = with_ends(facts, lake.scan(batch.retractions))
        loaded = connection.execute(f"SELECT {LOADED} FROM {stored} ORDER BY fact").fetchall()
        rows = connection.execute(f"SELECT * {log} ORDER BY seq").fetchall()
    objects = assemble(schema, loaded)
    changes, added = Changes(count(*batch.ids)), 0
    for entity, arrived in _arrivals(schema, rows).items():
        holder = objects.pop(entity, None) or Holder(entity)
        ended: list[Entry] = []
        added += _add_all(holder, [arrived], ended)
        for entry in ended:
            tidy_after(entry, ended)
        changes.collect(entity, holder)
    written = {
        "_facts": changes.facts,
        "_retractions": changes.retractions,
        "_temp_components": changes.temp_ids,
    }
    return _Merged(
        files={n: write_rows(lake, DATASET, COLUMNS[n], f) for n, f in written.items() if f},
        next_id=next(changes.ids),
        counts=changes.counts(len(rows), added),
    )


def _arrivals(schema: Schema, rows: Iterable[tuple[Any, ...]]) -> dict[int, Holder]:
    """The log as it stands: each mention of a component is an entry of its own."""
    objects: dict[int, Holder] = defaultdict(Holder)
    components: dict[bytes, Entry] = {}
    for seq, owner, entity, name, slot, value, ref, component, tx, origin, died in rows:
        if slot >= 0:
            entry = components[entity]
            entry.values.append(value if ref is None else ref)
            entry.txs[slot:] = [tx]
            entry.until = min(entry.until, died)
            continue
        attribute = schema.attributes[name]
        has_value = slot == PLAIN and attribute.slots and (value is not None or ref is not None)
        parent = objects[owner] if entity is None else components[entity]
        entry = Entry(
            parent=parent,
            attribute=attribute,
            values=[value if ref is None else ref] if has_value else [],
            txs=[tx],
            origin=origin,
            position=seq,
            far_position=seq,
            temp_id=component,
            until=died,
        )
        parent.group(attribute).append(entry)
        if slot == LINK:
            components[component] = entry
    return objects


def _add_all(holder: Holder, mentions: list[Holder], ended: list[Entry]) -> int:
    """Add the mentions' entries to a holder, and count the facts that were new."""
    entries = [entry for mention in mentions for entry in mention.entries()]
    # An XREF's other end names only the first value, so it comes once the rest is known.
    entries.sort(key=lambda e: (not e.origin & OWN, max(e.txs), e.position))
    added = 0
    hashes: dict[Entry, list[Holder]] = defaultdict(list)
    for entry in entries:
        mention = Holder(groups=entry.groups)
        entry.parent, entry.groups = holder, {}
        kept = add_by_stamp(entry, ended)
        added += rows_of(entry) * (kept is entry)
        if mention.groups:
            hashes[kept].append(mention)
    return added + sum(_add_all(kept, below, ended) for kept, below in hashes.items())
