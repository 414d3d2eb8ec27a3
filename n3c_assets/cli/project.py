"""Commands on a whole project: `init`, `demo`, `up` and `status`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from n3c_assets.cli.common import note, open_project, print_listings
from n3c_assets.core.domains import domain_modules

if TYPE_CHECKING:
    from n3c_assets.core.project import Project

Port = Annotated[int, typer.Option(min=1, max=65535, help="The UI's port.")]


def init(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", file_okay=False, help="The project's folder.")
    ],
) -> None:
    """Create a project with a commented n3c.toml."""
    from n3c_assets.core.project import Project
    from n3c_assets.orchestration.home import prepare_dagster_home

    project = Project.create(directory)
    prepare_dagster_home(project)
    command = f"n3c -C {shlex.quote(str(directory))} site add ABBREV --cdm omop"
    note(f"Created {project.home}. Next: {command}")


def demo(
    directory: Annotated[
        Path, typer.Argument(metavar="[DIR]", file_okay=False, help="The demo's folder.")
    ] = Path("demo"),
    ui: Annotated[bool, typer.Option(help="Serve the Dagster UI afterwards.")] = True,
    port: Port = 3000,
) -> None:
    """Run synthetic data through every domain, then serve the UI."""
    from n3c_assets.orchestration.demo import run_demo
    from n3c_assets.orchestration.serving import LOOPBACK, require_free_port, serve

    if ui:
        require_free_port(LOOPBACK, port)
    project = run_demo(directory, note)
    _print_status(project)
    note(f'Try: n3c -C {shlex.quote(str(directory))} sql "SELECT count(*) FROM lds.person"')
    note(f"The quality portal is {project.path('portal/index.html').as_uri()}")
    if ui:
        serve(project, LOOPBACK, port, note)


def up(
    context: typer.Context,
    port: Port = 3000,
    host: Annotated[
        str, typer.Option(help="The address to listen on. The UI has no login of its own.")
    ] = "127.0.0.1",
    only: Annotated[
        Literal["webserver", "daemon"] | None,
        typer.Option(help="Run one of the two, as a deployment does."),
    ] = None,
) -> None:
    """Serve the Dagster UI with the sensors running."""
    from n3c_assets.orchestration.serving import serve

    serve(open_project(context), host, port, note, only)


def status(context: typer.Context) -> None:
    """Show sites, verdicts, releases and datasets at a glance."""
    _print_status(open_project(context))


def _print_status(project: "Project") -> None:
    from n3c_assets.core.watch import drop_notes

    listings = [
        part for module in domain_modules("{}.status") for part in module.summarise(project)
    ]
    listings.append(drop_notes(project))
    print_listings(listings)
    if not any(listing.rows for listing in listings):
        note("The project is empty. Register a site with `n3c site add ABBREV --cdm omop`.")


def register(app: typer.Typer) -> None:
    for command in (init, demo, up, status):
        app.command()(command)
