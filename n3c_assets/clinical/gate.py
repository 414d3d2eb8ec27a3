"""The gate: whether a site's converted submission may be released."""

from collections.abc import Sequence

from n3c_assets.clinical.quality.settings import GateSettings
from n3c_assets.clinical.quarantine import QUARANTINE_RULE
from n3c_assets.clinical.site_data import site_omop
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.verdicts import Outcome, Verdict, store_verdict
from n3c_assets.core.findings import Balance, Finding
from n3c_assets.core.project import Project


def judge_site(project: Project, site: Site) -> Verdict | None:
    """Judge the site's OMOP tables, if it has any, and store the verdict."""
    with project.lake.lock(site.dataset("stage")):
        omop = site_omop(project, site)
        if omop is None:
            return None
        notes, persons = omop.notes, omop.tables["person"].rows
        findings = first_gate(project, notes.findings, notes.balances, persons)
        is_held = any(finding.severity == "error" for finding in findings)
        verdict = Verdict(
            submission=notes.submission.number,
            outcome=Outcome.HELD if is_held else Outcome.PASSED,
            omop_version=omop.version,
            findings=tuple(findings),
            balances=notes.balances,
        )
        return store_verdict(project, site, verdict)


def first_gate(
    project: Project, found: Sequence[Finding], balances: Sequence[Balance], persons: int
) -> list[Finding]:
    """What reading and converting found, with an error for each reason to hold the submission."""
    limit = project.settings(GateSettings).most_quarantined_percent
    over = {b.table: b for b in balances if 100 * b.quarantined > limit * b.rows_in}
    findings = [
        _over_the_limit(finding, over[finding.table], limit)
        if finding.rule == QUARANTINE_RULE and finding.table in over
        else finding
        for finding in found
    ]
    if not persons:
        findings.append(
            Finding(
                severity="error",
                rule="no_persons",
                message="The submission has no persons.",
                remedy="Check that the zip holds the table of patients, named after the table.",
                table="person",
            )
        )
    findings += [
        Finding(
            severity="error",
            rule="row_balance",
            message=f"The rows of {balance.table} do not add up after conversion.",
            remedy="This is our fault and not the site's. Please report it.",
            table=balance.table,
        )
        for balance in balances
        if not balance.holds
    ]
    return findings


def _over_the_limit(finding: Finding, balance: Balance, limit: float) -> Finding:
    share = 100 * balance.quarantined / balance.rows_in
    message = (
        f"{finding.message} In all that is {share:.1f}% of the {balance.rows_in:,} rows of "
        f"{balance.table}, over the limit of {limit:g}%."
    )
    remedy = "Correct these rows at their source, and send the whole extract again."
    return finding.model_copy(update={"severity": "error", "message": message, "remedy": remedy})
