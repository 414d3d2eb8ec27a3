"""Measuring: every check's counts. Thresholds play no part here."""

from collections.abc import Mapping, Sequence

from n3c_assets.clinical.quality.counting import count_all
from n3c_assets.clinical.quality.counts import Count, Measured, Plan, filled
from n3c_assets.clinical.quality.database import CannotRunError, Database
from n3c_assets.clinical.quality.dqd_plans import DQD_PLANNERS
from n3c_assets.clinical.quality.own_checks import OWN_PLANNERS
from n3c_assets.clinical.quality.profile import Profile, make_profile, profile_listings
from n3c_assets.clinical.quality.rules import Check
from n3c_assets.clinical.quality.sql_checks import measure_sql_check
from n3c_assets.core.lake import Record
from n3c_assets.core.project import Project
from n3c_assets.core.tasks import run_tasks


class Measures(Record):
    # By check id.
    checks: dict[str, Measured]
    profile: Profile


def measure(project: Project, database: Database, checks: Sequence[Check]) -> Measures:
    built_in = [check for check in checks if check.rule.origin != "custom"]
    plans = [plan_for(database, check) for check in built_in]
    counts = [count for plan in plans if isinstance(plan, Plan) for count in plan.counts]
    counts += map(Count, {check.table for check in checks} & database.tables.keys())
    columns = {(check.table, check.field) for check in checks}
    counts += (filled(*column) for column in sorted(columns) if database.has(*column))
    listings = profile_listings(database)
    found = count_all(project, database, counts, listings.values())
    measured = {
        check.id: _measured(database, check, plan, found.counts)
        for check, plan in zip(built_in, plans, strict=True)
    }
    custom = [(database, check) for check in checks if check.rule.origin == "custom"]
    outcomes = run_tasks(project, measure_sql_check, custom, label="Running your checks")
    measured |= {check.id: outcome for (_, check), outcome in zip(custom, outcomes, strict=True)}
    listed = {name: found.listings[listing] for name, listing in listings.items()}
    return Measures.model_construct(
        checks=measured, profile=make_profile(project, database, listed)
    )


def plan_for(database: Database, check: Check) -> Plan | str:
    """How to count a check, or why it cannot run."""
    is_dqd = check.rule.origin == "dqd"
    try:
        if check.table not in database.tables or (is_dqd and check.field):
            database.type_of(check.table, check.field)
        return (DQD_PLANNERS if is_dqd else OWN_PLANNERS)[check.rule.name](database, check)
    except CannotRunError as error:
        return str(error)


def _measured(
    database: Database, check: Check, plan: Plan | str, counts: Mapping[Count, int]
) -> Measured:
    if isinstance(plan, str):
        found = Measured(error=plan)
    elif plan.unless and counts[plan.unless[0]]:
        found = Measured(error=plan.unless[1], query=plan.unless[0].rows_query)
    else:
        violated, denominator = (
            counts[part] if isinstance(part, Count) else part for part in plan[:2]
        )
        query = plan.violated.rows_query if isinstance(plan.violated, Count) else ""
        if plan.excused_by and counts[plan.excused_by]:
            violated = 0
        found = Measured(
            violated, denominator, query=query or f"SELECT * FROM {check.table} LIMIT 0"
        )
    explain = _why_dqd_passes_over if check.rule.origin == "dqd" else _why_we_pass_over
    reason = explain(database, check, found, counts)
    return found._replace(inapplicable=reason) if reason else found


def _absent(database: Database, table: str, counts: Mapping[Count, int]) -> str:
    if table not in database.tables:
        return f"Table {table.upper()} is missing."
    return (
        ""
        if counts.get(Count(table), database.tables[table].rows)
        else f"Table {table.upper()} is empty."
    )


def _why_we_pass_over(
    database: Database, check: Check, found: Measured, counts: Mapping[Count, int]
) -> str:
    if found.denominator:
        return ""
    return _absent(database, check.table, counts) or ("" if found.error else "No rows.")


def _why_dqd_passes_over(
    database: Database, check: Check, found: Measured, counts: Mapping[Count, int]
) -> str:
    rule, table, field = check.rule.name, check.table, check.field
    if rule == "cdmTable":
        return ""
    if rule == "measureConditionEraCompleteness":
        return _absent(database, "condition_occurrence", counts)
    if table not in database.tables:
        return _absent(database, table, counts)
    if rule in ("cdmField", "measurePersonCompleteness"):
        return ""
    if field and not database.has(table, field):
        return found.error
    if found.error:
        return ""
    if (absent := _absent(database, table, counts)) or rule == "measureValueCompleteness":
        return absent
    if field and not counts[filled(table, field)]:
        return f"Column {table.upper()}.{field.upper()} is empty."
    if check.rule.scope == "concept" and not found.denominator:
        return f"No row of {table.upper()} has concept {check.concept}."
    return ""
