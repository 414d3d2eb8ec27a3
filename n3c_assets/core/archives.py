"""Reading zips from outside. Member names are labels, never paths."""

import copy
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

from isal import isal_zlib

from n3c_assets.core.errors import InputError

MOST_MEMBERS = 20_000
# Deflate cannot exceed about 1,030 to 1. Real tables stay under 100 to 1.
MOST_INFLATION = 500
_SMALL_BYTES = 256 << 20
_BLOCK_BYTES = 1 << 20
# What Windows packs a file of over 2 GB with.
_DEFLATE64 = 9
_REMAKE = "Make the zip again, with ordinary compression and no password, and upload all of it."
_DAMAGE = (zipfile.BadZipFile, isal_zlib.error, zlib.error, lzma.LZMAError, EOFError, ValueError)


class Member(NamedTuple):
    position: int
    name: str
    size: int


def is_litter(name: str) -> bool:
    """Whether a file was left by an operating system or an editor, and not by the sender."""
    parts = name.replace("\\", "/").lower().split("/")
    hidden = parts[-1].startswith((".", "~$")) or parts[-1] in ("thumbs.db", "desktop.ini")
    return hidden or "__macosx" in parts


@lru_cache(maxsize=1)
def _last_zip(path: Path, *_version: int) -> zipfile.ZipFile:
    """Kept open, since reading the directory again for each of many members takes square time."""
    return zipfile.ZipFile(path)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    status = path.stat()
    try:
        yield _last_zip(path, status.st_ino, status.st_size, status.st_ctime_ns, os.getpid())
    except NotImplementedError as error:
        raise InputError(f"The zip cannot be read: {error}.", _REMAKE) from None
    except _DAMAGE:
        raise InputError("The file is not a zip, or is damaged or cut short.", _REMAKE) from None


def list_members(path: Path, limit_bytes: int) -> list[Member]:
    """The zip's files, after checking that it is whole, open and within the limits."""
    if not path.stat().st_size:
        raise InputError("The zip is empty: it has 0 bytes.", _REMAKE)
    with _opened(path) as archive:
        entries = archive.infolist()
    if len(entries) > MOST_MEMBERS:
        raise InputError(
            f"The zip has {len(entries):,} entries, over the limit of {MOST_MEMBERS:,}.",
            "Send fewer, larger files.",
        )
    if any(entry.flag_bits & 1 for entry in entries):
        raise InputError("The zip is encrypted.", _REMAKE)
    if any(entry.header_offset < 0 for entry in entries):
        raise InputError("The zip is damaged: its beginning is missing.", _REMAKE)
    size = sum(entry.file_size for entry in entries)
    limit = min(limit_bytes, max(_SMALL_BYTES, MOST_INFLATION * path.stat().st_size))
    if size > limit:
        raise InputError(
            f"The zip is too large: it unpacks to {size:,} bytes, over the limit of {limit:,}.",
            "Check what was packed, or ask the coordinating centre to raise the limit.",
        )
    members = [
        Member(position, entry.filename.replace("\\", "/"), entry.file_size)
        for position, entry in enumerate(entries)
        if not entry.filename.endswith(("/", "\\")) and not is_litter(entry.filename)
    ]
    if not members:
        raise InputError("The zip is empty: it holds no files.", _REMAKE)
    return members


def extract_member(path: Path, member: Member, target: Path) -> None:
    with _opened(path) as archive, target.open("wb") as output:
        entry = archive.infolist()[member.position]
        size = checksum = 0
        for block in _blocks(archive, entry):
            size += len(block)
            if size > entry.file_size:
                break
            checksum = isal_zlib.crc32(block, checksum)
            output.write(block)
        if (size, checksum) != (entry.file_size, entry.CRC):
            raise zipfile.BadZipFile


def _blocks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    if entry.compress_type not in (zipfile.ZIP_DEFLATED, _DEFLATE64):
        with archive.open(entry) as stream:
            yield from iter(lambda: stream.read(_BLOCK_BYTES), b"")
        return
    # ISA-L inflates four times faster than zlib, so ask zipfile for the packed bytes.
    packed = copy.copy(entry)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, entry.compress_size
    del packed.CRC
    with archive.open(packed) as stream:
        yield from (_inflate64 if entry.compress_type == _DEFLATE64 else _inflate)(stream)


def _inflate(stream: IO[bytes]) -> Iterator[bytes]:
    inflater = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS)
    while not inflater.eof and (data := inflater.unconsumed_tail or stream.read(_BLOCK_BYTES // 8)):
        yield inflater.decompress(data, 4 * _BLOCK_BYTES)
    yield inflater.flush()


def _inflate64(stream: IO[bytes]) -> Iterator[bytes]:
    from inflate64 import Inflater

    inflater = Inflater()
    # It puts no bound on its output, which may be 30,000 times its input.
    while not inflater.eof and (data := stream.read(4096)):
        yield inflater.inflate(data)
