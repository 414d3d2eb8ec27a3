"""Applying paragraphs to the database, line by line."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from n3c_assets.acedb.editing.minting import Mint
from n3c_assets.acedb.editing.operations import Operations, Resolved
from n3c_assets.acedb.editing.script import Passage, Said, Statement, read_script
from n3c_assets.acedb.editing.workspace import NameRow, Workspace
from n3c_assets.acedb.models import COMMENT, Attribute
from n3c_assets.acedb.models.schema import Value
from n3c_assets.acedb.reading.keys import component_keys, object_key, spelt
from n3c_assets.acedb.reading.lines import ALLOCATING, Name, Reader, Tally
from n3c_assets.acedb.reading.syntax import LineError
from n3c_assets.acedb.reading.values import shown
from n3c_assets.acedb.rows import OWN
from n3c_assets.acedb.store.database import Counts, Database
from n3c_assets.acedb.store.tables import FIRST
from n3c_assets.acedb.store.transactions import transactions_for


class Text(NamedTuple):
    """Whole paragraphs of a file. The texts of one file have one session."""

    text: str
    first_line: int
    session: str


class Editor:
    """Texts that follow each other share a workspace, and so its queries and its files."""

    def __init__(self, database: Database, mint: Mint, texts: list[Text]) -> None:
        self._database, self._mint = database, mint
        self._sessions = [text.session for text in texts]
        self._readers = [Reader(database.schema, *text) for text in texts]
        self._scripts = list(map(read_script, self._readers))
        self._passages = [passage for script in self._scripts for passage in script]
        stamps = {stamp for passage in self._passages for stamp in passage.stamps()}
        self._txs = transactions_for(database, {*self._sessions, *stamps})
        self.workspace = Workspace(database)
        self._operations = Operations(self.workspace)
        self._temp_ids: list[Any] = []

    def apply(self) -> list[Tally]:
        self._load_ahead()
        mint, find = self._mint, self.workspace.find
        for session, reader, script in zip(
            self._sessions, self._readers, self._scripts, strict=True
        ):
            names = {name for passage in script for name in passage.names()}
            mint.open(session, names)
            self._operations.now, known = self._txs[session], len(mint.minted)
            for passage in script:
                self._passage(reader, passage)
            for minted in mint.minted[known:]:
                if row := find((minted.model, minted.name)):
                    self._temp_ids += (minted.temp_id, row.entity)
            mint.close(self._txs[session], filter(find, names))
        return [reader.tally for reader in self._readers]

    def save(self) -> None:
        self._database.append_rows("_temp_allocations", self._temp_ids)
        self._database.counts += Counts(allocated=len(self._temp_ids) // 2)
        self.workspace.save(self._operations.logged, self._operations.added)

    def _passage(self, reader: Reader, passage: Passage) -> None:
        try:
            subject = self._heading(passage)
        except LineError as error:
            for line in (passage.first, *(s.line for s in passage.statements if s.line[1])):
                reader.refuse(line, error)
            return
        reader.tally.stored += passage.first[1]
        for statement in passage.statements:
            try:
                if subject:
                    self._statement(subject, statement)
                reader.tally.stored += statement.line[1]
            except LineError as error:
                reader.refuse(statement.line, error)

    def _load_ahead(self) -> None:
        """Fetch in a few queries what the lines would otherwise ask for one by one."""
        workspace = self.workspace
        workspace.look_up({name for passage in self._passages for name in passage.names()})
        objects: list[Name] = []
        searches: list[tuple[Name, Attribute | None]] = []
        for _, heading, statements in self._passages:
            subjects = [(heading.model, name) for name in heading.names]
            objects += subjects
            searches += [(subject, None) for subject in subjects if heading.edit]
            for first in (statement.steps[0] for statement in statements if statement.steps):
                searches += _links_at_stake(subjects[0], first)
                attribute = first.attribute
                is_linked = attribute.owner or attribute.displaced_at_target
                objects += [v for v in first.values[:1] if is_linked and not isinstance(v, str)]
            mirrored = (s for line in statements for s in line.steps if s.attribute.has_mirror)
            objects += [v for step in mirrored for v in step.values if not isinstance(v, str)]
        workspace.load(row.entity for row in map(workspace.find, objects) if row)
        found = ((workspace.find(name), attribute) for name, attribute in searches)
        workspace.load_referrers((row.entity, attribute) for row, attribute in found if row)
        edited = (workspace.find(name) for name, attribute in searches if attribute is None)
        workspace.load_linked(row.entity for row in edited if row)

    def _heading(self, passage: Passage) -> NameRow | None:
        _, heading, statements = passage
        name = self._real((heading.model, heading.names[0]), is_header=True)
        row = self.workspace.find(name)
        if not heading.edit:
            if statements and all(statement.deletes for statement in statements):
                return row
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
        return None if heading.edit else row

    def _statement(self, subject: NameRow, statement: Statement) -> None:
        _, said, comment, deletes, replaces = statement
        said = [step._replace(values=list(map(self._real_value, step.values))) for step in said]
        steps = self._resolve(subject, said, creates=not deletes)
        if deletes:
            self._operations.delete(subject.entity, steps, comment[0] if comment else None)
            return
        if replaces:
            self._operations.replace_value(subject.entity, steps, *replaces)
        for step in steps:
            _date_back(subject, min(step.txs))
        note = comment and Resolved(COMMENT, [comment[0]], [self._txs[comment[1]]])
        self._operations.add(subject.entity, steps, note)

    def _resolve(self, subject: NameRow, said: list[Said], *, creates: bool) -> list[Resolved]:
        resolved: list[Resolved] = []
        own_name = (subject.model, subject.name)
        key = object_key(*own_name)
        for attribute, given, stamps in said:
            txs = [self._txs[stamp] if creates else 0 for stamp in stamps]
            values: list[Value] = []
            for value, tx in zip(given, txs, strict=False):
                if isinstance(value, str):
                    values.append(value)
                else:
                    row = self._object(value, tx) if creates else self.workspace.find(value)
                    values.append(row.entity if row else 0)
            if attribute.owner and given and not resolved and not isinstance(given[0], str):
                key = _component_key(object_key(*given[0]), attribute.owner, [own_name])
            else:
                key = _component_key(key, attribute, given)
            resolved.append(Resolved(attribute, values, txs, key))
        return resolved

    def _object(self, name: Name, tx: int) -> NameRow:
        row = self.workspace.find(name) or self.workspace.create(name, tx)
        _date_back(row, tx)
        return row

    def _real_value(self, value: str | Name) -> str | Name:
        return value if isinstance(value, str) else self._real(value, is_header=False)

    def _real(self, name: Name, *, is_header: bool) -> Name:
        if not name[1].startswith(ALLOCATING):
            return name
        known = len(self._mint.minted)
        real = self._mint.real_name(name, is_header=is_header)
        if len(self._mint.minted) > known:
            self.workspace.assume_new(real)
        return real


def _date_back(row: NameRow, tx: int) -> None:
    if row.kind == FIRST and tx < row.tx:
        row.tx, row.is_changed = tx, True


def _component_key(parent: bytes, attribute: Attribute, values: list[str | Name]) -> bytes:
    columns = ((None, [v]) if isinstance(v, str) else (v[0], [v[1]]) for v in values)
    return component_keys([parent], attribute, spelt(columns))[0]


def _links_at_stake(subject: Name, first: Said) -> Iterator[tuple[Name, Attribute | None]]:
    """The links that a line may remove and other objects own: each target, and the attribute."""
    attribute, values, _ = first
    cleared = [*attribute.rivals, *(() if values else attribute.below)]
    cleared += [attribute] * attribute.is_single
    yield from ((subject, other.owner) for other in cleared if other.owner)
    if values and not isinstance(values[0], str):
        yield from ((values[0], end.owner) for end in attribute.displaced_at_target if end.owner)
