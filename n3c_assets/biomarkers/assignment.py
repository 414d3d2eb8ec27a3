"""Giving IDs to one batch of records, with the result of taking them one at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import orjson

from n3c_assets.biomarkers.collisions import (
    Collision,
    Status,
    hold_for_review,
    note_collision,
    reserve,
)
from n3c_assets.biomarkers.draft import Draft
from n3c_assets.biomarkers.identity import Document, content_digest
from n3c_assets.biomarkers.merging import Merger, component_differences, obstacles
from n3c_assets.biomarkers.records import LARGEST_RECORD_BYTES, Candidate, content_of
from n3c_assets.biomarkers.spellings import first_record, is_unfamiliar, ruling_for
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


class Base:
    """A base record that later ones collide with."""

    def __init__(self, document: Document) -> None:
        content = orjson.dumps(content_of(document), str)
        self.record = document
        self.digest = content_digest(content)
        self._merger = Merger(document)
        self._size = len(content)
        self._has_grown = False

    @property
    def is_full(self) -> bool:
        return self._size + self._merger.added_bytes > LARGEST_RECORD_BYTES

    def absorb(self, draft: Draft, record: Document) -> None:
        before, biomarker_id = self._merger.added_bytes, self.record["biomarker_id"]
        self._merger.absorb(record)
        if self._merger.added_bytes == before:
            return
        draft.put(Kind.RECORD, biomarker_id, self.record)
        if not self._has_grown:
            self._has_grown = True
            earlier = draft.get(Kind.COLLISION, self.digest)
            blank = {"_id": self.digest, "status": Status.BASE, "biomarker_id": biomarker_id}
            draft.put(Kind.COLLISION, self.digest, (earlier or blank) | {"was_base": True})

    def equals(self, digest: str, content: bytes) -> bool:
        """Whether a record is this one as it was read, or as it has grown since."""
        if not self._has_grown:
            return digest == self.digest
        # Only a record at least as long as the base can equal it, which keeps this linear.
        if len(content) < self._size + self._merger.added_bytes:
            return digest == self.digest
        return digest in (self.digest, content_digest(orjson.dumps(content_of(self.record), str)))


class _Assigner:
    def __init__(self, draft: Draft, file: str) -> None:
        self._draft = draft
        self._file = file
        # By hash and fingerprint: the canonical ID, and whether the spelling is unfamiliar there.
        self._routes: dict[tuple[str, str], tuple[str, bool]] = {}
        self._ruled_hashes: set[str] = set()
        self._bases: dict[str, Base] = {}

    def run(self, candidates: Sequence[Candidate]) -> list[Outcome]:
        draft = self._draft
        self._load(candidates)
        outcomes: list[Outcome] = []
        colliding: dict[int, str] = {}
        for candidate in candidates:
            canonical_id, must_wait = self._route(candidate)
            is_doubtful = must_wait or candidate.hash_value in self._ruled_hashes
            if is_doubtful and (earlier := self._held_before(candidate)):
                outcomes.append(earlier)
                continue
            if must_wait:
                outcomes.append(self._hold_provisionally(candidate, canonical_id))
                continue
            known = draft.entries(canonical_id).get(candidate.key)
            given = known or draft.new_second_level_id(canonical_id, candidate.key)
            if known and draft.has(Kind.RECORD, given):
                colliding[len(outcomes)] = content_digest(candidate.content)
            else:
                draft.put_base(given, candidate.content)
            outcomes.append(Outcome(given, DIFFERENT if known else NEW))
        bases = [self._base(outcomes[index].biomarker_id) for index in colliding]
        draft.load(Kind.COLLISION, [*colliding.values(), *(base.digest for base in bases)])
        for (index, digest), base in zip(colliding.items(), bases, strict=True):
            collision = self._collision(candidates[index], digest, outcomes[index].biomarker_id)
            outcomes[index] = self._settle(collision, base)
        return outcomes

    def _load(self, candidates: Sequence[Candidate]) -> None:
        """Read what nearly every record needs in a few queries. The rest is read on demand."""
        draft = self._draft
        draft.load(Kind.CANONICAL, (candidate.hash_value for candidate in candidates))
        known = [
            (entry["biomarker_canonical_id"], candidate)
            for candidate in candidates
            if (entry := draft.get(Kind.CANONICAL, candidate.hash_value))
        ]
        hashes = {candidate.hash_value for _, candidate in known}
        draft.load(Kind.SPELLING, hashes)
        self._ruled_hashes = {value for value in hashes if draft.has(Kind.SPELLING, value)}
        draft.load(Kind.SECOND, (canonical_id for canonical_id, _ in known))
        wanted = []
        for canonical_id, candidate in known:
            if entries := draft.entries(canonical_id):
                wanted += [next(iter(entries.values())), entries.get(candidate.key, "")]
        draft.load(Kind.RECORD, filter(None, wanted))

    def _route(self, candidate: Candidate) -> tuple[str, bool]:
        draft, hash_value = self._draft, candidate.hash_value
        if hash_value in self._ruled_hashes and (
            ruling := ruling_for(draft, hash_value, orjson.loads(candidate.content))
        ):
            return ruling["biomarker_canonical_id"], False
        key = (hash_value, candidate.fingerprint)
        if route := self._routes.get(key):
            return route
        if entry := draft.get(Kind.CANONICAL, hash_value):
            canonical_id = entry["biomarker_canonical_id"]
            route = canonical_id, is_unfamiliar(draft, canonical_id, candidate.fingerprint)
        else:
            route = draft.new_canonical_id(), False
            entry = {
                "hash_value": hash_value,
                "biomarker_canonical_id": route[0],
                "core_values_str": candidate.core_values_str,
            }
            draft.put(Kind.CANONICAL, hash_value, entry)
        self._routes[key] = route
        return route

    def _base(self, biomarker_id: str) -> Base:
        if biomarker_id not in self._bases:
            self._bases[biomarker_id] = Base(self._draft.get(Kind.RECORD, biomarker_id) or {})
        return self._bases[biomarker_id]

    def _collision(self, candidate: Candidate, digest: str, biomarker_id: str) -> Collision:
        return Collision(digest, biomarker_id, candidate.content, self._file, candidate.position)

    def _held_before(self, candidate: Candidate) -> Outcome | None:
        """A waiting or rejected record stays so, whatever was decided about others like it."""
        digest = content_digest(candidate.content)
        earlier = self._draft.get(Kind.COLLISION, digest)
        if not earlier or earlier["status"] not in (Status.WAITING, Status.REJECTED):
            return None
        has_base = self._draft.has(Kind.RECORD, earlier["biomarker_id"])
        return Outcome(earlier["biomarker_id"], DIFFERENT if has_base else DUPLICATE, digest)

    def _hold_provisionally(self, candidate: Candidate, canonical_id: str) -> Outcome:
        draft, digest = self._draft, content_digest(candidate.content)
        known = draft.entries(canonical_id).get(candidate.key)
        given = known or draft.new_second_level_id(canonical_id, candidate.key)
        reserve(draft, given, is_new=not known)
        record = orjson.loads(candidate.content)
        reference = draft.get(Kind.RECORD, given) or first_record(draft, canonical_id) or record
        collision = self._collision(candidate, digest, given)
        difference = component_differences(reference, record)
        hold_for_review(draft, collision, difference, is_provisional=True)
        return Outcome(given, DIFFERENT if known else NEW, digest)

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
