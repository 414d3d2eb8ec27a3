"""What a submission holds, in counts: the ground for charts, drift and comparing sites."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from n3c_assets.clinical.quality.counting import Listing, count_all
from n3c_assets.clinical.quality.database import Database
from n3c_assets.clinical.quality.own_checks import EVENTS, SENT_TABLES, birth_month, value
from n3c_assets.clinical.units.variables import Variables, load_variables
from n3c_assets.core.lake import Record
from n3c_assets.core.project import Project

_LAB_COLUMNS = ("measurement_concept_id", "unit_concept_id", "value_as_number")


class Lab(NamedTuple):
    """The numeric results of one measurement concept in one unit."""

    concept: int
    unit: int
    values: int
    # The geometric mean of the positive ones, which a change of unit multiplies by its factor.
    typical: float | None
    plausible: tuple[float, float] | None
    implausible: int
    # What is measured, in words, if that is known.
    variable: str


class Profile(Record):
    rows: dict[str, int]
    # The number of rows for each value: by table for its main concept, and for the charts.
    values: dict[str, dict[int, int]]
    labs: list[Lab]


def profile_listings(database: Database) -> dict[str, Listing]:
    def each(table: str, expression: str) -> Listing:
        return Listing(table, f"SELECT {expression}, count(*) FROM {table} AS t GROUP BY 1")

    def concepts(table: str, column: str) -> Listing:
        expression = value(database, table, column)
        return Listing(table, by=column) if expression == f"t.{column}" else each(table, expression)

    filled = {name for name, table in database.tables.items() if table.rows}
    listings = {table: concepts(table, EVENTS[table][0]) for table in filled & EVENTS.keys()}
    if "person" in filled:
        listings["sex"] = concepts("person", "gender_concept_id")
        listings["birth_month"] = each("person", birth_month(database))
        listings["birth_year"] = each("person", value(database, "person", "year_of_birth"))
    if "visit_occurrence" in filled:
        start = value(database, "visit_occurrence", "visit_start_date")
        listings["visit_year"] = each("visit_occurrence", f"year({start})")
    if "measurement" in filled:
        listings["labs"] = Listing(
            "measurement",
            f"""SELECT concept, unit, count(*), min(number), max(number),
                exp(avg(CASE WHEN number > 0 THEN ln(number) END))
            FROM {_lab_rows(database)} WHERE number IS NOT NULL GROUP BY ALL""",
        )
    return listings


def _lab_rows(database: Database) -> str:
    concept, unit, number = (value(database, "measurement", name) for name in _LAB_COLUMNS)
    return f"""(SELECT coalesce({concept}, 0) AS concept, coalesce({unit}, 0) AS unit,
        {number} AS number FROM measurement AS t)"""


def make_profile(project: Project, database: Database, listed: Mapping[str, list[Any]]) -> Profile:
    return Profile(
        rows={name: t.rows for name, t in database.tables.items() if name in SENT_TABLES},
        values={
            name: dict(sorted(row for row in rows if row[0] is not None))
            for name, rows in sorted(listed.items())
            if name != "labs"
        },
        labs=_labs(project, database, sorted(listed.get("labs", ()))),
    )


def _plausible_range(variables: Variables, concept: int, unit: int) -> tuple[float, float] | None:
    """The range that harmonisation accepts for the concept's variable, in the unit as sent."""
    variable = variables.by_name.get(variables.of_concept.get(concept, ""))
    if variable is None or unit not in variable.formulas:
        return None
    offset, factor = variable.formulas[unit]
    low, high = (
        float(f"{max(-1e300, min(bound / factor - offset, 1e300)):.10g}")
        for bound in (variable.lowest, variable.highest)
    )
    return low, high


def _labs(project: Project, database: Database, rows: list[Any]) -> list[Lab]:
    variables = load_variables(project)
    ranges = {
        (concept, unit): _plausible_range(variables, concept, unit) for concept, unit, *_ in rows
    }
    exceeded = [
        f"({concept}, {unit}, {bounds[0]!r}::DOUBLE, {bounds[1]!r}::DOUBLE)"
        for concept, unit, _, lowest, highest, _ in rows
        if (bounds := ranges[concept, unit]) and (lowest < bounds[0] or highest > bounds[1])
    ]
    outside = {}
    if exceeded:
        listing = Listing(
            "measurement",
            f"""SELECT concept, unit, count_if(number NOT BETWEEN low AND high)
            FROM {_lab_rows(database)}
            JOIN (VALUES {", ".join(exceeded)}) AS ranges (concept, unit, low, high)
            USING (concept, unit) GROUP BY ALL""",
        )
        counts = count_all(project, database, [], [listing]).listings[listing]
        outside = {(concept, unit): n for concept, unit, n in counts}
    return [
        Lab(
            concept,
            unit,
            values,
            # Sums of floats differ in their last digits from run to run.
            float(f"{typical:.4g}") if typical else None,
            ranges[concept, unit],
            outside.get((concept, unit), 0),
            variables.of_concept.get(concept, "").replace("_", " "),
        )
        for concept, unit, values, _, _, typical in rows
    ]
