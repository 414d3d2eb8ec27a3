"""A project's mappings: those that ship with the package, the user's own, and Gen3's."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets.core.settings import nearest
from n3c_assets.search.language.model import MappingFile
from n3c_assets.search.language.parser import parse_mapping, read_mapping
from n3c_assets.search.settings import Gen3Settings, SearchSettings
from n3c_assets.search.sources import tube
from n3c_assets.search.sources.opening import Commons
from n3c_assets.search.sources.sheepdog import is_database

_SHIPPED = Path(__file__).parent / "mappings"
_GEN3 = "gen3"


@dataclass(frozen=True)
class Recipe:
    """A mapping file, or the text of one, and the commons that it reads if not the lake."""

    name: str
    file: Path | str
    commons: Commons | None = None

    @classmethod
    def of_file(cls, path: Path) -> "Recipe":
        return cls(re.sub(r"\W", "_", path.stem, flags=re.ASCII)[:100], path)

    @property
    def dataset(self) -> str:
        return f"search/{self.name}"

    def read(self) -> MappingFile:
        if isinstance(self.file, Path):
            return read_mapping(self.file)
        return parse_mapping(self.file, f"The stored mapping {self.name}")


def recipes(project: Project) -> list[Recipe]:
    """This reads no mapping and needs no network."""
    settings = project.settings(SearchSettings)
    paths = [
        path
        for folder in (_SHIPPED, project.path(settings.mappings))
        for path in sorted(folder.glob("*"))
        if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")
    ]
    commons = _commons(project)
    if commons:
        # A commons' files may be kept among the other mappings.
        paths = [path for path in paths if path != commons.mapping and path.name != "user.yaml"]
    found = {recipe.name: recipe for recipe in map(Recipe.of_file, paths)}
    if commons:
        found[_GEN3] = Recipe(_GEN3, commons.mapping, commons)
    return [recipe for name, recipe in found.items() if name not in settings.disabled]


def _commons(project: Project) -> Commons | None:
    settings = project.settings(Gen3Settings)
    dictionary = settings.dictionary or os.environ.get("DICTIONARY_URL", "")
    if not dictionary:
        return None
    mapping = project.path(settings.mapping) if settings.mapping else None
    mapping = mapping or tube.find_file("etlMapping.yaml") or project.path("etlMapping.yaml")
    source = settings.source
    return Commons(
        mapping,
        dictionary if "://" in dictionary else str(project.path(dictionary)),
        source if not source or is_database(source) else str(project.path(source)),
        project.path(settings.user_yaml) if settings.user_yaml else None,
    )


def find_recipe(project: Project, wanted: str) -> Recipe:
    """A mapping of the project by its name or its file, or any other mapping file."""
    known = recipes(project)
    path = Path(wanted).resolve()
    for recipe in known:
        if recipe.name == wanted or Path(recipe.file).resolve() == path:
            return recipe
    if path.is_file():
        return Recipe.of_file(path)
    names = [recipe.name for recipe in known]
    raise InputError(
        f"{wanted} is neither a file nor a mapping of this project{nearest(wanted, names)}.",
        f"Give a YAML file, or one of: {', '.join(names)}.",
    )
