"""The operator's lists: sensitive concepts, tribal ZIP codes and further allowed text."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.privacy.settings import PrivacySettings
from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Record
from n3c_assets.core.project import Project
from n3c_assets.core.tables import ColumnType, read_rows
from n3c_assets.core.text import printable

_SENSITIVE_COLUMNS = {
    "concept_id": ColumnType.INTEGER,
    "source_value": ColumnType.TEXT,
    "domains": ColumnType.TEXT,
    "removal_reason": ColumnType.TEXT,
}
_ZIP = re.compile(r"(\d{3})(?:XX)?|(\d{4,5})(?:[- ]?\d{4})?", re.IGNORECASE | re.ASCII)
# Source values that would match no row, and so leave in what they were meant to take out.
_NO_CODES = {
    r"[1-9]\d{3}-\d\d-\d\d( .*)?|"
    r"\d+/\d+/\d+|[A-Z][a-z]{2}-\d\d|\d\d?-[A-Z][a-z]{2}|\d\.\d+E\+\d+": (
        "looks like a code that a spreadsheet turned into a date or rounded",
        "Format the column as text, and enter the code again.",
    ),
    r"[\w.]*\d[\w.]*[*%]|[A-Z]\d\d[\d.]* ?- ?[A-Z]\d\d[\d.]*": (
        "is a pattern or a range of codes",
        "List each code in a row of its own.",
    ),
    r"\w*\d[\w.-]*(\s*[,;|\n]\s*\w*\d[\w.-]*)+": (
        "holds several codes",
        "List each code in a row of its own.",
    ),
}


class ListInForce(Record):
    """What release notes say of a list."""

    file: str
    entries: int
    sha256: str


class Sensitive(NamedTuple):
    concept_id: int | None
    source_value: str | None
    # Empty for every table.
    tables: tuple[str, ...]
    reason: str


class Lists(NamedTuple):
    sensitive: tuple[Sensitive, ...]
    tribal_zips: tuple[str, ...]
    allowed_text: tuple[str, ...]
    # By setting; None where no list is given.
    in_force: dict[str, ListInForce | None]


def load_lists(project: Project) -> Lists:
    settings = project.settings(PrivacySettings)
    in_force: dict[str, ListInForce | None] = {}

    def read(setting: str, types: Mapping[str, ColumnType]) -> list[dict[str, Any]]:
        in_force[setting] = None
        if (named := getattr(settings, setting)) is None:
            return []
        path = project.path(named)
        rows = _read_list(project, setting, path, types)
        checksum = hashlib.sha256(path.read_bytes()).hexdigest()
        in_force[setting] = ListInForce(file=path.name, entries=len(rows), sha256=checksum)
        return rows

    listed = read("sensitive_concepts", _SENSITIVE_COLUMNS)
    sensitive = tuple(entry for row in listed for entry in _sensitive(row))
    zips = tuple(map(_tribal_zip, read("tribal_zips", {"zip": ColumnType.ID})))
    texts = (row["text"] for row in read("allowed_text", {"text": ColumnType.TEXT}))
    return Lists(sensitive, zips, tuple(t.strip().lower() for t in texts if t), in_force)


def _read_list(
    project: Project, setting: str, path: Path, types: Mapping[str, ColumnType]
) -> list[dict[str, Any]]:
    if not path.is_file():
        raise InputError(
            f"privacy.{setting} names {path}, which is not a file.", "Correct it in n3c.toml."
        )
    required = types if len(types) == 1 else ()
    with project.connect() as connection, project.lake.scratch() as scratch:
        rows = read_rows(connection, path, scratch, types, required)
    rows = [row for row in rows if any(str(row[n] or "").strip() for n in row if n != "_line")]
    if not rows:
        raise InputError(
            f"{path.name} lists nothing.", f"Fill it, or remove privacy.{setting} from n3c.toml."
        )
    return [row | {"_place": f"{path.name} line {row['_line']}"} for row in rows]


def _as_typed(text: str) -> str:
    """Text without the dashes, blanks and unseen marks that come with copying from a document."""
    plain = {"Pd": "-", "Zs": " ", "Cf": ""}
    signs = unicodedata.normalize("NFKC", text).replace("\0", "")
    return "".join(plain.get(unicodedata.category(sign), sign) for sign in signs).strip()


def _source_values(row: Mapping[str, Any]) -> list[str]:
    """Every way that the data may write the listed value. Too many is the safe side."""
    written = (row["source_value"] or "").strip()
    code = _as_typed(written)
    for pattern, (fault, remedy) in _NO_CODES.items():
        if re.fullmatch(pattern, code):
            raise InputError(f"{row['_place']}: its source_value {fault}.", remedy)
    # `12345.0` is a number's spelling of 12345, and `250.00` is a code of ICD-9.
    whole = re.sub(r"^(\d{4,})\.0+$", r"\1", code)
    return list(dict.fromkeys((written, code, whole))) if code else []


def _sensitive(row: Mapping[str, Any]) -> Iterator[Sensitive]:
    source_values = _source_values(row)
    if not row["concept_id"] and not source_values:
        raise InputError(
            f"{row['_place']} has no concept_id and no source_value.",
            "Give one of them, under that heading. Concept 0 cannot be listed.",
        )
    tables: list[str] = []
    for domain in re.findall(r"\w+", (row["domains"] or "").lower()):
        named = [t for t in CLINICAL_TABLES if t == domain or t.startswith(f"{domain}_")]
        if not named:
            raise InputError(
                f"{row['_place']}: the domain {domain} is no OMOP table.",
                "Name tables or domains, such as measurement or condition, or leave it empty.",
            )
        tables += named
    reason = printable(" ".join((row["removal_reason"] or "").split())) or "sensitive concept"
    for value in source_values or [""]:
        yield Sensitive(row["concept_id"] or None, value or None, tuple(tables), reason)


def _tribal_zip(row: Mapping[str, Any]) -> str:
    found = _ZIP.fullmatch(_as_typed(row["zip"] or ""))
    if not found:
        raise InputError(f"{row['_place']} is not a ZIP code.", "Give five digits, or three.")
    # A spreadsheet drops the leading zero.
    return found[1] or found[2].zfill(5)
