"""`dq-result.json`, in the layout that DataQualityDashboard's viewer and ARES read."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import orjson

from n3c_assets import __version__
from n3c_assets.clinical.quality.results import Result
from n3c_assets.clinical.quality.rules import CATEGORIES

# The release of DQD whose results these equal. Its readers expect a version of DQD here.
_DQD_VERSION = "2.8.4"


def dq_result(
    results: Sequence[Result], source: Mapping[str, object], started: datetime, ended: datetime
) -> bytes:
    """DQD's checks among `results`. `source` is the row of CDM_SOURCE."""
    seconds = (ended - started).total_seconds()
    own = [result for result in results if result.check.rule.origin == "dqd"]
    # Checks share their scans, so each is given an equal part of the time.
    each = f"{seconds / max(len(own), 1):.6f} secs"
    rows = [_check_result(result, each) for result in own]
    metadata = {_camel_case(name): value for name, value in source.items() if value is not None}
    document = {
        "startTimestamp": [f"{started:%Y-%m-%d %H:%M:%S}"],
        "endTimestamp": [f"{ended:%Y-%m-%d %H:%M:%S}"],
        "executionTime": [f"{seconds:.0f} secs" if seconds < 120 else f"{seconds / 60:.0f} mins"],
        "executionTimeSeconds": [round(seconds, 4)],
        "CheckResults": rows,
        "Metadata": [metadata | {"dqdVersion": _DQD_VERSION, "n3cAssetsVersion": __version__}],
        "Overview": {name: [value] for name, value in _overview(rows).items()},
    }
    return orjson.dumps(document)


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def _check_result(result: Result, time: str) -> dict[str, Any]:
    check, rule, found = result.check, result.check.rule, result.measured
    violated, denominator = found.violated, found.denominator
    ratio = None if violated is None else round(violated / denominator, 4) if denominator else 0
    query = f"/*violatedRowsBegin*/\n{found.query}\n/*violatedRowsEnd*/" if found.query else ""
    threshold = result.threshold
    row = {
        "numViolatedRows": violated,
        "pctViolatedRows": ratio,
        "numDenominatorRows": denominator,
        "executionTime": time,
        "queryText": query,
        "checkName": rule.name,
        "checkLevel": rule.scope.upper(),
        "checkDescription": f"{rule.title}, in {check.place}. {rule.meaning}",
        "cdmTableName": check.table.upper(),
        "cdmFieldName": check.field.upper() or None,
        "conceptId": check.concept or None,
        "unitConceptId": check.unit_concept or None,
        "sqlFile": f"{rule.scope}_{rule.name}.sql",
        "category": rule.category,
        "subcategory": rule.subcategory or None,
        "context": rule.context,
        "error": found.error or None,
        "checkId": check.id,
        "failed": int(result.status == "fail"),
        "passed": int(result.status == "pass"),
        "isError": int(bool(found.error) and rule.name not in ("cdmTable", "cdmField")),
        "notApplicable": int(result.status == "not-applicable"),
        "notApplicableReason": found.inapplicable or None,
        "thresholdValue": int(threshold)
        if threshold is not None and threshold % 1 == 0
        else threshold,
        "notesValue": result.note or None,
    }
    return {key: value for key, value in row.items() if value is not None}


def _overview(rows: list[dict[str, Any]]) -> dict[str, float]:
    total, failed = len(rows), sum(row["failed"] for row in rows)
    overview = {
        "countTotal": total,
        "countPassed": total - failed,
        "countErrorFailed": sum("error" in row for row in rows),
        "countThresholdFailed": sum(row["failed"] and "error" not in row for row in rows),
        "countOverallFailed": failed,
        "percentPassed": round(100 * (total - failed) / max(total, 1), 2),
        "percentFailed": round(100 * failed / max(total, 1), 2),
    }
    for category in CATEGORIES:
        part = [row for row in rows if row["category"] == category]
        overview[f"countTotal{category}"] = len(part)
        overview[f"countFailed{category}"] = sum(row["failed"] for row in part)
        overview[f"countPassed{category}"] = sum(row["passed"] for row in part)
    return overview
