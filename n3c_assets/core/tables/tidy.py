"""Rewriting an irregular text table as regular rows that carry their line numbers.

DuckDB's own reject handling lets a stray quote swallow good rows, and miscounts lines. Here a
vectorised pattern passes the lines that are whole rows, and Python looks only at the rest.
"""

import mmap
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from n3c_assets.core.tables.layout import MOST_COLUMNS, Layout, Quoting
from n3c_assets.core.tables.plain import LONGEST_RECORD_BYTES, Lines, line_batches

_MALFORMED = pa.schema([("line", pa.int64()), ("raw", pa.string()), ("reason", pa.string())])
_ENOUGH_EVIDENCE = 1000
_WIDEST_PATTERN = 300
# What sqlcmd, psql and SQL*Plus print under a result.
_ROW_COUNT = re.compile(rb"(\(\d+ rows?( affected)?\)|\d+ rows? selected\.)\s*")
# R escapes quotes but not backslashes, so `\"` before a delimiter may also end a field.
_QUOTED_BODIES = {
    Quoting.DOUBLED: [rb'(?:[^"]++|"")*+'],
    Quoting.BACKSLASH: [rb'(?:[^"\\]++|\\"|\\)*+', rb'(?:[^"\\]++|\\"(?!<D>|\r?\n|\Z)|\\)*+'],
    Quoting.NONE: [],
}


def _row_pattern(layout: Layout, quoting: Quoting, pad: str = "") -> str:
    """An RE2 pattern for a line that is one whole row. A wide one does not count the fields."""
    delimiter = re.escape(layout.delimiter)
    bare = rf'(?:[^" {delimiter}\r][^{delimiter}\r]*| +(?:[^" {delimiter}\r][^{delimiter}\r]*)?)?'
    field = {
        Quoting.DOUBLED: rf'(?:{pad}"(?:[^"]|"")*"{pad}|{bare})',
        Quoting.BACKSLASH: rf'(?:{pad}"(?:[^"]|\\")*"{pad}|{bare})',
        Quoting.NONE: rf"[^{delimiter}\r]*",
    }[quoting]
    if len(layout.headings) > _WIDEST_PATTERN:
        return rf"^{field}(?:{delimiter}{field})*\r?$"
    return "^" + delimiter.join([field] * len(layout.headings)) + r"\r?$"


def tidy(
    path: Path, layout: Layout, quoting: Quoting | None, rows_path: Path, malformed_path: Path
) -> tuple[Quoting, int]:
    """Write the regular and the malformed rows. Returns the quoting and the count of malformed."""

    def attempt(candidate: Quoting) -> int:
        return _Tidier(path, layout, candidate).write(rows_path, malformed_path)

    chosen = quoting or _settle_quoting(path, layout)
    malformed = attempt(chosen)
    # One line of a longer record with doubled quotes can pass for a row with escaped ones.
    if malformed and chosen is Quoting.BACKSLASH and not quoting:
        if (when_doubled := attempt(Quoting.DOUBLED)) < malformed:
            return Quoting.DOUBLED, when_doubled
        attempt(chosen)
    return chosen, malformed


def _settle_quoting(path: Path, layout: Layout) -> Quoting:
    """The quoting under which most of the lines that hold a quote are whole rows."""
    fitting = dict.fromkeys(Quoting, 0)
    total = 0
    for batch in line_batches(path):
        lines = batch.text[max(0, layout.header_line + 1 - batch.first_line) :]
        lines = lines.filter(pc.match_substring(lines, '"'))
        if layout.header_is_quoted:
            lines = lines.filter(pc.match_substring(lines, '\\"'))
        total += len(lines)
        for quoting in Quoting if len(lines) else ():
            whole = pc.match_substring_regex(lines, _row_pattern(layout, quoting, " *"))
            fitting[quoting] += whole.true_count
        if total >= _ENOUGH_EVIDENCE:
            break
    quoted = max((Quoting.DOUBLED, Quoting.BACKSLASH), key=fitting.__getitem__)
    unquoted = fitting[Quoting.NONE] > max(0.9 * total, 2 * fitting[quoted])
    return Quoting.NONE if unquoted and not layout.header_is_quoted else quoted


class _Record(NamedTuple):
    fields: list[bytes]
    end: int


