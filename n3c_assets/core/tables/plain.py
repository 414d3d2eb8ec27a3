"""Turning a user's file into plain UTF-8 lines, and walking those lines in bulk."""

import codecs
import csv
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from isal import igzip, isal_zlib

from n3c_assets.core.errors import InputError
from n3c_assets.core.text import encoding_of

if TYPE_CHECKING:
    import pyarrow as pa

LONGEST_RECORD_BYTES = 16 << 20
MOST_GZIP_INFLATION = 500
_NOT_ASCII = re.compile(rb"[\x80-\xff]")


class PlainText(NamedTuple):
    path: Path
    # Up to the last line that is not empty.
    lines: int


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def as_plain_text(path: Path, scratch: Path) -> PlainText:
    """The file itself if it is UTF-8 text, and otherwise a UTF-8 copy in `scratch`."""
    with path.open("rb") as file:
        start = file.read(1 << 16)
    if start.startswith(b"\x1f\x8b"):
        path = gunzip(path, scratch / "unzipped")
    elif start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        path = _first_sheet(path, scratch / "sheet")
    lines, sample = _survey(path)
    encoding = encoding_of(sample) if sample else "utf-8"
    ends_lines_with_cr = lines <= 1 and b"\r" in start.rstrip()
    if encoding == "utf-8" and not ends_lines_with_cr:
        return PlainText(path, lines)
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
    return PlainText(recoded, _survey(recoded)[0])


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


def _first_sheet(path: Path, target: Path) -> Path:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            sheet = CalamineWorkbook.from_filelike(file).get_sheet_by_index(
                0, load_merged_cells=False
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


def _survey(path: Path) -> tuple[int, bytes]:
    """Count the lines, and take the first stretch that tells encodings apart."""
    import numpy as np

    newlines = trailing = 0
    sample = b""
    for block in _blocks(path, 1 << 20):
        # Five times faster than `bytes.count`, and it lets other threads run.
        newlines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        tail = block[-4096:]
        trailing = tail[len(tail.rstrip(b"\r\n")) :].count(b"\n")
        if not sample and not block.isascii() and (found := _NOT_ASCII.search(block)):
            sample = block[found.start() : found.start() + 4096].partition(b"\n")[0]
            sample = sample[:4] if sample.startswith(codecs.BOM_UTF16_BE) else sample
    return newlines - trailing + 1, sample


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
