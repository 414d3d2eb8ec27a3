"""The variables that are harmonised, with their concepts, conversions and reference values."""

from typing import Any, NamedTuple

from n3c_assets.clinical.mapping.fixes import configured_rows
from n3c_assets.clinical.mapping.settings import MappingSettings
from n3c_assets.clinical.units.ucum import Unit, UnitCodes, known_units
from n3c_assets.core.errors import InputError
from n3c_assets.core.files import shipped_rows
from n3c_assets.core.project import Project
from n3c_assets.core.settings import nearest
from n3c_assets.core.tables import ColumnType

# Concepts that sites use to say that a value has no unit.
_NO_UNIT = (
    *(0, 9177, 903143, 903640, 1032802, 1332722, 3040314, 3245354, 21498861),
    *(44814649, 44814650, 44814653, 45878142, 45947896, 46237210),
)
_VARIABLE = dict.fromkeys(("variable", "unit", "bridges"), ColumnType.TEXT)
_VARIABLE |= dict.fromkeys(("lowest", "highest"), ColumnType.FLOAT)
_CONCEPT = {"variable": ColumnType.TEXT, "concept_id": ColumnType.INTEGER}


class Formula(NamedTuple):
    offset: float
    factor: float

    def apply(self, value: float) -> float:
        return (value + self.offset) * self.factor


class Variable(NamedTuple):
    unit: int
    lowest: float
    highest: float
    # By unit concept: the way to the variable's own unit.
    formulas: dict[int, Formula]
    # The units that a missing one may turn out to be.
    usual_units: list[int]
    missing_units: list[int]
    percentiles: list[float]


class Variables(NamedTuple):
    by_name: dict[str, Variable]
    of_concept: dict[int, str]


def load_variables(project: Project) -> Variables:
    settings = project.settings(MappingSettings)
    row: dict[str, Any]
    rows: dict[str, dict[str, Any]] = {
        row["variable"]: row for row in shipped_rows(__file__, "variables.csv")
    }
    for row in shipped_rows(__file__, "quantiles.csv"):
        rows[row["variable"]] |= row
    for path in settings.unit_variables:
        for row in configured_rows(project, path, _VARIABLE, ("variable", "unit")):
            if not _name(row) or not row["unit"]:
                raise InputError(
                    f"{path.name} line {row['_line']} needs a variable and a unit.",
                    "Correct that row.",
                )
            name, unit = _name(row), _unit(row["unit"]).code
            # Reference values and bridges hold only in the unit that they were given in.
            kept = rows[name] if rows.get(name, {}).get("unit") == unit else {}
            rows[name] = kept | {k: v for k, v in row.items() if v is not None} | {"unit": unit}
    concepts = {int(r["concept_id"]): r["variable"] for r in shipped_rows(__file__, "concepts.csv")}
    for path in settings.unit_concepts:
        for row in configured_rows(project, path, _CONCEPT, tuple(_CONCEPT)):
            if (name := _name(row)) not in rows or not row["concept_id"]:
                raise InputError(
                    f"{path.name} line {row['_line']} needs a concept_id and a known variable"
                    f"{nearest(name, rows)}.",
                    "Correct it, or define the variable in mapping.unit_variables.",
                )
            concepts[row["concept_id"]] = name
    return Variables({name: _variable(row) for name, row in rows.items()}, concepts)


def _name(row: dict[str, Any]) -> str:
    return str(row["variable"] or "").strip().lower()


def _unit(text: str) -> Unit:
    units = known_units()
    if text not in units:
        concept = UnitCodes({}, {}).find(text)
        text = next((code for code, unit in units.items() if unit.concept_id == concept), text)
    if text not in units:
        raise InputError(
            f"mapping.unit_variables has the unit {text!r}, which cannot be converted"
            f"{nearest(text, units)}.",
            f"Choose from {', '.join(units)}.",
        )
    return units[text]


def _variable(row: dict[str, Any]) -> Variable:
    def listed(name: str) -> list[str]:
        return list(filter(None, (row.get(name) or "").split("|")))

    own = _unit(row["unit"])
    # By dimension: how much of the variable's unit a value of scale 1 is.
    worth = {own.dimension: 1 / own.scale}
    for bridge in listed("bridges"):
        code, _, factor = bridge.rpartition("=")
        try:
            worth[_unit(code).dimension] = float(factor) / _unit(code).scale
        except ValueError:
            raise InputError(f"The bridge {bridge} is not written as unit=factor.") from None
    formulas = {
        unit.concept_id: Formula(
            unit.offset - own.offset * own.scale / unit.scale, unit.scale * worth[unit.dimension]
        )
        for unit in known_units().values()
        if unit.dimension in worth
    }
    invalid = [int(concept) for concept in listed("invalid_units")]
    return Variable(
        unit=own.concept_id,
        lowest=float(row.get("lowest", -1e300)),
        highest=float(row.get("highest", 1e300)),
        formulas={concept: way for concept, way in formulas.items() if concept not in invalid},
        usual_units=[_unit(code).concept_id for code in (own.code, *listed("other_usual_units"))],
        missing_units=[*_NO_UNIT, *invalid],
        percentiles=[float(value) for value in row.get("percentiles", "").split()],
    )
