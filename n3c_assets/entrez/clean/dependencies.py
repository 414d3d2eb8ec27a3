"""Candidate keys, and the dependencies between columns that are worth a look-up table."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from n3c_assets.entrez.accessions import preference
from n3c_assets.entrez.clean.profile import EMPTY, Profile, Rows

# How likely a dependency may be by chance: for one to one, and for any of a column's rivals.
_CHANCE_ONE_TO_ONE = 0.05
_CHANCE_MANY_TO_ONE = 0.02
# With more columns than this, there are so many pairs that each must be less likely still.
_MANY_COLUMNS = 100
_LEAST_FILLED_SHARE, _MOST_DISTINCT_SHARE = 0.05, 0.9
_SIEVE_ROWS, _SECOND_SIEVE_ROWS = 32, 1024
_COLUMNS_TRIED_IN_PAIRS = 10


class Dependencies(NamedTuple):
    # By dependent column, the column that keys its look-up.
    keys: dict[str, Profile]
    coincidences: list[tuple[str, str]]


def candidate_keys(columns: Sequence[Profile], rows: int) -> list[tuple[str, ...]]:
    """Columns or, failing that, pairs that are never empty and never repeat. Accessions lead."""
    full = [column for column in columns if column.filled == rows > 0]
    full.sort(key=lambda column: (preference(column.accession), column.name.startswith("_")))
    if singles := [(column.name,) for column in full if column.distinct == rows]:
        return list(singles)
    varied = sorted(full, key=lambda column: -column.distinct)[:_COLUMNS_TRIED_IN_PAIRS]
    tried = [column for column in full if any(column is other for other in varied)]
    return [
        (one.name, other.name)
        for one, other in combinations(tried, 2)
        if one.distinct * other.distinct >= rows
        and np.diff(np.sort(one.firsts[:-1].astype(np.int64) * rows + other.firsts[:-1])).all()
    ]


def find_dependencies(columns: Sequence[Profile], rows: int) -> Dependencies:
    """Give each column to the coarsest column that determines it, which makes a star."""
    # A key determines every column, and every column determines a constant.
    useful = [c for c in columns if c.distinct < c.filled and c.distinct + (c.filled < rows) > 1]
    useful.sort(key=lambda c: (c.distinct, preference(c.accession), -c.filled))
    determined = _determined(useful, rows)
    caution = (_MANY_COLUMNS / max(len(useful), _MANY_COLUMNS)) ** 2
    one_to_one = caution * _CHANCE_ONE_TO_ONE
    many_to_one = caution * _CHANCE_MANY_TO_ONE / math.sqrt(len(useful) or 1)
    finer: dict[int, Profile] = {}
    keys: dict[int, int] = {}
    coincidences = []
    for position in reversed(range(len(useful))):
        key = useful[position]
        dependents = determined[position]
        # Rows that repeat a finer entity, such as the runs of a sample, are no further evidence.
        units = _leaders(finer[position]) if position in finer else np.arange(rows)
        units = units[key.firsts[units] != EMPTY]
        for index in dependents:
            dependent = useful[index]
            if dependent.distinct == key.distinct and dependent.filled == key.filled:
                if index < position or _chance(key, dependent, _filled(key)) > one_to_one:
                    continue
            elif _chance(key, dependent, units) > many_to_one:
                coincidences.append((key.name, dependent.name))
                continue
            elif dependent.distinct < key.distinct:
                finer[index] = key
            keys[index] = position
    return Dependencies(_as_star(useful, keys), coincidences)


def _as_star(columns: list[Profile], keys: dict[int, int]) -> dict[str, Profile]:
    """A column that keys a look-up stays in the main table, as its foreign key."""
    staying = set(keys.values())
    return {columns[n].name: columns[key] for n, key in keys.items() if n not in staying}


def _determined(columns: list[Profile], rows: int) -> list[list[int]]:
    """For each column, those that it determines and that are empty wherever it is."""
    random = np.random.default_rng(0)
    distinct = np.array([column.distinct for column in columns])
    result: list[list[int]] = [[] for _ in columns]
    # A few rows rule out nearly every pair, so that few are compared in full.
    keys = [position for position, key in enumerate(columns) if _names_things(key, rows)]
    if not keys:
        return result
    tried = np.array([random.choice(_repeats(columns[n]), _SIEVE_ROWS) for n in keys], np.intp)
    leaders = np.array(
        [columns[n].firsts[own] for n, own in zip(keys, tried, strict=True)], np.intp
    )
    sieve_rows, places = np.unique([tried, leaders], return_inverse=True)
    sieve = np.stack([column.firsts[sieve_rows] for column in columns], axis=1)
    for position, own, its_leaders in zip(keys, *places.reshape(2, -1, _SIEVE_ROWS), strict=True):
        passes = (sieve[own] == sieve[its_leaders]).all(axis=0)
        standing = np.flatnonzero(passes & (distinct <= distinct[position])).tolist()
        standing.remove(position)
        repeats = _repeats(columns[position])
        for some in (repeats[:: len(repeats) // _SECOND_SIEVE_ROWS + 1], repeats):
            firsts = columns[position].firsts[some].astype(np.intp)
            standing = [n for n in standing if _agrees(columns[n].firsts, some, firsts)]
        result[position] = standing
    return result


def _repeats(column: Profile) -> np.ndarray:
    """The rows that are empty, or have the value of an earlier one."""
    return np.flatnonzero(column.firsts[:-1] != np.arange(len(column.firsts) - 1, dtype=np.int32))


def _names_things(column: Profile, rows: int) -> bool:
    """A column that is nearly empty, or nearly a key, determines others for that reason alone."""
    repeats = column.distinct <= _MOST_DISTINCT_SHARE * column.filled
    return column.filled >= _LEAST_FILLED_SHARE * rows and (repeats or bool(column.accession))


def _agrees(firsts: Rows, rows: np.ndarray, leaders: np.ndarray) -> bool:
    return bool(firsts[rows].tobytes() == firsts[leaders].tobytes())


def _filled(column: Profile) -> np.ndarray:
    return np.flatnonzero(column.firsts[:-1] != EMPTY)


def _leaders(column: Profile) -> np.ndarray:
    return np.flatnonzero(column.firsts[:-1] == np.arange(len(column.firsts) - 1))


def _chance(key: Profile, dependent: Profile, units: np.ndarray) -> float:
    """At most how likely the dependency is among these rows, were the dependent shuffled.

    Each row that repeats a key must draw its leader's value, at best the commonest one.
    """
    commonest = np.bincount(dependent.firsts[units] + 1).max() / len(units)
    return float(commonest ** (len(units) - key.distinct))
