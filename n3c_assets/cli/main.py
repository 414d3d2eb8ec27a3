"""The entry point: global options, and the translation of errors into exit statuses."""

import atexit
import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from n3c_assets.cli import project, sql
from n3c_assets.core.domains import domain_modules
from n3c_assets.core.errors import N3cError
from n3c_assets.core.text import printable

app = typer.Typer(
    help="Ingest, check and release the data of a biomedical data commons.",
    no_args_is_help=True,
    add_completion=False,
    # Rich help takes longer to import than the rest of `--help` takes to run.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.callback()
def choose_project(
    context: typer.Context,
    home: Annotated[
        Path | None,
        typer.Option("-C", metavar="DIR", help="The project; else N3C_HOME, else this folder."),
    ] = None,
) -> None:
    context.obj = home


for module in (project, sql, *domain_modules("cli.{}")):
    module.register(app)


def main() -> None:
    # Whatever we write may hold patient data.
    os.umask(0o077)
    # Importing Dagster makes a million lasting objects, which the collector would keep scanning.
    # A far higher threshold would let cycles that hold large buffers pile up.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    # Results are UTF-8 in every locale, so that a redirected file is the same everywhere.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="n3c")
    except N3cError as error:
        if os.environ.get("N3C_DEBUG"):
            raise
        print(printable(str(error)), file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"{place}{error.strerror or error}. Check the path and the disk.", file=sys.stderr)
        sys.exit(2)
