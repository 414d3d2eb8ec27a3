"""The fact log of a chunk: its lines as facts about keys."""

from collections import defaultdict
from typing import Any

import mmh3
import pyarrow as pa
import pyarrow.compute as pc

from n3c_assets.acedb.models import COMMENT, Attribute, Model, Schema
from n3c_assets.acedb.reading.batches import Batches, NeedsOrder
from n3c_assets.acedb.reading.keys import component_keys, object_key, spelt
from n3c_assets.acedb.reading.lines import ALLOCATING, Column, Content, Reader, Step, Tally
from n3c_assets.acedb.reading.sources import WORK
from n3c_assets.acedb.rows import FOREIGN, LINK, OWN, PLAIN, write_arrow, write_rows
from n3c_assets.core.lake import Lake, StoredFile

# The columns that differ from line to line.
_VARYING = {
    "line": pa.int64(),
    "object": pa.binary(),
    "entity": pa.binary(),
    "value": pa.string(),
    "ref": pa.binary(),
    "stamp": pa.string(),
    # On a fact that may overlap or displace another, checksums that the two would share.
    "head": pa.int32(),
    "unique_key": pa.int32(),
}
# Those that a run of facts shares. A link or a plain fact is partial if more values could follow.
_SHARED = {
    "attribute": pa.string(),
    "slot": pa.int32(),
    "origin": pa.int8(),
    "is_partial": pa.bool_(),
}
# Only a header has a stamp.
_NAMES = {"key": "BLOB", "class": "VARCHAR", "name": "VARCHAR", "stamp": "VARCHAR"}


