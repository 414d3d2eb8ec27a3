"""Finding `.ace` files, and cutting them into chunks that can be read independently."""

import hashlib
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
from isal import igzip, isal_zlib

from n3c_assets.acedb.reading.syntax import LONGTEXT_END
from n3c_assets.core.archives import MOST_INFLATION, is_litter
from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Lake, Record, StoredFile
from n3c_assets.core.text import encoding_of

SUFFIXES = (".ace", ".ace.gz")
CHUNK_CHARACTERS = 8 << 20
# A human chromosome, as one DNA paragraph, takes 300 MB.
LARGEST_PARAGRAPH = 400 << 20
WORK = "ace_work"
_SAMPLE_BYTES = 1 << 20
_SMALL_CHARACTERS = 256 << 20
_LAST_BLANK_LINE = re.compile(r".*[^\\]\n[ \t]*\n", re.DOTALL)
_LONGTEXT_HEADER = re.compile(r'\n[ \t]*"?(?i:longtext)\b')
_LONGTEXT_END_LINE = re.compile(rf"\n[ \t]*{re.escape(LONGTEXT_END)}[ \t]*\n")


class Chunk(Record):
    """Whole paragraphs of a file."""

    file: StoredFile
    size: int
    first_line: int


class Source(Record):
    name: str
    # Of the text, so that packing and line ends make no difference.
    sha256: str
    lines: int
    chunks: tuple[Chunk, ...]


def find_files(paths: Sequence[Path]) -> list[Path]:
    """The files named, and the `.ace` files below each folder in the order of their names."""
    files = []
    for path in paths:
        found = [path]
        if path.is_dir():
            below = (file for file in path.rglob("*") if file.name.lower().endswith(SUFFIXES))
            found = [f for f in below if f.is_file() and not is_litter(str(f.relative_to(path)))]
        if not found:
            raise InputError(f"{path} holds no .ace or .ace.gz file.", "Check the path.")
        files += sorted(found, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))
    return files


@contextmanager
def _open_text(path: Path) -> Iterator[IO[str]]:
    """A file, plain or gzipped. Bytes that are not text are kept as stand-ins."""
    try:
        with path.open("rb") as file:
            is_packed = file.peek(2)[:2] == b"\x1f\x8b"
            reader = io.BufferedReader(igzip.open(file) if is_packed else file, _SAMPLE_BYTES)
            sample = reader.peek(_SAMPLE_BYTES)
            # The sample must not end inside a character.
            encoding = encoding_of(sample[: (sample.rfind(b"\n") + 1) // 2 * 2] or sample)
            yield io.TextIOWrapper(reader, encoding, errors="surrogateescape")
    except (EOFError, igzip.BadGzipFile, isal_zlib.error, UnicodeError):
        raise InputError(f"{path} is damaged or cut short.", "Copy or pack it again.") from None


def read_text(path: Path, limit: int) -> str:
    with _open_text(path) as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise InputError(f"{path} is over the limit of {limit:,} characters.", "Check the path.")
    return text.removeprefix("\ufeff").encode(errors="replace").decode()


def cut_file(lake: Lake, written: list[StoredFile], path: Path) -> Source:
    """Put a file's chunks into the lake, and list them in `written` for the caller to discard."""
    digest, chunks, lines = hashlib.sha256(), [], 0
    for text in _pieces(path):
        data = text.encode(errors="surrogateescape")
        digest.update(data)
        file = lake.put_bytes(WORK, pa.compress(data, "lz4", asbytes=True), ".lz4")
        written.append(file)
        chunks.append(Chunk(file=file, size=len(data), first_line=lines + 1))
        lines += data.count(b"\n") + (not data.endswith(b"\n"))
    name = path.name.encode(errors="replace").decode()
    return Source(name=name, sha256=digest.hexdigest(), lines=lines, chunks=tuple(chunks))


def chunk_text(lake: Lake, chunk: Chunk) -> str:
    data = pa.decompress(lake.path(chunk.file).read_bytes(), chunk.size, "lz4")
    return str(data, "utf-8", "surrogateescape")


def _pieces(path: Path) -> Iterator[str]:
    limit = max(_SMALL_CHARACTERS, MOST_INFLATION * path.stat().st_size)
    with _open_text(path) as file:
        pending = file.read(CHUNK_CHARACTERS).removeprefix("\ufeff")
        total = len(pending)
        while True:
            more = file.read(CHUNK_CHARACTERS)
            cut = _last_boundary(pending) if more else len(pending)
            if cut:
                yield pending[:cut]
            if not more:
                return
            if not cut:
                more += file.read(min(len(pending), LARGEST_PARAGRAPH - len(pending)))
            total += len(more)
            if not cut and len(pending) >= LARGEST_PARAGRAPH:
                raise InputError(
                    f"{path} has a paragraph of over {LARGEST_PARAGRAPH >> 20} MB.",
                    "Check that it is an .ace file, with blank lines between its objects.",
                )
            if total > limit:
                raise InputError(
                    f"{path} unpacks to over {MOST_INFLATION} times its size.",
                    "Check what was packed, or unpack it first.",
                )
            pending = pending[cut:] + more


def _last_boundary(text: str) -> int:
    """Where the last paragraph that is known to be whole ends, or 0."""
    start = 0
    if LONGTEXT_END in text:
        start = max((end.end() for end in _LONGTEXT_END_LINE.finditer(text)), default=0)
    # Blank lines inside a LongText end nothing.
    opened = _LONGTEXT_HEADER.search(f"\n{text[start:]}")
    blank = _LAST_BLANK_LINE.match(text, start, start + opened.start() if opened else len(text))
    return blank.end() if blank else start
