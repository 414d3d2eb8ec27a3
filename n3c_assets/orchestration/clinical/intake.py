"""Assets from a site's zip to its OMOP tables."""

from collections.abc import Callable, Iterator
from pathlib import Path

import dagster as dg
from pydantic import Field

from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.site_data import site_parsed
from n3c_assets.clinical.sites import Site, require_active
from n3c_assets.clinical.stages import convert_site, parse_site, receive
from n3c_assets.clinical.submissions import current_submission, open_inbox
from n3c_assets.clinical.verdicts import Outcome, read_verdict
from n3c_assets.clinical.vocabulary import current_vocabulary, load_vocabulary
from n3c_assets.core.errors import DidNotPassError, InputError
from n3c_assets.core.project import Project
from n3c_assets.orchestration.clinical.partitions import SITES, VERDICT_TAG, open_site
from n3c_assets.orchestration.reporting import (
    Result,
    balance_check,
    column_schema,
    findings_check,
    listing,
    row_counts,
)
from n3c_assets.orchestration.resources import ProjectResource

OMOP_KEYS = {name: dg.AssetKey(["omop", name]) for name in CLINICAL_TABLES}
ACCEPTED = "accepted"


class VocabularySource(dg.Config):
    path: str = Field("", description="An Athena zip or folder. Empty keeps what is loaded.")


@dg.asset(group_name="clinical_intake", kinds={"parquet"})
def vocab(config: VocabularySource, project: ProjectResource) -> Result:
    """The OMOP vocabulary. A new version marks every site's tables as stale."""
    opened = project.open()
    loaded = load_vocabulary(opened, opened.path(config.path)) if config.path else None
    loaded = loaded or current_vocabulary(opened)
    metadata = row_counts(loaded.dataset.tables) if loaded else {"next": "n3c vocab load PATH"}
    version = dg.DataVersion(str(loaded.version if loaded else 0))
    return dg.MaterializeResult(metadata=metadata, data_version=version)


class ZipSource(dg.Config):
    name: str = Field("", description="A file in the site's incoming folder.")
    path: str = Field("", description="Or a zip on this machine. With neither, nothing is taken.")


def _accepted_spec(asset: str, description: str) -> dg.AssetCheckSpec:
    text = (
        f"{description} If not, the site is told why, and its earlier submission stands. The tab "
        "Partitions has each site's result."
    )
    return dg.AssetCheckSpec(ACCEPTED, asset=asset, partitions_def=SITES, description=text)


def _turned_away(outcome: Outcome, cause: str, remedy: str) -> dg.AssetCheckResult:
    metadata = {"outcome": outcome.value, "why": cause, "next": remedy}
    return dg.AssetCheckResult(check_name=ACCEPTED, passed=False, metadata=metadata)


def _attempt(context: dg.AssetExecutionContext, stage: Callable[[], object]) -> dg.AssetCheckResult:
    """A bad zip fails one check. Were it to fail the run, every later check would show red."""
    try:
        stage()
    except (InputError, DidNotPassError) as error:
        outcome = Outcome.REFUSED if isinstance(error, InputError) else Outcome.OUTDATED
        context.instance.add_run_tags(context.run.run_id, {VERDICT_TAG: outcome.value})
        return _turned_away(outcome, error.cause, error.remedy)
    return dg.AssetCheckResult(check_name=ACCEPTED, passed=True)


def _last_arrival(project: Project, site: Site) -> dg.AssetCheckResult:
    """A run with no zip keeps a refusal in sight."""
    arrivals = len(open_inbox(project, site).submissions)
    judged = read_verdict(project, site, arrivals)
    if judged and judged.outcome is Outcome.REFUSED:
        return _turned_away(judged.outcome, judged.errors[0].message, judged.errors[0].remedy)
    return dg.AssetCheckResult(check_name=ACCEPTED, passed=True)