class FactLog:
    def __init__(self) -> None:
        self._varying: dict[str, list[Any]] = {name: [] for name in _VARYING}
        self._runs: list[tuple[str, int, int, bool]] = []
        self._run_ends: list[int] = []
        self._names: list[Any] = []
        self._keys: dict[Model, dict[str, bytes]] = defaultdict(dict)

    def read(self, schema: Schema, text: str, first_line: int, session: str) -> Tally:
        reader = Reader(schema, text, first_line, session)
        batches = Batches(reader)
        names: list[str] = []
        keys: list[bytes] = []
        blocks: dict[Attribute, list[Any]] = defaultdict(list)
        for first, (edit, model, (name, *_), stamp, contents, span), lines in reader:
            if edit or name.startswith(ALLOCATING):
                raise NeedsOrder
            key = self._keys[model][name] = object_key(model, name)
            self._names += (key, model.name, name, stamp)
            batches.add(model, len(names), lines)
            names.append(name)
            keys.append(key)
            reader.tally.stored += span
            for content in contents:
                if content.comment:
                    self._add([first[0]], model, [name], [key], content)
                else:
                    attribute, [(_, [block])], _ = content.steps[0]
                    blocks[attribute].append((first[0], key, block, stamp))
        for attribute, rows in blocks.items():
            numbers, owners, texts, stamps = map(list, zip(*rows, strict=True))
            self._step(numbers, owners, owners, Step(attribute, [(None, texts)], [stamps]), OWN)
        for model, (tag_lines, paragraphs, content) in batches:
            reader.tally.stored += sum([line[1] for line in tag_lines])
            subjects, owners = [names[p] for p in paragraphs], [keys[p] for p in paragraphs]
            self._add([line[0] for line in tag_lines], model, subjects, owners, content)
        return reader.tally

    def write(self, lake: Lake) -> tuple[StoredFile, StoredFile]:
        """The files of facts and of names. A fact's `row` is its place in the order of the text."""
        columns = {name: pa.array(self._varying[name], kind) for name, kind in _VARYING.items()}
        ends = pa.array(self._run_ends, pa.int32())
        run = pc.run_end_decode(pa.RunEndEncodedArray.from_arrays(ends, pa.arange(0, len(ends))))
        for at, (name, kind) in enumerate(_SHARED.items()):
            columns[name] = pa.array([shared[at] for shared in self._runs], kind).take(run)
        columns["row"] = pc.sort_indices(pc.sort_indices(columns.pop("line"))).cast(pa.int64())
        return write_arrow(lake, WORK, pa.table(columns)), write_rows(
            lake, WORK, _NAMES, self._names
        )

    def _keys_of(self, model: Model, names: Column) -> list[bytes]:
        known = self._keys[model]
        for name in dict.fromkeys(names):
            if name not in known:
                if name.startswith(ALLOCATING):
                    raise NeedsOrder
                key = known[name] = object_key(model, name)
                self._names += (key, model.name, name, None)
        return list(map(known.__getitem__, names))

    def _add(
        self, lines: list[int], model: Model, names: Column, owners: list[bytes], content: Content
    ) -> None:
        steps, origin = list(content.steps), OWN
        if steps and steps[0].values:
            attribute, [(target, others), *_], stamps = steps[0]
            if target and attribute.owner:
                owners, origin = self._keys_of(target, others), FOREIGN
                steps[0] = Step(attribute.owner, [(model, names)], stamps)
        entities = parents = owners
        for step in steps:
            if origin == OWN and step.attribute.has_mirror:
                self._mirror(lines, model, names, step)
            parents, entities = entities, self._step(lines, owners, entities, step, origin)
        if content.comment:
            texts, dates = content.comment
            values: list[tuple[Model | None, Column]] = [(None, texts)]
            if steps:
                values += [(None, [steps[-1].attribute.name] * len(lines)), *steps[-1].values]
            self._step(lines, owners, parents, Step(COMMENT, values, [dates] * len(values)), origin)

    def _mirror(self, lines: list[int], model: Model, names: Column, step: Step) -> None:
        for at, mirror in step.attribute.mirrors([column[0] for _, column in step.values]):
            if mirror.slots[0].target is model:
                far = self._keys_of(mirror.model, step.values[at][1])
                opposite = Step(mirror, [(model, names)], [step.stamps[at]])
                self._step(lines, far, far, opposite, FOREIGN)

    def _step(
        self, lines: list[int], owners: list[bytes], entities: list[bytes], step: Step, origin: int
    ) -> list[bytes]:
        """Log one step of some lines, and give the keys of its components."""
        attribute, values, stamps = step
        is_partial = len(values) < len(attribute.slots) or attribute.repeats
        facts = {"line": lines, "object": owners, "entity": entities, "stamp": stamps[0]}
        if not attribute.is_component:
            given = self._valued(*values[0]) if values else {}
            given |= {} if attribute.slots else {"value": ["true"] * len(lines)}
            given |= {"unique_key": [0] * len(lines)} if attribute.has_unique_slot else {}
            self._append((attribute.name, PLAIN, origin, is_partial), facts | given)
            return entities
        words = spelt(values)
        keys = component_keys(entities, attribute, words)
        link = facts | {"ref": keys} | _checksums(attribute, words, len(lines))
        self._append((attribute.name, LINK, origin, is_partial), link)
        for slot, value in enumerate(values):
            given = {"entity": keys, "stamp": stamps[slot], **self._valued(*value)}
            self._append((attribute.slot(slot).attribute, slot, origin, False), facts | given)
        return keys

    def _valued(self, target: Model | None, column: Column) -> dict[str, list[Any]]:
        return {"ref": self._keys_of(target, column)} if target else {"value": column}

    def _append(self, shared: tuple[str, int, int, bool], columns: dict[str, Any]) -> None:
        nulls = [None] * len(columns["line"])
        for name, column in self._varying.items():
            column += columns.get(name, nulls)
        self._runs.append(shared)
        self._run_ends.append(len(self._varying["line"]))


def _checksums(attribute: Attribute, words: list[Column], size: int) -> dict[str, list[int]]:
    checksums = {}
    if words and (len(attribute.slots) > 1 or attribute.repeats):
        checksums["head"] = list(map(mmh3.hash, words[0]))
    if attribute.has_unique_slot:
        leading = map("\0".join, zip(*words[: attribute.key_length], strict=True))
        checksums["unique_key"] = list(map(mmh3.hash, leading)) or [0] * size
    return checksums
