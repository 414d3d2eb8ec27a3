"""Fixed-width keys for objects and components.

Each is a digest of a tuple whose parts cannot run into each other: no part holds a NUL, and the
keys inside it have one length. DuckDB compares twelve bytes without following a pointer.
"""

from collections.abc import Iterable
from itertools import repeat

from mmh3 import mmh3_x64_128_digest as digest

from n3c_assets.acedb.models import Attribute, Model

KEY_BYTES = 12


def object_key(model: Model, name: str) -> bytes:
    """The look-up reference of a named object."""
    return digest(f"{model.namespace}\0{model.fold(name)}".encode())[:KEY_BYTES]


def spelt(values: Iterable[tuple[Model | None, list[str]]]) -> list[list[str]]:
    """Columns of values, with each name in the form in which it is compared."""
    return [
        list(map(str.lower, column)) if target and not target.is_case_sensitive else column
        for target, column in values
    ]


def component_keys(
    parents: list[bytes], attribute: Attribute, values: list[list[str]]
) -> list[bytes]:
    """Components' temp IDs, from their parents' keys, their attribute and their `spelt` values."""
    tuples = map("\0".join, zip(repeat(attribute.name), *values))
    return [
        digest(key + text.encode())[:KEY_BYTES] for key, text in zip(parents, tuples, strict=False)
    ]