class _Splitter:
    """Splits the record at an offset into fields, across line ends inside quotes."""

    def __init__(self, data: mmap.mmap, layout: Layout, quoting: Quoting) -> None:
        self.data = data
        self.width = len(layout.headings)
        self.delimiter = layout.delimiter.encode()
        self.escaped_quote = b'""' if quoting is Quoting.DOUBLED else b'\\"'
        forms = [
            rb'(?: *"(%b)" *|(?! *")([^<D>\r\n]*+))' % body for body in _QUOTED_BODIES[quoting]
        ]
        self.readings = [
            re.compile(
                (form + rb"(?:(<D>)|\r*\n|\r*\Z)").replace(b"<D>", re.escape(self.delimiter))
            )
            for form in forms or [rb"(?:(\b\B)|([^<D>\r\n]*+))"]
        ]

    def read(self, start: int, line: bytes) -> _Record | str:
        """The row that starts at this line, or why there is none. A blank one has no fields."""
        reasons = []
        for record in self._splits(start, line):
            if record and (not b"".join(record.fields).strip() or _ROW_COUNT.fullmatch(line)):
                return _Record([], record.end)
            reason = self._fault(record, start, line)
            if record and not reason:
                return record
            reasons.append(reason)
        return reasons[0]

    def _splits(self, start: int, line: bytes) -> Iterator[_Record | None]:
        bare = line.rstrip(b"\r")
        if b'"' in bare or b"\r" in bare:
            yield from (self._split(reading, start) for reading in self.readings)
        else:
            cells = bare.split(self.delimiter, self.width) if bare.strip(self.delimiter) else []
            yield _Record(cells, start + len(line) + 1)

    def _split(self, reading: re.Pattern[bytes], position: int) -> _Record | None:
        fields = []
        limit = position + LONGEST_RECORD_BYTES
        while (found := reading.match(self.data, position, limit)) and found.end() < limit:
            quoted, bare, goes_on = found.groups()
            fields.append(bare if quoted is None else quoted.replace(self.escaped_quote, b'"'))
            position = found.end()
            if not goes_on:
                return _Record(fields, position)
            if len(fields) > MOST_COLUMNS:
                break
        return None

    def _fault(self, record: _Record | None, start: int, line: bytes) -> str:
        if len(line) >= LONGEST_RECORD_BYTES:
            return f"is longer than {LONGEST_RECORD_BYTES:,} bytes"
        if record is None:
            inner_return = b"\r" in line.rstrip(b"\r")
            return "has a stray carriage return" if inner_return else "has an unmatched quote"
        raw = self.data[start : record.end]
        lines = raw.splitlines()
        fits = len(record.fields) == self.width
        # Two stray quotes can enclose line ends, but each line then looks like a row.
        like_rows = (line.count(self.delimiter) == self.width - 1 for line in lines if line)
        if len(lines) > 1 and (not fits or (self.width > 2 and all(like_rows))):
            return "has an unmatched quote"
        if not fits:
            return f"has too {'few' if len(record.fields) < self.width else 'many'} fields"
        try:
            raw.decode()
        except UnicodeDecodeError:
            return "has bytes that are not text in the file's encoding"
        return ""


class _Tidier:
    """Writes regular rows, each led by its first and last line, and sets the rest aside."""

    def __init__(self, path: Path, layout: Layout, quoting: Quoting) -> None:
        self._path, self._layout, self._quoting = path, layout, quoting
        self._next_line = layout.header_line + 1
        self._malformed: list[dict[str, object]] = []

    def write(self, rows_path: Path, malformed_path: Path) -> int:
        count = 0
        with (
            rows_path.open("wb") as rows,
            pq.ParquetWriter(malformed_path, _MALFORMED) as malformed,
            self._path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            splitter = _Splitter(data, self._layout, self._quoting)
            for batch in line_batches(self._path):
                rows.writelines(self._regular_rows(batch, splitter))
                malformed.write_table(pa.Table.from_pylist(self._malformed, _MALFORMED))
                count += len(self._malformed)
                self._malformed = []
                data.madvise(mmap.MADV_DONTNEED)
        return count

    def _regular_rows(self, batch: Lines, splitter: _Splitter) -> Iterator[pa.Buffer]:
        lengths = pc.binary_length(batch.text).to_numpy().astype(np.int64) + 1
        starts = batch.offset + np.cumsum(lengths) - lengths
        whole = self._whole(batch.text) & (lengths < LONGEST_RECORD_BYTES)
        numbers = np.arange(len(whole)) + batch.first_line
        last_numbers = numbers.copy()
        keep = whole & (numbers >= self._next_line)
        rewritten, replacements = np.zeros_like(whole), []
        ended = pc.ascii_rtrim(batch.text, "\r")
        for index in np.flatnonzero(~whole & (pc.binary_length(ended).to_numpy() > 0)).tolist():
            number, start = batch.first_line + index, int(starts[index])
            if number < self._next_line:
                continue
            line = splitter.data[start : start + int(lengths[index]) - 1]
            record = splitter.read(start, line)
            if isinstance(record, str):
                raw = line.rstrip(b"\r").decode(errors="backslashreplace")
                self._malformed.append({"line": number, "raw": raw, "reason": record})
                continue
            span = splitter.data[start : record.end - 1].count(b"\n") + 1
            self._next_line = number + span
            keep[index : index + span] = False
            if record.fields:
                keep[index] = rewritten[index] = True
                last_numbers[index] += span - 1
                replacements.append(self._serialised(record.fields))
        text = pc.replace_with_mask(ended, rewritten, pa.array(replacements, pa.string()))
        first, last = (pa.array(n[keep]).cast(pa.string()) for n in (numbers, last_numbers))
        rows = pc.binary_join_element_wise(first, last, text.filter(keep), self._layout.delimiter)
        if len(rows):
            as_one_list = pa.ListArray.from_arrays([0, len(rows)], rows)
            yield pc.binary_join(as_one_list, "\n")[0].as_buffer()
            yield pa.py_buffer(b"\n")

    def _whole(self, lines: pa.StringArray) -> np.ndarray:
        """Which lines DuckDB can read as they are."""
        as_read = Quoting.NONE if self._quoting is Quoting.NONE else Quoting.DOUBLED
        whole = pc.match_substring_regex(lines, _row_pattern(self._layout, as_read))
        if self._quoting is Quoting.BACKSLASH:
            whole = pc.and_not(whole, pc.match_substring(lines, '\\"'))
        if (width := len(self._layout.headings)) > _WIDEST_PATTERN:
            fits = pc.equal(pc.count_substring(lines, self._layout.delimiter), width - 1)
            whole = pc.and_not(pc.and_(whole, fits), pc.match_substring(lines, '"'))
        return np.asarray(whole.to_numpy(zero_copy_only=False))

    def _serialised(self, fields: list[bytes]) -> str:
        if self._quoting is not Quoting.NONE:
            fields = [b'"' + field.replace(b'"', b'""') + b'"' for field in fields]
        return self._layout.delimiter.encode().join(fields).decode()
