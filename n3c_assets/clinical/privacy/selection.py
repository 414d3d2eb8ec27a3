"""Which rows a set keeps. A row that is left out takes along those that cannot do without it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES, Column, OmopTable, Privacy
from n3c_assets.clinical.privacy import dates
from n3c_assets.clinical.privacy.layout import columns_of, filled_columns, stored_rows
from n3c_assets.clinical.privacy.plan import Plan
from n3c_assets.clinical.privacy.rules import NO_REASON, Rule, Suppressed, first_that_holds
from n3c_assets.clinical.set_names import SetName
from n3c_assets.core.lake import Lake, Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import literal
from n3c_assets.core.tables import ColumnType
from n3c_assets.core.tasks import run_tasks

WITHDRAWN = "consent withdrawn"
_GONE = {"key": "BIGINT", "reason": "VARCHAR"}
_ERA_EVENTS = {
    "condition_era": "condition_occurrence",
    "drug_era": "drug_exposure",
    "dose_era": "drug_exposure",
}


class Piece(NamedTuple):
    """One task's share of a table."""

    plan: Plan
    name: str
    share: int | None
    rows: Table

    @property
    def table(self) -> OmopTable:
        return CLINICAL_TABLES[self.name]

    def near(self, table: Table) -> Table:
        """A person's rows link to no other's, so a share needs only its own part of a table."""
        if self.share is None:
            return table
        return table.only(file for file in table.files if file.share in (None, self.share))

    def targets(self, by_table: Mapping[str, Table], link: Column) -> Table | None:
        """The rows of these tables that a link may name. Keys are unique across a site's tables."""
        found = [self.near(table) for name, table in by_table.items() if link.link in ("", name)]
        files = [file for table in found for file in table.files]
        return found[0].only(files) if files else None


def pieces(plan: Plan, names: list[str]) -> list[Piece]:
    """The largest come first, so that no core is left waiting at the end."""
    return [
        Piece(plan, name, share, rows)
        for name in sorted(names, key=lambda name: -plan.source[name].rows)
        for share, rows in plan.source[name].by_share().items()
    ]


def needed_links(table: OmopTable) -> list[Column]:
    return [link for link in table.links if link.required or link.link == "person"]


@cache
def _depth(name: str) -> int:
    """A link whose table varies comes after all the rest."""
    links = needed_links(CLINICAL_TABLES[name])
    if any(link.link_chosen_by for link in links):
        return len(CLINICAL_TABLES)
    return max((_depth(link.link) + 1 for link in links), default=0)


def select_rows(project: Project, plan: Plan) -> tuple[Plan, list[Suppressed]]:
    """Count what is left out, and fill `plan.gone`."""
    counts: list[Suppressed] = []
    for depth in sorted(set(map(_depth, plan.source))):
        tasks = pieces(plan, [name for name in plan.source if _depth(name) == depth])
        gone = dict(plan.gone)
        results = run_tasks(project, _find_gone, tasks, label="Choosing rows")
        for task, (rows, counted) in zip(tasks, results, strict=True):
            gone[task.name] = gone.get(task.name, Table(columns=_GONE)).with_files(rows.files)
            counts += counted
        plan = replace(plan, gone=gone)
    return plan, counts


def _find_gone(project: Project, piece: Piece) -> tuple[Table, list[Suppressed]]:
    lake, key = project.lake, piece.table.key
    filled = filled_columns(lake, piece.rows)
    if _reason(lake, piece, filled)[0] == NO_REASON:
        return Table(columns=_GONE), []
    with project.connect() as connection:
        connection.execute(
            f"""CREATE TABLE gone AS SELECT {key or "NULL"} AS key, _reason AS reason
            FROM {_judged_rows(lake, piece, filled)} WHERE _reason IS NOT NULL"""
        )
        found = connection.execute("SELECT reason, count(*) FROM gone GROUP BY ALL").fetchall()
        counts = [Suppressed(table=piece.name, reason=why, count=count) for why, count in found]
        if not found or not key:
            return Table(columns=_GONE), counts
        return lake.write_table(connection, piece.plan.work, "FROM gone").as_share(
            piece.share
        ), counts


def kept_rows(lake: Lake, piece: Piece, filled: set[str]) -> str:
    """The rows that stay, with their dates shifted, for after FROM."""
    return f"(FROM {_judged_rows(lake, piece, filled)} WHERE _reason IS NULL)"


