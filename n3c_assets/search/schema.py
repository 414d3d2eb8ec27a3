"""What the server and Guppy are told about an index: its field types and its arrays."""

from collections.abc import Iterable, Iterator
from typing import Any

from n3c_assets.core.lake import Record
from n3c_assets.search.compiler.level import Field

_KEYWORD = {"type": "keyword", "fields": {"analyzed": {"type": "text"}}}
# Lucene refuses a longer term, counting four bytes a character. The text is still served.
_LONGEST_KEYWORD = 8191


class IndexSchema(Record):
    # The body of the request that creates the index.
    body: dict[str, Any]
    arrays: list[str]


def index_schema(fields: Iterable[Field], *, like_tube: bool) -> IndexSchema:
    """`like_tube` adds the empty fields that Tube declares, which portals may ask Guppy for."""
    top = list(fields)
    if like_tube:
        names = {field.name for field in top}
        inner = {f.name: f for f in reversed(list(_nested_props(top))) if f.name not in names}
        top += inner.values()
    properties = {field.name: _declared(field, like_tube) for field in top}
    if like_tube:
        properties.setdefault("node_id", {"type": "keyword"})
    body = {"mappings": {"properties": dict(sorted(properties.items()))}}
    return IndexSchema(body=body, arrays=sorted(_arrays(top, "")))


def _nested_props(fields: Iterable[Field]) -> Iterator[Field]:
    for field in fields:
        # An object's first field is its identifier.
        yield from (child for child in field.children[1:] if not child.children)
        yield from _nested_props(field.children)


def _declared(field: Field, like_tube: bool, *, is_nested: bool = False) -> dict[str, Any]:
    if field.children:
        inner = {c.name: _declared(c, like_tube, is_nested=True) for c in field.children}
        return {"type": "nested", "properties": dict(sorted(inner.items()))}
    if field.value.type == "keyword" or (like_tube and is_nested and field.value.is_array):
        return _KEYWORD if like_tube else _KEYWORD | {"ignore_above": _LONGEST_KEYWORD}
    return {"type": field.value.type}


def _arrays(fields: Iterable[Field], prefix: str) -> Iterator[str]:
    for field in fields:
        if field.value.is_array:
            yield prefix + field.name
        yield from _arrays(field.children, f"{prefix}{field.name}.")
