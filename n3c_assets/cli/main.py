"""The entry point: global options, and the translation of errors into exit statuses."""

import atexit
import gc
import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from n3c_assets import __version__
from n3c_assets.cli import project, sql
from n3c_assets.cli.common import note, result
from n3c_assets.core.domains import domain_modules
from n3c_assets.core.errors import N3cError

app = typer.Typer(
    help="Ingest, check and release the data of a biomedical data commons.",
    no_args_is_help=True,
    add_completion=False,
    # Rich help takes longer to import than the rest of `--help` takes to run.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
# As for a program that SIGPIPE ends. Typer's own choice, 1, means data that did not pass.
_READER_LEFT = 141


def _show_version(is_asked: bool) -> None:
    if is_asked:
        result(f"n3c_assets {__version__}")
        raise typer.Exit


@app.callback()
def choose_project(
    context: typer.Context,
    home: Annotated[
        Path | None,
        typer.Option("-C", metavar="DIR", help="The project; else N3C_HOME, else this folder."),
    ] = None,
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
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
    # We do no linear algebra, and importing NumPy would set a thread spinning on every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Results are UTF-8 in every locale, so that a redirected file is the same everywhere.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    else:
        sys.stdout = io.StringIO()
    try:
        _run()
    except N3cError as error:
        if os.environ.get("N3C_DEBUG"):
            raise
        note(error)
        sys.exit(error.exit_status)
    except MemoryError:
        note("The command ran out of memory. Give it more, or split its input, and run it again.")
        sys.exit(2)
    except OSError as error:
        # Python would try once more to write what is left, and print that failure too.
        sys.stdout = io.StringIO()
        if isinstance(error, BrokenPipeError):
            sys.exit(_READER_LEFT)
        place = f"{error.filename}: " if error.filename else ""
        note(f"{place}{error.strerror or error}. Check the path and the disk.")
        sys.exit(2)


def _run() -> None:
    try:
        app(prog_name="n3c")
    except SystemExit as ending:
        if isinstance(ending.__context__, BrokenPipeError):
            raise ending.__context__ from None
        sys.stdout.flush()
        raise
