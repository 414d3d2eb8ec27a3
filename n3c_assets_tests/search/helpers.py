"""Building indices for tests, and comparing them with Tube's."""

import json
import struct
from typing import NamedTuple

from n3c_assets.search.building import build_alone
from n3c_assets.search.catalogue import Recipe
from n3c_assets.search.sources.opening import Commons


class Built(NamedTuple):
    documents: list[dict]
    properties: dict
    arrays: list[str]

    def column(self, field, key="_subject_id"):
        return {document[key]: document.get(field) for document in self.documents}


def read_index(folder, name):
    lines = (folder / f"{name}.ndjson").read_bytes().splitlines()
    return Built(
        list(map(json.loads, lines)),
        json.loads((folder / f"{name}.mapping.json").read_text())["mappings"]["properties"],
        json.loads((folder / f"{name}.array-config.json").read_text())["array"],
    )


def read_indices(folder):
    return {path.stem: read_index(folder, path.stem) for path in sorted(folder.glob("*.ndjson"))}


def gen3_recipe(data, mapping=None, source=None):
    mapping = mapping or data / "etlMapping.yaml"
    commons = Commons(mapping, str(data / "schema.json"), str(source or data / "tables"))
    return Recipe("gen3", mapping, commons)


def build(project, recipe, out):
    """The indices by name, and the warnings."""
    outcome = build_alone(project, recipe, "", out)
    return read_indices(out), [str(warning) for warning in outcome.warnings]


def comparable(value):
    """Arrays as multisets, numbers as 32-bit floats, and null as absent."""
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in sorted(value.items()) if item is not None}
    if isinstance(value, list):
        return sorted(map(comparable, value), key=repr)
    if isinstance(value, int | float):
        return struct.unpack("f", struct.pack("f", value))[0]
    return value


def with_doubles(properties):
    return json.loads(json.dumps(properties).replace('"float"', '"double"'))
