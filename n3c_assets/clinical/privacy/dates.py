"""Which days a de-identified set may show, and the rules for its dates and births."""

from collections.abc import Mapping
from datetime import date, timedelta
from typing import NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES, Column, OmopTable, Privacy
from n3c_assets.clinical.privacy.layout import columns_of
from n3c_assets.clinical.privacy.rules import Rule
from n3c_assets.clinical.set_names import SetName
from n3c_assets.core.engine import Connection, records
from n3c_assets.core.lake import Lake, Table

LONGEST_SHIFT_DAYS = 180
POOLED_AGE = 90
# A month belongs to the extract if it has these shares of a usual month's events and days.
_SHARE_OF_EVENTS, _SHARE_OF_DAYS = 0.05, 0.25


class Window(NamedTuple):
    """The first and last day that a set shows, after any shift."""

    first: date
    last: date


def last_pooled_birth_year(today: date) -> int:
    return today.year - POOLED_AGE


def completed_years(today: date, extracted: date) -> Window:
    """The first year stands for all before it too, since those would reveal an age over 89."""
    last_year = min(today, extracted).year - 1
    return Window(date(last_pooled_birth_year(today), 1, 1), date(last_year, 12, 31))


def away_from_edges(
    connection: Connection, events: str, today: date, start: date | None, extracted: date
) -> Window:
    """The days that any shift could have led to from inside the extract.

    A few stray or placeholder dates would hide the real edges, so thin months are not counted.
    """
    earliest = date(last_pooled_birth_year(today) + 1, 1, 1)
    [span] = records(
        connection,
        f"""WITH days AS (SELECT day, count(*) AS events FROM {events}
            WHERE day BETWEEN DATE '{earliest}' AND DATE '{min(today, extracted)}' GROUP BY day),
        months AS (SELECT min(day) AS first, max(day) AS last, count(*) AS days,
            sum(events) AS events FROM days GROUP BY date_trunc('month', day)),
        usual AS (SELECT sum(events * days) / sum(days) AS events,
            sum(days * days) / sum(days) AS days FROM months)
        SELECT min(first) AS first, max(last) AS last FROM months, usual
        WHERE months.events >= {_SHARE_OF_EVENTS} * usual.events
            AND months.days >= {_SHARE_OF_DAYS} * usual.days""",
    )
    margin = timedelta(LONGEST_SHIFT_DAYS)
    first = max(start or span["first"] or earliest, earliest)
    return Window(first + margin, (span["last"] or min(today, extracted)) - margin)


def offset_days(digest: str) -> str:
    """An even draw from -180 to 180 without 0."""
    draw = f"(('0x' || {digest}[1:15])::BIGINT % {2 * LONGEST_SHIFT_DAYS})"
    return f"({draw} - {LONGEST_SHIFT_DAYS} + ({draw} >= {LONGEST_SHIFT_DAYS})::INTEGER)::INTEGER"


def is_span(table: OmopTable) -> bool:
    """Whether rows sum up a stretch of time, and so can be cut to fit the window."""
    return table.name.endswith(("_period", "_era"))


def date_columns(table: OmopTable) -> list[Column]:
    """The first is the day of the event, and in a span the second is its end."""
    return columns_of(table.name, Privacy.DATE)


def event_day(table: OmopTable) -> str | None:
    names = [column.name for column in date_columns(table)]
    if not names:
        return None
    return f"coalesce({names[0]}, {names[0]}time::DATE)" if f"{names[0]}time" in names else names[0]


def _end(table: OmopTable) -> str:
    return next((c.name for c in date_columns(table) if c.name.endswith("_end_date")), "NULL")


def all_events(lake: Lake, tables: Mapping[str, Table]) -> str:
    """The `person_id` and `day` of every event, and the day that it `ended`, for after FROM."""
    parts = [
        f"""SELECT person_id, {day} AS day, {_end(CLINICAL_TABLES[name])} AS ended
        FROM {lake.scan(table)}"""
        for name, table in tables.items()
        if (day := event_day(CLINICAL_TABLES[name])) and not is_span(CLINICAL_TABLES[name])
    ]
    nothing = "(SELECT 0::BIGINT AS person_id, NULL::DATE AS day, day AS ended LIMIT 0)"
    return f"({' UNION ALL '.join([nothing, *parts])})"


def row_rules(set_name: SetName, table: OmopTable, window: Window) -> list[Rule]:
    """Why a row is left out, judged by its dates after any shift."""
    day = event_day(table)
    if day is None:
        return []
    rules = [
        Rule("no date", f"{day} IS NULL"),
        Rule(too_late(set_name), f"{day} > '{window.last}'"),
    ]
    if set_name is SetName.DATE_SHIFTED:
        end = f"coalesce({date_columns(table)[1].name}, {day})" if is_span(table) else day
        is_early = f"{end} < '{window.first}'" if window.first <= window.last else "true"
        rules.append(Rule(_TOO_EARLY, is_early))
    return rules


_TOO_EARLY = "near or before the start of the extract"


def too_late(set_name: SetName) -> str:
    if set_name is SetName.SAFE_HARBOR:
        return "year not yet complete"
    return "near or after the end of the extract"


def date_rules(set_name: SetName, table: OmopTable, column: Column, window: Window) -> list[Rule]:
    """For the dates of a row that stays. Safe Harbor then keeps the year of what they give."""
    day, first, last = f"{column.name}::DATE", f"DATE '{window.first}'", f"DATE '{window.last}'"
    cut_to = last if is_span(table) else "NULL"
    if table.name == "observation_period":
        # An end that jumped to the edge between two releases would date a new event.
        cut_to = f"greatest(coalesce(_last_day, {last}), {date_columns(table)[0].name}, {first})"
    late = Rule(too_late(set_name), f"{day} > {last}", cut_to)
    if set_name is SetName.SAFE_HARBOR:
        return [late, Rule("age over 89", f"{day} < {first}", first)]
    return [late, Rule(_TOO_EARLY, f"{day} < {first}", first if is_span(table) else "NULL")]


def cut_span_rules(table: OmopTable, column: Column, window: Window) -> list[Rule]:
    """A span's counts and lengths would tell of the part that was cut off."""
    if not is_span(table):
        return []
    start, end = (c.name for c in date_columns(table))
    is_cut = f"({start} < '{window.first}' OR {end} > '{window.last}')"
    return [Rule("span cut to fit", f"{column.name} IS NOT NULL AND {is_cut}")]
