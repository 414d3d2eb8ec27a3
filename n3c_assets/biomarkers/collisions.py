"""The record that is kept of each collision, and of its review."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple

from n3c_assets.biomarkers.draft import Draft, id_fields
from n3c_assets.biomarkers.identity import Document
from n3c_assets.biomarkers.records import with_fields
from n3c_assets.biomarkers.stores.base import Kind

REVIEW_ID_LENGTH = 12


class Status(StrEnum):
    # Not a collision: a base as it was before a merge, kept to recognise its duplicates.
    BASE = "base"
    MERGED = "merged"
    WAITING = "waiting"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    SPLIT = "split"


class Collision(NamedTuple):
    digest: str
    biomarker_id: str
    content: bytes
    file: str
    position: int | None


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def note_collision(draft: Draft, collision: Collision, status: Status, **more: object) -> None:
    document: Document = {
        "_id": collision.digest,
        "status": status,
        "biomarker_id": collision.biomarker_id,
        "file": collision.file,
        "position": collision.position,
        "record": collision.content.decode(),
    }
    draft.put(Kind.COLLISION, collision.digest, document | more)


def hold_for_review(
    draft: Draft,
    collision: Collision,
    difference: list[str],
    *,
    is_provisional: bool,
    queued_as: list[str] | None = None,
) -> None:
    """`queued_as` names the record's documents if it is in `unreviewed_collection` already."""
    if queued_as is None:
        queued_as = [collision.digest]
        fields = {"_id": collision.digest} | id_fields(collision.biomarker_id)
        draft.put(Kind.UNREVIEWED, collision.digest, with_fields(fields, collision.content))
    note_collision(
        draft,
        collision,
        Status.WAITING,
        is_provisional=is_provisional,
        difference="; ".join(difference)[:2000],
        waiting_since=now(),
        queued_as=queued_as,
    )


def reserve(draft: Draft, biomarker_id: str, *, is_new: bool) -> None:
    """Count a record that waits on an ID, if that ID is unpublished."""
    reservation = draft.get(Kind.RESERVATION, biomarker_id)
    if reservation or is_new:
        waiting = reservation["waiting"] + 1 if reservation else 1
        draft.put(Kind.RESERVATION, biomarker_id, {"_id": biomarker_id, "waiting": waiting})


def release(draft: Draft, biomarker_ids: list[str]) -> None:
    """Count records that no longer wait. Retire each reserved ID that none has or waits on."""
    draft.load(Kind.RESERVATION, biomarker_ids)
    unused = set()
    for biomarker_id in biomarker_ids:
        if reservation := draft.get(Kind.RESERVATION, biomarker_id):
            reservation["waiting"] -= 1
            draft.put(Kind.RESERVATION, biomarker_id, reservation)
            if reservation["waiting"] <= 0 and not draft.has(Kind.RECORD, biomarker_id):
                unused.add(biomarker_id)
    draft.retire(unused)
