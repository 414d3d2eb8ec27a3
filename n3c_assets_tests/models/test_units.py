"""Units by their UCUM code, harmonised values, and inference that holds back when in doubt."""

import csv
import io
import zipfile

import numpy as np
import pytest

from n3c_assets.clinical.units import variables
from n3c_assets.clinical.units.ucum import UnitCodes, known_units
from n3c_assets.core.errors import InputError
from n3c_assets.core.files import shipped_rows
from n3c_assets_tests.clinical.extracts import measurement, person
from n3c_assets_tests.models.cases import Converted, new_project

CREATININE, GLUCOSE, TEMPERATURE, WEIGHT, LEUKOCYTES = 3016723, 3004501, 3020891, 3025315, 3000905
HARMONISED = """unit_concept_id_or_inferred_unit_concept_id, harmonized_unit_concept_id,
    round(harmonized_value_as_number, 3)"""


@pytest.fixture(scope="module")
def ohdsi(reference_data):
    concepts = []
    for name, member in (("Synthea27Nj_5.4", "CONCEPT.csv"), ("GiBleed_5.3", "concept.csv")):
        with zipfile.ZipFile(reference_data / "omop" / f"{name}.zip") as archive:
            rows = csv.DictReader(io.StringIO(archive.read(member).decode()))
            concepts += [{key.lower(): value for key, value in row.items()} for row in rows]
    with (reference_data / "n3c" / "quality" / "concept_sets.csv").open() as file:
        return [*concepts, *csv.DictReader(file)]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        *[(text, None) for text in ("mmol/h", "mL/d", "g/min", "g/kg/d", "M/uL", "G/L")],
        ("m[IU]/L", "10*-3.[iU]/L"),
        ("mIU/L", "10*-3.[iU]/L"),
        ("k[IU]/L", "10*3.[U]/L"),
        ("[IU]/L", "[iU]/L"),
        ("K/uL", "10*3/uL"),
        ("x10E3/µL", "10*3/uL"),
        ("MG/DL", "mg/dL"),
        ("G/DL", "g/dL"),
        ("mEq/L", "10*-3.eq/L"),
        ("[lb_av]", "[lb_us]"),
        ("C", "Cel"),
    ],
)
def test_a_unit_is_never_its_look_alike(text, code):
    vocabulary = {"10*-3.[iU]/L": 1, "mL/dL": 2, "ug/min": 3, "g/kg": 4, "K/uL": 5, "m/uL": 6}
    ids = vocabulary | {unit.code: unit.concept_id for unit in known_units().values()}
    assert UnitCodes(vocabulary, {}).find(text) == ids.get(code)


def test_the_shipped_concepts_have_the_codes_that_we_give_them(ohdsi):
    codes = {int(float(row["concept_id"])): row["concept_code"] for row in ohdsi}
    listed = [row for row in shipped_rows(variables.__file__, "concepts.csv") if row["code"]]
    assert len(listed) > 70
    assert all(codes[int(row["concept_id"])] == row["code"] for row in listed)
    assert all(codes.get(unit.concept_id, code) == code for code, unit in known_units().items())


def readings(*groups):
    rows = [(concept, unit, value) for concept, unit, values in groups for value in values]
    return {
        "person": [person(1)],
        "measurement": [
            measurement(n, 1, measurement_concept_id=c, unit_concept_id=unit, value_as_number=value)
            for n, (c, unit, value) in enumerate(rows)
        ],
    }


def typical(median, spread, size=200):
    return np.round(median * np.exp(np.random.default_rng(1).normal(0, spread, size)), 2).tolist()


def test_values_are_converted_within_their_range_and_users_add_more(tmp_path):
    (tmp_path / "v.csv").write_text("Variable;Unit;Highest;Bridges\nCalcium;mg/dl;30;mmol/L=4\n")
    (tmp_path / "c.csv").write_text("variable,concept_id\ncalcium,3006906\nglucose,77\n")
    lists = {
        "unit_variables": [str(tmp_path / "v.csv")],
        "unit_concepts": [str(tmp_path / "c.csv")],
    }
    project = new_project(tmp_path, mapping=lists)
    sent = readings(
        (CREATININE, 8753, [0.0884]),
        (CREATININE, 8840, [30, 30.1]),
        (TEMPERATURE, 9289, [98.6, 113]),
        (3038553, 9529, [25]),
        (3006906, 8753, [2.5]),
        (77, 8636, [1]),
    )
    omop = Converted(project, "omop", sent)

    assert omop("measurement", HARMONISED) == [
        (8753, 8840, 1),
        (8840, 8840, 30),
        (8840, None, None),
        (9289, 586323, 37),
        (9289, 586323, 45),
        (9529, None, None),
        (8753, 8840, 10),
        (8636, 8840, 100),
    ]
    assert omop("measurement", "value_as_number, unit_concept_id")[0] == (0.0884, 8753)
    (tmp_path / "c.csv").write_text("variable,concept_id\nglucos,77\n")
    with pytest.raises(InputError, match=r"c\.csv line 2 .*did you mean glucose"):
        variables.load_variables(project)


def test_a_missing_unit_is_inferred_only_where_it_is_clear(tmp_path):
    sent = readings(
        (GLUCOSE, "", typical(6.6, 0.3)),
        (LEUKOCYTES, 8792, typical(7.8, 0.45)),
        (CREATININE, 0, typical(0.95, 0.4, 20)),
        (TEMPERATURE, "", [*typical(36.8, 0.01, 100), *typical(98.2, 0.01, 100)]),
        # These pounds would pass for adults' kilograms, but the site weighs children.
        (WEIGHT, "", typical(80, 0.28)),
        (WEIGHT, 9529, typical(36, 0.28)),
    )
    omop = Converted(new_project(tmp_path), "omop", sent)

    columns = """measurement_concept_id, unit_concept_id_or_inferred_unit_concept_id,
        harmonized_unit_concept_id"""
    assert set(omop("measurement", columns)) == {
        (GLUCOSE, 8753, 8840),
        (LEUKOCYTES, 8848, 8848),
        (CREATININE, 0, None),
        (TEMPERATURE, None, None),
        (WEIGHT, None, None),
        (WEIGHT, 9529, 9529),
    }
    adults = Converted(omop.project, "omop", readings((WEIGHT, "", typical(176, 0.28))))
    assert set(adults("measurement", columns)) == {(WEIGHT, 8739, 9529)}
