"""`n3c trace`."""

from typing import Annotated

import typer

from n3c_assets.cli.common import open_project, print_table


def trace(
    context: typer.Context,
    key: Annotated[int, typer.Argument(min=0, max=2**63 - 1, help="A row's id in the schema lds.")],
) -> None:
    """Show the zip, source table, file and line that an OMOP row came from."""
    from n3c_assets.clinical import tracing

    print_table(tracing.Origin._fields, tracing.trace(open_project(context), key))


def register(app: typer.Typer) -> None:
    app.command()(trace)
