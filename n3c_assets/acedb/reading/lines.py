"""Reading headers, and the values of tag lines. Lines of one layout are read as columns."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from n3c_assets.acedb.models import Attribute, Model, Schema, Slot
from n3c_assets.acedb.reading.layout import Layout, comment_token, lay_out
from n3c_assets.acedb.reading.syntax import (
    Line,
    LineError,
    Paragraph,
    Paragraphs,
    Token,
    check_text,
    is_plain_text,
    read_header,
    strip_quotes,
    tokenise,
    unescape,
    unquote,
)
from n3c_assets.acedb.reading.values import Stamps, read_date, read_floats, read_ints, shown

ALLOCATING = ("__ALLOCATE__", "__ASSIGN__")
_SEQUENCE = re.compile(r"[A-Za-z*.-]*")
_NOT_RESIDUES = re.compile(r"[\s\d]+")
_ANOTHER_HEADER = re.compile(r"(-[DRA]\s+)?\w+\s*:\s*\S|-[RA]\s+\w+\s")

# An object as a line names it: its class and its name.
Name = tuple[Model, str]
# One text for each of some lines.
Column = list[str]


class Step(NamedTuple):
    """One part of some lines that have the same layout."""

    attribute: Attribute
    # For each value: the class that it names, if any, and its column.
    values: list[tuple[Model | None, Column]]
    # For each value or, if there is none, for the tag.
    stamps: list[Column]


class Columns(NamedTuple):
    """Some lines' tokens: given a token's place, its words or its stamps, without quotes."""

    size: int
    words: Callable[[int], Column]
    stamps: Callable[[int], Column]

    @classmethod
    def of(cls, lines: Sequence[list[Token]]) -> "Columns":
        return cls(
            len(lines),
            lambda at: [strip_quotes(tokens[at][0]) for tokens in lines],
            lambda at: [tokens[at][1] for tokens in lines],
        )


class Content(NamedTuple):
    steps: list[Step]
    # The texts and stamps of a -C comment on the last token.
    comment: tuple[Column, Column] | None = None


class Heading(NamedTuple):
    edit: str
    model: Model
    # Two for a rename, else one.
    names: list[str]
    stamp: str
    # A comment on the object, or the text of a LongText, DNA or Peptide.
    contents: list[Content]
    # How many lines of the file it takes.
    span: int


class Refusal(NamedTuple):
    line: int
    raw: str
    reason: str


@dataclass
class Tally:
    """Where the lines of a file went."""

    blank: int = 0
    stored: int = 0
    ignored: int = 0
    quarantined: int = 0
    refusals: list[Refusal] = field(default_factory=list)
    cut: list[int] = field(default_factory=list)


class Reader:
    """Reads a text against the models, and tallies the lines that it refuses."""

    def __init__(self, schema: Schema, text: str, first_line: int, session: str) -> None:
        self.tally = Tally()
        self.is_plain_text = is_plain_text(text)
        self._schema = schema
        self._session = session
        self._stamps = Stamps(session)
        self._paragraphs = Paragraphs(text, first_line)

    def refuse(self, line: Line, reason: object) -> None:
        raw = self._paragraphs.raw(line).encode(errors="surrogateescape")
        self.tally.quarantined += line[1]
        refusal = Refusal(line[0], raw.decode(errors="backslashreplace"), f"{reason}.")
        self.tally.refusals.append(refusal)

    def __iter__(self) -> Iterator[tuple[Line, Heading, Iterator[Line]]]:
        """Each usable header, with its tag lines."""
        for paragraph in self._paragraphs:
            try:
                heading = self._heading(paragraph)
            except LineError as error:
                self.refuse(paragraph.first, error)
                for line in paragraph.lines:
                    self.refuse(line, f"Its object, on line {paragraph.first[0]}, was refused")
                continue
            yield paragraph.first, heading, iter(() if heading.model.is_block else paragraph.lines)
        self.tally.blank = self._paragraphs.blank_lines
        self.tally.cut = self._paragraphs.cut_lines

    def fit(
        self, model: Model, line: Line, rest: Iterator[Line]
    ) -> tuple[Layout, list[Token]] | None:
        """A tag line's layout and tokens, or None if it has been refused or ignored."""
        try:
            if not self.is_plain_text:
                check_text(line[2])
            tokens = tokenise(line[2])
            for word, _ in tokens:
                strip_quotes(word)
            layout = lay_out(model, tokens)
        except LineError as error:
            is_class = self._schema.find_class(read_header(line[2]).class_name)
            if is_class and _ANOTHER_HEADER.match(line[2]):
                # The lines that follow belong to that object, not to this one.
                for stray in (line, *rest):
                    self.refuse(stray, f"The header on line {line[0]} needs a blank line above it")
            else:
                self.refuse(line, error)
            return None
        if layout.parts and layout.parts[0].attribute.is_ignored:
            self.tally.ignored += line[1]
            return None
        return layout, tokens

    def content(self, layout: Layout, columns: Columns) -> Content:
        """The values and stamps of lines with one layout. Raises LineError if any is wrong."""
        stamp_of = self._stamps.__getitem__
        dated = {
            at: list(map(stamp_of, columns.stamps(at)))
            if at >= 0
            else [self._session] * columns.size
            for part in layout.parts
            for at in part.stamps
        }
        steps = []
        for attribute, choice, values, stamps in layout.parts:
            read = [(slot.target, self._read(slot, columns.words(at))) for slot, at in values]
            chosen = [(None, [choice] * columns.size)] if choice else []
            steps.append(Step(attribute, [*chosen, *read], [dated[at] for at in stamps]))
        if steps and steps[0].attribute.is_lightweight:
            # The values to the left are shared with older features, so the newest dates this one.
            newest = self._stamps.newest(steps[0].stamps)
            steps = [step._replace(stamps=[newest] * len(step.stamps)) for step in steps]
        if layout.comment is None:
            return Content(steps)
        texts = list(map(unescape, columns.words(layout.comment)))
        return Content(steps, (texts, list(map(stamp_of, columns.stamps(layout.comment)))))

    def _read(self, slot: Slot, words: Column) -> Column:
        if slot.kind == "int":
            return read_ints(words)
        if slot.kind == "float":
            return read_floats(words)
        if slot.kind == "date":
            dates = {word: read_date(word, self._session) for word in set(words)}
            return list(map(dates.__getitem__, words))
        texts = [unescape(word) if "\\" in word else word for word in words]
        return _object_names(texts) if slot.target else texts

    def _heading(self, paragraph: Paragraph) -> Heading:
        _, span, text = paragraph.first
        if not self.is_plain_text:
            check_text(text)
        if text[0] == "@":
            raise LineError("@file is refused: name each file to import")
        edit, class_name, tokens = paragraph.header
        model = self._schema.find_class(class_name)
        if model is None:
            raise LineError(f"{shown(class_name)} is not a class of the models")
        count = 2 if edit in ("R", "A") else 1
        if len(tokens) < count:
            raise LineError(f"A name is missing after {model.name}")
        names = _object_names([unquote(word) for word, _ in tokens[:count]])
        stamp, contents = self._stamps[tokens[count - 1][1]], []
        # ACeDB ignores what follows a name, and curated files rely on it for a comment with one /.
        if len(tokens) > count and tokens[count][0][0] != "/":
            if tokens[count][0] != "-C":
                raise LineError(
                    f"{shown(tokens[count][0])} follows the name; quote a name with blanks"
                )
            layout = Layout((), comment=comment_token([word for word, _ in tokens], count))
            contents.append(self.content(layout, Columns.of([tokens])))
        if model.is_block and not edit:
            span += sum(line[1] for line in paragraph.lines)
            if (block := _block(paragraph, model)).strip():
                contents.append(Content([Step(model.attributes[0], [(None, [block])], [[stamp]])]))
        return Heading(edit, model, names, stamp, contents, span)


def _block(paragraph: Paragraph, model: Model) -> str:
    if model.name != "LongText":
        text = _NOT_RESIDUES.sub("", "".join(line[2] for line in paragraph.lines))
        if not _SEQUENCE.fullmatch(text):
            raise LineError("The sequence holds a sign that is not a letter, *, . or -")
        return text
    if paragraph.block is None:
        raise LineError("The LongText has no line ***LongTextEnd***")
    check_text(paragraph.block)
    return paragraph.block


def _object_names(texts: Column) -> Column:
    names = [text.strip(" ") for text in texts]
    if not all(names):
        raise LineError("An object's name is empty")
    return names
