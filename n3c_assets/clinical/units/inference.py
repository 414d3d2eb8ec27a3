"""Inferring a missing unit from how its values are distributed."""

from bisect import bisect_right
from itertools import pairwise
from math import log, log10, sqrt
from statistics import median, pstdev
from typing import NamedTuple

from n3c_assets.clinical.units.variables import Variable

SAMPLE_SIZE = 100
_FEWEST_VALUES = 21
_SIGNIFICANCE = 0.00002
_WIDEST_SCATTER = 0.25
_WIDEST_SPREAD = 0.75
# A degree Fahrenheit is no multiple of a degree Celsius, but body temperatures differ by this.
_TEMPERATURE_FOLD = 2.7


class Group(NamedTuple):
    """A site's values of one concept under one label for their unit."""

    concept_id: int
    unit_concept_id: int
    unit_source_value: str
    rows: int
    # Evenly spaced quantiles, which unlike a random sample are the same in every run.
    sample: list[float]


def infer_units(variable: Variable, groups: list[Group]) -> list[tuple[Group, int]]:
    """The unit of each group that lacks one, if exactly one usual unit fits."""
    large = [group for group in groups if group.rows >= _FEWEST_VALUES]
    if not variable.percentiles or _site_is_unusual(variable, large):
        return []
    inferred = []
    for group in (group for group in large if group.unit_concept_id in variable.missing_units):
        fitting = [unit for unit in variable.usual_units if _fits(variable, group, unit)]
        if len(fitting) == 1 and not _is_too_spread(variable, group, fitting[0]):
            inferred.append((group, fitting[0]))
    return inferred


def _converted(variable: Variable, group: Group, unit: int) -> list[float]:
    return [float(f"{variable.formulas[unit].apply(value):.4g}") for value in group.sample]


def _fits(variable: Variable, group: Group, unit: int) -> bool:
    """A two-sided Kolmogorov–Smirnov test, with Stephens's critical value."""
    if unit not in variable.formulas:
        return False
    values, reference = _converted(variable, group, unit), variable.percentiles
    distance = max(
        abs(bisect_right(values, x) / len(values) - bisect_right(reference, x) / len(reference))
        for x in (*values, *reference)
    )
    root = sqrt(min(group.rows, SAMPLE_SIZE))
    return distance <= sqrt(log(2 / _SIGNIFICANCE) / 2) / (root + 0.12 + 0.11 / root)


def _smallest_fold(variable: Variable) -> float | None:
    formulas = [variable.formulas[u] for u in variable.usual_units if u in variable.formulas]
    if any(formula.offset for formula in formulas):
        return _TEMPERATURE_FOLD
    factors = sorted(formula.factor for formula in formulas)
    return min((larger / smaller for smaller, larger in pairwise(factors)), default=None)


def _site_is_unusual(variable: Variable, groups: list[Group]) -> bool:
    """Whether values with a stated unit lie so far from the reference that units could be confused.

    A children's hospital is the usual case: its weights in pounds look like adults' in kilograms.
    """
    medians = [
        median(_converted(variable, group, group.unit_concept_id))
        for group in groups
        if group.unit_concept_id in variable.formulas
    ]
    logs = [log10(value) for value in (*medians, median(variable.percentiles)) if value > 0]
    fold = _smallest_fold(variable)
    return bool(fold and logs and pstdev(logs) / log10(fold) > _WIDEST_SCATTER)


def _is_too_spread(variable: Variable, group: Group, unit: int) -> bool:
    """Whether the values vary so much that a shift by one unit's factor would go unnoticed."""
    values = _converted(variable, group, unit)
    middle = median(values)
    spread = median(abs(value - middle) for value in values)
    reference = median(variable.percentiles)
    is_off = not reference / 3 < middle < reference * 3
    return len(variable.usual_units) > 1 and is_off and spread > _WIDEST_SPREAD * middle
