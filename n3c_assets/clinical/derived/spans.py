"""Deaths, observation periods and macrovisits."""

from n3c_assets.clinical.derived.derivation import Derivation, merged_spans
from n3c_assets.clinical.mapping import concepts
from n3c_assets.clinical.mapping.event_tables import EVENT_COLUMNS

DEATH = Derivation(
    inputs=(),
    kept="""FROM private.death QUALIFY row_number() OVER (PARTITION BY person_id ORDER BY
        death_date IS NULL, _fanned_out, _suppressed IS NOT NULL, coalesce(cause_concept_id, 0) = 0,
        _source_table, death_date DESC, cause_concept_id, _file, _line) = 1""",
)

_DATES = {
    name: (columns["start_date"], columns.get("end_date", "NULL"))
    for name, columns in EVENT_COLUMNS.items()
} | {"visit_occurrence": ("visit_start_date", "visit_end_date")}
_DATED = " UNION ALL ".join(
    f"""SELECT person_id, min({start}) AS started, max(greatest({start}, {end})) AS ended
    FROM omop.{name} SEMI JOIN without_period USING (person_id) GROUP BY person_id"""
    for name, (start, end) in _DATES.items()
)

OBSERVATION_PERIOD = Derivation(
    inputs=tuple(_DATES),
    made=f"""WITH without_period AS (SELECT person_id FROM omop.person
            ANTI JOIN private.observation_period USING (person_id))
        SELECT person_id::VARCHAR AS _source_id, person_id,
            min(started) AS observation_period_start_date,
            max(ended) AS observation_period_end_date,
            {concepts.ALGORITHM_FROM_EHR} AS period_type_concept_id
        FROM ({_DATED}) WHERE started IS NOT NULL GROUP BY person_id""",
)

_STAYS = f"""SELECT person_id, visit_start_date AS started, visit_end_date AS ended
    FROM omop.visit_occurrence WHERE visit_concept_id IN {concepts.HOSPITAL_STAYS}"""

MACROVISIT = Derivation(
    inputs=("visit_occurrence",),
    made=f"""SELECT concat_ws(':', person_id, started) AS _source_id, person_id,
            started AS macrovisit_start_date, ended AS macrovisit_end_date, spans AS stay_count
        FROM ({merged_spans(_STAYS, "person_id", 0)})""",
)
