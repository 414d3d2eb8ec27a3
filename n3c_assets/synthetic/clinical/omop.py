"""The synthetic population as an OMOP 5.3 site, or a PEDSnet one, exports it."""

from n3c_assets.synthetic.clinical.layouts import File, control_map
from n3c_assets.synthetic.clinical.vocabulary import SOURCE_IDS

_EHR = 32817


def _events(domain: str, table: str, columns: str) -> str:
    stem = domain.lower()
    return f"""SELECT event AS {table}_id, person AS person_id, concept_id AS {stem}_concept_id,
            {columns}, {_EHR} AS {stem}_type_concept_id, visit AS visit_occurrence_id,
            NULL AS visit_detail_id, code AS {stem}_source_value,
            concept_id AS {stem}_source_concept_id
        FROM events JOIN codes USING (concept_id)
        LEFT JOIN (SELECT code AS unit, concept_id AS unit_id FROM codes WHERE domain = 'Unit')
            USING (unit)
        WHERE domain = '{domain}' ORDER BY event"""


def _when(stem: str) -> str:
    return f"happened::DATE AS {stem}_date, happened AS {stem}_datetime"


def omop_files() -> dict[str, File]:
    files = {name: File(query) for name, query in _queries().items()}
    return files | {"N3C_CONTROL_MAP": control_map("person_id")}


def pedsnet_files() -> dict[str, File]:
    """Some outpatient visits have PEDSnet's own concept, and some conditions are not standard."""
    changes = {
        "VISIT_OCCURRENCE": """* REPLACE (if(visit_concept_id = 9202
            AND visit_occurrence_id % 4 = 0, 2000000469, visit_concept_id) AS visit_concept_id)""",
        "CONDITION_OCCURRENCE": f"""* REPLACE (condition_concept_id
            + if(condition_occurrence_id % 4 = 0, {SOURCE_IDS}, 0) AS condition_concept_id),
            NULL AS poa_concept_id""",
        "MEASUREMENT": "*, measurement_date AS measurement_result_date, 0 AS priority_concept_id",
    }
    files = omop_files()
    return files | {
        name: File(f"SELECT {columns} FROM ({files[name].query})")
        for name, columns in changes.items()
    }


def _queries() -> dict[str, str]:
    return {
        "PERSON": """SELECT person AS person_id, sex AS gender_concept_id,
                birth_year AS year_of_birth, birth_month AS month_of_birth,
                race AS race_concept_id, ethnicity AS ethnicity_concept_id, town AS location_id,
                NULL AS person_source_value, if(sex = 8507, 'M', 'F') AS gender_source_value
            FROM persons ORDER BY person""",
        "OBSERVATION_PERIOD": f"""SELECT person AS observation_period_id, person AS person_id,
                first_day AS observation_period_start_date, last_day AS observation_period_end_date,
                {_EHR} AS period_type_concept_id
            FROM persons ORDER BY person""",
        "VISIT_OCCURRENCE": f"""SELECT visit AS visit_occurrence_id, person AS person_id,
                kind AS visit_concept_id, started::DATE AS visit_start_date,
                started AS visit_start_datetime, ended::DATE AS visit_end_date,
                ended AS visit_end_datetime, {_EHR} AS visit_type_concept_id,
                0 AS admitting_source_concept_id, 0 AS discharge_to_concept_id,
                lag(visit) OVER (PARTITION BY person ORDER BY started, visit)
                    AS preceding_visit_occurrence_id
            FROM visits ORDER BY visit""",
        "CONDITION_OCCURRENCE": _events(
            "Condition", "condition_occurrence", _when("condition_start")
        ),
        "DRUG_EXPOSURE": _events(
            "Drug",
            "drug_exposure",
            f"""{_when("drug_exposure_start")},
            happened::DATE + days - 1 AS drug_exposure_end_date, days AS days_supply""",
        ),
        "PROCEDURE_OCCURRENCE": _events("Procedure", "procedure_occurrence", _when("procedure")),
        "MEASUREMENT": _events(
            "Measurement",
            "measurement",
            f"""{_when("measurement")}, value AS value_as_number, result AS value_as_concept_id,
            unit_id AS unit_concept_id""",
        ),
        "OBSERVATION": _events("Observation", "observation", _when("observation")),
        "DEATH": f"""SELECT person AS person_id, died AS death_date, {_EHR} AS death_type_concept_id
            FROM persons WHERE died IS NOT NULL ORDER BY person""",
        "LOCATION": "SELECT town AS location_id, city, state, zip FROM towns ORDER BY town",
    }
