"""Applying a text's paragraphs to the database, line by line."""

from collections.abc import Iterator
from typing import Any

from n3c_assets.acedb.editing.minting import Mint
from n3c_assets.acedb.editing.operations import Operations, Resolved
from n3c_assets.acedb.editing.workspace import NameRow, Workspace
from n3c_assets.acedb.models import COMMENT, Attribute
from n3c_assets.acedb.models.schema import Value
from n3c_assets.acedb.reading.keys import component_key, object_key, spelt
from n3c_assets.acedb.reading.lines import (
    ALLOCATING,
    Edit,
    Fitted,
    Heading,
    Name,
    Reader,
    Step,
    Tally,
)
from n3c_assets.acedb.reading.log import OWN
from n3c_assets.acedb.reading.syntax import Line, LineError
from n3c_assets.acedb.reading.values import shown
from n3c_assets.acedb.store.database import Counts, Database
from n3c_assets.acedb.store.tables import FIRST
from n3c_assets.acedb.store.transactions import transactions_for

_Paragraph = tuple[Line, Heading, list[Fitted]]


class Editor:
    def __init__(self, database: Database, mint: Mint, text: str, first_line: int, session: str):
        self._database, self._mint = database, mint
        self._reader = Reader(database.schema, text, first_line, session)
        self._paragraphs = [(first, head, list(lines)) for first, head, lines in self._reader]
        self._txs = transactions_for(database, {session, *_stamps(self._paragraphs)})
        self.workspace = Workspace(database)
        self._operations = Operations(self.workspace, self._txs[session])
        self._known_labels = len(mint.minted)
        self._written = {object_key(*name) for name in _names(self._paragraphs)}

    def apply(self) -> Tally:
        self._load_ahead()
        tally = self._reader.tally
        for first, heading, lines in self._paragraphs:
            try:
                subject = self._heading(heading, lines)
            except LineError as error:
                for line in (first, *(fitted[0] for fitted in lines)):
                    self._reader.refuse(line, error)
                continue
            tally.stored += first[1]
            for line, steps, edit in lines:
                try:
                    self._line(subject, steps, edit or Edit())
                    tally.stored += line[1]
                except LineError as error:
                    self._reader.refuse(line, error)
        return tally

    def save(self) -> None:
        self._record_allocations(self._known_labels)
        self.workspace.save(self._operations.logged, self._operations.added)

    def _load_ahead(self) -> None:
        """Fetch in a few queries what the lines would otherwise ask for one by one."""
        workspace = self.workspace
        workspace.look_up(_names(self._paragraphs))
        objects: list[Name] = []
        searches: list[tuple[Name, Attribute | None]] = []
        for _, heading, lines in self._paragraphs:
            subject = (heading.model, heading.names[0])
            objects += [(heading.model, name) for name in heading.names]
            searches += [((heading.model, name), None) for name in heading.names if heading.edit]
            for attribute, values, _ in (steps[0] for _, steps, _ in lines if steps):
                cleared = [*attribute.rivals, *(() if values else attribute.below)]
                cleared += [attribute] * attribute.is_single
                searches += [(subject, other.owner) for other in cleared if other.owner]
                target = values[0] if values else ""
                if isinstance(target, str):
                    continue
                inbound = attribute.inbound
                is_exclusive = inbound and (inbound.is_single or inbound.rivals)
                if attribute.owner or attribute.mirror or is_exclusive:
                    objects.append(target)
                if inbound and is_exclusive:
                    searches += [
                        (target, end.owner) for end in (inbound, *inbound.rivals) if end.owner
                    ]
        workspace.load(row.entity for row in map(workspace.find, objects) if row)
        found = ((workspace.find(name), attribute) for name, attribute in searches)
        workspace.load_referrers((row.entity, attribute) for row, attribute in found if row)

    def _heading(self, heading: Heading, lines: list[Fitted]) -> NameRow | None:
        name = self._real((heading.model, heading.names[0]), is_header=True)
        row = self.workspace.find(name)
        if not heading.edit:
            if row is None and lines and all(edit and edit.deletes for _, _, edit in lines):
                return None
            row = self._object(name, self._txs[heading.stamp])
            row.is_changed |= row.origin != OWN
            row.origin = OWN
        elif row is None:
            raise LineError(f"There is no {heading.model.name} named {shown(name[1])}")
        elif heading.edit == "D":
            self._operations.delete_object(row)
        else:
            new = self._real((heading.model, heading.names[1]), is_header=True)
            self._operations.rename(row, new, keeps_alias=heading.edit == "A")
        return row

    def _line(self, subject: NameRow | None, steps: list[Step], edit: Edit) -> None:
        if subject is None:
            return
        steps = [(a, [self._real_value(v) for v in values], stamps) for a, values, stamps in steps]
        resolved = self._resolve(subject, steps, creates=not edit.deletes)
        if edit.deletes:
            if not steps:
                raise LineError("A tag is missing after -D")
            comment = edit.comment[0] if edit.comment else None
            self._operations.delete(subject.entity, resolved, comment)
            return
        if edit.replaces:
            self._operations.replace_value(subject.entity, resolved, *edit.replaces)
        for step in resolved:
            self._date_back(subject, min(step.txs))
        note = edit.comment and Resolved(COMMENT, [edit.comment[0]], [self._txs[edit.comment[1]]])
        self._operations.add(subject.entity, resolved, note)

    def _resolve(self, subject: NameRow, steps: list[Step], *, creates: bool) -> list[Resolved]:
        resolved: list[Resolved] = []
        key = object_key(subject.model, subject.name)
        for attribute, given, stamps in steps:
            txs = [self._txs[stamp] if creates else 0 for stamp in stamps]
            values: list[Value] = []
            for value, tx in zip(given, txs, strict=False):
                if isinstance(value, str):
                    values.append(value)
                else:
                    row = self._object(value, tx) if creates else self.workspace.find(value)
                    values.append(row.entity if row else 0)
            if attribute.owner and given and not resolved and not isinstance(given[0], str):
                own_name = spelt([(subject.model, subject.name)])
                key = component_key(object_key(*given[0]), attribute.owner, own_name)
            else:
                key = component_key(key, attribute, spelt(given))
            resolved.append(Resolved(attribute, values, txs, key))
        return resolved

    def _object(self, name: Name, tx: int) -> NameRow:
        row = self.workspace.find(name) or self.workspace.create(name, tx)
        self._date_back(row, tx)
        return row

    @staticmethod
    def _date_back(row: NameRow, tx: int) -> None:
        if row.kind == FIRST and tx < row.tx:
            row.tx, row.is_changed = tx, True

    def _real_value(self, value: str | Name) -> str | Name:
        return value if isinstance(value, str) else self._real(value, is_header=False)

    def _real(self, name: Name, *, is_header: bool) -> Name:
        if not name[1].startswith(ALLOCATING):
            return name
        known = len(self._mint.minted)
        real = self._mint.real_name(
            name, is_header=is_header, is_taken=lambda new: object_key(*new) in self._written
        )
        if len(self._mint.minted) > known:
            self.workspace.assume_new(real)
        return real

    def _record_allocations(self, known: int) -> None:
        rows: list[Any] = []
        for number, (label, model, name) in enumerate(self._mint.minted[known:], known):
            if row := self.workspace.find((model, name)):
                rows += (f"{self._mint.basis_t}:{label or f'#{number}'}", row.entity)
        self._database.append_rows("_temp_allocations", rows)
        self._database.counts += Counts(allocated=len(rows) // 2)


def _stamps(paragraphs: list[_Paragraph]) -> Iterator[str]:
    for _, heading, lines in paragraphs:
        yield heading.stamp
        for _, steps, edit in lines:
            if not (edit and edit.deletes):
                yield from (stamp for step in steps for stamp in step[2])
                yield from edit.comment[1:] if edit and edit.comment else ()


def _names(paragraphs: list[_Paragraph]) -> Iterator[Name]:
    for _, heading, lines in paragraphs:
        yield from ((heading.model, name) for name in heading.names)
        values = (value for _, steps, _ in lines for step in steps for value in step[1])
        yield from (value for value in values if not isinstance(value, str))
