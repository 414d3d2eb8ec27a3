"""Saved XML, JSON and tables, stored as raw pages like those of a harvest."""

import json
import mmap
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape, quoteattr

import pyarrow as pa
import pyarrow.compute as pc

from n3c_assets.core.errors import InputError, named_after
from n3c_assets.core.project import Project
from n3c_assets.core.tables.plain import as_plain_text, is_parquet
from n3c_assets.entrez.flatten.envelope import Envelope, Piece
from n3c_assets.entrez.flatten.naming import snake_case
from n3c_assets.entrez.flatten.pages import Page, store_page
from n3c_assets.entrez.reading import read_source
from n3c_assets.entrez.tables import Source, TableWriter

PAGE_BYTES = 8 << 20
LARGEST_RECORD_BYTES = 128 << 20
LARGEST_JSON_BYTES = 512 << 20
_LONG_LINES_BYTES = 1 << 20
_SIGNS_OF_DATABASE = {
    "sra": rb"ExpXml|<EXPERIMENT_PACKAGE",
    "assembly": rb"AssemblyAccession",
    "gds": rb"entryType",
    "bioproject": rb"Project_Acc|<ArchiveID",
    "biosample": rb"SampleData|\A<BioSample",
    "pubmed": rb"<Pubmed|NlmUniqueID",
}
_REPLY_BELOW_TEXT = re.compile(rb'(?:.*\n){1,5}\s*(?:<\?xml|<eSummaryResult|\{\s*"header")')
# Numbered entries that end in their UID, as the website saves by default; MEDLINE; GEO's SOFT.
_TEXT_FOR_READING = re.compile(rb"\d+[.:] (?s:.*?)[\t\n]ID: \d+\s|PMID- \d|\^[A-Z]+ = ")
_NO_RECORDS = "Save the reply of esummary or efetch, or a Run Selector table."


def import_file(project: Project, dataset: str, path: Path) -> list[Page]:
    with project.lake.scratch() as scratch:
        with named_after(path.name):
            text = None if is_parquet(path) else _as_text(path, scratch)
            if text and (first := _first_sign(text)) in (b"<", b"{", b"["):
                xml = text if first == b"<" else _json_as_xml(text, scratch / "summaries.xml")
                return list(_import_records(project, dataset, path, xml))
        source = read_source(project, path, scratch)
        if not source.rows:
            raise InputError(f"{path.name}: It holds no record.", _NO_RECORDS)
        with named_after(path.name), TableWriter(scratch / "page.parquet", source.schema) as writer:
            for batch in source.batches():
                writer.write(_without_header_rows(batch, source))
        stored = project.lake.put_file(dataset, scratch / "page.parquet", writer.rows)
    return [Page(file=stored, database=_table_database(path), name=path.name)]


def _table_database(path: Path) -> str:
    return f"table_{snake_case(path.stem)}"


def _as_text(path: Path, scratch: Path) -> Path:
    """Programs write XML and JSON on one line, in UTF-8, and longer than a table's may be."""
    with path.open("rb") as file:
        start = file.read(_LONG_LINES_BYTES)
    has_long_lines = len(start) == _LONG_LINES_BYTES and start.count(b"\n") < 8
    is_markup = start[:1] in b"<{[" and b"\0" not in start
    return path if has_long_lines and is_markup else as_plain_text(path, scratch).path


def _without_header_rows(batch: pa.Table, source: Source) -> pa.Table:
    """Runinfo that was fetched in batches repeats its header above each."""
    is_header = pa.repeat(True, len(batch))
    for name, heading in source.headings.items():
        if batch[name].type != pa.string() or not pc.any(is_header).as_py():
            return batch
        is_header = pc.and_(is_header, pc.equal(batch[name].fill_null(""), heading))
    return batch.filter(pc.invert(is_header))


