"""What `n3c check` writes and prints."""

from collections import Counter
from pathlib import Path

from n3c_assets.clinical.quality.pages import Heading, scorecard_page
from n3c_assets.clinical.quality.standalone import Checked
from n3c_assets.clinical.zip_names import today


def _outcome(checked: Checked) -> str:
    return f"The default gate would {'hold' if checked.verdict.errors else 'pass'} this extract"


def write_reports(checked: Checked, folder: Path) -> None:
    subtitle = f"Checked as OMOP CDM {checked.version} on {today()}"
    heading = Heading(f"Data quality of {checked.name}", subtitle, _outcome(checked))
    (folder / "dq-result.json").write_bytes(checked.dq_result)
    page = scorecard_page(heading, checked.verdict, checked.card)
    (folder / "report.html").write_text(page, encoding="utf-8")


def describe_check(checked: Checked, folder: Path) -> str:
    dqd = Counter(result.status for result in checked.results if result.check.rule.origin == "dqd")
    return "\n".join(
        [
            f"{_outcome(checked)}.",
            *checked.verdict.listed_findings(),
            "",
            f"Of OHDSI's {dqd.total():,} checks for CDM {checked.version}, {dqd['pass']:,} pass, "
            f"{dqd['fail']:,} fail, {dqd['error']:,} cannot run and {dqd['not-applicable']:,} do "
            f"not apply. Fatal checks that do not pass: {len(checked.fatal):,}.",
            f"Wrote {folder / 'report.html'} and {folder / 'dq-result.json'}.",
        ]
    )
