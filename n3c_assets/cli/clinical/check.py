"""`n3c check`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from n3c_assets.cli.clinical.options import CdmOption
from n3c_assets.cli.common import result
from n3c_assets.clinical.cdm import Cdm


class CdmVersion(StrEnum):
    V5_3 = "5.3"
    V5_4 = "5.4"


def check(
    path: Annotated[
        Path, typer.Argument(metavar="PATH", exists=True, help="A zip or folder of CSV or Parquet.")
    ],
    out: Annotated[
        Path,
        typer.Option(metavar="DIR", file_okay=False, help="For dq-result.json and report.html."),
    ],
    cdm: CdmOption = Cdm.OMOP,
    cdm_version: Annotated[
        CdmVersion | None, typer.Option(help="By default it is told from the columns.")
    ] = None,
    thresholds: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", exists=True, file_okay=False, help="A folder of DQD's threshold files."
        ),
    ] = None,
    vocab: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", exists=True, help="An Athena download. By default, the extract's own."
        ),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also exit 1 if any of DQD's fatal checks fails.")
    ] = False,
) -> None:
    """Check an extract before sending it. Exits 1 if the default gate would hold it."""
    from n3c_assets.clinical.quality.check_report import describe_check, write_reports
    from n3c_assets.clinical.quality.standalone import Request, check_extract

    out.mkdir(parents=True, exist_ok=True)
    checked = check_extract(
        Request(path, cdm, cdm_version and cdm_version.value, thresholds, vocab)
    )
    write_reports(checked, out)
    result(describe_check(checked, out))
    raise typer.Exit(1 if checked.verdict.errors or (strict and checked.fatal) else 0)


def register(app: typer.Typer) -> None:
    app.command()(check)
