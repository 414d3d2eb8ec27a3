"""Finding a text table's header, delimiter and quoting, once per file."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from n3c_assets.core.errors import InputError

MOST_COLUMNS = 10_000
_DELIMITERS = "\t|,;"
_HEAD_LINES = 100
_LONGEST_HEADING = 1000
_HEAD_BYTES = 4 << 20
_RULE = re.compile(r"\s*-{2,}([+|,;\s]+-+)*\s*")


class Quoting(StrEnum):
    DOUBLED = "doubled"
    BACKSLASH = "backslash"
    NONE = "none"


class Layout(NamedTuple):
    delimiter: str
    title_lines: int
    # The header's last line, which may be the rule that a database's client draws under it.
    header_line: int
    # One per field of a row, trimmed; a field with no heading has "".
    headings: tuple[str, ...]
    header_is_quoted: bool
    # Blanks follow each delimiter of the header, so those around values are layout too.
    is_padded: bool
    # The whole rows among the first lines, and whether only they and the header are there.
    head: Sequence[Sequence[str]]
    starts_evenly: bool


def squashed(heading: str) -> str:
    """A heading without case, blanks or punctuation, for matching."""
    return re.sub(r"[\W_]+", "", heading).casefold()


def find_layout(path: Path, expected: Collection[str]) -> Layout | None:
    """The layout of a UTF-8 file, or None if it is blank. Titles above the header are passed."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
        head = [line.rstrip("\r\n") for line in file.readlines(1 << 16)[:_HEAD_LINES]]
        while len(head) < 8 and (line := file.readline(_HEAD_BYTES)):
            head.append(line.rstrip("\r\n"))
    if not any(line.strip() for line in head):
        return None
    known = {squashed(name) for name in expected}
    splits = {delimiter: [_split(line, delimiter) for line in head] for delimiter in _DELIMITERS}
    delimiter, index = _by_headings(splits, known) or _by_shape(splits)
    headings = [cell.strip() for cell in splits[delimiter][index]]
    if len(headings) > MOST_COLUMNS:
        raise InputError(f"It has more columns than the limit of {MOST_COLUMNS:,}.")
    if "\0" in head[index]:
        raise InputError("It is not a text table.", "Save it as CSV in UTF-8.")
    # A header and its rows may differ in the empty fields at their ends.
    named = max((n for n, heading in enumerate(headings, 1) if heading), default=1)
    start = index + (2 if any(map(_RULE.fullmatch, head[index + 1 : index + 2])) else 1)
    below = [row for row in splits[delimiter][start:] if any(row)]
    width = Counter(map(len, below)).most_common(1)[0][0] if below else named
    if width < named or any(any(row[len(headings) :]) for row in below if len(row) == width):
        width = len(headings)
    headings = (headings + [""] * width)[:width]
    header = head[index].strip()
    is_padded = 0 < header.count(delimiter) == header.count(f"{delimiter} ")
    whole = [row for row in below if len(row) == width]
    return Layout(
        delimiter=delimiter,
        title_lines=index,
        header_line=start,
        headings=tuple(headings),
        header_is_quoted=header.startswith('"'),
        is_padded=is_padded,
        head=whole,
        starts_evenly=start == 1 and len(whole) == len(below),
    )


def _split(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        if line.count(delimiter) <= MOST_COLUMNS:
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return line.split(delimiter, MOST_COLUMNS)


def _by_headings(splits: dict[str, list[list[str]]], known: set[str]) -> tuple[str, int] | None:
    """The first line, and its delimiter, with the most expected headings."""
    best, most = None, (0, 0)
    for index in range(len(splits[","]) if known else 0):
        for delimiter, rows in splits.items():
            cells = (squashed(cell) for cell in rows[index] if len(cell) <= _LONGEST_HEADING)
            score = (len(known.intersection(cells)), len(rows[index]))
            if score[0] > most[0] or (best and best[1] == index and score > most):
                best, most = (delimiter, index), score
        if most[0] >= 3:
            break
    return best


def _by_shape(splits: dict[str, list[list[str]]]) -> tuple[str, int]:
    """The delimiter that gives most lines one width, and the first full line of that width."""

    def evenness(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in splits[delimiter] if len(row) > 1)
        return max(((lines, width) for width, lines in widths.items()), default=(0, 0))

    delimiter = max(_DELIMITERS, key=evenness)
    lines, width = evenness(delimiter)
    rows = splits[delimiter]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    first = next((index for index, cells in enumerate(filled) if cells), 0)
    if lines * 2 <= sum(map(bool, filled)) and len(rows[first]) == 1:
        return min(_DELIMITERS, key=evenness), first
    enough = max(min(2, *(max(filled), width)), max(filled) / 2)
    fitting = (i for i, row in enumerate(rows) if filled[i] >= enough and len(row) >= width - 1)
    return delimiter, next(fitting, first)


def column_names(headings: Sequence[str], expected: Collection[str]) -> list[str]:
    """An expected name where a heading matches one, else the heading, made unique."""
    by_squashed = {squashed(name): name for name in expected}
    taken = {"_line", "_last_line", "_unread", "_blank", "file_row_number"}
    names = []
    for position, heading in enumerate(headings, 1):
        stem = by_squashed.get(squashed(heading)) or heading or f"column_{position}"
        if stem in expected and stem.lower() in taken:
            raise InputError(f"It has two columns named {stem}.", "Remove or rename one.")
        name, copy = stem, 1
        while name.lower() in taken:
            copy += 1
            name = f"{stem}_{copy}"
        taken.add(name.lower())
        names.append(name)
    return names
