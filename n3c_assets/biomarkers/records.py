"""One record: bringing it to the current keys, and deciding whether it can get an ID."""

from typing import Any, NamedTuple

import bson
import orjson

from n3c_assets.biomarkers.identity import Document, as_json, core_values, sha256
from n3c_assets.biomarkers.schema import departures, warnings_for

LARGEST_RECORD_BYTES = 4 << 20
LONGEST_KEY_BYTES = 200
DEEPEST_NESTING = 40
_TOO_DEEP = f"is nested more than {DEEPEST_NESTING} levels deep"
# Set by assignment, or by BiomarkerKB's loader and its database.
ADDED_FIELDS = frozenset(
    {"biomarker_canonical_id", "biomarker_id", "collision", "review", "provisional"}
    | {"_id", "all_text", "n3c_revision"}
)
# Derived by BiomarkerKB from the rest, and so never stored or compared.
SCORE_FIELDS = ("score", "score_info")

# The keys of early 2024, by the field that holds them.
_OLD_KEYS = {
    "condition": {"condition_id": "id"},
    "exposure_agent": {"exposure_agent_id": "id"},
    "recommended_name": {"condition_id": "id", "exposure_agent_id": "id"},
    "synonyms": {"synonym_id": "id"},
    "specimen": {"specimen_id": "id"},
    "evidence_source": {"evidence_id": "id"},
    "reference": {"reference_id": "id"},
    "citation": {"citation_title": "title"},
}


_OLD_NAMES = frozenset(old for renames in _OLD_KEYS.values() for old in renames)


class UnassignableError(Exception):
    """Why a record cannot get an ID."""


class Candidate(NamedTuple):
    """A record that can get an ID. `content` and `scores` are JSON objects."""

    position: int
    hash_value: str
    core_values_str: str
    key: str
    content: bytes
    scores: bytes | None


def candidate_for(position: int, record: Any) -> tuple[Candidate, set[str]]:
    """The record ready for assignment, and its warnings. The record is changed in place."""
    if not isinstance(record, dict):
        raise UnassignableError("is not a JSON object")
    for field in ADDED_FIELDS.intersection(record):
        del record[field]
    if scores := {field: record.pop(field) for field in SCORE_FIELDS if field in record}:
        require_storable(scores)
    content = _as_content(record)
    found = departures(record)
    # What keeps to the schema is storable, and has the current keys.
    for departure in found:
        if departure["type"] != "missing":
            path = departure["loc"]
            require_storable({str(path[-1]): departure["input"]}, len(path) - 1)
    if any(departure["loc"][-1] in _OLD_NAMES for departure in found):
        _rename_old_keys(record, "")
        content, found = _as_content(record), departures(record)
    core = core_values(_components(record))
    candidate = Candidate(
        position,
        sha256(core),
        core.decode(),
        second_level_key(record),
        content,
        as_json(scores) if scores else None,
    )
    return candidate, warnings_for(found) if found else set()


def _components(record: Document) -> list[Document]:
    components = record.get("biomarker_component")
    if not components or not isinstance(components, list):
        raise UnassignableError("has no biomarker_component with an entity ID")
    for number, component in enumerate(components, 1):
        for field in ("biomarker", "assessed_biomarker_entity_id"):
            text = component.get(field) if isinstance(component, dict) else None
            if not isinstance(text, str) or not text.strip():
                raise UnassignableError(f"has no text for {field} in component {number}")
    return components


def subject_field(record: Document) -> str | None:
    """Which of `condition` and `exposure_agent` gives the second-level key."""
    for field in ("condition", "exposure_agent"):
        subject = record.get(field)
        if isinstance(subject, dict) and subject.get("id"):
            return field
    return None


def second_level_key(record: Document) -> str:
    field = subject_field(record)
    if field is None:
        raise UnassignableError("has neither a condition ID nor an exposure agent ID")
    key = record[field]["id"]
    if not isinstance(key, str) or not key.strip() or "\0" in key:
        raise UnassignableError(f"has a {field}.id that is blank or not text")
    if len(key.encode()) > LONGEST_KEY_BYTES:
        raise UnassignableError(f"has a {field}.id of over {LONGEST_KEY_BYTES} bytes")
    if key.startswith("$"):
        raise UnassignableError(f"has a {field}.id that starts with $")
    return key


def require_storable(value: Any, depth: int = 0) -> None:
    """Either store must be able to hold any record, so MongoDB's limits apply to both."""
    if depth >= DEEPEST_NESTING:
        raise UnassignableError(_TOO_DEEP)
    if isinstance(value, dict):
        if any(key.startswith("$") or "\0" in key for key in value):
            raise UnassignableError("has a key that starts with $ or holds a NUL")
        value = value.values()
    for item in value:
        if isinstance(item, (dict, list)):
            require_storable(item, depth + 1)
        elif isinstance(item, int) and item >= 1 << 63:
            raise UnassignableError("has a whole number that needs more than 63 bits")


def stored_bytes(content: bytes) -> int:
    """The larger of a value's sizes as JSON and as BSON, where a short item takes far more."""
    return max(len(content), len(bson.encode({"": orjson.loads(content)})))


def _as_content(record: Document) -> bytes:
    try:
        content = as_json(record)
    except orjson.JSONEncodeError:
        raise UnassignableError(_TOO_DEEP) from None
    # BSON is never 16 times the size of JSON.
    if len(content) > LARGEST_RECORD_BYTES // 16:
        require_storable(record)
        if stored_bytes(content) > LARGEST_RECORD_BYTES:
            raise UnassignableError(f"takes more than {LARGEST_RECORD_BYTES:,} bytes to store")
    return content


def _rename_old_keys(value: Any, field: str) -> None:
    if isinstance(value, list):
        for item in value:
            _rename_old_keys(item, field)
    elif isinstance(value, dict):
        for old, new in _OLD_KEYS.get(field, {}).items():
            if old in value and not value.get(new):
                value[new] = value.pop(old)
        for key, item in value.items():
            if not isinstance(item, str):
                _rename_old_keys(item, key)


def content_of(document: Document) -> Document:
    """A stored record without what assignment and scoring added."""
    dropped = ADDED_FIELDS.union(SCORE_FIELDS)
    return {field: value for field, value in document.items() if field not in dropped}


def with_fields(fields: Document, content: bytes) -> bytes:
    """A JSON object with more fields in front, made without parsing it."""
    return b"%b,%b" % (orjson.dumps(fields)[:-1], content[1:])
