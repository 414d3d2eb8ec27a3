"""The first record under an ID, which later ones are compared with and merged into."""

import orjson

from n3c_assets.biomarkers.collisions import Status
from n3c_assets.biomarkers.draft import Draft
from n3c_assets.biomarkers.identity import Document, as_json, content_digest
from n3c_assets.biomarkers.merging import Merger
from n3c_assets.biomarkers.records import LARGEST_RECORD_BYTES, content_of, stored_bytes
from n3c_assets.biomarkers.stores.base import Kind


class Base:
    def __init__(self, document: Document) -> None:
        self.record = document
        # As it was read, before any merge.
        self.content = as_json(content_of(document))
        self._digest = ""
        self._merger = Merger(document)
        # What merges have added: the length as JSON, and the most that it takes in a store.
        self._added_bytes = 0
        self._stored_bytes = 0

    @property
    def digest(self) -> str:
        self._digest = self._digest or content_digest(self.content)
        return self._digest

    @property
    def is_full(self) -> bool:
        self._stored_bytes = self._stored_bytes or stored_bytes(self.content)
        return self._stored_bytes > LARGEST_RECORD_BYTES

    def absorb(self, draft: Draft, record: Document) -> None:
        """For a base that is not full."""
        if not (added := self._merger.absorb(record)):
            return
        biomarker_id = self.record["biomarker_id"]
        draft.put(Kind.RECORD, biomarker_id, self.record)
        if not self._added_bytes:
            earlier = draft.get(Kind.COLLISION, self.digest)
            blank = {"_id": self.digest, "status": Status.BASE, "biomarker_id": biomarker_id}
            draft.put(Kind.COLLISION, self.digest, (earlier or blank) | {"was_base": True})
        self._added_bytes += sum(map(len, added))
        self._stored_bytes += stored_bytes(b"[%b]" % b",".join(added))

    def equals(self, digest: str, content: bytes) -> bool:
        """Whether a record is this one as it was read, or as it has grown since."""
        # Only a record at least as long as the base can equal it, which keeps this linear.
        if not self._added_bytes or len(content) < len(self.content) + self._added_bytes:
            return digest == self.digest
        return digest in (self.digest, content_digest(orjson.dumps(content_of(self.record), str)))
