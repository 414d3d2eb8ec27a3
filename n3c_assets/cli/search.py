"""`n3c index`: search indices."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from n3c_assets.cli.common import command_group, note, open_project, result
from n3c_assets.core.errors import InputError
from n3c_assets.core.text import counted

if TYPE_CHECKING:
    from n3c_assets.search.building import Outcome
    from n3c_assets.search.sources.opening import Commons


def build(
    context: typer.Context,
    mapping: Annotated[
        str, typer.Argument(metavar="MAPPING", help="A YAML file, or a mapping's name, as omop.")
    ],
    dictionary: Annotated[
        str,
        typer.Option(metavar="FILE|URL", help="A Gen3 schema.json; else DICTIONARY_URL."),
    ] = "",
    source: Annotated[
        str,
        typer.Option(
            metavar="DIR|URL",
            help="Table dumps or a postgresql:// URL; else the DB_ variables or creds.json.",
        ),
    ] = "",
    user_yaml: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Gen3's user.yaml; else the one beside the mapping."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write files here, and to a server only with --url."),
    ] = None,
    url: Annotated[
        str, typer.Option("--url", metavar="URL", help="The server; else search.url or ES_URL.")
    ] = "",
    force: Annotated[bool, typer.Option("--force", help="Rebuild what is current too.")] = False,
) -> None:
    """Build a mapping's indices from the lake or, with no project needed, from a Gen3 commons."""
    from n3c_assets.search.building import configured_url, refresh
    from n3c_assets.search.catalogue import find_recipe
    from n3c_assets.search.sources.opening import Commons

    if dictionary := dictionary or _tube_dictionary(Path(mapping)):
        commons = Commons(Path(mapping), dictionary, source, user_yaml)
        outcome = _build_commons(context, commons, url, out, force)
    elif source or user_yaml:
        raise InputError("A Gen3 source needs its dictionary.", "Add --dictionary FILE.")
    else:
        project = open_project(context)
        recipe = find_recipe(project, mapping)
        url = url or ("" if out else configured_url(project, recipe))
        outcome = refresh(project, recipe, url, out, force=force)
    for warning in outcome.warnings:
        note(f"Warning: {warning}")
    for name, documents in outcome.documents.items():
        result(f"{name}: {counted(documents, 'document')}")
    if outcome.loaded:
        note("The server now serves the new versions.")
    elif not (outcome.rebuilt or out):
        note("Nothing has changed since the last build. --force rebuilds anyway.")


def _tube_dictionary(path: Path) -> str:
    """DICTIONARY_URL, for a file that does not name a dataset of the lake."""
    from n3c_assets.search.language.parser import read_mapping

    location = os.environ.get("DICTIONARY_URL", "")
    return location if location and path.is_file() and not read_mapping(path).names_dataset else ""


def _build_commons(
    context: typer.Context, commons: "Commons", url: str, out: Path | None, force: bool
) -> "Outcome":
    """A project that is at hand gives the settings and, without --out, stores the documents."""
    from n3c_assets.core.project import SETTINGS_FILE, Project, default_home
    from n3c_assets.search.building import build_alone, configured_url, refresh
    from n3c_assets.search.catalogue import Recipe

    recipe = Recipe(Recipe.of_file(commons.mapping).name, commons.mapping, commons)
    has_project = context.obj or (default_home() / SETTINGS_FILE).exists()
    with Project.temporary() as temporary:
        project = open_project(context) if has_project else temporary
        url = url or ("" if out else configured_url(project, recipe))
        if has_project and not out:
            return refresh(project, recipe, url, force=force)
        if not (url or out):
            raise InputError("The indices have nowhere to go.", "Give --out, --url or ES_URL.")
        return build_alone(project, recipe, url, out, force=force)


def register(app: typer.Typer) -> None:
    command_group(app, "index", "Build search indices for Guppy.").command()(build)
