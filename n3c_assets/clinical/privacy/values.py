"""What becomes of each value in a row that stays, by its column's privacy class."""

from n3c_assets.clinical.catalogue import Column, Privacy
from n3c_assets.clinical.privacy import dates, numbers, places
from n3c_assets.clinical.privacy.layout import why_empty
from n3c_assets.clinical.privacy.rules import Rule
from n3c_assets.clinical.privacy.selection import Piece, needed_links
from n3c_assets.clinical.privacy.text import NOT_ALLOWED, outside_value_set
from n3c_assets.core.engine import Connection
from n3c_assets.core.lake import Lake
from n3c_assets.core.sql import identifier, literals

TIME_OF_DAY = r"'([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d)?'"


def value_rules(connection: Connection, lake: Lake, piece: Piece, column: Column) -> list[Rule]:
    plan, name = piece.plan, identifier(column.name)
    if reason := why_empty(plan.set_name, column):
        return [Rule(reason, f"{name} IS NOT NULL")]
    if column.holds_key:
        is_optional = column in piece.table.links and column not in needed_links(piece.table)
        gone = piece.targets(plan.gone, column) if is_optional else None
        when = f"{name} IN (SELECT key FROM {lake.scan(gone)})" if gone else None
        return [Rule("link to a row that is left out", when)] if when else []
    rules = []
    if column.name == numbers.HARMONIZED:
        # It is the sent number in another unit, so it gives away whatever that does.
        sent = value_rules(connection, lake, piece, piece.table.columns["value_as_number"])
        rules += [Rule(rule.reason, f"{name} IS NOT NULL AND ({rule.when})") for rule in sent]
    if column.privacy in (Privacy.NUMBER, Privacy.DURATION, Privacy.SEQUENCE) and plan.telling:
        rules += numbers.meaning_rules(plan.set_name, piece.table, column.name, plan.telling)
        rules += numbers.shape_rules(plan.set_name, piece.table, column.name)
    if plan.window is None:
        return rules + _limited_rules(connection, lake, piece, column)
    return rules + _deidentified_rules(lake, piece, column, plan.window)


def _limited_rules(connection: Connection, lake: Lake, piece: Piece, column: Column) -> list[Rule]:
    terms, text, name = piece.plan.terms, piece.plan.text, identifier(column.name)
    listed = _listed_traits(connection, lake, piece, column) if piece.name == "person" else []
    match column.privacy:
        case Privacy.CODE | Privacy.STATE if text:
            return listed + text.rules(lake, piece.name, column.name)
        case Privacy.ZIP:
            return places.limited_zip_rules(terms.lists.tribal_zips)
        case Privacy.CITY:
            return places.city_rules(connection, lake.scan(piece.rows), terms.lists.tribal_zips)
        case Privacy.TIME_OF_DAY:
            return [Rule("not a time of day", f"{name} NOT SIMILAR TO {TIME_OF_DAY}")]
        case Privacy.BIRTH_YEAR:
            return [Rule("not a year", f"{name} NOT BETWEEN 1 AND 9999")]
        case Privacy.BIRTH_MONTH:
            return [Rule("not a month", f"{name} NOT BETWEEN 1 AND 12")]
    return listed


def _listed_traits(connection: Connection, lake: Lake, piece: Piece, column: Column) -> list[Rule]:
    """A listed race, say, takes along the other columns that speak of race."""
    nothing, rules = "0" if column.privacy is Privacy.CONCEPT else "NULL", []
    for watched in piece.plan.terms.suppression.watched(lake, piece.table):
        if watched.column.split("_")[0] != column.name.split("_")[0]:
            continue
        found = connection.execute(
            f"""SELECT reason, list(value::VARCHAR) FROM ({watched.listed})
            WHERE value IN (SELECT {watched.value} FROM {lake.scan(piece.rows)})
            GROUP BY reason ORDER BY reason"""
        ).fetchall()
        is_given = f"{identifier(column.name)} IS DISTINCT FROM {nothing}"
        rules += [
            Rule(reason, f"{is_given} AND {watched.value} IN ({literals(values)})", nothing)
            for reason, values in found
        ]
    return rules


def _deidentified_rules(
    lake: Lake, piece: Piece, column: Column, window: dates.Window
) -> list[Rule]:
    plan, table = piece.plan, piece.table
    match column.privacy:
        case Privacy.CODE | Privacy.STATE:
            return [Rule(NOT_ALLOWED, outside_value_set(column.name))]
        case Privacy.ZIP:
            return places.three_digit_zip_rules()
        case Privacy.CONCEPT:
            return numbers.concept_rules(lake, column.name, plan.unusual_concepts)
        case Privacy.DATE:
            return dates.date_rules(plan.set_name, table, column, window)
        case Privacy.BIRTH_YEAR | Privacy.BIRTH_MONTH:
            return [Rule("age over 89", f"_pooled_birth IS NOT NULL AND {column.name} IS NOT NULL")]
        case Privacy.DURATION:
            return [
                *dates.cut_span_rules(table, column, window),
                numbers.rounding_rule(column.name),
            ]
        case Privacy.NUMBER | Privacy.SEQUENCE:
            return [numbers.rounding_rule(column.name)]
    return []
