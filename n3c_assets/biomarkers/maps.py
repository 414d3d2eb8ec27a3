"""Moving the ID maps between stores, with the records and decisions that belong to them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO

import orjson
import pyarrow as pa

from n3c_assets.biomarkers import mirror, views
from n3c_assets.biomarkers.batching import batched
from n3c_assets.biomarkers.collisions import Status
from n3c_assets.biomarkers.draft import Draft, transact
from n3c_assets.biomarkers.identity import Document, canonical_of, number_of
from n3c_assets.biomarkers.map_files import STEMS, Entry, files_in, pairs, read_entries
from n3c_assets.biomarkers.parquet import table_of
from n3c_assets.biomarkers.reading import stream_rows
from n3c_assets.biomarkers.registry import LOCK, catch_up, open_registry
from n3c_assets.biomarkers.review import adopt_unreviewed
from n3c_assets.biomarkers.stores import connect_store
from n3c_assets.biomarkers.stores.base import Kind, Store
from n3c_assets.core.errors import InputError
from n3c_assets.core.files import whole_file
from n3c_assets.core.process import collector_paused
from n3c_assets.core.project import Project

_PER_COMMIT = 10_000
_BYTES_PER_COMMIT = 32 << 20
_REMEDY = "Two stores that gave IDs apart cannot be joined. Import into an empty store."


def export_maps(project: Project, folder: Path) -> dict[Path, int]:
    """Write each collection as JSON Lines, all at one revision, and count its documents."""
    with open_registry(project), mirror.published(project) as connection:
        counts = {}
        for kind, stem in STEMS.items():
            path = folder / f"{stem}.jsonl"
            order = "document ->> 'biomarker_canonical_id'" if kind is Kind.CANONICAL else "key"
            query = f"SELECT encode(document) FROM {views.latest(kind)} ORDER BY {order}"
            counts[path] = 0
            with whole_file(path) as draft, draft.open("wb") as file:
                for (document,) in stream_rows(connection, query):
                    file.write(document + b"\n")
                    counts[path] += 1
        return counts


def import_maps(project: Project, paths: Sequence[Path]) -> Counter[Kind]:
    """Add what the store lacks from files or folders or, given none, from the lake."""
    files = [file for path in paths for file in files_in(path)]
    offered = read_entries(project, files) if paths else _from_lake(project)
    added: Counter[Kind] = Counter()
    lake = project.lake
    with lake.lock(LOCK), connect_store(project) as store, lake.scratch() as scratch:
        # Everything is read before the first write, so that a refused import changes nothing.
        with collector_paused(), (scratch / "checked").open("w+b") as checked:
            _require_no_conflict(project, store, _copied(offered, checked))
            checked.seek(0)
            for batch in _batches(map(_entry_from, checked)):
                added += transact(store, partial(_import, batch=batch))
        if added[Kind.UNREVIEWED] or added[Kind.COLLISION]:
            adopt_unreviewed(store)
        catch_up(project, store)
    return added


def _copied(entries: Iterable[Entry], file: BinaryIO) -> Iterator[Entry]:
    for entry in entries:
        file.write(orjson.dumps([entry.kind, entry.document], option=orjson.OPT_APPEND_NEWLINE))
        yield entry


def _entry_from(line: bytes) -> Entry:
    kind, document = orjson.loads(line)
    return Entry(Kind(kind), document, len(line))


def _from_lake(project: Project) -> Iterator[Entry]:
    with mirror.published(project) as connection:
        for kind in Kind:
            for (text,) in stream_rows(connection, f"SELECT document FROM {views.latest(kind)}"):
                yield Entry(kind, orjson.loads(text), len(text))


def _batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    return batched(entries, attrgetter("size"), _PER_COMMIT, _BYTES_PER_COMMIT)


def _claims(kind: Kind, document: Document) -> list[tuple[str, str]]:
    """What a document says: pairs of a meaning and its ID."""
    if kind is Kind.CANONICAL:
        return [(document["hash_value"], document["biomarker_canonical_id"])]
    if kind is Kind.SECOND:
        return [(f"{canonical_of(given)} {key}", given) for key, given in pairs(document)]
    return []


def _require_no_conflict(project: Project, store: Store, offered: Iterable[Entry]) -> None:
    schema = pa.schema({"meaning": pa.string(), "id": pa.string()})
    stored = (Entry(kind, d, 0) for kind in (Kind.CANONICAL, Kind.SECOND) for d in store.scan(kind))
    with mirror.published(project) as connection:
        connection.execute(
            f"""CREATE TABLE claims AS SELECT hash_value AS meaning, biomarker_canonical_id AS id
                FROM ({views.canonical_ids()}) WHERE split_fingerprint IS NULL
            UNION ALL SELECT biomarker_canonical_id || ' ' || second_level_key, biomarker_id
                FROM ({views.ids()})
            UNION ALL SELECT 'split ' || biomarker_canonical_id, biomarker_canonical_id
                FROM ({views.canonical_ids()}) WHERE split_fingerprint IS NOT NULL"""
        )
        for entries in (offered, stored):
            for batch in _batches(entries):
                claims = [claim for kind, document, _ in batch for claim in _claims(kind, document)]
                connection.from_arrow(table_of(claims, schema)).insert_into("claims")
        for grouped, other in (("id", "meaning"), ("meaning", "id")):
            query = f"""SELECT {grouped}, min({other}), max({other}) FROM claims GROUP BY {grouped}
                HAVING min({other}) <> max({other}) ORDER BY ALL LIMIT 1"""
            for value, first, second in connection.execute(query).fetchall():
                raise InputError(
                    f"Nothing was imported: {value} would be mapped to {first} and to {second}.",
                    _REMEDY,
                )


def _import(draft: Draft, batch: list[Entry]) -> Counter[Kind]:
    added: Counter[Kind] = Counter()
    for kind in Kind:
        draft.load(kind, (document[kind.key_field] for of, document, _ in batch if of is kind))
    for kind, document, _ in batch:
        key = document[kind.key_field]
        stored = draft.get(kind, key)
        joined = _joined(kind, stored, document) if stored else document
        if joined != stored:
            draft.put(kind, key, joined)
            added[kind] += 1
    return added


def _joined(kind: Kind, stored: Document, offered: Document) -> Document:
    """The store's own document stands, unless the other has IDs or decisions that it lacks."""
    if kind is Kind.SECOND:
        counter = stored["values"]["curr_index"]
        # An ID at or below the counter that the store lacks has been retired.
        later = [{key: given} for key, given in pairs(offered) if number_of(given) > counter]
        entries = stored["values"]["existing_entries"]
        values = {
            "curr_index": max(counter, offered["values"]["curr_index"]),
            "existing_entries": entries + [entry for entry in later if entry not in entries],
        }
        return stored | {"values": values}
    if kind is Kind.SPELLING:
        new = [ruling for ruling in offered["rulings"] if ruling not in stored["rulings"]]
        return stored | {"rulings": stored["rulings"] + new}
    if kind is Kind.COLLISION and stored["status"] == Status.WAITING and "decided_by" in offered:
        return offered
    return stored
