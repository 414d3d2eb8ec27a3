"""Turning a user's file into plain UTF-8 lines, and walking those lines in bulk."""

import codecs
import csv
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from isal import igzip, isal_zlib

from n3c_assets.core.errors import InputError
from n3c_assets.core.tables.layout import Layout, squashed
from n3c_assets.core.text import encoding_of

if TYPE_CHECKING:
    import pyarrow as pa

LONGEST_RECORD_BYTES = 16 << 20
MOST_GZIP_INFLATION = 500
_BLOCK_BYTES = 1 << 20
_NOT_ASCII = re.compile(rb"[\x80-\xff]")


class PlainText(NamedTuple):
    path: Path
    # Up to the last line that is not empty.
    lines: int
    ends_mid_line: bool


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        yield Path(folder)


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def as_plain_text(path: Path, scratch: Path, headings: Collection[str] = ()) -> PlainText:
    """The file itself if it is UTF-8 text, and otherwise a UTF-8 copy in `scratch`.

    Of a workbook it is the first sheet, and no other may have one of the expected `headings`.
    """
    start = _start(path)
    if start.startswith(b"\x1f\x8b"):
        path = gunzip(path, scratch / "unzipped")
    elif start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        path = _first_sheet(path, scratch / "sheet", headings)
    text, sample = _survey(path)
    encoding = encoding_of(sample) if sample else "utf-8"
    ends_lines_with_cr = b"\r" in _start(path).partition(b"\n")[0].rstrip(b"\r\0")
    if encoding == "utf-8" and not ends_lines_with_cr:
        return text
    recoded = scratch / "recoded"
    newline = None if ends_lines_with_cr else ""
    # Bytes that the encoding lacks are kept, so that their rows are refused and not altered.
    with (
        path.open(encoding=encoding, errors="surrogateescape", newline=newline) as source,
        recoded.open("w", encoding="utf-8", errors="surrogateescape", newline="") as target,
    ):
        try:
            shutil.copyfileobj(source, target, 1 << 20)
        except UnicodeError:
            raise InputError(f"It is not valid {encoding} text.", "Save it as UTF-8.") from None
    return _survey(recoded)[0]


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1 << 16)


def gunzip(path: Path, target: Path) -> Path:
    limit = max(256 << 20, MOST_GZIP_INFLATION * path.stat().st_size)
    try:
        with igzip.IGzipFile(path) as source, target.open("wb") as output:
            while block := source.read(1 << 20):
                output.write(block)
                if output.tell() > limit:
                    raise InputError(
                        f"It unpacks to over {MOST_GZIP_INFLATION} times its size.",
                        "Check what was packed, or send it unpacked.",
                    )
    except (EOFError, igzip.BadGzipFile, isal_zlib.error):
        raise InputError("Its gzip data is damaged or cut short.", "Send it again.") from None
    return target


def _first_sheet(path: Path, target: Path, headings: Collection[str]) -> Path:
    from python_calamine import CalamineError, CalamineWorkbook

    expected = set(map(squashed, headings))
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            sheet = book.get_sheet_by_index(0, load_merged_cells=False)
            for name in book.sheet_names[1:] if expected else ():
                rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=10)
                if any(_is_header(row, expected) for row in rows):
                    raise InputError(
                        "A sheet after its first has the table's headings, and would not be read.",
                        "Keep the whole table on the first sheet, or save each as a file.",
                    )
    except CalamineError:
        raise InputError("It is neither text nor a workbook.", "Save it as CSV.") from None
    with target.open("w", encoding="utf-8", newline="") as output:
        # A workbook stores 7 as 7.0.
        csv.writer(output, quoting=csv.QUOTE_ALL).writerows(
            [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
            for row in sheet.to_python(skip_empty_area=False)
        )
    return target


def _is_header(row: Sequence[object], expected: set[str]) -> bool:
    """A sheet that explains the columns names each in a row of its own, beside other text."""
    cells = [squashed(str(cell)) for cell in row if cell != ""]
    return len(expected.intersection(cells)) >= min(2, len(cells) or 1)


def _count(block: bytes, byte: bytes) -> int:
    if len(block) < _BLOCK_BYTES // 2:
        return block.count(byte)
    # Five times faster, which repays the import, and it lets other threads run.
    import numpy as np

    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(byte)))


def _survey(path: Path) -> tuple[PlainText, bytes]:
    """Count the lines, and take the first stretch that tells encodings apart."""
    newlines = trailing = 0
    sample = tail = b""
    for block in _blocks(path, _BLOCK_BYTES):
        newlines += _count(block, b"\n")
        tail = block[-4096:]
        trailing = tail[len(tail.rstrip(b"\r\n")) :].count(b"\n")
        if not sample and not block.isascii() and (found := _NOT_ASCII.search(block)):
            sample = block[found.start() :].partition(b"\n")[0]
            sample = sample[:4] if sample.startswith(codecs.BOM_UTF16_BE) else sample
    return PlainText(path, newlines - trailing + 1, bool(tail) and not trailing), sample


def has_uneven_lines(path: Path, layout: Layout) -> bool:
    """Whether a line without quotes has a wrong number of fields.

    DuckDB would read past a surplus one that is empty, though it may have shifted the others.
    """
    delimiter, expected = layout.delimiter.encode(), len(layout.headings) - 1
    for whole in _blocks(path, _BLOCK_BYTES):
        block = whole.rstrip(b"\r\n")
        if block and _count(block, delimiter) != expected * (_count(block, b"\n") + 1):
            lines = (line for line in block.split(b"\n") if b'"' not in line)
            if any(line.count(delimiter) != expected for line in lines):
                return True
    return False


def _blocks(path: Path, size: int) -> Iterator[bytes]:
    """The file in blocks of whole lines."""
    with path.open("rb") as file:
        while block := file.read(size):
            rest = file.readline(4 * LONGEST_RECORD_BYTES)
            if len(rest) == 4 * LONGEST_RECORD_BYTES:
                raise InputError(
                    f"A line is longer than the limit of {LONGEST_RECORD_BYTES:,} bytes.",
                    "Check that the file is a table.",
                )
            yield block + rest


class Lines(NamedTuple):
    first_line: int
    offset: int
    # Without their LF, with any CR, and not validated as UTF-8.
    text: "pa.StringArray"


def line_batches(path: Path) -> Iterator[Lines]:
    import pyarrow as pa
    import pyarrow.compute as pc

    line, offset = 1, 0
    for block in _blocks(path, 8 << 20):
        lines = pc.split_pattern(pa.array([block.removesuffix(b"\n")]), "\n").flatten()
        yield Lines(line, offset, lines.view(pa.string()))
        line += len(lines)
        offset += len(block)
