"""Reading exported collections: ours, BiomarkerKB's and mongoexport's."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple, NotRequired

import bson
import orjson
from pydantic import AfterValidator, Field, StringConstraints, TypeAdapter
from typing_extensions import TypedDict

from n3c_assets.biomarkers.collisions import Status
from n3c_assets.biomarkers.identity import CANONICAL_ID, Document, canonical_of
from n3c_assets.biomarkers.reading import cut_into_pieces
from n3c_assets.biomarkers.records import (
    LARGEST_RECORD_BYTES,
    UnassignableError,
    require_storable,
)
from n3c_assets.biomarkers.stores.base import Kind
from n3c_assets.core.errors import InputError, named_after
from n3c_assets.core.project import Project

# The first two are the names of BiomarkerKB's exports.
STEMS = {kind: kind.value for kind in Kind} | {
    Kind.CANONICAL: "canonical_id_collection",
    Kind.SECOND: "second_level_id_collection",
}
_KINDS = {stem: kind for kind, stem in STEMS.items()} | {kind.value: kind for kind in Kind}
# A base may take in one more record when it is just under the limit.
_LARGEST_DOCUMENT_BYTES = 3 * LARGEST_RECORD_BYTES

_CanonicalId = Annotated[str, StringConstraints(pattern=f"^{CANONICAL_ID.pattern}$")]
_Id = Annotated[str, StringConstraints(pattern=f"^{CANONICAL_ID.pattern}-[1-9][0-9]*$")]


class _Canonical(TypedDict):
    hash_value: Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]
    biomarker_canonical_id: _CanonicalId


class _Values(TypedDict):
    curr_index: Annotated[int, Field(ge=0, lt=1 << 62)]
    existing_entries: list[dict[str, _Id]]


class _Second(TypedDict):
    biomarker_canonical_id: _CanonicalId
    values: _Values


class _Component(TypedDict):
    biomarker: str
    assessed_biomarker_entity_id: str


class _Record(TypedDict):
    biomarker_id: str
    biomarker_component: list[_Component]


class _Collision(TypedDict):
    status: Status
    biomarker_id: str
    record: NotRequired[str]


class _Ruling(TypedDict):
    fingerprint: str
    entity_types: list[str] | None
    biomarker_canonical_id: _CanonicalId


class _Spelling(TypedDict):
    rulings: list[_Ruling]


class _Reservation(TypedDict):
    waiting: Annotated[int, Field(strict=True)]


class _Receipt(TypedDict):
    outcomes: Annotated[str, AfterValidator(orjson.loads)]


_SHAPES: dict[Kind, TypeAdapter[Any]] = {
    Kind.CANONICAL: TypeAdapter(_Canonical),
    Kind.SECOND: TypeAdapter(_Second),
    Kind.RECORD: TypeAdapter(_Record),
    Kind.UNREVIEWED: TypeAdapter(_Record),
    Kind.COLLISION: TypeAdapter(_Collision),
    Kind.SPELLING: TypeAdapter(_Spelling),
    Kind.RESERVATION: TypeAdapter(_Reservation),
    Kind.RECEIPT: TypeAdapter(_Receipt),
}


class Entry(NamedTuple):
    kind: Kind
    document: Document
    size: int


def _kind_by_name(path: Path) -> Kind | None:
    return _KINDS.get(path.name.partition(".")[0].lower())


def files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if files := sorted(filter(_kind_by_name, path.iterdir())):
        return files
    raise InputError(
        f"{path} has no {STEMS[Kind.CANONICAL]}.jsonl.", "Name the folder or the map files."
    )


def pairs(second: Document) -> list[tuple[str, str]]:
    """The keys and IDs in a second-level map."""
    return [pair for entry in second["values"]["existing_entries"] for pair in entry.items()]


def read_entries(project: Project, files: list[Path]) -> Iterator[Entry]:
    for path in files:
        if not path.stat().st_size:
            continue
        named = _kind_by_name(path)
        with project.lake.scratch() as scratch, project.connect() as connection, named_after(path):
            source = cut_into_pieces(connection, path, scratch)
            for position, text, _ in source.pieces:
                yield _entry(named, text, f"{source.unit} {position}")


def _entry(named: Kind | None, text: bytes, place: str) -> Entry:
    try:
        document = orjson.loads(text)
        kind = named or (Kind.CANONICAL if "hash_value" in document else Kind.SECOND)
        if kind.key_field != "_id":
            document.pop("_id", None)
        elif isinstance(document["_id"], dict):
            document["_id"] = document["_id"]["$oid"]
        document.pop("all_text", None)
        document.pop("n3c_revision", None)
        checked = _SHAPES[kind].validator.validate_python(document)
        if kind is Kind.SECOND:
            # MongoDB's shell makes 2.0 of 2.
            document["values"] |= checked["values"]
        _require_sound(kind, document)
        return Entry(kind, document, len(text))
    except UnassignableError as reason:
        problem = str(reason)
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        bson.errors.BSONError,
    ):
        problem = f"is not a document of {named or 'an ID map'}"
    raise InputError(
        f"Its {place} {problem}.",
        "Give files from `n3c biomarkers export-maps` or from mongoexport.",
    )


def _require_sound(kind: Kind, document: Document) -> None:
    """A document that MongoDB refused after its commit would stop every later run."""
    if not isinstance(document[kind.key_field], str):
        raise UnassignableError(f"has no text for {kind.key_field}")
    if len(bson.encode(document)) > _LARGEST_DOCUMENT_BYTES:
        raise UnassignableError(f"takes more than {_LARGEST_DOCUMENT_BYTES:,} bytes to store")
    if kind is Kind.SECOND:
        # BiomarkerKB takes any text for a key, also one that starts with $.
        counted = document["values"] | {"existing_entries": None}
        require_storable(document | {"values": counted})
        canonical_id = document["biomarker_canonical_id"]
        if any(canonical_of(given) != canonical_id for _, given in pairs(document)):
            raise UnassignableError(f"has an ID that is not under {canonical_id}")
        return
    require_storable(document)
