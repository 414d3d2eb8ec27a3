"""The clinical commands."""

import typer

from n3c_assets.cli.clinical import ingest, persons, releases, sites, submissions, synth, vocabulary


def register(app: typer.Typer) -> None:
    for module in (sites, vocabulary, ingest, submissions, persons, releases, synth):
        module.register(app)
