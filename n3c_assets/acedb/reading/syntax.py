"""The text of `.ace` files: paragraphs, lines, tokens and escapes. It needs no model."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

LONGTEXT_END = "***LongTextEnd***"

_QUOTED = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
# Each word of a line, with the stamp that follows it.
tokenise = re.compile(rf'({_QUOTED}|[^ \t]++)(?:[ \t]++-O[ \t]++("[^"]*+"|[^ \t]++))?').findall
_IS_QUOTED = re.compile(_QUOTED).fullmatch
_BEFORE_COMMENT = re.compile(r"(?:[^\\/]++|\\.?|/(?!/))*+")
_CLOSED_QUOTES = re.compile(rf'(?:[ \t]++|{_QUOTED}|[^ \t"][^ \t]*+)*+')
_ESCAPE = re.compile(r"\\(.)")
_ESCAPE_OR_TAB = re.compile(r"(\\.|\t)")
_HEADER = re.compile(r'(?:-([DRA])[ \t]+)?"?([^\s:"]+)"?[ \t]*:?(.*)')
_ESCAPES = str.maketrans({**{sign: f"\\{sign}" for sign in '\\"/%;\t'}, "\n": "\\n\\\n"})
_BLANKS_AFTER_BREAK = re.compile(r"(?<=\n) ")
# NUL, and the stand-ins for bytes that are not text in the file's encoding.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")

# A line's number, how many lines of the file it takes, and its text.
Line = tuple[int, int, str]
# A word and its stamp, as written.
Token = tuple[str, str]


class LineError(Exception):
    """A line does not fit the syntax or the model."""


class Header(NamedTuple):
    # "D", "R" or "A" for an edit of the whole object.
    edit: str
    class_name: str
    tokens: list[Token]


@dataclass(slots=True)
class Paragraph:
    first: Line
    header: Header
    lines: list[Line] = field(default_factory=list)
    # The lines of a LongText, which count as part of the header.
    block: str | None = None


def strip_quotes(word: str) -> str:
    if word[0] != '"':
        return word
    if word[-1] != '"' or len(word) == 1 or (word[-2] == "\\" and not _IS_QUOTED(word)):
        raise LineError("A quote is not closed")
    return word[1:-1]


def unquote(word: str) -> str:
    text = strip_quotes(word)
    return unescape(text) if "\\" in text else text


def unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: "\n" if match[1] == "n" else match[1], text)


def quote(text: str) -> str:
    # A continued line loses its leading blanks, unless the first is escaped.
    escaped = text.translate(_ESCAPES)
    return '"' + (_BLANKS_AFTER_BREAK.sub(r"\\ ", escaped) if "\n" in text else escaped) + '"'


def check_text(text: str) -> None:
    if _NOT_TEXT.search(text):
        raise LineError("It holds a NUL, or bytes that are not text in the file's encoding")


def is_plain_text(text: str) -> bool:
    return "\0" not in text and (text.isascii() or not _NOT_TEXT.search(text))


def read_header(text: str) -> Header:
    if text.startswith(">"):
        return Header("", "DNA", tokenise(text[1:])[:1])
    match = _HEADER.match(text)
    return Header(match[1] or "", match[2], tokenise(match[3])) if match else Header("", text, [])


class Paragraphs:
    """The paragraphs of a text that starts at a line number."""

    def __init__(self, text: str, first_line: int) -> None:
        self._lines = text.removesuffix("\n").split("\n")
        self._first_line = first_line
        self.blank_lines = 0
        # Where `//` stood inside quotes, and so cut the text short.
        self.cut_lines: list[int] = []

    def raw(self, line: Line) -> str:
        start = line[0] - self._first_line
        return "\n".join(self._lines[start : start + line[1]])

    def __iter__(self) -> Iterator[Paragraph]:
        paragraph = None
        numbered = enumerate(self._lines, self._first_line)
        for number, text in numbered:
            span = 1
            if text[-1:] == "\\" or "//" in text or text.rfind("\t") > text.find('"'):
                text, span = self._cleaned(number, text, numbered)
            text = text.strip(" \t\f\x1a")
            if not text or text[0] == "!":
                self.blank_lines += span
                if paragraph and not text:
                    yield paragraph
                    paragraph = None
            elif paragraph and text[0] != ">":
                paragraph.lines.append((number, span, text))
            else:
                if paragraph:
                    yield paragraph
                paragraph = Paragraph((number, span, text), read_header(text))
                if self._ends_at_once(paragraph, numbered):
                    yield paragraph
                    paragraph = None
        if paragraph:
            yield paragraph

    def _ends_at_once(self, paragraph: Paragraph, rest: Iterator[tuple[int, str]]) -> bool:
        """Whether no tag lines follow this header. A LongText's block is read here."""
        number, span, text = paragraph.first
        if paragraph.header.edit or text[0] == "@":
            return True
        if paragraph.header.class_name.lower() != "longtext":
            return False
        block: list[str] = []
        for _, line in rest:
            span += 1
            if line.strip() == LONGTEXT_END:
                paragraph.block = "\n".join(block)
                break
            block.append(line)
        paragraph.first = (number, span, text)
        return True

    def _cleaned(self, number: int, text: str, rest: Iterator[tuple[int, str]]) -> tuple[str, int]:
        """A line without its comment, joined with those that continue it."""
        pieces = []
        while True:
            match = _BEFORE_COMMENT.match(text) if "//" in text else None
            kept = _expand_tabs(match[0] if match else text)
            has_comment = bool(match and match.end() < len(text))
            continues = not has_comment and (len(kept) - len(kept.rstrip("\\"))) % 2
            pieces.append(kept[:-1] if continues else kept)
            following = next(rest, None) if continues else None
            if following is None:
                break
            text = following[1].lstrip(" \t")
        joined = "".join(pieces)
        if has_comment and not _CLOSED_QUOTES.fullmatch(joined):
            self.cut_lines.append(number)
            joined += '"'
        return joined, len(pieces)


def _expand_tabs(text: str) -> str:
    if "\\\t" not in text:
        return text.expandtabs(8)
    pieces, column = [], 0
    for piece in _ESCAPE_OR_TAB.split(text):
        pieces.append(" " * (8 - column % 8) if piece == "\t" else piece)
        column += len(pieces[-1])
    return "".join(pieces)
