"""Which canonical ID a spelling belongs to, where one hash covers several."""

from n3c_assets.biomarkers.draft import Draft
from n3c_assets.biomarkers.identity import Document, fingerprint
from n3c_assets.biomarkers.stores.base import Kind


def spelling_of(record: Document) -> str:
    return fingerprint(record["biomarker_component"])


def entity_types(record: Document) -> list[str]:
    components = record["biomarker_component"]
    return sorted(str(each.get("assessed_entity_type")).casefold() for each in components)


def ruling_for(draft: Draft, hash_value: str, record: Document) -> Document | None:
    """What a review decided about this spelling. A ruling that names entity types comes first."""
    document = draft.get(Kind.SPELLING, hash_value) or {"rulings": []}
    spelling, types = spelling_of(record), entity_types(record)
    rulings = [
        ruling
        for ruling in document["rulings"]
        if ruling["fingerprint"] == spelling and ruling["entity_types"] in (None, types)
    ]
    return min(rulings, key=lambda ruling: ruling["entity_types"] is None, default=None)


def add_ruling(
    draft: Draft, hash_value: str, spelling: str, types: list[str] | None, canonical_id: str
) -> None:
    document = draft.get(Kind.SPELLING, hash_value) or {"_id": hash_value, "rulings": []}
    ruling = {"fingerprint": spelling, "entity_types": types}
    document["rulings"].append(ruling | {"biomarker_canonical_id": canonical_id})
    draft.put(Kind.SPELLING, hash_value, document)


def _wording(record: Document) -> list[tuple[str, str]]:
    """The texts that a spelling is made from. Most records repeat them, and need no fingerprint."""
    components = record["biomarker_component"]
    return [(each["biomarker"], each["assessed_biomarker_entity_id"]) for each in components]


class Spellings:
    """The spellings of the records under each canonical ID, worked out once and only if needed."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._references: dict[str, Document] = {}
        self._familiar: dict[str, set[str]] = {}

    def reference(self, canonical_id: str, newcomer: Document) -> Document:
        """The oldest record under the ID. In maps that came without any, the first to arrive."""
        if (found := self._references.get(canonical_id)) is None:
            oldest = next(iter(self._draft.entries(canonical_id).values()), None)
            found = self._draft.get(Kind.RECORD, oldest) if oldest else None
            found = found or next(iter(self._records(canonical_id)), newcomer)
            self._references[canonical_id] = found
        return found

    def is_plain(self, canonical_id: str, record: Document) -> bool:
        """Whether the record is spelled as the reference is."""
        reference = self.reference(canonical_id, record)
        if _wording(reference) == _wording(record):
            return True
        return spelling_of(reference) == spelling_of(record)

    def is_familiar(self, canonical_id: str, record: Document) -> bool:
        """Whether it is spelled as any record under the ID is."""
        if self.is_plain(canonical_id, record):
            return True
        if canonical_id not in self._familiar:
            self._familiar[canonical_id] = set(map(spelling_of, self._records(canonical_id)))
        return spelling_of(record) in self._familiar[canonical_id]

    def _records(self, canonical_id: str) -> list[Document]:
        ids = self._draft.entries(canonical_id).values()
        self._draft.load(Kind.RECORD, ids)
        return [record for given in ids if (record := self._draft.get(Kind.RECORD, given))]
