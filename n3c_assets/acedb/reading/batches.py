"""Sorting a chunk's tag lines into batches of one layout, each of which is read as columns.

A dump has few shapes of line. A line's outline is what is left of it without its quoted texts and
its digits, and is far cheaper to find than its tokens. So only the first line with an outline is
fitted to the model; the others are checked against it, a column at a time.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from n3c_assets.acedb.models import Model
from n3c_assets.acedb.reading.layout import Layout, lay_out
from n3c_assets.acedb.reading.lines import Column, Columns, Content, Reader
from n3c_assets.acedb.reading.syntax import Line, LineError, Token, tokenise

# Fewer lines than this are not worth reading as columns of their own.
_SMALLEST_BATCH = 8
_NUMERIC = ("int", "float", "date")


class Batch(NamedTuple):
    lines: list[Line]
    # The number of each line's paragraph.
    paragraphs: list[int]
    content: Content


class NeedsOrder(Exception):  # noqa: N818
    """The text edits or allocates, so its lines must be applied one by one."""


@dataclass(slots=True)
class _Outlined:
    lines: list[Line] = field(default_factory=list)
    paragraphs: list[int] = field(default_factory=list)
    # Each line cut at its quotes, one after another.
    pieces: list[str] = field(default_factory=list)


class _Tokenised(NamedTuple):
    line: Line
    paragraph: int
    tokens: list[Token]


class Batches:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._outlined: dict[Model, dict[bytes, _Outlined]] = defaultdict(dict)
        self._tokenised: dict[tuple[Model, Layout], list[_Tokenised]] = defaultdict(list)

    def add(self, model: Model, paragraph: int, lines: Iterator[Line]) -> None:
        outlined, is_plain_text = self._outlined[model], self._reader.is_plain_text
        for line in lines:
            text = line[2]
            if not is_plain_text or '\\"' in text:
                self._add_alone(model, paragraph, line, lines)
                continue
            pieces = text.split('"')
            outline = '"'.join(pieces[::2]).encode().translate(None, b"0123456789")
            alike = outlined.get(outline)
            if alike is None or not len(pieces) & 1:
                if self._add_alone(model, paragraph, line, lines) and len(pieces) & 1:
                    outlined[outline] = _Outlined()
                continue
            alike.lines.append(line)
            alike.paragraphs.append(paragraph)
            alike.pieces += pieces

    def __iter__(self) -> Iterator[tuple[Model, Batch]]:
        for model, outlined in self._outlined.items():
            for alike in outlined.values():
                yield from ((model, batch) for batch in self._read_outlined(model, alike))
        for (model, layout), rows in self._tokenised.items():
            yield from ((model, batch) for batch in self._read_tokenised(layout, rows))

    def _add_alone(self, model: Model, paragraph: int, line: Line, rest: Iterator[Line]) -> bool:
        fitted = self._reader.fit(model, line, rest)
        if fitted:
            layout, tokens = fitted
            if layout.deletes or layout.replaces:
                raise NeedsOrder
            self._tokenised[model, layout].append(_Tokenised(line, paragraph, tokens))
        return bool(fitted)

    def _read_outlined(self, model: Model, alike: _Outlined) -> Iterator[Batch]:
        if len(alike.lines) >= _SMALLEST_BATCH:
            try:
                tokens = tokenise(alike.lines[0][2])
                layout = lay_out(model, tokens)
                content = self._reader.content(layout, _columns(layout, tokens, alike))
            except LineError:
                pass
            else:
                yield Batch(alike.lines, alike.paragraphs, content)
                return
        for line, paragraph in zip(alike.lines, alike.paragraphs, strict=True):
            self._add_alone(model, paragraph, line, iter(()))

    def _read_tokenised(self, layout: Layout, rows: list[_Tokenised]) -> Iterator[Batch]:
        """Halve a batch until the lines with a wrong value stand alone."""
        try:
            content = self._reader.content(layout, Columns.of([row.tokens for row in rows]))
        except LineError as error:
            if len(rows) == 1:
                self._reader.refuse(rows[0].line, error)
                return
        else:
            yield Batch([row.line for row in rows], [row.paragraph for row in rows], content)
            return
        yield from self._read_tokenised(layout, rows[: len(rows) // 2])
        yield from self._read_tokenised(layout, rows[len(rows) // 2 :])


def _columns(layout: Layout, tokens: list[Token], alike: _Outlined) -> Columns:
    """The tokens of lines with one outline. Raises LineError unless all are laid out as given."""
    size = len(alike.lines)
    width = len(alike.pieces) // size
    found: list[tuple[str, Column]] = []
    for at in range(width):
        pieces = alike.pieces[at::width]
        if at & 1:
            found.append((f'"{pieces[0]}"', pieces))
        else:
            found += [(column[0], column) for column in _bare_words(pieces)]
    expected = [word for token in tokens for word in (token[0], *("-O", token[1]) * bool(token[1]))]
    if expected != [word for word, _ in found] or layout.deletes or layout.replaces:
        raise LineError
    values = {at: slot.kind for part in layout.parts for slot, at in part.values}
    words, stamps, columns = [], [], (column for _, column in found)
    for at, (word, stamp) in enumerate(tokens):
        words.append(next(columns))
        mark = next(columns) if stamp else [""] * size
        stamps.append(next(columns) if stamp else mark)
        is_value = at in values or at == layout.comment
        may_vary = (is_value and word[0] == '"') or values.get(at) in _NUMERIC
        if not _is_uniform(mark) or not (may_vary or _is_uniform(words[-1])):
            raise LineError
    return Columns(size, words.__getitem__, stamps.__getitem__)


def _is_uniform(column: Column) -> bool:
    return column.count(column[0]) == len(column)


def _bare_words(pieces: Column) -> list[Column]:
    first = pieces[0].split()
    if _is_uniform(pieces):
        return [[word] * len(pieces) for word in first]
    words, width = ' " '.join(pieces).split(), len(first) + 1
    if words[width - 1 :: width] != ['"'] * (len(pieces) - 1) or (len(words) + 1) % width:
        raise LineError
    return [words[at::width] for at in range(len(first))]
