"""Assets that judge a site's submission, show the results and tell the site."""

from collections.abc import Iterator

import dagster as dg

from n3c_assets.clinical.gate import judge_site
from n3c_assets.clinical.notices import send_notice
from n3c_assets.clinical.quality.history import open_history
from n3c_assets.clinical.quality.own_checks import SENT_TABLES
from n3c_assets.clinical.quality.portal import build_portal
from n3c_assets.clinical.quality.rules import CATEGORIES, RULES
from n3c_assets.clinical.quality.scorecards import Scorecard, Tally
from n3c_assets.clinical.submissions import current_submission
from n3c_assets.clinical.verdicts import Outcome, read_verdict
from n3c_assets.orchestration.clinical.intake import OMOP_KEYS
from n3c_assets.orchestration.clinical.partitions import SITES, VERDICT_TAG, open_site
from n3c_assets.orchestration.reporting import ON_ANY_UPDATE, Result, findings_listing, listing
from n3c_assets.orchestration.resources import ProjectResource

_QUESTIONS = {
    "Conformance": "Values have the types, links and kinds of concept that the CDM asks for.",
    "Completeness": "Values, concepts and rows are there, with none lost since the last release.",
    "Plausibility": "Dates, numbers and units are believable.",
}


def _zip_was_turned_away(context: dg.AssetExecutionContext) -> bool:
    run = context.instance.get_run_by_id(context.run.run_id)
    return bool(run and run.tags.get(VERDICT_TAG) in (Outcome.REFUSED, Outcome.OUTDATED))


@dg.asset(
    partitions_def=SITES,
    deps=list(OMOP_KEYS.values()),
    group_name="clinical_gate",
    kinds={"duckdb"},
    check_specs=[
        dg.AssetCheckSpec(
            "release_gate",
            asset="verdict",
            partitions_def=SITES,
            description="The submission may be released. If not, `n3c submission show ABBREV` "
            "gives the reasons, and `n3c submission approve` accepts them. The tab Partitions "
            "has each site's result.",
        )
    ],
)
def verdict(context: dg.AssetExecutionContext, project: ProjectResource) -> Result:
    """Every quality check's result, and whether the submission passed or is held.

    Run it again after changing a rule: the stored counts are judged without a new scan.
    """
    judged = judge_site(*open_site(context, project))
    outcome = judged.outcome.value if judged else "nothing sent"
    if not _zip_was_turned_away(context):
        context.instance.add_run_tags(context.run.run_id, {VERDICT_TAG: outcome})
    site = context.partition_key
    advice = {
        "next": f"The site has these reasons, and can send a corrected zip. To release this one as "
        f"it is, run: n3c submission approve {site} --reason TEXT"
    }
    is_held = outcome == Outcome.HELD
    reasons = {"reasons": findings_listing(judged.errors if judged else ())}
    check = dg.AssetCheckResult(
        passed=not is_held, metadata={**advice, **reasons} if is_held else reasons
    )
    findings = findings_listing(judged.findings if judged else ())
    return dg.MaterializeResult(
        metadata={"outcome": outcome, "findings": findings}, check_results=[check]
    )


@dg.multi_asset_check(
    can_subset=True,
    specs=[
        dg.AssetCheckSpec(
            category.lower(),
            asset=OMOP_KEYS[table],
            additional_deps=[verdict],
            partitions_def=SITES,
            description=_QUESTIONS[category],
        )
        for table in SENT_TABLES
        for category in CATEGORIES
    ],
)
def table_quality(
    context: dg.AssetCheckExecutionContext, project: ProjectResource
) -> Iterator[dg.AssetCheckResult]:
    """Shows the results that `verdict` stored, table by table."""
    opened, site = open_site(context, project)
    submission = current_submission(opened, site)
    card = open_history(opened, site).scorecard(submission.number) if submission else None
    for key in sorted(context.selected_asset_check_keys):
        yield _table_check(key, card)


def _table_check(key: dg.AssetCheckKey, card: Scorecard | None) -> dg.AssetCheckResult:
    table, category = key.asset_key.path[-1], key.name.title()
    tally = card.by_table.get(f"{table}/{category}", Tally()) if card else Tally()
    failing = [
        {
            "level": failure.level,
            "rule": failure.rule,
            "where": failure.place,
            "found": failure.amount,
            "meaning": wording.meaning,
            "next": wording.remedy,
        }
        for failure in (card.failures if card else ())
        if card
        and failure.table == table
        and (wording := card.wordings[failure.rule]).category == category
    ]
    counts = {"passed": tally.passed, "failed": tally.failed}
    return dg.AssetCheckResult(
        asset_key=key.asset_key,
        check_name=key.name,
        passed=not failing,
        severity=dg.AssetCheckSeverity.ERROR if tally.errors else dg.AssetCheckSeverity.WARN,
        metadata={**counts, "failing rules": listing(failing)} if tally.judged else None,
    )


@dg.asset(
    partitions_def=SITES,
    deps=[verdict, ["released", "lds"]],
    group_name="clinical_reports",
    kinds={"file"},
    retry_policy=dg.RetryPolicy(max_retries=2, delay=5),
)
def site_notice(context: dg.AssetExecutionContext, project: ProjectResource) -> Result:
    """The verdict and the scorecard in the site's outgoing folder, and word to its groups."""
    opened, site = open_site(context, project)
    submission = current_submission(opened, site)
    judged = read_verdict(opened, site, submission.number) if submission else None
    # A refusal is sent at once, and word of an earlier zip must not follow it.
    if submission is None or judged is None or _zip_was_turned_away(context):
        return dg.MaterializeResult()
    return dg.MaterializeResult(metadata={"file": send_notice(opened, site, submission, judged)})


@dg.asset(
    deps=[verdict, "released"],
    group_name="clinical_reports",
    kinds={"html"},
    # Sites become overdue by the calendar, with no run.
    automation_condition=ON_ANY_UPDATE | dg.AutomationCondition.cron_tick_passed("0 5 * * *"),
    check_specs=[
        dg.AssetCheckSpec(
            "sites_on_schedule",
            asset="quality_portal",
            description=f"No site's next submission is overdue. {RULES['siteOverdue'].remedy}",
        )
    ],
)
def quality_portal(project: ProjectResource) -> Result:
    """The quality portal: sites by checks, trends, and a scorecard for each site."""
    portal = build_portal(project.open())
    late = {row.site.abbreviation: row.lateness for row in portal.rows if row.lateness}
    is_error = any(lateness.level == "error" for lateness in late.values())
    check = dg.AssetCheckResult(
        passed=not late,
        severity=dg.AssetCheckSeverity.ERROR if is_error else dg.AssetCheckSeverity.WARN,
        metadata={"overdue": listing([{"site": s, "days late": n.days} for s, n in late.items()])},
    )
    sites = [{"site": r.site.abbreviation, "state": r.state, "why": r.reason} for r in portal.rows]
    return dg.MaterializeResult(
        metadata={"open": dg.MetadataValue.path(portal.path), "sites": listing(sites)},
        check_results=[check],
    )
