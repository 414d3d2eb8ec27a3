"""Fixed-width keys for objects and components.

Each is a digest of a tuple whose parts cannot run into each other: no part holds a NUL, and the
keys inside it have one length. DuckDB compares twelve bytes without following a pointer.
"""

from collections.abc import Sequence
from hashlib import blake2b

from n3c_assets.acedb.models import Attribute, Model
from n3c_assets.acedb.reading.lines import Name

KEY_BYTES = 12


def object_key(model: Model, name: str) -> bytes:
    """The look-up reference of a named object."""
    data = f"{model.namespace}\0{model.fold(name)}".encode()
    return blake2b(data, digest_size=KEY_BYTES).digest()


def spelt(values: Sequence[str | Name]) -> list[str]:
    return [value if isinstance(value, str) else value[0].fold(value[1]) for value in values]


def component_key(parent: bytes, attribute: Attribute, values: Sequence[str]) -> bytes:
    """A component's temp ID, from its parent's key, its attribute and its `spelt` values."""
    data = parent + "\0".join((attribute.name, *values)).encode()
    return blake2b(data, digest_size=KEY_BYTES).digest()