def _judged_rows(lake: Lake, piece: Piece, filled: set[str]) -> str:
    reason, joins = _reason(lake, piece, filled)
    return f"(SELECT own.*, {reason} AS _reason FROM {all_rows(lake, piece)} AS own {joins})"


def _reason(lake: Lake, piece: Piece, filled: set[str]) -> tuple[str, str]:
    """Why a row is left out, and the joins which that expression needs."""
    plan, reasons, joins = piece.plan, [], []
    for link in needed_links(piece.table):
        # Tables of the same depth and deeper are not in `gone` at first, and must never count.
        earlier = {n: rows for n, rows in plan.gone.items() if _depth(n) < _depth(piece.name)}
        if gone := piece.targets(earlier, link):
            alias = f"gone_{link.name}"
            joins.append(f"LEFT JOIN {lake.scan(gone)} AS {alias} ON {alias}.key = {link.name}")
            reasons.append(f"{alias}.reason")
    if "_suppressed" in filled:
        reasons.append("_suppressed")
    if plan.set_name is SetName.LDS:
        # The list may have grown since a site whose later zips are held was converted.
        listed, lookups = plan.terms.suppression.reason(lake, piece.table)
        reasons += [listed, _stale_era(lake, piece)]
        joins.append(lookups)
    rules = ((rule.when, literal(rule.reason)) for rule in _row_rules(piece))
    reasons.append(first_that_holds(rules, NO_REASON))
    given = [reason for reason in reasons if reason != NO_REASON]
    return f"coalesce({', '.join(given)})" if given else NO_REASON, " ".join(joins)


def _stale_era(lake: Lake, piece: Piece) -> str:
    """An era may tell of a row that was put on the list only after the era was derived."""
    events = _ERA_EVENTS.get(piece.name, "")
    source, suppression = piece.plan.source, piece.plan.terms.suppression
    watched = suppression.watched(lake, CLINICAL_TABLES[events]) if events in source else []
    if not watched:
        return NO_REASON
    persons = f"""SELECT person_id FROM {lake.scan(piece.near(source[events]))}
        WHERE _suppressed IS NULL AND ({" OR ".join(one.condition for one in watched)})"""
    return f"CASE WHEN person_id IN ({persons}) THEN 'derived before a suppression' END"


def _row_rules(piece: Piece) -> Iterator[Rule]:
    plan, table = piece.plan, piece.table
    if plan.window is None:
        barred = {"person": plan.terms.withdrawn, "location": plan.vacated}.get(table.name)
        if barred:
            yield Rule(WITHDRAWN, f"{table.key} IN (SELECT unnest({list(barred)}))")
        return
    if table.name == "person":
        yield Rule(dates.too_late(plan.set_name), "_is_late")
    is_ordering = any(column.required for column in columns_of(table.name, Privacy.SEQUENCE))
    if is_ordering and plan.set_name is SetName.SAFE_HARBOR:
        yield Rule("finer than a year", "true")
    yield from dates.row_rules(plan.set_name, table, plan.window)


def all_rows(lake: Lake, piece: Piece) -> str:
    """Outside the LDS, rows gain their true `_day` and what the survey found of their person."""
    plan, table, rows = piece.plan, piece.table, stored_rows(lake, piece.rows)
    day = dates.event_day(table)
    if plan.persons is None or not (day or table.name == "person"):
        return rows
    persons, changed = lake.scan(plan.persons), {}
    if plan.set_name is SetName.DATE_SHIFTED:
        for column in dates.date_columns(table):
            days = "_offset" if column.type is ColumnType.DATE else "to_days(_offset)"
            changed[column.name] = f"{column.name} + {days}"
        if table.name == "person":
            changed["year_of_birth"] = "year(_birth)"
            changed["month_of_birth"] = "if(month_of_birth BETWEEN 1 AND 12, month(_birth), NULL)"
    elif day:
        if not dates.is_span(table):
            persons = f"(FROM {persons} WHERE _pooled_birth IS NOT NULL)"
        changed[dates.date_columns(table)[0].name] = day
    replaced = ", ".join(f"{value} AS {name}" for name, value in changed.items())
    return f"""(SELECT * {f"REPLACE ({replaced})" if changed else ""}, {day or "NULL"} AS _day
        FROM {rows} LEFT JOIN {persons} AS persons USING (person_id))"""
