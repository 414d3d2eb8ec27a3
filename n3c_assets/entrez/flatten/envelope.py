"""Cutting a reply into records before any is parsed, so that a broken one harms no other.

The prolog never reaches a parser, so no DTD or entity declaration can take effect.
"""

import html
import re
from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple

from n3c_assets.core.errors import InputError

Document = bytes | mmap

_RECORD_TAGS = rb"DocSum|DocumentSummary|EXPERIMENT_PACKAGE|BioSample|Pubmed(?:Book)?Article"
_KNOWN_ROOTS = re.compile(
    rb"eSummaryResult|eFetchResult|DocumentSummarySet|RecordSet|EXPERIMENT_PACKAGE_SET|"
    rb"BioSampleSet|Pubmed(?:Book)?ArticleSet|" + _RECORD_TAGS
)
# These end at the next of their kind, so that one left open hides no record.
_COMMENT = rb"<!--(?:[^<-]++|-(?!->)|<(?!!--))*+-->"
_CDATA = rb"<!\[CDATA\[(?:[^<\]]++|\](?!\]>)|<(?!!\[CDATA\[))*+\]\]>"
_PROLOG = rb"\s+|\xef\xbb\xbf|<\?[^<>]*>|<!DOCTYPE[^\[>]*+(?:\[.*?(?:\]\s*>|\Z)|>)|" + _COMMENT
_START = re.compile(rb"(?:%b)*+<([A-Za-z_][\w.:-]*)[^<>]*?(/?)>" % _PROLOG, re.DOTALL)
_ERROR = re.compile(rb"<(?:ERROR|Error|error)\b[^<>]*>([^<]*)")
_SET_TAGS = rb"</?(?:%b|DocumentSummarySet)\b[^<>]*>|<DbBuild>[^<]*</DbBuild>"
# A server in trouble can say that all is well, and add the truth in a comment.
_FAILURE_COMMENT = re.compile(
    rb"<DocumentSummarySet[^>]*>\s*<!--([^>]*(?:rror|ail|xception)[^>]*)-->"
)
_TAIL_BYTES = 1 << 16


class CutOffError(InputError):
    """The document ends before its root element does."""


class Piece(NamedTuple):
    """A record or, where `fault` says why not, something that stands in place of one."""

    start: int
    end: int
    fault: str = ""


class Envelope:
    """A whole XML document. Errors are worded to follow the file's name."""

    def __init__(self, data: Document) -> None:
        start = _START.match(data)
        if not start or start[1].lower() == b"html":
            raise InputError("It is a web page or message, not records.", "Download it again.")
        self._data, self.root = data, start[1]
        tail = re.sub(_COMMENT, b"", data[-_TAIL_BYTES:], flags=re.DOTALL)
        if not start[2] and not re.search(rb"</%b\s*>\s*\Z" % re.escape(self.root), tail):
            raise CutOffError("It is cut off.", "Download it again.")
        self._start = start.end()
        if re.fullmatch(b"ERROR|" + _RECORD_TAGS, self.root):
            self._start, self.root = start.start(1) - 1, b"RecordSet"
        # Records of other databases are the root's children, and may nest, as taxa do.
        first = None if _KNOWN_ROOTS.fullmatch(self.root) else _START.match(data, self._start)
        self._nests = bool(first and not _ERROR.match(data, first.start(1) - 1))
        tags = re.escape(first[1]) if first and self._nests else _RECORD_TAGS
        self._marks = re.compile(
            rb"<(?:(/?)(%b)(?:\s[^<>]*?)?(/?)>|%b|%b)" % (tags, _COMMENT[1:], _CDATA[1:])
        )
        self._filler = re.compile(
            rb"(?:%b|%b)*+" % (_PROLOG, _SET_TAGS % re.escape(self.root)), re.DOTALL
        )

    @property
    def failure(self) -> str:
        """What NCBI says went wrong with the whole reply, if it says so in a comment."""
        comment = _FAILURE_COMMENT.search(self._data, 0, 1 << 12)
        return comment[1].decode(errors="replace").strip() if comment else ""

    def pieces(self) -> Iterator[Piece]:
        position = self._start
        for start, end in self._spans():
            if start - position > 2 or self._data[position:start].strip():
                yield from self._between(position, start)
            error = self._data.find(b"<error>", start, end)
            yield Piece(start, end, self._error_at(error) if error >= 0 else "")
            position = end
        yield from self._between(position, len(self._data))

    def _spans(self) -> Iterator[tuple[int, int]]:
        start, depth, open_tag = 0, 0, b""
        for mark in self._marks.finditer(self._data, self._start):
            closes, tag, is_empty = mark.groups()
            if not tag or (depth and tag != open_tag):
                continue
            if not closes:
                if depth and not self._nests:
                    # The record before has lost its end tag.
                    yield start, mark.start()
                    depth = 0
                if not depth:
                    start, open_tag = mark.start(), tag
                depth += 1
            if depth and (closes or is_empty):
                depth -= 1
                if not depth:
                    yield start, mark.end()
        if depth:
            yield start, max(self._data.rfind(b"</" + self.root), start + 1)

    def _between(self, start: int, end: int) -> Iterator[Piece]:
        while (filler := self._filler.match(self._data, start, end)) and filler.end() < end:
            start = filler.end()
            if error := _ERROR.match(self._data, start, end):
                stop = self._data.find(b">", error.end(), end) + 1 or end
                yield Piece(start, stop, self._error_at(start))
                start = stop
            else:
                last = self._data.rfind(b"</" + self.root, start, end)
                yield Piece(start, last if last > start else end, "stands outside any record")
                return

    def _error_at(self, position: int) -> str:
        error = _ERROR.match(self._data, position)
        said = html.unescape(error[1].decode(errors="replace")) if error else ""
        return f"NCBI said: {' '.join(said.split()) or 'error'}"
