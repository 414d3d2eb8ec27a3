"""The gate: whether a site's converted submission may be released."""

from collections import defaultdict
from collections.abc import Sequence

from n3c_assets.clinical.approvals import approval_of
from n3c_assets.clinical.declarations import COUNTS_RULE
from n3c_assets.clinical.quality.assessing import Assessment, assess
from n3c_assets.clinical.quality.history import (
    Entry,
    History,
    earlier_omop,
    open_history,
    store_results,
)
from n3c_assets.clinical.quality.results import Policy, Result
from n3c_assets.clinical.quality.rules import FIRST_GATE_RULES, RULES, default_check
from n3c_assets.clinical.quality.settings import GateSettings, Override
from n3c_assets.clinical.quarantine import QUARANTINE_RULE
from n3c_assets.clinical.site_data import OmopNotes, SiteOmop, site_omop
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.sources import source_model
from n3c_assets.clinical.verdicts import Outcome, Verdict, store_verdict
from n3c_assets.core.findings import Balance, Finding
from n3c_assets.core.fingerprints import fingerprint
from n3c_assets.core.project import Project
from n3c_assets.core.text import counted

NO_VOCABULARY_RULE = "no_vocabulary"
_PLACES_NAMED = 3
_LEAST_OF_USUAL_SHARE = 0.9
_FIRST_SUBMISSION = Finding(
    severity="error",
    rule="first_submission",
    message="A site's first submission is released only after the coordinating centre approves it.",
    remedy="An operator reviews the scorecard and runs `n3c submission approve`.",
)


def judge_site(project: Project, site: Site) -> Verdict | None:
    """Judge the site's OMOP tables, if it has any, and store the results and the verdict."""
    with project.lake.lock(site.dataset("stage")):
        omop = site_omop(project, site)
        if omop is None:
            return None
        notes, history = omop.notes, open_history(project, site)
        policy = site_policy(project, site, bool(notes.vocabulary_version))
        assessment = assess(project, site, omop, history, policy)
        found = against_the_last(notes, earlier_omop(project, site, history, assessment.baseline))
        findings = first_gate(policy, found, notes.balances, omop.tables["person"].rows)
        findings += quality_findings(assessment.results)
        entry = history.entries.get(notes.submission.number)
        needs_approval = project.settings(GateSettings).approve_first_submission
        if needs_approval and not assessment.baseline and not (entry and entry.is_passed):
            findings.append(_FIRST_SUBMISSION)
        errors = [finding for finding in findings if finding.severity == "error"]
        approval = approval_of(project, site, notes.submission.number, errors)
        verdict = Verdict(
            submission=notes.submission.number,
            outcome=Outcome.HELD if errors and not approval else Outcome.PASSED,
            omop_version=omop.version,
            findings=tuple(findings),
            balances=notes.balances,
            approval=approval,
        )
        _record(project, site, omop, history, assessment, verdict)
        return store_verdict(project, site, verdict)


def against_the_last(notes: OmopNotes, earlier: SiteOmop | None) -> list[Finding]:
    """An exporter that declares more rows than it writes does so by a steady share."""

    def sent_share(of: OmopNotes, table: str) -> float:
        read = sum(balance.rows_in for balance in of.balances if balance.table == table)
        short = sum(f.count for f in of.findings if (f.rule, f.table) == (COUNTS_RULE, table))
        return read / (read + short) if read else 0

    def judged(finding: Finding) -> Finding:
        if not earlier or finding.rule != COUNTS_RULE or finding.severity == "error":
            return finding
        now, before = sent_share(notes, finding.table), sent_share(earlier.notes, finding.table)
        if now >= _LEAST_OF_USUAL_SHARE * before:
            return finding
        message = f"{finding.message} That is {now:.0%}, and the last release had {before:.0%}."
        return finding.model_copy(update={"severity": "error", "message": message})

    return [judged(finding) for finding in notes.findings]


def site_policy(project: Project, site: Site, has_vocabulary: bool) -> Policy:
    policy = Policy.load(project, site.abbreviation)
    if has_vocabulary or source_model(site.cdm).sends_concepts:
        return policy
    # The other models send codes, and it is our vocabulary that gives them their concepts.
    return Policy([Override(rule="unmappedConcepts", level="warn"), *policy.overrides])


