"""Decisions on the records that wait for review."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import orjson

from n3c_assets.biomarkers.bases import Base
from n3c_assets.biomarkers.collisions import (
    REVIEW_ID_LENGTH,
    Collision,
    Status,
    hold_for_review,
    now,
    release,
)
from n3c_assets.biomarkers.draft import Draft, transact
from n3c_assets.biomarkers.identity import (
    Document,
    as_json,
    canonical_of,
    content_digest,
    core_values,
    sha256,
)
from n3c_assets.biomarkers.merging import obstacles
from n3c_assets.biomarkers.records import (
    LARGEST_RECORD_BYTES,
    UnassignableError,
    content_of,
    second_level_key,
)
from n3c_assets.biomarkers.spellings import (
    Spellings,
    add_ruling,
    entity_types,
    ruling_for,
    spelling_of,
)
from n3c_assets.biomarkers.stores.base import Kind, Store
from n3c_assets.core.errors import InputError

_ADOPTED_PER_COMMIT = 5000


class Decision(NamedTuple):
    # ACCEPTED, REJECTED or SPLIT.
    status: Status
    by: str
    note: str = ""


def decide(store: Store, names: Sequence[str], decision: Decision) -> list[Document]:
    """Decide on all the records or none, and return their collision documents."""
    return transact(store, partial(_decide_all, _resolve(store, names), decision))


def _decide_all(digests: list[str], decision: Decision, draft: Draft) -> list[Document]:
    draft.load(Kind.COLLISION, digests)
    named = [draft.get(Kind.COLLISION, digest) or {} for digest in digests]
    undecided = [held for held in named if held["status"] != decision.status]
    draft.load(Kind.RECORD, (held["biomarker_id"] for held in undecided))
    draft.load(Kind.SECOND, (canonical_of(held["biomarker_id"]) for held in undecided))
    draft.load(Kind.UNREVIEWED, (key for held in undecided for key in held["queued_as"]))
    for held in undecided:
        _decide(draft, held, decision)
    release(draft, [held["biomarker_id"] for held in undecided if held["is_provisional"]])
    return named


def _resolve(store: Store, names: Sequence[str]) -> list[str]:
    """A name is a review ID, or a biomarker ID under which one record waits."""
    matches: dict[str, list[Document]] = {name.strip().lower(): [] for name in names}
    for document in store.scan(Kind.COLLISION):
        keys = [document["_id"][:REVIEW_ID_LENGTH]] if "waiting_since" in document else []
        if document["status"] == Status.WAITING:
            keys.append(document["biomarker_id"].lower())
        for key in matches.keys() & keys:
            matches[key].append(document)
    for name in names:
        found = matches[name.strip().lower()]
        if len(found) != 1:
            problem = f"{len(found)} records wait" if found else "No record waits"
            raise InputError(
                f"{problem} as {name}.", "Give a review ID from `n3c biomarkers review`."
            )
    return list(dict.fromkeys(found[0]["_id"] for found in matches.values()))


def _decide(draft: Draft, held: Document, decision: Decision) -> None:
    name = held["_id"][:REVIEW_ID_LENGTH]
    if held["status"] != Status.WAITING:
        raise InputError(
            f"{name} was {held['status']} by {held['decided_by']} at {held['decided_at']}.",
            "A decision is final. To raise the question again, submit a corrected record.",
        )
    decided_id = None
    if decision.status is not Status.REJECTED:
        record = orjson.loads(held["record"])
        choose = _split_id if decision.status is Status.SPLIT else _accepted_id
        decided_id = choose(draft, held, record)
        _take_in(draft, decided_id, record)
    for key in held["queued_as"]:
        draft.delete(Kind.UNREVIEWED, key)
    held |= {"status": decision.status, "decided_id": decided_id, "decided_at": now()}
    held |= {"decided_by": decision.by, "note": decision.note}
    draft.put(Kind.COLLISION, held["_id"], held)


def _hash_of(record: Document) -> str:
    return sha256(core_values(record["biomarker_component"]))


def _accepted_id(draft: Draft, held: Document, record: Document) -> str:
    canonical_id = canonical_of(held["biomarker_id"])
    ruling = ruling_for(draft, _hash_of(record), record)
    if ruling and ruling["biomarker_canonical_id"] != canonical_id:
        raise InputError(
            f"The spelling of {held['_id'][:REVIEW_ID_LENGTH]} has been split off as "
            f"{ruling['biomarker_canonical_id']}.",
            "Split this record too, which takes it there, or reject it.",
        )
    if held["is_provisional"] and not ruling:
        add_ruling(draft, _hash_of(record), spelling_of(record), None, canonical_id)
    return str(held["biomarker_id"])


def _split_id(draft: Draft, held: Document, record: Document) -> str:
    """Later records of this spelling follow it or, where only that differs, of its entity type."""
    old_id, name = canonical_of(held["biomarker_id"]), held["_id"][:REVIEW_ID_LENGTH]
    try:
        key = second_level_key(record)
    except UnassignableError as reason:
        raise InputError(f"{name} {reason}.", "Reject it.") from None
    ruling = ruling_for(draft, _hash_of(record), record)
    if ruling and ruling["biomarker_canonical_id"] != old_id:
        new_id = ruling["biomarker_canonical_id"]
    else:
        types = None
        spellings = Spellings(draft)
        if ruling or spellings.is_familiar(old_id, record):
            types = entity_types(record)
            first = spellings.reference(old_id, record)
            stayers = filter(None, [first, draft.get(Kind.RECORD, held["biomarker_id"])])
            if any(other is not record and entity_types(other) == types for other in stayers):
                raise InputError(
                    f"{name} has a spelling and an entity type that belong to {old_id}.",
                    "Accept it or reject it.",
                )
        new_id = draft.new_canonical_id()
        add_ruling(draft, _hash_of(record), spelling_of(record), types, new_id)
    return draft.entries(new_id).get(key) or draft.new_second_level_id(new_id, key)


def _take_in(draft: Draft, biomarker_id: str, record: Document) -> None:
    if (document := draft.get(Kind.RECORD, biomarker_id)) is None:
        draft.put_base(biomarker_id, orjson.dumps(record))
        return
    base = Base(document)
    if base.is_full:
        raise InputError(
            f"{biomarker_id} has grown past {LARGEST_RECORD_BYTES:,} bytes.", "Reject the record."
        )
    base.absorb(draft, record)


def adopt_unreviewed(store: Store) -> None:
    """Queue the records that BiomarkerKB left in `unreviewed_collection`."""
    keys = iter([document["_id"] for document in store.scan(Kind.UNREVIEWED)])
    while batch := list(islice(keys, _ADOPTED_PER_COMMIT)):
        transact(store, partial(_adopt, keys=batch))


def _adopt(draft: Draft, keys: list[str]) -> None:
    draft.load(Kind.UNREVIEWED, keys)
    queued = []
    for key in keys:
        document = draft.get(Kind.UNREVIEWED, key)
        if document and document.keys() >= {"biomarker_id", "biomarker_component"}:
            content = as_json(content_of(document))
            queued.append((key, document, content, content_digest(content)))
    draft.load(Kind.COLLISION, (digest for *_, digest in queued))
    strangers = [d["biomarker_id"] for _, d, _, n in queued if not draft.has(Kind.COLLISION, n)]
    draft.load(Kind.RECORD, strangers)
    draft.load(Kind.SECOND, map(canonical_of, strangers))
    spellings = Spellings(draft)
    for key, document, content, digest in queued:
        biomarker_id = document["biomarker_id"]
        if (held := draft.get(Kind.COLLISION, digest)) is None:
            base = draft.get(Kind.RECORD, biomarker_id)
            difference = obstacles(base, document) if base else ["it has no base record"]
            collision = Collision(digest, biomarker_id, content, Kind.UNREVIEWED.value, None)
            unfamiliar = not spellings.is_familiar(canonical_of(biomarker_id), document)
            hold_for_review(
                draft, collision, difference, is_provisional=unfamiliar, queued_as=[key]
            )
        elif held["status"] != Status.WAITING:
            draft.delete(Kind.UNREVIEWED, key)
        elif key not in held["queued_as"]:
            held["queued_as"].append(key)
            draft.put(Kind.COLLISION, digest, held)
