"""The fact log of a chunk: its lines as facts about keys, in the order of the file."""

from collections import defaultdict
from typing import Any
from zlib import crc32

import pyarrow as pa
import pyarrow.parquet as pq

from n3c_assets.acedb.models import Attribute, Model, Schema
from n3c_assets.acedb.reading.keys import component_key, object_key, spelt
from n3c_assets.acedb.reading.lines import (
    ALLOCATING,
    Heading,
    Name,
    Reader,
    Step,
    Tally,
    comment_step,
)
from n3c_assets.acedb.reading.sources import WORK
from n3c_assets.core.lake import Lake, StoredFile

# A fact's `slot` is the position of a component's value, or one of these.
PLAIN, LINK = -1, -2
# The bits of a fact's `origin`: it was written in its object's own paragraph, or in another's.
OWN, FOREIGN = 1, 2

FACT_COLUMNS = {
    "object": pa.binary(),
    "entity": pa.binary(),
    "attribute": pa.string(),
    "slot": pa.int32(),
    "value": pa.string(),
    "ref": pa.binary(),
    "stamp": pa.string(),
    "origin": pa.int8(),
    # On a link that may overlap or displace another, checksums that the two would share.
    "head": pa.uint32(),
    "unique_key": pa.uint32(),
    # On a link or a plain fact: whether more values could follow.
    "is_partial": pa.bool_(),
}
NAME_COLUMNS = {
    "key": pa.binary(),
    "class": pa.string(),
    "name": pa.string(),
    # Only a header has a stamp.
    "stamp": pa.string(),
}


class NeedsOrder(Exception):  # noqa: N818
    """The text edits or allocates, so its lines must be applied one by one."""


class FactLog:
    """Facts are kept in flat lists, which cost the garbage collector nothing."""

    def __init__(self) -> None:
        self.facts: list[Any] = []
        self.names: list[Any] = []
        self._keys: dict[Model, dict[str, bytes]] = defaultdict(dict)
        # The steps of the line before, and the keys of their components.
        self._previous: list[tuple[Step, bytes]] = []

    def read(self, schema: Schema, text: str, first_line: int, session: str) -> Tally:
        reader = Reader(schema, text, first_line, session)
        tally, facts = reader.tally, self.facts
        for first, heading, lines in reader:
            subject = (heading.model, heading.names[0])
            key = self._header(heading)
            tally.stored += first[1]
            for line, steps, edit in lines:
                if edit and (edit.deletes or edit.replaces):
                    raise NeedsOrder
                before = len(facts)
                self._line(subject, key, steps, edit.comment if edit else None)
                if len(facts) > before:
                    tally.stored += line[1]
                else:
                    tally.repeated += line[1]
        return tally

    def write(self, lake: Lake) -> tuple[StoredFile, StoredFile]:
        facts = write_rows(lake, WORK, FACT_COLUMNS, self.facts)
        return facts, write_rows(lake, WORK, NAME_COLUMNS, self.names)

    def _header(self, heading: Heading) -> bytes:
        model, name = heading.model, heading.names[0]
        if heading.edit or name.startswith(ALLOCATING):
            raise NeedsOrder
        key = self._keys[model][name] = object_key(model, name)
        self.names += (key, model.name, name, heading.stamp)
        self._previous.clear()
        return key

    def _key(self, target: Name) -> bytes:
        model, name = target
        known = self._keys[model]
        key = known.get(name)
        if key is None:
            if name.startswith(ALLOCATING):
                raise NeedsOrder
            key = known[name] = object_key(model, name)
            self.names += (key, model.name, name, None)
        return key

    def _line(
        self, subject: Name, key: bytes, steps: list[Step], comment: tuple[str, str] | None
    ) -> None:
        origin = OWN
        if steps and steps[0][1]:
            attribute, values, stamps = steps[0]
            target = values[0]
            if attribute.owner and not isinstance(target, str):
                key, origin = self._key(target), FOREIGN
                steps[0] = (attribute.owner, [subject], stamps)
            elif attribute.mirror and not isinstance(target, str):
                other = self._key(target)
                self._step(other, other, (attribute.mirror, [subject], stamps[:1]), FOREIGN)
        previous, entity, parent = self._previous, key, key
        if previous and origin == FOREIGN:
            previous.clear()
        for depth, step in enumerate(steps):
            parent = entity
            if depth < len(previous) and previous[depth][0] == step:
                entity = previous[depth][1]
            else:
                entity = self._step(key, entity, step, origin)
                previous[depth:] = [(step, entity)]
        if origin == FOREIGN:
            previous.clear()
        if comment:
            self._step(key, parent, comment_step(steps[-1] if steps else None, *comment), origin)

    def _step(self, owner: bytes, entity: bytes, step: Step, origin: int) -> bytes:
        """Log one step, and give the key of its component."""
        attribute, values, stamps = step
        facts, name, stamp = self.facts, attribute.name, stamps[0]
        if not attribute.is_component:
            value: str | None = None
            ref = None
            if not values:
                value = None if attribute.slots else "true"
            elif isinstance(values[0], str):
                value = values[0]
            else:
                ref = self._key(values[0])
            unique = 0 if attribute.has_unique_slot else None
            partial = len(values) < len(attribute.slots)
            facts += (owner, entity, name, PLAIN, value, ref, stamp, origin, None, unique, partial)
            return entity
        words = spelt(values)
        key = component_key(entity, attribute, words)
        facts += (owner, entity, name, LINK, None, key, stamp, origin, *_marks(attribute, words))
        for slot, given in enumerate(values):
            name, stamp = attribute.slot(slot).attribute, stamps[slot]
            value, ref = (given, None) if isinstance(given, str) else (None, self._key(given))
            facts += (owner, key, name, slot, value, ref, stamp, origin, None, None, None)
        return key


def _marks(attribute: Attribute, words: list[str]) -> tuple[int | None, int | None, bool]:
    slots = len(attribute.slots)
    head = crc32(words[0].encode()) if words and (slots > 1 or attribute.repeats) else None
    unique_key = None
    if attribute.has_unique_slot:
        unique_key = crc32("\0".join(words[: attribute.key_length]).encode())
    return head, unique_key, len(words) < slots or attribute.repeats


def as_arrow(columns: dict[str, Any], flat: list[Any]) -> pa.Table:
    """Rows that follow each other in one flat list, as a table."""
    width = len(columns)
    return pa.table(
        {name: pa.array(flat[at::width], kind) for at, (name, kind) in enumerate(columns.items())}
    )


def write_rows(lake: Lake, dataset: str, columns: dict[str, Any], flat: list[Any]) -> StoredFile:
    table = as_arrow(columns, flat)
    repetitive = [name for name in ("attribute", "class", "stamp") if name in columns]
    with lake.scratch() as folder:
        path = folder / "rows.parquet"
        pq.write_table(table, path, use_dictionary=repetitive, row_group_size=122_880)
        return lake.put_file(dataset, path, table.num_rows)
