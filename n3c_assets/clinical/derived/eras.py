"""Condition and drug eras.

They are rebuilt, as mapping changes concepts and suppression removes rows. A site's own era stays
only where we cannot rebuild it, and never for a person with a suppressed row that it might reveal.
"""

from n3c_assets.clinical.derived.derivation import Derivation, merged_spans

_PERSISTENCE_DAYS = 30
_ERA_ID = "concat_ws(':', person_id, concept_id, started) AS _source_id"

_CONDITIONS = """SELECT person_id, condition_concept_id AS concept_id,
        condition_start_date AS started,
        coalesce(condition_end_date, condition_start_date + 1) AS ended
    FROM omop.condition_occurrence WHERE condition_concept_id <> 0"""
_EXPOSURES = """SELECT person_id, ingredient_id AS concept_id, drug_exposure_start_date AS started,
        coalesce(drug_exposure_end_date, drug_exposure_start_date
            + CASE WHEN days_supply BETWEEN 1 AND 36500 THEN days_supply::INTEGER ELSE 1 END)
            AS ended
    FROM omop.drug_exposure JOIN ingredients ON drug_id = drug_concept_id
    WHERE coalesce(days_supply, 0) >= 0"""


def _reveals_nothing(events: str) -> str:
    return (
        f"person_id NOT IN (SELECT person_id FROM private.{events} WHERE _suppressed IS NOT NULL)"
    )


CONDITION_ERA = Derivation(
    inputs=("condition_occurrence",),
    made=f"""SELECT {_ERA_ID}, person_id, concept_id AS condition_concept_id,
            started AS condition_era_start_date, ended AS condition_era_end_date,
            spans AS condition_occurrence_count
        FROM ({merged_spans(_CONDITIONS, "person_id, concept_id", _PERSISTENCE_DAYS)})""",
    kept=f"""FROM private.condition_era ANTI JOIN made USING (person_id, condition_concept_id)
        WHERE {_reveals_nothing("condition_occurrence")} AND condition_concept_id <> 0
            AND condition_concept_id NOT IN (FROM changed)""",
)

DRUG_ERA = Derivation(
    inputs=("drug_exposure",),
    made=f"""SELECT {_ERA_ID}, person_id, concept_id AS drug_concept_id,
            started AS drug_era_start_date, ended AS drug_era_end_date,
            spans AS drug_exposure_count, gap_days
        FROM ({merged_spans(_EXPOSURES, "person_id, concept_id", _PERSISTENCE_DAYS)})""",
    # The site knows better for a person who took a drug whose ingredients our vocabulary lacks.
    kept=f"""FROM private.drug_era AS sent
        WHERE {_reveals_nothing("drug_exposure")} AND drug_concept_id NOT IN (FROM changed)
            AND drug_concept_id NOT IN (
                SELECT drug_id FROM ingredients WHERE drug_id <> ingredient_id)
            AND (NOT EXISTS (FROM made WHERE made.person_id = sent.person_id
                    AND made.drug_concept_id = sent.drug_concept_id)
                OR person_id IN (SELECT person_id FROM omop.drug_exposure
                    ANTI JOIN ingredients ON drug_id = drug_concept_id
                    WHERE drug_concept_id <> 0))""",
    added="FROM made ANTI JOIN kept USING (person_id, drug_concept_id)",
)
