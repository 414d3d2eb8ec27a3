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


def records_under(draft: Draft, canonical_id: str) -> list[Document]:
    ids = draft.entries(canonical_id).values()
    draft.load(Kind.RECORD, ids)
    return [record for given in ids if (record := draft.get(Kind.RECORD, given))]


def first_record(draft: Draft, canonical_id: str) -> Document | None:
    """The oldest record under a canonical ID, whose spelling is the reference."""
    oldest = next(iter(draft.entries(canonical_id).values()), None)
    record = draft.get(Kind.RECORD, oldest) if oldest else None
    return record or next(iter(records_under(draft, canonical_id)), None)


def is_unfamiliar(draft: Draft, canonical_id: str, spelling: str) -> bool:
    """Maps that came without their records cannot tell, so there the first spelling stands."""
    reference = first_record(draft, canonical_id)
    if reference is None or spelling_of(reference) == spelling:
        return False
    return all(spelling_of(record) != spelling for record in records_under(draft, canonical_id))
