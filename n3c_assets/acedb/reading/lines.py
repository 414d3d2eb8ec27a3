"""Fitting headers and tag lines to the model."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from n3c_assets.acedb.models import COMMENT, Attribute, Model, Schema
from n3c_assets.acedb.models.schema import Tag, Tags
from n3c_assets.acedb.reading.syntax import (
    Line,
    LineError,
    Paragraph,
    Paragraphs,
    check_text,
    is_plain_text,
    read_header,
    tokenise,
    unescape,
    unquote,
)
from n3c_assets.acedb.reading.values import (
    Stamps,
    read_date,
    read_float,
    read_int,
    shown,
    stamp_order,
)

ALLOCATING = ("__ALLOCATE__", "__ASSIGN__")
# Hashes may embed themselves, so a line could nest without end.
DEEPEST_LINE = 50
_SEQUENCE = re.compile(r"[A-Za-z*.-]*")
_NOT_RESIDUES = re.compile(r"[\s\d]+")
_ANOTHER_HEADER = re.compile(r"(-[DRA]\s+)?\w+\s*:\s*\S|-[RA]\s+\w+\s")

Token = tuple[str, str]
# An object as a line names it: its class and its name.
Name = tuple[Model, str]
# A tag's attribute, the values after it, and their stamps: the tag's own if there is no value.
# The steps of a line lead from the object through its components.
Step = tuple[Attribute, list[str | Name], list[str]]


class Edit(NamedTuple):
    """What a line asks for besides adding its steps."""

    deletes: bool = False
    # The step, and the position among its values, that -R stood before.
    replaces: tuple[int, int] | None = None
    # The text and stamp of a -C comment on the last token.
    comment: tuple[str, str] | None = None


class Heading(NamedTuple):
    edit: str
    model: Model
    # Two for a rename, else one.
    names: list[str]
    stamp: str


class Refusal(NamedTuple):
    line: int
    raw: str
    reason: str


@dataclass
class Tally:
    """Where the lines of a file went."""

    blank: int = 0
    stored: int = 0
    repeated: int = 0
    ignored: int = 0
    quarantined: int = 0
    refusals: list[Refusal] = field(default_factory=list)
    cut: list[int] = field(default_factory=list)


Fitted = tuple[Line, list[Step], Edit | None]


class Reader:
    """Reads a text as headings with their lines, and tallies the lines that it refuses."""

    def __init__(self, schema: Schema, text: str, first_line: int, session: str) -> None:
        self.tally = Tally()
        self._schema = schema
        self._session = session
        self._stamps = Stamps(session)
        self._paragraphs = Paragraphs(text, first_line)
        self._is_plain_text = is_plain_text(text)

    def refuse(self, line: Line, reason: object) -> None:
        raw = self._paragraphs.raw(line).encode(errors="surrogateescape")
        self.tally.quarantined += line[1]
        refusal = Refusal(line[0], raw.decode(errors="backslashreplace"), f"{reason}.")
        self.tally.refusals.append(refusal)

    def __iter__(self) -> Iterator[tuple[Line, Heading, Iterator[Fitted]]]:
        for paragraph in self._paragraphs:
            try:
                heading, comment = self._heading(paragraph)
                if heading.model.is_block and not heading.edit:
                    lines = self._block(paragraph, heading)
                else:
                    lines = self._tag_lines(paragraph, heading.model)
            except LineError as error:
                self.refuse(paragraph.first, error)
                for line in paragraph.lines:
                    self.refuse(line, f"Its object, on line {paragraph.first[0]}, was refused")
                continue
            yield paragraph.first, heading, _after(paragraph.first, comment, lines)
        self.tally.blank = self._paragraphs.blank_lines
        self.tally.cut = self._paragraphs.cut_lines

    def _heading(self, paragraph: Paragraph) -> tuple[Heading, Edit | None]:
        text = paragraph.first[2]
        check_text(text)
        if text[0] == "@":
            raise LineError("@file is refused: name each file to import")
        edit, class_name, tokens = paragraph.header
        model = self._schema.find_class(class_name)
        if model is None:
            raise LineError(f"{shown(class_name)} is not a class of the models")
        count = 2 if edit in ("R", "A") else 1
        names = [_object_name(word) for word, _ in tokens[:count]]
        if len(names) < count:
            raise LineError(f"A name is missing after {model.name}")
        # ACeDB ignores what follows a name, and curated files rely on it for a comment with one /.
        has_more = len(tokens) > count and tokens[count][0][0] != "/"
        comment = Edit(comment=self._comment(tokens, count)) if has_more else None
        return Heading(edit, model, names, self._stamps[tokens[count - 1][1]]), comment

    def _block(self, paragraph: Paragraph, heading: Heading) -> Iterator[Fitted]:
        span = sum(line[1] for line in paragraph.lines)
        if heading.model.name != "LongText":
            text = _NOT_RESIDUES.sub("", "".join(line[2] for line in paragraph.lines))
            if not _SEQUENCE.fullmatch(text):
                raise LineError("The sequence holds a sign that is not a letter, *, . or -")
        elif paragraph.block is None:
            raise LineError("The LongText has no line ***LongTextEnd***")
        else:
            check_text(paragraph.block)
            text = unescape(paragraph.block.replace("\\\n", "\\\\\n"))
        steps: list[Step] = [(heading.model.attributes[0], [text], [heading.stamp])]
        if not text.strip():
            self.tally.ignored += span
        return iter([((paragraph.first[0], span, ""), steps, None)] if text.strip() else [])

    def _tag_lines(self, paragraph: Paragraph, model: Model) -> Iterator[Fitted]:
        lines = iter(paragraph.lines)
        for line in lines:
            try:
                if not self._is_plain_text:
                    check_text(line[2])
                steps, edit = self._fit(model, tokenise(line[2]))
            except LineError as error:
                if not self._is_header(line[2]):
                    self.refuse(line, error)
                    continue
                # The lines that follow belong to that object, not to this one.
                for stray in (line, *lines):
                    self.refuse(stray, f"The header on line {line[0]} needs a blank line above it")
                return
            if steps and steps[0][0].is_ignored:
                self.tally.ignored += line[1]
            else:
                yield line, steps, edit

    def _is_header(self, text: str) -> bool:
        model = self._schema.find_class(read_header(text).class_name)
        return bool(model and _ANOTHER_HEADER.match(text))

    def _fit(self, model: Model, tokens: list[Token]) -> tuple[list[Step], Edit | None]:
        edit = Edit(deletes=True) if tokens[0][0] == "-D" else None
        if edit:
            del tokens[0]
        if len(tokens) > 1 and tokens[1][0] == ":":
            del tokens[1]
        steps: list[Step] = []
        tags, at, count = model.tags, 0, len(tokens)
        while at < count and tokens[at][0] != "-C":
            tag, at = _last_tag(tags, tokens, at, model, steps)
            values: list[str | Name] = [tag.choice] if tag.choice else []
            stamps = [tokens[at - 1][1]]
            if tag.slots and at < count:
                at, replaced = self._values(tag, tokens, at, values, stamps)
                if replaced is not None:
                    edit = (edit or Edit())._replace(replaces=(len(steps), replaced))
            steps.append((tag.attribute, values, stamps))
            tags = tag.after
        if at < count:
            edit = (edit or Edit())._replace(comment=self._comment(tokens, at))
        elif not steps:
            raise LineError("A tag is missing after -D")
        self._date(steps)
        return steps, edit

    def _values(
        self, tag: Tag, tokens: list[Token], at: int, values: list[str | Name], stamps: list[str]
    ) -> tuple[int, int | None]:
        """Read a tag's values. Gives the next token's place, and the position of any -R."""
        slots, replaced = tag.slots, None
        last, position = len(slots) - 1, 0
        while at < len(tokens):
            word, stamp = tokens[at]
            if word == "-C":
                break
            if position > last and (not tag.attribute.repeats or word.lower() in tag.after):
                break
            at += 1
            if word == "-R" and at < len(tokens):
                replaced = len(values)
                continue
            slot = slots[position if position < last else last]
            position += 1
            if not values:
                stamps.clear()
            stamps.append(stamp)
            if slot.target:
                values.append((slot.target, _object_name(word)))
            else:
                values.append(self._literal(slot.kind, word))
        return at, replaced

    def _literal(self, kind: str, word: str) -> str:
        if kind == "text":
            if word == "-O":
                raise LineError("A stamp is missing after -O")
            return unquote(word)
        if kind == "int":
            return read_int(unquote(word))
        if kind == "float":
            return read_float(unquote(word))
        return read_date(unquote(word), self._session)

    def _comment(self, tokens: list[Token], at: int) -> tuple[str, str]:
        if tokens[at][0] != "-C":
            raise LineError(f"{shown(tokens[at][0])} follows the name; quote a name with blanks")
        if len(tokens) != at + 2:
            raise LineError("-C takes one text, and only a stamp may follow it")
        word, stamp = tokens[at + 1]
        return unquote(word), self._stamps[stamp]

    def _date(self, steps: list[Step]) -> None:
        """Check the stamps. A token without one is as old as the next token that has one."""
        if len(steps) > DEEPEST_LINE:
            raise LineError(f"It passes through more than {DEEPEST_LINE} hashes")
        known, word = self._stamps, ""
        for _, _, stamps in reversed(steps):
            for position in range(len(stamps) - 1, -1, -1):
                word = stamps[position] or word
                stamps[position] = known[word]
        if steps and steps[0][0].is_lightweight:
            # The values to the left are shared with older features, so the newest dates this one.
            stamp = max(steps[0][2], key=stamp_order)
            for _, _, stamps in steps:
                stamps[:] = [stamp] * len(stamps)


def comment_step(on: Step | None, text: str, stamp: str) -> Step:
    """A comment on a step's last token, or on the object."""
    values: list[str | Name] = [text, on[0].name, *on[1]] if on else [text]
    return COMMENT, values, [stamp] * len(values)


def _after(header: Line, comment: Edit | None, lines: Iterator[Fitted]) -> Iterator[Fitted]:
    return iter([((header[0], 0, ""), [], comment), *lines]) if comment else lines


def _object_name(word: str) -> str:
    name = unquote(word).strip(" ")
    if not name:
        raise LineError("An object's name is empty")
    return name


def _last_tag(
    tags: Tags, tokens: list[Token], at: int, model: Model, steps: list[Step]
) -> tuple[Tag, int]:
    """Follow a run of tags, each somewhere below the one before."""
    word = tokens[at][0]
    tag = tags[word]
    if tag is None:
        if not steps:
            raise LineError(f"{shown(word)} is not a tag of {model.name}")
        problem = "is not a tag of the hash" if tags else "is past the end of the model"
        raise LineError(f"{shown(word)} {problem} after {steps[-1][0].tags[-1]}")
    at += 1
    while tag.below and at < len(tokens):
        word = tokens[at][0]
        lower = None if tag.slots and word[0] == '"' else tag.below[word]
        if lower is None:
            if not tag.slots and not tag.after and word != "-C":
                raise LineError(f"{shown(word)} is not a tag under {tag.word}")
            break
        tag, at = lower, at + 1
    return tag, at
