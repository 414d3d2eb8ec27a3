"""`n3c vocab`."""

from pathlib import Path
from typing import Annotated

import typer

from n3c_assets.cli.common import command_group, open_project, print_table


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


def register(app: typer.Typer) -> None:
    command_group(app, "vocab", "The OMOP vocabulary.").command()(load)
