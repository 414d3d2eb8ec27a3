"""Moving the ID maps between stores, with the records and decisions that belong to them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import orjson
import pyarrow as pa

from n3c_assets.biomarkers import mirror, views
from n3c_assets.biomarkers.collisions import Status
from n3c_assets.biomarkers.draft import Draft, transact
from n3c_assets.biomarkers.identity import CANONICAL_ID, Document, canonical_of, number_of
from n3c_assets.biomarkers.parquet import table_of
from n3c_assets.biomarkers.reading import cut_into_pieces
from n3c_assets.biomarkers.registry import LOCK, catch_up, open_registry
from n3c_assets.biomarkers.review import adopt_unreviewed
from n3c_assets.biomarkers.stores import connect_store
from n3c_assets.biomarkers.stores.base import Kind, Store
from n3c_assets.core.errors import InputError
from n3c_assets.core.files import whole_file
from n3c_assets.core.process import collector_paused
from n3c_assets.core.project import Project

# The first two are the names of BiomarkerKB's exports.
_STEMS = {kind: kind.value for kind in Kind} | {
    Kind.CANONICAL: "canonical_id_collection",
    Kind.SECOND: "second_level_id_collection",
}
_KINDS = {stem: kind for kind, stem in _STEMS.items()} | {kind.value: kind for kind in Kind}
_PER_COMMIT = 10_000
_BYTES_PER_COMMIT = 32 << 20
_HASH = re.compile(r"[0-9a-f]{64}")
_REMEDY = "Two stores that gave IDs apart cannot be joined. Import into an empty store."

_Entry = tuple[Kind, Document, int]


def export_maps(project: Project, folder: Path) -> dict[Path, int]:
    """Write each collection as JSON Lines, all at one revision, and count its documents."""
    with open_registry(project), mirror.published(project) as connection:
        counts = {}
        for kind, stem in _STEMS.items():
            path = folder / f"{stem}.jsonl"
            order = "document ->> 'biomarker_canonical_id'" if kind is Kind.CANONICAL else "key"
            connection.execute(f"SELECT document FROM {views.latest(kind)} ORDER BY {order}")
            counts[path] = 0
            with whole_file(path) as draft, draft.open("wb") as file:
                while rows := connection.fetchmany(2048):
                    file.writelines(f"{document}\n".encode() for (document,) in rows)
                    counts[path] += len(rows)
        return counts


def import_maps(project: Project, paths: Sequence[Path]) -> Counter[Kind]:
    """Add what the store lacks from files or folders or, given none, from the lake."""
    files = [file for path in paths for file in _files_in(path)]
    read = partial(_from_files, project, files) if paths else partial(_from_lake, project)
    added: Counter[Kind] = Counter()
    with project.lake.lock(LOCK), connect_store(project) as store, collector_paused():
        _require_no_conflict(project, store, read)
        for batch in _batches(read()):
            added += transact(store, partial(_import, batch=batch))
        if added[Kind.UNREVIEWED] or added[Kind.COLLISION]:
            adopt_unreviewed(store)
        catch_up(project, store)
    return added


def _kind_by_name(path: Path) -> Kind | None:
    return _KINDS.get(path.name.partition(".")[0].lower())


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if files := sorted(filter(_kind_by_name, path.iterdir())):
        return files
    raise InputError(
        f"{path} has no {_STEMS[Kind.CANONICAL]}.jsonl.", "Name the folder or the map files."
    )


def _from_lake(project: Project) -> Iterator[_Entry]:
    with mirror.published(project) as connection:
        for kind in Kind:
            connection.execute(f"SELECT document FROM {views.latest(kind)}")
            while rows := connection.fetchmany(2048):
                yield from ((kind, orjson.loads(text), len(text)) for (text,) in rows)


def _from_files(project: Project, files: list[Path]) -> Iterator[_Entry]:
    for path in files:
        if not path.stat().st_size:
            continue
        named = _kind_by_name(path)
        with project.lake.scratch() as scratch, project.connect() as connection:
            try:
                source = cut_into_pieces(connection, path, scratch)
                for piece in source.pieces:
                    yield _entry(named, piece.text, f"{source.unit} {piece.position}")
            except InputError as error:
                raise InputError(f"{path}: {error.cause}", error.remedy) from None


def _entry(named: Kind | None, text: bytes, place: str) -> _Entry:
    try:
        document = orjson.loads(text)
        kind = named or (Kind.CANONICAL if "hash_value" in document else Kind.SECOND)
        if kind.key_field != "_id":
            document.pop("_id", None)
        elif isinstance(document["_id"], dict):
            document["_id"] = document["_id"]["$oid"]
        document.pop("all_text", None)
        if isinstance(document[kind.key_field], str) and _is_well_formed(kind, document):
            return kind, document, len(text)
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise InputError(
        f"Its {place} is not a document of {named or 'an ID map'}.",
        "Give files from `n3c biomarkers export-maps` or from mongoexport.",
    )


def _is_well_formed(kind: Kind, document: Document) -> bool:
    if kind is Kind.RECORD:
        return bool(document["biomarker_component"])
    if kind not in (Kind.CANONICAL, Kind.SECOND):
        return True
    canonical_id = document["biomarker_canonical_id"]
    if not CANONICAL_ID.fullmatch(canonical_id):
        return False
    if kind is Kind.CANONICAL:
        return bool(_HASH.fullmatch(document["hash_value"]))
    return type(document["values"]["curr_index"]) is int and all(
        canonical_of(given) == canonical_id and number_of(given) for _, given in _pairs(document)
    )


def _pairs(second: Document) -> list[tuple[str, str]]:
    return [pair for entry in second["values"]["existing_entries"] for pair in entry.items()]


def _batches(entries: Iterable[_Entry]) -> Iterator[list[_Entry]]:
    remaining = iter(entries)
    while True:
        batch, size = [], 0
        for entry in islice(remaining, _PER_COMMIT):
            batch.append(entry)
            if (size := size + entry[2]) > _BYTES_PER_COMMIT:
                break
        if not batch:
            return
        yield batch


def _claims(kind: Kind, document: Document) -> list[tuple[str, str]]:
    """What a document says: pairs of a meaning and its ID."""
    if kind is Kind.CANONICAL:
        return [(document["hash_value"], document["biomarker_canonical_id"])]
    if kind is Kind.SECOND:
        return [(f"{canonical_of(given)} {key}", given) for key, given in _pairs(document)]
    return []


def _require_no_conflict(
    project: Project, store: Store, read: Callable[[], Iterator[_Entry]]
) -> None:
    """Read everything before the first write, so that a refused import changes nothing."""
    schema = pa.schema({"meaning": pa.string(), "id": pa.string()})
    stored = ((kind, d, 0) for kind in (Kind.CANONICAL, Kind.SECOND) for d in store.scan(kind))
    with mirror.published(project) as connection:
        connection.execute(
            f"""CREATE TABLE claims AS SELECT hash_value AS meaning, biomarker_canonical_id AS id
                FROM ({views.canonical_ids()}) WHERE split_fingerprint IS NULL
            UNION ALL SELECT biomarker_canonical_id || ' ' || second_level_key, biomarker_id
                FROM ({views.ids()})
            UNION ALL SELECT 'split ' || biomarker_canonical_id, biomarker_canonical_id
                FROM ({views.canonical_ids()}) WHERE split_fingerprint IS NOT NULL"""
        )
        for entries in (read(), stored):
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


def _import(draft: Draft, batch: list[_Entry]) -> Counter[Kind]:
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
        later = [{key: given} for key, given in _pairs(offered) if number_of(given) > counter]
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
