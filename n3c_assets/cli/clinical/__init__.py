"""The clinical commands."""

import typer

from n3c_assets.cli.clinical import (
    check,
    ingest,
    persons,
    releases,
    sites,
    submissions,
    synth,
    trace,
    vocabulary,
)


def register(app: typer.Typer) -> None:
    for module in (check, sites, vocabulary, ingest, submissions, persons, releases, trace, synth):
        module.register(app)
