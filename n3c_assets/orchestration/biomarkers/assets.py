"""Assets from a curator's file to merged records, collisions and patient counts."""

from functools import partial

import dagster as dg
from pydantic import Field

from n3c_assets.biomarkers import backlog, pipeline
from n3c_assets.biomarkers.audit import CHECKS, audit
from n3c_assets.biomarkers.measured import publish_measured
from n3c_assets.biomarkers.merged import ids_version, publish_merged
from n3c_assets.biomarkers.registry import is_in_use, open_registry
from n3c_assets.biomarkers.status import file_row, id_counts
from n3c_assets.biomarkers.submissions import State, dropped, list_submissions, receive, validate
from n3c_assets.core.findings import Finding
from n3c_assets.orchestration.reporting import (
    ON_ANY_UPDATE,
    Result,
    balance_check,
    findings_check,
    listing,
    row_counts,
    table_metadata,
)
from n3c_assets.orchestration.resources import ProjectResource

_GROUP = "biomarkers"
_asset = partial(dg.asset, key_prefix=_GROUP, group_name=_GROUP)


def _check(asset: str, name: str, description: str, blocking: bool = False) -> dg.AssetCheckSpec:
    return dg.AssetCheckSpec(
        name, asset=[_GROUP, asset], description=description, blocking=blocking
    )


class DroppedName(dg.Config):
    name: str = Field("", description="A file in the drop folder. Empty takes nothing new.")


@_asset(kinds={"file"})
def raw_files(config: DroppedName, project: ProjectResource) -> Result:
    """Every file that curators have sent, unchanged and checksummed."""
    opened = project.open()
    if config.name:
        receive(opened, config.name)
    sent = list_submissions(opened)
    rows = [{"file": s.name, "bytes": s.raw.size, "sha256": s.raw.sha256} for s in reversed(sent)]
    return dg.MaterializeResult(
        metadata={"files": listing(rows)}, data_version=dg.DataVersion(str(len(sent)))
    )


@_asset(
    deps=[raw_files],
    kinds={"python"},
    check_specs=[
        _check(
            "validated_records",
            "usable",
            "The newest files are readable, keep to the schema and have no quarantined record.",
        )
    ],
)
def validated_records(context: dg.AssetExecutionContext, project: ProjectResource) -> Result:
    """The records that can get an ID, with their hashes. The rest are in `quarantine.rows`."""
    opened = project.open()
    checked = [validate(opened, each) for each in dropped(opened, State.RECEIVED)]
    sent = list_submissions(opened)
    remarks = [remark for each in checked or sent[-1:] for remark in each.remarks]
    return dg.MaterializeResult(
        metadata={
            "dagster/row_count": sum(batch.rows for each in sent for batch in each.batches),
            "quarantined": sum(each.quarantined for each in sent),
        },
        check_results=[findings_check(context.asset_key, "usable", remarks)],
        data_version=dg.DataVersion(str(len(sent))),
    )


@_asset(
    deps=[validated_records],
    kinds={"mongodb", "sqlite"},
    check_specs=[
        *(_check("assigned_ids", name, text, blocking=True) for name, text in CHECKS.items()),
        _check("assigned_ids", "row_balance", "Every record read has an ID or is quarantined."),
    ],
)
def assigned_ids(context: dg.AssetExecutionContext, project: ProjectResource) -> Result:
    """Canonical and second-level IDs, as `biomarkers.canonical_ids` and `biomarkers.ids`."""
    opened, key = project.open(), context.asset_key
    assigned = pipeline.assign_dropped(opened)
    findings: list[Finding] = []
    if is_in_use(opened):
        with open_registry(opened) as store:
            findings = audit(opened, store)
    balances = [s.balance for s in reversed(list_submissions(opened)) if s.state is State.ASSIGNED]
    return dg.MaterializeResult(
        metadata={**id_counts(opened), "files": listing(list(map(file_row, assigned)))},
        check_results=[
            *(
                findings_check(key, name, [f for f in findings if f.rule == name])
                for name in CHECKS
            ),
            balance_check(key, balances),
        ],
        data_version=dg.DataVersion(str(ids_version(opened))),
    )


@_asset(deps=[assigned_ids], kinds={"duckdb"})
def merged_records(project: ProjectResource) -> Result:
    """One record for each ID, with compatible collisions merged in, as `biomarkers.records`."""
    dataset = publish_merged(project.open())
    counts = row_counts(dataset.tables) | {"dagster/row_count": dataset.tables["biomarker"].rows}
    return dg.MaterializeResult(metadata=counts, data_version=dg.DataVersion(str(dataset.version)))


@_asset(
    deps=[assigned_ids],
    kinds={"duckdb"},
    check_specs=[
        _check("collisions", "review_backlog", "Few records wait for review, and none for long.")
    ],
)
def collisions(context: dg.AssetExecutionContext, project: ProjectResource) -> Result:
    """Colliding records and their fate, as `biomarkers.collisions`, and likely synonyms."""
    opened = project.open()
    findings = backlog.backlog_findings(opened)
    return dg.MaterializeResult(
        metadata={
            **backlog.collision_counts(opened),
            "to review": listing(backlog.waiting(opened)),
            "likely synonyms": listing(backlog.hints(opened)),
        },
        check_results=[findings_check(context.asset_key, "review_backlog", findings)],
        data_version=dg.DataVersion(str(ids_version(opened))),
    )


@_asset(
    deps=[merged_records, "safe_harbor", "vocab"],
    kinds={"duckdb"},
    automation_condition=ON_ANY_UPDATE,
)
def measured(project: ProjectResource) -> Result:
    """Patients and sites with each biomarker measured, masked, as `biomarkers.measured`."""
    dataset = publish_measured(project.open())
    if dataset is None:
        return dg.MaterializeResult(metadata={"next": "Load a vocabulary and release a site."})
    return dg.MaterializeResult(
        metadata=table_metadata(dataset.tables["measured"]),
        data_version=dg.DataVersion(str(dataset.version)),
    )
