"""Showing tables, findings and balances in the Dagster UI: counts and names, never rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import dagster as dg

from n3c_assets.core.findings import Balance, Finding
from n3c_assets.core.lake import Table

_MOST_ROWS_SHOWN = 200

# Dagster does not recognise this annotation with its type argument.
if TYPE_CHECKING:
    Result = dg.MaterializeResult[None]
else:
    Result = dg.MaterializeResult

_updated = dg.AutomationCondition.any_deps_updated()
# Unlike `eager()`, this ignores missing partitions, and keeps an update that arrives mid-run.
ON_ANY_UPDATE = (
    _updated.since(dg.AutomationCondition.newly_requested() & ~_updated)
    & ~dg.AutomationCondition.in_progress()
)


def column_schema(columns: Mapping[str, str]) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(name, kind) for name, kind in columns.items()])


def table_metadata(table: Table) -> dict[str, Any]:
    return {"dagster/row_count": table.rows, "dagster/column_schema": column_schema(table.columns)}


def listing(rows: Sequence[Mapping[str, Any]]) -> dg.MetadataValue[Any]:
    """A small table of text and numbers."""
    if not rows:
        return dg.MetadataValue.text("none")
    shown = [dg.TableRecord(dict(row)) for row in rows[:_MOST_ROWS_SHOWN]]
    return dg.MetadataValue.table(shown, column_schema(dict.fromkeys(rows[0], "string")))


def row_counts(tables: Mapping[str, Table]) -> dict[str, Any]:
    return {
        "dagster/row_count": sum(table.rows for table in tables.values()),
        "tables": listing([{"table": name, "rows": table.rows} for name, table in tables.items()]),
    }


def findings_listing(findings: Iterable[Finding]) -> dg.MetadataValue[Any]:
    return listing(
        [
            {"level": f.severity, "where": f.place or f.table, "what": f.message, "next": f.remedy}
            for f in findings
        ]
    )


def findings_check(
    asset: dg.AssetKey, name: str, findings: Iterable[Finding]
) -> dg.AssetCheckResult:
    """A check that fails on any warning or error, and says what to do."""
    listed = list(findings)
    failing = sorted((f for f in listed if f.severity != "info"), key=lambda f: f.severity)
    is_error = any(finding.severity == "error" for finding in failing)
    return dg.AssetCheckResult(
        asset_key=asset,
        check_name=name,
        passed=not failing,
        severity=dg.AssetCheckSeverity.ERROR if is_error else dg.AssetCheckSeverity.WARN,
        metadata={"findings": findings_listing(listed)},
    )


def balance_check(asset: dg.AssetKey, balances: Sequence[Balance]) -> dg.AssetCheckResult:
    """The check `row_balance`: in + fanned out = out + quarantined + suppressed + merged."""
    wrong = [balance for balance in balances if not balance.holds]
    shown = {"balance": listing([balance.model_dump() for balance in wrong or balances])}
    advice = {"next": "This is a fault of n3c_assets, and not of the input. Please report it."}
    return dg.AssetCheckResult(
        asset_key=asset,
        check_name="row_balance",
        passed=not wrong,
        metadata={**advice, **shown} if wrong else shown,
    )