def _record(
    project: Project,
    site: Site,
    omop: SiteOmop,
    history: History,
    found: Assessment,
    verdict: Verdict,
) -> None:
    card, manifest = found.card, omop.notes.manifest
    terms = repr([result[2:] for result in found.results])
    entry = Entry(
        dated=omop.notes.submission.dated,
        promised=manifest.next_submission_date if manifest else None,
        is_passed=verdict.outcome is Outcome.PASSED,
        persons=omop.tables["person"].rows,
        rows=sum(card.rows.values()),
        total=card.total,
        figures=card.figures,
        baseline=found.baseline,
        omop_version=omop.version,
        measured=found.inputs,
        judged=fingerprint(project, terms, card.model_dump_json()),
    )
    if history.entries.get(verdict.submission) != entry:
        store_results(project, site, verdict.submission, entry, found.measures, card, found.results)


def quality_findings(results: Sequence[Result]) -> list[Finding]:
    """A finding for each check that holds the submission, and one for each rule that warns."""
    problems = [result for result in results if result.is_problem]
    groups: dict[tuple[str, bool], list[Result]] = defaultdict(list)
    for result in (result for result in problems if not result.lacks_vocabulary):
        name = result.check.id if result.level == "error" else result.check.rule.name
        # A check that could not run found no fault, so it is not listed with those that did.
        groups[name, result.status == "error"].append(result)
    findings = [_finding(group) for group in groups.values()]
    if not_run := sum(result.lacks_vocabulary for result in problems):
        findings.append(
            Finding(
                severity="warn",
                rule=NO_VOCABULARY_RULE,
                message=f"{counted(not_run, 'check')} could not run without a vocabulary.",
                remedy="Load one with `n3c vocab load`, or give `n3c check` the option --vocab.",
                count=not_run,
            )
        )
    return findings


def _finding(group: list[Result]) -> Finding:
    first, rule = group[0], group[0].check.rule
    if len(group) == 1:
        could_not = "its check could not run. " if first.status == "error" else ""
        amount = f": {could_not}{first.amount}" if first.amount else "."
        message = first.check.heading + amount
    else:
        places = ", ".join(result.check.place for result in group[:_PLACES_NAMED])
        more = len(group) - _PLACES_NAMED
        could_not = ": these checks could not run" if first.status == "error" else ""
        message = f"{rule.title} in {places}{f' and {more} more' if more > 0 else ''}{could_not}."
    return Finding(
        severity="error" if first.level == "error" else "warn",
        rule=rule.name,
        message=message,
        remedy=rule.remedy,
        table=first.check.table if len(group) == 1 else "",
        count=first.measured.violated or 0 if len(group) == 1 else len(group),
    )


def first_gate(
    policy: Policy, found: Sequence[Finding], balances: Sequence[Balance], persons: int
) -> list[Finding]:
    """What reading and converting found, with an error for each reason to hold the submission."""
    by_table = {balance.table: balance for balance in balances}
    findings = [
        _against_the_limit(policy, finding, by_table[finding.table])
        if finding.rule == QUARANTINE_RULE and finding.table in by_table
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
    findings = [_as_set(policy, finding, by_table.get(finding.table)) for finding in findings]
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


def _as_set(policy: Policy, finding: Finding, balance: Balance | None) -> Finding:
    """The finding at the level that the settings give its rule."""
    if finding.rule not in FIRST_GATE_RULES:
        return finding
    level, limit, _ = policy.changes(finding.rule, finding.table)
    severity = "info" if level == "off" else level or finding.severity
    if finding.rule == COUNTS_RULE and level != "off":
        declared = finding.count + (balance.rows_in if balance else 0)
        if 100 * finding.count <= (limit or 0) * declared:
            severity = "warn"
        elif limit is not None:
            severity = level or "error"
    return finding.model_copy(update={"severity": severity})


def _against_the_limit(policy: Policy, finding: Finding, balance: Balance) -> Finding:
    level, limit, _ = policy.terms(default_check(QUARANTINE_RULE, balance.table))
    if level == "off" or 100 * balance.quarantined <= (limit or 0) * balance.rows_in:
        return finding
    share = 100 * balance.quarantined / balance.rows_in
    message = (
        f"{finding.message} In all that is {share:.1f}% of the {balance.rows_in:,} rows of "
        f"{balance.table}, over the limit of {limit:g}%."
    )
    remedy = RULES[QUARANTINE_RULE].remedy
    return finding.model_copy(update={"severity": level, "message": message, "remedy": remedy})
