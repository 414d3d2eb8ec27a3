"""Checks that need only profiles: lab ranges, drift since the last release, and outliers."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.quality.counts import Measured
from n3c_assets.clinical.quality.measuring import Measures
from n3c_assets.clinical.quality.own_checks import EVENTS, RELEASED, SETS
from n3c_assets.clinical.quality.profile import Lab, Profile
from n3c_assets.clinical.quality.results import Observed, percent
from n3c_assets.clinical.quality.rules import Check, default_check
from n3c_assets.core.masking import SMALLEST_SHOWN, is_small

PERSONS_LOST = default_check("personsLost", "person", argument="submitted_person")
# With fewer peers a median says little, and a site could tell whose figure it sees.
FEWEST_PEERS = 3
_COMMON_ROWS = 20
_CONCEPTS_NAMED = 10
_FEMALE = 8532
_NOUNS = {
    "visit_occurrence": "Visits",
    "condition_occurrence": "Conditions",
    "drug_exposure": "Drugs",
    "procedure_occurrence": "Procedures",
    "measurement": "Measurements",
    "observation": "Observations",
}
# The rows that each figure counts.
_COUNTED = {
    **{f"{noun} per person": f"{table} AS t" for table, noun in _NOUNS.items()},
    "Female": f"person AS t WHERE t.gender_concept_id = {_FEMALE}",
    "Died": "death AS t",
    "Inpatient visits": "visit_occurrence AS t WHERE t.visit_concept_id IN "
    f"({', '.join(SETS['inpatient'])})",
    "No race": "person AS t WHERE coalesce(t.race_concept_id, 0) = 0",
    "No ethnicity": "person AS t WHERE coalesce(t.ethnicity_concept_id, 0) = 0",
}


def _lab_check(rule: str, lab: Lab) -> tuple[Check, str]:
    check = default_check(rule, "measurement", "value_as_number", str(lab.concept))
    query = (
        f"SELECT t.* FROM measurement AS t\nWHERE t.measurement_concept_id = {lab.concept} "
        f"AND coalesce(t.unit_concept_id, 0) = {lab.unit} AND t.value_as_number"
    )
    return check._replace(unit_concept=str(lab.unit)), query


def lab_ranges(profile: Profile) -> Iterator[Observed]:
    for lab in profile.labs:
        if lab.plausible:
            (check, query), (low, high) = _lab_check("plausibleMeasurement", lab), lab.plausible
            query = f"{query} NOT BETWEEN {low!r} AND {high!r}"
            detail = f"The range of {lab.variable} in unit {lab.unit} is {low:g} to {high:g}."
            yield Observed(check, Measured(lab.implausible, lab.values, query=query), None, detail)


def drift(now: Measures, before: Profile) -> Iterator[Observed]:
    for table, earlier in before.rows.items():
        if earlier:
            yield from _row_drift(table, earlier, now.profile.rows.get(table, 0))
    for table, (column, _) in EVENTS.items():
        common = {c: n for c, n in before.values.get(table, {}).items() if n >= _COMMON_ROWS and c}
        if common and now.profile.rows.get(table):
            gone = sorted(common.keys() - now.profile.values[table], key=lambda c: (-common[c], c))
            query = f"SELECT t.* FROM {RELEASED}{table} AS t\nWHERE t.{column} IN {gone}"
            named = ", ".join(map(str, gone[:_CONCEPTS_NAMED]))
            yield Observed(
                default_check("conceptsVanished", table, column),
                Measured(len(gone), len(common), query=query),
                detail=f"The commonest were {named}." if gone else "",
            )
    yield from _lab_shifts(now.profile, before)
    lost = now.checks.get(PERSONS_LOST.id)
    if lost and lost.violated is not None and lost.denominator:
        newcomers = now.profile.rows["person"] - (lost.denominator - lost.violated)
        replaced = lost._replace(violated=min(lost.violated, newcomers), query=_gained("person"))
        yield Observed(default_check("idsChanged", "person"), replaced)


def _only_in(table: str, rows: str, others: str) -> str:
    key = CLINICAL_TABLES[table].key or ("person_id" if table == "death" else "")
    absent = f"\nWHERE t.{key} NOT IN (SELECT {key} FROM {others})" if key else ""
    return f"SELECT t.* FROM {rows} AS t{absent}"


def _gained(table: str) -> str:
    return _only_in(table, table, RELEASED + table)


def _row_drift(table: str, earlier: int, rows: int) -> Iterator[Observed]:
    def observed(rule: str, violated: int, query: str) -> Observed:
        detail = f"It had {earlier:,} and now has {rows:,}."
        measured = Measured(violated, earlier, query=query)
        return Observed(default_check(rule, table), measured, detail=detail)

    lost = _only_in(table, RELEASED + table, table)
    yield observed("tableEmptied", 0 if rows else earlier, lost)
    if rows:
        yield observed("rowsDropped", max(earlier - rows, 0), lost)
        yield observed("rowsGrew", max(rows - earlier, 0), _gained(table))


def _lab_shifts(now: Profile, before: Profile) -> Iterator[Observed]:
    earlier = {lab[:2]: lab.typical for lab in before.labs if lab.values >= _COMMON_ROWS}
    for lab in now.labs:
        typical = earlier.get(lab[:2])
        if typical and lab.typical and lab.concept and lab.values >= _COMMON_ROWS:
            check, query = _lab_check("labShift", lab)
            factor = max(lab.typical / typical, typical / lab.typical)
            way = "higher" if lab.typical > typical else "lower"
            values = f"{lab.values:,} values of {lab.variable or 'this test'} in unit {lab.unit}"
            detail = f"The {values} are {factor:,.1f} times {way} than in the last release."
            yield Observed(check, Measured(query=f"{query} IS NOT NULL"), factor, detail)


class Figure(NamedTuple):
    """A number by which sites are compared."""

    part: int
    whole: int
    is_share: bool

    @property
    def value(self) -> float:
        return self.part / self.whole * (100 if self.is_share else 1)

    @property
    def may_be_shown(self) -> bool:
        """Whether another site may see it: no count from 1 to 19 follows from it."""
        rest = self.whole - self.part if self.is_share else 0
        return self.whole >= SMALLEST_SHOWN and not is_small(self.part) and not is_small(rest)

    def worded(self, value: float) -> str:
        return percent(value, 100) if self.is_share else f"{value:,.1f}"


def figures(measures: Measures) -> dict[str, Figure]:
    rows, values = measures.profile.rows, measures.profile.values
    persons, visits = rows.get("person", 0), values.get("visit_occurrence", {})
    found = {
        f"{noun} per person": Figure(rows.get(table, 0), persons, False)
        for table, noun in _NOUNS.items()
    }
    sexes, inpatient = values.get("sex", {}), sum(visits.get(int(c), 0) for c in SETS["inpatient"])
    found["Female"] = Figure(sexes.get(_FEMALE, 0), sum(sexes.values()), True)
    found["Died"] = Figure(min(rows.get("death", 0), persons), persons, True)
    found["Inpatient visits"] = Figure(inpatient, sum(visits.values()), True)
    for name in ("race", "ethnicity"):
        check = default_check("missingDemographics", "person", f"{name}_concept_id")
        missing = measures.checks[check.id]
        found[f"No {name}"] = Figure(missing.violated or 0, missing.denominator or 0, True)
    return {name: figure for name, figure in found.items() if figure.whole}


def peer_values(name: str, peers: Sequence[Mapping[str, Figure]]) -> list[float]:
    """The other sites' values in rising order, or none if there are too few to hide among."""
    values = sorted(peer[name].value for peer in peers if name in peer and peer[name].may_be_shown)
    return values if len(values) >= FEWEST_PEERS else []


def outliers(
    own: Mapping[str, Figure], peers: Sequence[Mapping[str, Figure]]
) -> Iterator[Observed]:
    """Scores are distances from the peers' median, in robust standard deviations."""
    for name, figure in own.items():
        values = peer_values(name, peers)
        if values and figure.whole >= SMALLEST_SHOWN:
            middle = median(values)
            # Sites that happen to agree closely must not make every difference look large.
            least = max(0.25 * min(middle, 100 - middle), 3) if figure.is_share else 0.25 * middle
            spread = max(1.4826 * median(abs(v - middle) for v in values), least, 0.1)
            detail = (
                f"It is {figure.worded(figure.value)}, and the median of {len(values)} other "
                f"sites is {figure.worded(middle)}."
            )
            check = default_check("siteOutlier", "", concept=name)
            measured = Measured(query=f"SELECT t.* FROM {_COUNTED[name]}")
            yield Observed(check, measured, abs(figure.value - middle) / spread, detail)
