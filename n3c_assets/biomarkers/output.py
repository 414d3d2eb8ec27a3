"""A file's records with their IDs, written for the curator who sent it."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import orjson

from n3c_assets.biomarkers.assignment import Outcome
from n3c_assets.biomarkers.collisions import REVIEW_ID_LENGTH, Status
from n3c_assets.biomarkers.draft import id_fields
from n3c_assets.biomarkers.identity import Document
from n3c_assets.biomarkers.records import Candidate, with_fields
from n3c_assets.biomarkers.stores.base import Kind, Store
from n3c_assets.core.errors import InputError


def output_paths(inputs: Sequence[Path], folder: Path) -> list[Path]:
    """`<stem>.json` for each input, where `a.tsv.gz` has the stem `a`."""
    sources: dict[Path, Path] = {}
    targets = []
    for path in inputs:
        unpacked = Path(path.stem) if path.suffix.lower() == ".gz" else path
        targets.append(target := folder / f"{unpacked.stem}.json")
        if target.exists() and any(map(target.samefile, inputs)):
            raise InputError(f"{target} is an input, and is never rewritten.", "Change --out.")
        if sources.setdefault(target, path).resolve() != path.resolve():
            raise InputError(
                f"{sources[target]} and {path} would both be written to {target}.",
                "Rename one, or assign them in two calls with different --out folders.",
            )
    return targets


class RecordWriter:
    """Writes a JSON array with one record on each line."""

    def __init__(self, store: Store, file: BinaryIO) -> None:
        self._store = store
        self._file = file
        self._separator = b"\n"
        file.write(b"[")

    def write(self, candidates: list[Candidate], outcomes: list[Outcome]) -> None:
        reviews = self._store.find(Kind.COLLISION, {o.review for o in outcomes if o.review})
        lines = []
        for candidate, (biomarker_id, collision, review) in zip(candidates, outcomes, strict=True):
            fields = id_fields(biomarker_id)
            fields["collision"] = collision
            if review in reviews:
                fields |= _review_fields(reviews[review])
            if candidate.scores:
                fields |= orjson.loads(candidate.scores)
            lines.append(with_fields(fields, candidate.content))
        self._file.writelines([self._separator, b",\n".join(lines)])
        self._separator = b",\n"

    def finish(self) -> None:
        self._file.write(b"\n]\n")


def _review_fields(held: Document) -> Document:
    status = held["status"]
    fields: Document = {"review": {"id": held["_id"][:REVIEW_ID_LENGTH], "status": status}}
    if held.get("decided_id"):
        return fields | id_fields(held["decided_id"])
    if not held["is_provisional"]:
        return fields
    if status == Status.WAITING:
        return fields | {"provisional": True}
    return fields | dict.fromkeys(id_fields(held["biomarker_id"]))