def _first_sign(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(1 << 16).removeprefix(b"\xef\xbb\xbf").lstrip()
    if start[:1] not in b"<{[" and _REPLY_BELOW_TEXT.match(start):
        raise InputError("It has text above its XML or JSON.", "Remove that text.")
    if _TEXT_FOR_READING.match(start):
        raise InputError("It has records as running text, not as XML or a table.", _NO_RECORDS)
    return start[:1]


def _import_records(project: Project, dataset: str, path: Path, text: Path) -> Iterator[Page]:
    with text.open("rb") as file:
        # A search under way pins the map, so it is left to close when its last user lets go.
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        envelope = Envelope(data)
        if envelope.failure:
            raise InputError(f"NCBI said: {envelope.failure}.", "Download it again.")
        if envelope.root in (b"eSearchResult", b"eLinkResult", b"ePostResult", b"eInfoResult"):
            raise InputError("It lists UIDs or fields, not records.", _NO_RECORDS)
        line, position, database, fault = 1, 0, "", ""
        for pieces in _batches(envelope):
            start, end = pieces[0].start, pieces[-1].end
            line += data[position:start].count(b"\n")
            position = start
            if good := next((piece for piece in pieces if not piece.fault), None):
                is_runinfo = envelope.root == b"SraRunInfo"
                record = data[good.start : good.end]
                database = _table_database(path) if is_runinfo else _database(record)
            fault = pieces[0].fault
            xml = b"<%b>%b</%b>" % (envelope.root, data[start:end], envelope.root)
            stored = store_page(project.lake, dataset, xml, len(pieces))
            yield Page(file=stored, database=database or "other", name=path.name, first_line=line)
            data.madvise(mmap.MADV_DONTNEED)
        if fault and not database:
            raise InputError(f"It holds no record; {fault}.", "Download it again.")


def _batches(envelope: Envelope) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    for piece in envelope.pieces():
        if piece.end - piece.start > LARGEST_RECORD_BYTES:
            raise InputError(f"A record is over the limit of {LARGEST_RECORD_BYTES:,} bytes.")
        if batch and not piece.fault and piece.end - batch[0].start > PAGE_BYTES:
            yield batch
            batch = []
        batch.append(piece)
    if batch:
        yield batch


def _database(record: bytes) -> str:
    signs = _SIGNS_OF_DATABASE.items()
    return next((name for name, sign in signs if re.search(sign, record, re.I)), "other")


def _json_as_xml(path: Path, target: Path) -> Path:
    """JSON summaries, one reply after another, as the version 1 summaries that they stand for."""
    if path.stat().st_size > LARGEST_JSON_BYTES:
        raise InputError(f"It is over the limit of {LARGEST_JSON_BYTES:,} bytes.", "Split it.")
    # Numbers keep their spelling, and NCBI leaves raw line ends in strings.
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)
    text, position = path.read_bytes().decode("utf-8-sig", errors="backslashreplace"), 0
    with target.open("w", encoding="utf-8", errors="backslashreplace") as xml:
        xml.write("<eSummaryResult>\n")
        try:
            while start := re.compile(r"\S").search(text, position):
                document, position = decoder.raw_decode(text, start.start())
                for reply in document if isinstance(document, list) else [document]:
                    xml.writelines(f"{summary}\n" for summary in _summaries(reply))
        except (ValueError, RecursionError) as error:
            raise InputError(f"It is not whole JSON: {error}.", "Download it again.") from None
        xml.write("</eSummaryResult>")
    return target


def _summaries(reply: Any) -> Iterator[str]:
    result = reply.get("result") if isinstance(reply, dict) else None
    if not isinstance(result, dict):
        said = reply.get("error") if isinstance(reply, dict) else None
        raise InputError(f"It holds no summaries{f': {said}' if said else ''}.", _NO_RECORDS)
    if "error" in reply:
        yield f"<ERROR>{escape(str(reply['error']))}</ERROR>"
    for summary in (value for value in result.values() if isinstance(value, dict)):
        error = f"<error>{escape(str(summary['error']))}</error>" if summary.get("error") else ""
        yield f"<DocSum>{error}{''.join(_item(*entry) for entry in summary.items())}</DocSum>"


def _item(name: str, value: Any) -> str:
    if isinstance(value, list):
        inner = "".join(_item("item", member) for member in value)
    elif isinstance(value, dict):
        inner = "".join(_item(*entry) for entry in value.items())
    else:
        spelled = json.dumps(value) if isinstance(value, bool) else value or ""
        inner = escape(spelled, {"\r": "&#13;"})
    return f"{_start_tag(name)}{inner}</Item>"


@lru_cache(maxsize=1024)
def _start_tag(name: str) -> str:
    return f"<Item Name={quoteattr(name or '_')}>"
