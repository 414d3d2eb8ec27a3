"""A Gen3 data dictionary: its nodes, the types of their props, and their tables in Sheepdog."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from n3c_assets.core.errors import InputError, UnavailableError
from n3c_assets.search.compiler.values import widest
from n3c_assets.search.graph import Edges, FieldType, Node, Step

# The columns of the tables that are loaded from a dump or a database.
NODE_KEY, CHILD_KEY, PARENT_KEY = "node_key", "child_key", "parent_key"

_LONGEST_TABLE_NAME = 40
_LARGEST_DICTIONARY_BYTES = 200_000_000
_TYPES: dict[str, FieldType] = {"integer": "long", "number": "double"}


def fetch_dictionary(location: str) -> bytes:
    if not location.startswith(("http://", "https://")):
        path = Path(location.removeprefix("file://"))
        _check_size(path.stat().st_size)
        return path.read_bytes()
    import httpx

    data = bytearray()
    try:
        with httpx.stream("GET", location, follow_redirects=True, timeout=30) as response:
            if not response.is_success:
                failure = UnavailableError if response.is_server_error else InputError
                raise failure(f"The dictionary's URL gave {response.status_code}.", "Check it.")
            for chunk in response.iter_bytes():
                data += chunk
                _check_size(len(data))
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise UnavailableError(
            f"The dictionary could not be fetched ({error}).", "Check its URL and the network."
        ) from None
    return bytes(data)


def _check_size(size: int) -> None:
    if size > _LARGEST_DICTIONARY_BYTES:
        raise InputError("The dictionary is larger than 200 MB.", "Give Gen3's schema.json.")


def node_table(label: str) -> str:
    return f"node_{label.replace('_', '')}"


def edge_table(child: str, verb: str, parent: str) -> str:
    name = "edge_" + f"{child}{verb}{parent}".replace("_", "")
    if len(name) <= _LONGEST_TABLE_NAME:
        return name
    digest = hashlib.md5(name.encode(), usedforsecurity=False).hexdigest()[:8]
    initials = (
        "".join(word[:2] for word in part.split("_"))[:length]
        for part, length in ((child, 10), (verb, 7), (parent, 10))
    )
    return f"edge_{digest}_{''.join(initials)}"


class Dictionary:
    def __init__(self, data: bytes) -> None:
        self.nodes: dict[str, Node] = {}
        # The type of each prop of each node, and whether it is an array.
        self.props: dict[str, dict[str, tuple[FieldType, bool]]] = {}
        try:
            # Sheepdog's `_dictionary/_all` drops the ending from names, but not from references.
            self._files = {name.removesuffix(".yaml"): v for name, v in json.loads(data).items()}
            self._read()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(
                f"The dictionary is not a Gen3 schema.json: {cause}.",
                "Give the one JSON file that holds every node, as DICTIONARY_URL serves it.",
            ) from None

    def _read(self) -> None:
        schemas = {
            file: schema
            for file, schema in self._files.items()
            if not file.startswith("_") and file != "metaschema"
        }
        for schema in schemas.values():
            self.nodes[schema["id"]] = Node(schema["id"], str(schema.get("category")), NODE_KEY)
        for file, schema in schemas.items():
            links = list(self._links(schema.get("links") or [], file))
            for link in links:
                self._add_link(schema["id"], link)
            unstored = {"id", "type", *(link["name"] for link in links)}
            self.props[schema["id"]] = {
                name: self._type(definition, home)
                for name, (definition, home) in self._merged(schema["properties"], file).items()
                if name not in unstored
            }
        has_names = "code" in self.props["project"] and "name" in self.props["program"]
        if not has_names or "programs" not in self.nodes["project"].steps:
            raise ValueError("a project needs a code, and a link `programs` to a named program")

    def _merged(self, schema: Any, file: str) -> dict[str, tuple[Any, str]]:
        """An object's members and the file of each, with those of its references on top."""
        if not isinstance(schema, dict):
            return {}
        members = {k: (v, file) for k, v in schema.items() if not k.startswith("$ref")}
        for key, references in schema.items():
            if key.startswith("$ref"):
                for reference in references if isinstance(references, list) else [references]:
                    home, _, pointer = reference.partition("#")
                    home = home.removesuffix(".yaml") or file
                    target = self._files[home]
                    for part in filter(None, pointer.split("/")):
                        target = target[part]
                    members |= self._merged(target, home)
        return members

    def _links(self, entries: list[Any], file: str) -> Iterator[dict[str, Any]]:
        for entry in entries:
            link = {key: value for key, (value, _) in self._merged(entry, file).items()}
            yield from self._links(link["subgroup"], file) if "subgroup" in link else [link]

    def _add_link(self, child: str, link: dict[str, Any]) -> None:
        # Gen3 adds the node `root` itself, and no mapping reads it.
        if (parent := link["target_type"]) not in self.nodes:
            return
        table, multiplicity = edge_table(child, link["label"], parent), link["multiplicity"]
        up, down = Edges(table, CHILD_KEY, PARENT_KEY), Edges(table, PARENT_KEY, CHILD_KEY)
        self.nodes[child].steps[link["name"]] = Step(
            parent, NODE_KEY, NODE_KEY, True, multiplicity.endswith("to_one"), up
        )
        self.nodes[parent].steps.setdefault(
            link["backref"],
            Step(child, NODE_KEY, NODE_KEY, False, multiplicity.startswith("one"), down),
        )

    def _type(self, definition: Any, file: str) -> tuple[FieldType, bool]:
        options = list(self._options(definition, file)) or [("keyword", False)]
        return widest([kind for kind, _ in options]), any(is_array for _, is_array in options)

    def _options(self, definition: Any, file: str) -> Iterator[tuple[FieldType, bool]]:
        """Every type but null that a definition allows."""
        members = self._merged(definition, file)
        declared = members.get("type", (None, file))[0]
        for name in declared if isinstance(declared, list) else [declared]:
            if name == "array":
                kind, is_array = self._type(*members.get("items", ({}, file)))
                yield "keyword" if is_array else kind, True
            elif name not in (None, "null"):
                yield _TYPES.get(name, "keyword"), False
        if declared is None:
            if "enum" in members:
                yield "keyword", False
            choices, home = members.get("oneOf") or members.get("anyOf") or ([], file)
            for choice in choices:
                yield from self._options(choice, home)
