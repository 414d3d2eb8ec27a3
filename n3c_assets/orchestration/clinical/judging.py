"""Assets that judge a site's submission and tell the site."""

import dagster as dg

from n3c_assets.clinical.gate import judge_site
from n3c_assets.clinical.notices import send_notice
from n3c_assets.clinical.submissions import current_submission
from n3c_assets.clinical.verdicts import Outcome, read_verdict
from n3c_assets.orchestration.clinical.intake import OMOP_KEYS, Result
from n3c_assets.orchestration.clinical.partitions import SITES, open_site
from n3c_assets.orchestration.reporting import findings_listing
from n3c_assets.orchestration.resources import ProjectResource

VERDICT_TAG = "n3c/verdict"


@dg.asset(
    partitions_def=SITES,
    deps=list(OMOP_KEYS.values()),
    group_name="clinical_gate",
    kinds={"python"},
    check_specs=[
        dg.AssetCheckSpec(
            "release_gate",
            asset="verdict",
            partitions_def=SITES,
            description="The submission may be released. If not, `n3c submission show ABBREV` "
            "gives the reasons, and the site finds them in its outgoing folder.",
        )
    ],
)
def verdict(context: dg.AssetExecutionContext, project: ProjectResource) -> Result:
    """Whether the submission passed or is held. It is stored with the data."""
    judged = judge_site(*open_site(context, project))
    outcome = judged.outcome.value if judged else "nothing sent"
    context.instance.add_run_tags(context.run.run_id, {VERDICT_TAG: outcome})
    check = dg.AssetCheckResult(
        passed=outcome != Outcome.HELD,
        metadata={"reasons": findings_listing(judged.errors if judged else ())},
    )
    findings = findings_listing(judged.findings if judged else ())
    return dg.MaterializeResult(
        metadata={"outcome": outcome, "findings": findings}, check_results=[check]
    )


@dg.asset(
    partitions_def=SITES,
    deps=[verdict, ["released", "lds"]],
    group_name="clinical_gate",
    kinds={"file"},
    retry_policy=dg.RetryPolicy(max_retries=2, delay=5),
)
def site_notice(context: dg.AssetExecutionContext, project: ProjectResource) -> Result:
    """The verdict, with files and line numbers, in the site's outgoing folder."""
    opened, site = open_site(context, project)
    submission = current_submission(opened, site)
    judged = read_verdict(opened, site, submission.number) if submission else None
    if submission is None or judged is None:
        return dg.MaterializeResult()
    return dg.MaterializeResult(metadata={"file": send_notice(opened, site, submission, judged)})
