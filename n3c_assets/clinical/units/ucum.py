"""Finding the concept of a unit by its UCUM code."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from n3c_assets.core.files import shipped_rows

_NO_UNIT = ("unknown", "none", "n/a", "na", "ni", "un", "ot", "null", "-", "@", "")
# As laboratories write powers of ten: x10E3, 10^3, 10**3 or 10(3).
_POWER = re.compile(r"^x? ?10(?:e|\^|\*\*?|\()(\d+)\)?")


class Unit(NamedTuple):
    code: str
    concept_id: int
    dimension: str
    # A value plus the offset, times the scale, is comparable within the dimension.
    scale: float
    offset: float
    spellings: tuple[str, ...]


@cache
def known_units() -> dict[str, Unit]:
    return {
        row["code"]: Unit(
            row["code"],
            int(row["concept_id"]),
            row["dimension"],
            float(row["scale"]),
            float(row["offset"] or 0),
            tuple(filter(None, row["spellings"].split("|"))),
        )
        for row in shipped_rows(__file__, "units.csv")
    }


def _folded(text: str) -> str:
    return _POWER.sub(r"10*\1", text.strip().casefold().replace("μ", "u"))


def _without_brackets(code: str) -> str:
    """OMOP writes some atoms its own way: `[U]` for U, and `10*-3.eq` for meq."""
    for power, prefix in (("10*-3.", "m"), ("10*-6.", "u"), ("10*3.", "k")):
        code = code.replace(power, prefix) if code.startswith(power) else code
    return code.replace("[U]", "U").replace("[iU]", "[IU]")


class UnitCodes:
    """A unit matches its own code and no look-alike: `m[IU]/L` is never `[IU]/L`."""

    def __init__(self, vocabulary: Mapping[str, int], local: Mapping[str, int]) -> None:
        units = known_units().values()
        codes = {unit.code: unit.concept_id for unit in units} | dict(vocabulary)
        # In UCUM these are farad and coulomb, which no hospital means.
        self._exact = {code: id_ for code, id_ in codes.items() if code not in ("F", "C")}
        self._exact = {_without_brackets(c): id_ for c, id_ in self._exact.items()} | self._exact
        alike = defaultdict(set)
        for code, concept in self._exact.items():
            alike[_folded(code)].add(concept)
            alike[_folded(code.replace("[IU]", "IU"))].add(concept)
        self._folded = {code: min(ids) for code, ids in alike.items() if len(ids) == 1}
        self._spellings = {text: unit.concept_id for unit in units for text in unit.spellings}
        self._local = local

    def find(self, text: str) -> int | None:
        """The concept; 0 for a word that says there is no unit; None if it is unknown."""
        code, folded = text.strip(), _folded(text)
        if code in self._local:
            return self._local[code]
        if folded in _NO_UNIT:
            return 0
        # K/uL is thousands, though UCUM would read kelvins.
        return self._spellings.get(folded) or self._exact.get(code) or self._by_folding(code)

    def _by_folding(self, code: str) -> int | None:
        # A capital M or G among small letters is meant: M/uL is millions, and G/L is billions.
        is_prefix = re.match(r"[MG](/|[a-z]+$)", code) and code.upper() not in ("G/DL", "G/ML")
        return None if is_prefix else self._folded.get(_folded(code))
