"""A text as the list of what it says, paragraph by paragraph and line by line."""

from collections.abc import Iterator
from typing import NamedTuple

from n3c_assets.acedb.models import Attribute, Model
from n3c_assets.acedb.reading.layout import Layout
from n3c_assets.acedb.reading.lines import Columns, Content, Heading, Name, Reader
from n3c_assets.acedb.reading.syntax import Line, LineError


class Said(NamedTuple):
    """A tag with its values and their stamps."""

    attribute: Attribute
    values: list[str | Name]
    stamps: list[str]


class Statement(NamedTuple):
    line: Line
    steps: list[Said]
    # The text and stamp of a -C comment on the last token.
    comment: tuple[str, str] | None
    deletes: bool
    replaces: tuple[int, int] | None


class Passage(NamedTuple):
    first: Line
    heading: Heading
    statements: list[Statement]

    def names(self) -> Iterator[Name]:
        yield from ((self.heading.model, name) for name in self.heading.names)
        values = (value for line in self.statements for step in line.steps for value in step.values)
        yield from (value for value in values if not isinstance(value, str))

    def stamps(self) -> Iterator[str]:
        yield self.heading.stamp
        for statement in self.statements:
            if not statement.deletes:
                yield from (stamp for step in statement.steps for stamp in step.stamps)
                yield from statement.comment[1:] if statement.comment else ()


def read_script(reader: Reader) -> list[Passage]:
    passages = []
    for first, heading, lines in reader:
        own = [_statement((first[0], 0, ""), Layout(()), content) for content in heading.contents]
        statements = [*own, *_statements(reader, heading.model, lines)]
        passages.append(Passage((first[0], heading.span, first[2]), heading, statements))
    return passages


def _statements(reader: Reader, model: Model, lines: Iterator[Line]) -> Iterator[Statement]:
    for line in lines:
        if fitted := reader.fit(model, line, lines):
            layout, tokens = fitted
            try:
                yield _statement(line, layout, reader.content(layout, Columns.of([tokens])))
            except LineError as error:
                reader.refuse(line, error)


def _statement(line: Line, layout: Layout, content: Content) -> Statement:
    steps = [
        Said(
            attribute,
            [(target, text) if target else text for target, [text] in values],
            [stamp for [stamp] in stamps],
        )
        for attribute, values, stamps in content.steps
    ]
    comment = (content.comment[0][0], content.comment[1][0]) if content.comment else None
    return Statement(line, steps, comment, layout.deletes, layout.replaces)
