"""`n3c vocab`."""

from pathlib import Path
from typing import Annotated

import typer

from n3c_assets.cli.clinical.options import SiteOption
from n3c_assets.cli.common import command_group, note, open_project, print_table, result


def load(context: typer.Context, path: Annotated[Path, typer.Argument(exists=True)]) -> None:
    """Load an Athena download, or any OMOP zip or folder with vocabulary tables."""
    from n3c_assets.clinical.vocabulary import current_vocabulary
    from n3c_assets.orchestration.clinical.jobs import run_vocabulary_load

    project = open_project(context)
    run_vocabulary_load(project, path)
    if loaded := current_vocabulary(project):
        rows = [(name, table.rows) for name, table in loaded.dataset.tables.items()]
        title = f"Vocabulary version {loaded.version} {loaded.label}"
        print_table(("table", "rows"), rows, title.strip())


def unmapped(
    context: typer.Context,
    abbreviation: SiteOption,
    send: Annotated[
        bool, typer.Option("--send", help="Write it to the site's outgoing folder instead.")
    ] = False,
) -> None:
    """Print a site's unmapped codes by frequency, as a code map to fill in."""
    from n3c_assets.clinical.mapping.unmapped import send_unmapped, unmapped_csv
    from n3c_assets.clinical.sites import find_site

    project = open_project(context)
    site = find_site(project, abbreviation)
    if send:
        note(f"Wrote {send_unmapped(project, site)}.")
    else:
        result(unmapped_csv(project, site).removesuffix("\n"))


def register(app: typer.Typer) -> None:
    group = command_group(app, "vocab", "The OMOP vocabulary, and what it does not map.")
    group.command()(load)
    group.command()(unmapped)
