"""Merging a colliding record into its base, and saying in words where the two differ."""

from collections.abc import Iterator
from typing import Any

from n3c_assets.biomarkers.identity import Document, hashed_text, sorted_json
from n3c_assets.biomarkers.records import subject_field

_ENTITY_ID = "assessed_biomarker_entity_id"
_COMPARED = (_ENTITY_ID, "biomarker", "assessed_entity_type")


def _part(owner: Any, field: str) -> Document:
    value = owner.get(field)
    return value if isinstance(value, dict) else {}


def _items(owner: Document, field: str) -> list[Any]:
    """A field's list. Records may break the schema with null, or with one item and no list."""
    value = owner.get(field)
    return value if isinstance(value, list) else [value] if value else []


def _paired(base: Document, other: Document) -> Iterator[tuple[Document, Document]]:
    def order(component: Document) -> tuple[Any, ...]:
        texts = [str(component.get(field)) for field in _COMPARED]
        return (*map(hashed_text, texts), *texts)

    ours, theirs = base["biomarker_component"], other["biomarker_component"]
    if len(ours) > 1:
        ours, theirs = sorted(ours, key=order), sorted(theirs, key=order)
    return zip(ours, theirs, strict=False)


def _subject_facts(record: Document) -> Document:
    field = subject_field(record) or "condition"
    subject = _part(record, field)
    name = _part(subject, "recommended_name")
    return {
        f"{field}.id": subject.get("id"),
        f"{field}.recommended_name.id": name.get("id"),
        f"{field}.recommended_name.resource": name.get("resource"),
    }


def _differing(ours: Document, theirs: Document, fields: Any) -> list[str]:
    return [
        f"{field}: {theirs.get(field)!r} here, {ours.get(field)!r} in the base"
        for field in fields
        if ours.get(field) != theirs.get(field)
    ]


def component_differences(base: Document, other: Document) -> list[str]:
    counts = [{"components": len(record["biomarker_component"])} for record in (base, other)]
    found = _differing(counts[0], counts[1], ["components"])
    for ours, theirs in _paired(base, other):
        found += _differing(ours, theirs, _COMPARED)
    return found


def obstacles(base: Document, other: Document) -> list[str]:
    """The differences that forbid merging without a review."""
    ours, theirs = _subject_facts(base), _subject_facts(other)
    return component_differences(base, other) + _differing(ours, theirs, ours | theirs)


class Merger:
    """Appends what other records add to one base, in time that does not grow with the base."""

    def __init__(self, base: Document) -> None:
        self.base = base
        self._added: list[bytes] = []
        # By the identity of a list in the base: its items, under their keys.
        self._indexes: dict[int, dict[bytes, Any]] = {}

    def absorb(self, other: Document) -> list[bytes]:
        """Returns the JSON of each item that the base lacked."""
        self._added = []
        for ours, theirs in _paired(self.base, other):
            self._extend_part(ours, theirs, "assessed_biomarker_entity", "synonyms")
            self._extend(ours, theirs, "specimen")
            self._extend(ours, theirs, "evidence_source")
        for subject in ("condition", "exposure_agent"):
            if _part(self.base, subject).get("id") == _part(other, subject).get("id"):
                self._extend_part(self.base, other, subject, "synonyms")
        for field in ("best_biomarker_role", "citation", "evidence_source"):
            self._extend(self.base, other, field)
        return self._added

    def _extend_part(self, ours: Document, theirs: Document, part: str, field: str) -> None:
        if isinstance(ours.get(part), dict):
            self._extend(ours[part], _part(theirs, part), field)

    def _extend(self, ours: Document, theirs: Document, field: str) -> None:
        if not (offered := _items(theirs, field)) or offered == ours.get(field):
            return
        items = ours[field] = _items(ours, field)
        key_of = _source_key if field == "evidence_source" else sorted_json
        if (index := self._indexes.get(id(items))) is None:
            index = self._indexes[id(items)] = {key_of(item): item for item in items}
        for item in offered:
            if (key := key_of(item)) not in index:
                index[key] = item
                items.append(item)
                self._added.append(sorted_json(item))
            elif field == "evidence_source" and isinstance(item, dict):
                self._extend(index[key], item, "evidence_list")
                self._extend(index[key], item, "tags")


def _source_key(source: Any) -> bytes:
    if not isinstance(source, dict):
        return sorted_json(source)
    return sorted_json({field: source.get(field) for field in ("id", "database", "url")})
