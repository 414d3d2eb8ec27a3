"""Telling whether a stage's inputs have changed, so that a rerun costs nothing if not."""

import hashlib
import json
from pathlib import Path

from pydantic_core import to_jsonable_python

from n3c_assets import __version__
from n3c_assets.core.project import Project
from n3c_assets.core.settings import Section


def fingerprint(project: Project, *inputs: object) -> str:
    """A digest of the inputs. A settings table counts with the contents of the files it names."""

    def expanded(value: object) -> object:
        if isinstance(value, type) and issubclass(value, Section):
            return expanded(project.settings(value).model_dump())
        if isinstance(value, dict):
            return {str(key): expanded(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [expanded(item) for item in value]
        if isinstance(value, Path):
            return hashlib.sha256(project.path(value).read_bytes()).hexdigest()
        return to_jsonable_python(value)

    document = json.dumps([__version__, expanded(inputs)], sort_keys=True)
    return hashlib.sha256(document.encode()).hexdigest()
