"""What makes two records the same: the hash, the fingerprint and the digest; and the IDs."""

import hashlib
import re
import string
import unicodedata
from typing import Any

import orjson

from n3c_assets.core.errors import InputError

Document = dict[str, Any]

CANONICAL_ID = re.compile(r"[A-Z]{2}[0-9]{4}")
BEFORE_FIRST_ID = "AA0000"
LAST_ID = "ZZ9999"

_NOT_HASHED = bytes(set(range(256)) - set((string.ascii_letters + string.digits).encode()))
_SAME_SIGNS = str.maketrans(
    dict.fromkeys("‐‑‒–—−", "-")
    | dict.fromkeys("‘’′", "'")
    | dict.fromkeys("“”", '"')
    | dict.fromkeys("\u00ad\u200b\ufeff", "")
    | {"≥": ">=", "≤": "<=", "±": "+/-"}
)
# A hyphen that joins: IL-6, TNF-α, 25-hydroxy. Any other may be a sign or a range: CD4-, -1, 1-2.
_JOINING_HYPHEN = re.compile(r"(?<=[^\W\d])(?:-(?=\w)|\s*-\s+(?=[\dα-ω]))|\b(\d+)-(?=[^\W\d])")
# Points, commas and colons carry meaning only in numbers: 4.0, 0,5, C18:1.
_PUNCTUATION = re.compile(r"[.,:](?:(?!\d)|(?<!\.)(?<!\d.))")
_FILLER = b""" \t\n\r\v\f_;()[]{}\""""


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def hashed_text(text: str) -> bytes:
    """Only ASCII letters and digits. Deleting comes first, so the Kelvin sign is no `k`."""
    return text.encode().translate(None, _NOT_HASHED).lower()


def core_values(components: list[Document]) -> bytes:
    """BiomarkerKB's `core_values_str`, whose SHA-256 is `hash_value`. It must never change."""
    texts = []
    for component in components:
        texts.append(hashed_text(component["biomarker"]))
        texts.append(hashed_text(component["assessed_biomarker_entity_id"]))
    return b"_".join(sorted(texts))


def _spelling(text: str) -> str:
    if not text.isascii():
        text = " ".join(unicodedata.normalize("NFKC", text).translate(_SAME_SIGNS).split())
    if "-" in text:
        text = _JOINING_HYPHEN.sub(r"\1", text)
    return _PUNCTUATION.sub("", text).encode().translate(None, _FILLER).decode().casefold()


def fingerprint(components: list[Document]) -> str:
    """The components with what the hash drops: signs, non-ASCII letters, points and pairing."""
    pairs = [
        f"{_spelling(each['biomarker'])} {_spelling(each['assessed_biomarker_entity_id'])}"
        for each in components
    ]
    return "; ".join(sorted(pairs))


def as_json(value: Any, option: int = 0) -> bytes:
    """JSON to keep in memory. It is copied, as orjson's own result holds on to 4 KB or more."""
    return b"%b" % orjson.dumps(value, str, option)


def sorted_json(value: Any) -> bytes:
    return as_json(value, orjson.OPT_SORT_KEYS)


def content_digest(content: bytes) -> str:
    """Equal for two records' JSON exactly when they differ only in the order of lists and keys."""
    record = orjson.loads(content)
    _sort_lists(record)
    return sha256(sorted_json(record))[:32]


def _sort_lists(container: Any) -> None:
    is_list = type(container) is list
    for value in container if is_list else container.values():
        if type(value) is not str and value and isinstance(value, (dict, list)):
            _sort_lists(value)
    if is_list and len(container) > 1:
        container.sort(key=sorted_json)


def successor(canonical_id: str) -> str:
    """AA0001 is followed by AA0002, AA9999 by AB0000, and AZ9999 by BA0000."""
    if canonical_id == LAST_ID:
        raise InputError(
            f"The canonical IDs have run out: {LAST_ID} is the last.",
            "Records whose components are known can still be assigned; submit them on their own.",
        )
    if not canonical_id.endswith("9999"):
        return f"{canonical_id[:2]}{int(canonical_id[2:]) + 1:04}"
    first, second = canonical_id[0], canonical_id[1]
    letters = f"{chr(ord(first) + 1)}A" if second == "Z" else f"{first}{chr(ord(second) + 1)}"
    return f"{letters}0000"


def canonical_of(biomarker_id: str) -> str:
    return biomarker_id.partition("-")[0]


def number_of(biomarker_id: str) -> int:
    number = biomarker_id.partition("-")[2]
    return int(number) if number.isdecimal() else 0