@dg.asset(
    partitions_def=SITES,
    deps=["site_registry"],
    group_name="clinical_intake",
    kinds={"file"},
    check_specs=[
        _accepted_spec("raw_zips", "The last zip opens, and is no older than the released one.")
    ],
)
def raw_zips(
    context: dg.AssetExecutionContext, config: ZipSource, project: ProjectResource
) -> Result:
    """Every zip that a site has sent, unchanged and checksummed, as `site_<id>__raw_zips`."""
    opened, site = open_site(context, project)
    if config.path or config.name:
        require_active(opened, site)
        source = Path(config.path) if config.path else config.name
        check = _attempt(context, lambda: receive(opened, site, source))
    else:
        check = _last_arrival(opened, site)
    current = current_submission(opened, site)
    if current is None or current.file is None:
        advice = {"next": f"Upload a zip to {site.incoming}."}
        return dg.MaterializeResult(metadata=advice, check_results=[check])
    return dg.MaterializeResult(
        metadata={
            "submission": current.number,
            "zip": current.name,
            **current.file.model_dump(include={"size", "sha256"}),
        },
        check_results=[check],
        data_version=dg.DataVersion(str(current.number)),
    )


@dg.asset(
    partitions_def=SITES,
    deps=[raw_zips],
    group_name="clinical_intake",
    kinds={"duckdb"},
    check_specs=[
        _accepted_spec("parsed", "The zip's files can be unpacked."),
        dg.AssetCheckSpec(
            "as_declared",
            asset="parsed",
            partitions_def=SITES,
            description="Files and columns are known and readable, MANIFEST agrees with the "
            "registration, and DATA_COUNTS with the rows read.",
        ),
    ],
)
def parsed(context: dg.AssetExecutionContext, project: ProjectResource) -> Result:
    """The current submission's files as typed Parquet, in the site's own model."""
    opened, site = open_site(context, project)
    check = _attempt(context, lambda: parse_site(opened, site))
    stored = site_parsed(opened, site)
    tables = stored.notes.parsed.tables if stored else {}
    rows = [{"table": name, "rows": table.rows_read} for name, table in tables.items()]
    findings = stored.notes.parsed.findings if stored else ()
    return dg.MaterializeResult(
        metadata={
            "dagster/row_count": sum(table.rows_read for table in tables.values()),
            "tables": listing(rows),
        },
        check_results=[check, findings_check(context.asset_key, "as_declared", findings)],
        data_version=dg.DataVersion(str(stored.version if stored else 0)),
    )


@dg.multi_asset(
    partitions_def=SITES,
    can_subset=True,
    specs=[
        dg.AssetSpec(
            OMOP_KEYS[name],
            deps=[parsed, vocab],
            description=table.description,
            group_name="omop_tables",
            kinds={"duckdb"},
            metadata={
                "dagster/column_schema": column_schema({n: t.sql for n, t in table.types.items()})
            },
        )
        for name, table in CLINICAL_TABLES.items()
    ],
    check_specs=[
        dg.AssetCheckSpec(
            "row_balance",
            asset=OMOP_KEYS["person"],
            partitions_def=SITES,
            description="For every source table, rows in and fanned out equal rows out, "
            "quarantined, suppressed and merged.",
        )
    ],
)
def omop(
    context: dg.AssetExecutionContext, project: ProjectResource
) -> Iterator[Result | dg.AssetCheckResult]:
    """A site's OMOP tables. They share their keys, so they are always written together."""
    stored = convert_site(*open_site(context, project))
    for name, key in OMOP_KEYS.items():
        if key in context.selected_asset_keys:
            yield dg.MaterializeResult(
                asset_key=key,
                metadata={
                    "dagster/partition_row_count": stored.tables[name].rows if stored else 0,
                    "vocabulary_version": stored.notes.vocabulary_version if stored else 0,
                },
                data_version=dg.DataVersion(str(stored.version if stored else 0)),
            )
    if context.selected_asset_check_keys:
        yield balance_check(OMOP_KEYS["person"], stored.notes.balances if stored else ())
