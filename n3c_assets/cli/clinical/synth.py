"""`n3c synth`."""

from pathlib import Path
from typing import Annotated

import typer

from n3c_assets.cli.clinical.options import CdmOption, SiteOption
from n3c_assets.cli.common import result
from n3c_assets.clinical.cdm import Cdm


def synth(
    abbreviation: SiteOption,
    out: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="Where to write.")],
    cdm: CdmOption = Cdm.OMOP,
    persons: Annotated[int, typer.Option(min=1, max=10_000_000, help="How many patients.")] = 100,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same patients.")] = 0,
) -> None:
    """Write a synthetic submission zip, and its vocabulary in DIR/vocabulary."""
    from n3c_assets.synthetic.clinical import write_submission

    result(write_submission(abbreviation, cdm, persons, seed, out))


def register(app: typer.Typer) -> None:
    app.command()(synth)
