"""Giving IDs to one batch of records, with the result of taking them one at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import orjson

from n3c_assets.biomarkers.bases import Base
from n3c_assets.biomarkers.collisions import (
    Collision,
    Status,
    hold_for_review,
    note_collision,
    reserve,
)
from n3c_assets.biomarkers.draft import Draft
from n3c_assets.biomarkers.identity import canonical_of, content_digest
from n3c_assets.biomarkers.merging import component_differences, obstacles
from n3c_assets.biomarkers.records import LARGEST_RECORD_BYTES, Candidate
from n3c_assets.biomarkers.spellings import Spellings, ruling_for
from n3c_assets.biomarkers.stores.base import Kind

NEW, DIFFERENT, DUPLICATE = 0, 1, 2


class Outcome(NamedTuple):
    biomarker_id: str
    collision: int
    # The key of the record's collision document, if it was held for review.
    review: str | None = None


def assign_batch(
    draft: Draft, receipt: str, candidates: Sequence[Candidate], file: str
) -> list[Outcome]:
    """The receipt is committed with the IDs, so a batch that has one is never assigned again."""
    if kept := draft.get(Kind.RECEIPT, receipt):
        return list(map(Outcome._make, orjson.loads(kept["outcomes"])))
    outcomes = _Assigner(draft, file).run(candidates)
    listed = orjson.dumps(outcomes, tuple).decode()
    draft.put(Kind.RECEIPT, receipt, {"_id": receipt, "file": file, "outcomes": listed})
    return outcomes


class _Known(NamedTuple):
    """A record whose hash has an ID already."""

    candidate: Candidate
    canonical_id: str
    is_familiar: bool
    # Set if it may have been held for review before.
    digest: str | None


class _Assigner:
    """Each step first reads, in a few queries, what it needs for the whole batch."""

    def __init__(self, draft: Draft, file: str) -> None:
        self._draft = draft
        self._file = file
        self._spellings = Spellings(draft)
        self._bases: dict[str, Base] = {}

    def run(self, candidates: Sequence[Candidate]) -> list[Outcome]:
        draft = self._draft
        draft.load(Kind.CANONICAL, (candidate.hash_value for candidate in candidates))
        # The IDs of a new hash depend on no record but earlier ones with a new hash.
        outcomes: list[Outcome | None] = []
        known = []
        for candidate in candidates:
            if entry := draft.get(Kind.CANONICAL, candidate.hash_value):
                known.append((candidate, entry["biomarker_canonical_id"]))
                outcomes.append(None)
            else:
                outcomes.append(Outcome(draft.add_biomarker(candidate), NEW))
        later = iter(self._place(self._route(known)))
        return [outcome or next(later) for outcome in outcomes]

    def _route(self, mapped: list[tuple[Candidate, str]]) -> list[_Known]:
        """Decide by spelling which canonical ID each record belongs to, or waits at."""
        draft = self._draft
        draft.load(Kind.SPELLING, (candidate.hash_value for candidate, _ in mapped))
        draft.load(Kind.SECOND, (canonical_id for _, canonical_id in mapped))
        oldest = (next(iter(draft.entries(given).values()), None) for _, given in mapped)
        draft.load(Kind.RECORD, filter(None, oldest))
        routed: list[_Known] = []
        unusual = []
        for candidate, canonical_id in mapped:
            record = orjson.loads(candidate.content)
            is_ruled = draft.has(Kind.SPELLING, candidate.hash_value)
            ruling = ruling_for(draft, candidate.hash_value, record) if is_ruled else None
            is_plain = bool(ruling) or self._spellings.is_plain(canonical_id, record)
            if not is_plain:
                unusual.append(len(routed))
            given = ruling["biomarker_canonical_id"] if ruling else canonical_id
            digest = content_digest(candidate.content) if is_ruled or not is_plain else None
            routed.append(_Known(candidate, given, is_plain, digest))
        doubted = {routed[index].canonical_id for index in unusual}
        draft.load(
            Kind.RECORD, (each for given in doubted for each in draft.entries(given).values())
        )
        for index in unusual:
            candidate, canonical_id, _, digest = routed[index]
            is_familiar = self._spellings.is_familiar(canonical_id, orjson.loads(candidate.content))
            routed[index] = _Known(candidate, canonical_id, is_familiar, digest)
        return routed

    def _place(self, routed: list[_Known]) -> list[Outcome]:
        """Give second-level IDs, and deal with the records whose pair has a base."""
        draft = self._draft
        draft.load(Kind.SECOND, (each.canonical_id for each in routed))
        draft.load(Kind.RECORD, filter(None, map(self._known_id, routed)))
        draft.load(Kind.COLLISION, (each.digest for each in routed if each.digest))
        waiting = (self._known_id(each) for each in routed if not each.is_familiar)
        draft.load(Kind.RESERVATION, filter(None, waiting))
        outcomes: list[Outcome] = []
        colliding: dict[int, Collision] = {}
        for each in routed:
            candidate, canonical_id, is_familiar, digest = each
            if digest and (earlier := self._held_before(digest)):
                outcomes.append(earlier)
                continue
            known = self._known_id(each)
            given = known or draft.new_second_level_id(canonical_id, candidate.key)
            outcome = Outcome(given, DIFFERENT if known else NEW)
            if not is_familiar:
                self._hold_provisionally(self._collision(each, given), is_new=not known)
                outcome = outcome._replace(review=digest)
            elif not (known and draft.has(Kind.RECORD, given)):
                draft.put_base(given, candidate.content)
            elif self._base(given).content == candidate.content:
                outcome = Outcome(given, DUPLICATE)
            else:
                colliding[len(outcomes)] = self._collision(each, given)
            outcomes.append(outcome)
        draft.load(
            Kind.COLLISION,
            (d for c in colliding.values() for d in (c.digest, self._bases[c.biomarker_id].digest)),
        )
        for index, collision in colliding.items():
            outcomes[index] = self._settle(collision, self._bases[collision.biomarker_id])
        return outcomes

    def _known_id(self, record: _Known) -> str | None:
        return self._draft.entries(record.canonical_id).get(record.candidate.key)

    def _base(self, biomarker_id: str) -> Base:
        if biomarker_id not in self._bases:
            self._bases[biomarker_id] = Base(self._draft.get(Kind.RECORD, biomarker_id) or {})
        return self._bases[biomarker_id]

    def _collision(self, record: _Known, biomarker_id: str) -> Collision:
        content, position = record.candidate.content, record.candidate.position
        digest = record.digest or content_digest(content)
        return Collision(digest, biomarker_id, content, self._file, position)

    def _held_before(self, digest: str) -> Outcome | None:
        """A waiting or rejected record stays so, whatever was decided about others like it."""
        earlier = self._draft.get(Kind.COLLISION, digest)
        if not earlier or earlier["status"] not in (Status.WAITING, Status.REJECTED):
            return None
        has_base = self._draft.has(Kind.RECORD, earlier["biomarker_id"])
        return Outcome(earlier["biomarker_id"], DIFFERENT if has_base else DUPLICATE, digest)

    def _hold_provisionally(self, collision: Collision, *, is_new: bool) -> None:
        draft, given, record = self._draft, collision.biomarker_id, orjson.loads(collision.content)
        reserve(draft, given, is_new=is_new)
        base = draft.get(Kind.RECORD, given)
        reference = base or self._spellings.reference(canonical_of(given), record)
        difference = component_differences(reference, record)
        hold_for_review(draft, collision, difference, is_provisional=True)

    def _settle(self, collision: Collision, base: Base) -> Outcome:
        draft, digest, biomarker_id = self._draft, collision.digest, collision.biomarker_id
        earlier = draft.get(Kind.COLLISION, digest)
        if base.equals(digest, collision.content) or (earlier and earlier.get("was_base")):
            return Outcome(biomarker_id, DUPLICATE)
        if earlier:
            was_held = earlier["status"] != Status.MERGED
            return Outcome(biomarker_id, DIFFERENT, digest if was_held else None)
        record = orjson.loads(collision.content)
        difference = obstacles(base.record, record)
        if base.is_full:
            difference.append(f"the base has grown past {LARGEST_RECORD_BYTES:,} bytes")
        if difference:
            hold_for_review(draft, collision, difference, is_provisional=False)
            return Outcome(biomarker_id, DIFFERENT, digest)
        base.absorb(draft, record)
        note_collision(draft, collision, Status.MERGED)
        return Outcome(biomarker_id, DIFFERENT)
