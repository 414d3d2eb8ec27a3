"""What mapping needs from a vocabulary's two largest tables, worked out once when it is loaded."""

from typing import NamedTuple


class Shortcut(NamedTuple):
    columns: dict[str, str]
    query: str


# A retired concept without `Maps to` follows its successor, if it has exactly one.
_MAPPINGS = """
    WITH replaceable AS (
        SELECT concept_id AS source_id FROM concept
        WHERE standard_concept IS DISTINCT FROM 'S' OR invalid_reason IS NOT NULL),
    edges AS (
        SELECT concept_id_1 AS source_id, concept_id_2 AS target_id,
            relationship_id = 'Maps to value' AS is_value,
            relationship_id IN ('Maps to', 'Maps to value') AS is_direct
        FROM concept_relationship
        WHERE relationship_id IN ('Maps to', 'Maps to value', 'Concept replaced by',
                'Concept same_as to', 'Concept poss_eq to')
            AND invalid_reason IS NULL AND concept_id_1 <> concept_id_2 AND concept_id_2 <> 0
            AND concept_id_1 IN (FROM replaceable)),
    direct AS (
        SELECT source_id, target_id, is_value FROM edges
        ANTI JOIN (FROM concept WHERE invalid_reason IS NOT NULL
            AND standard_concept IS DISTINCT FROM 'S') ON concept_id = target_id
        WHERE is_direct),
    successors AS (
        SELECT source_id, min(target_id) AS next_id FROM (FROM edges WHERE NOT is_direct)
        ANTI JOIN (FROM direct WHERE NOT is_value) USING (source_id)
        GROUP BY source_id HAVING min(target_id) = max(target_id)),
    reached AS (
        FROM direct
        UNION ALL SELECT successors.source_id, target_id, is_value
            FROM successors JOIN direct ON direct.source_id = next_id
        UNION ALL SELECT source_id, next_id, false FROM successors
            WHERE next_id NOT IN (FROM replaceable))
    SELECT source_id, target_id, is_value, min(domain_id) AS domain_id
    FROM reached LEFT JOIN concept ON concept_id = target_id GROUP BY ALL"""

_INGREDIENTS = """
    WITH ingredients AS (
        SELECT concept_id FROM concept WHERE concept_class_id = 'Ingredient'
            AND vocabulary_id IN ('RxNorm', 'RxNorm Extension') AND standard_concept = 'S')
    SELECT descendant_concept_id AS drug_id, ancestor_concept_id AS ingredient_id
    FROM concept_ancestor WHERE ancestor_concept_id IN (FROM ingredients)
    UNION SELECT concept_id, concept_id FROM ingredients
    UNION SELECT drug_concept_id, ingredient_concept_id FROM drug_strength"""

SHORTCUTS = {
    "mappings": Shortcut(
        {"source_id": "BIGINT", "target_id": "BIGINT", "is_value": "BOOL", "domain_id": "VARCHAR"},
        _MAPPINGS,
    ),
    "ingredients": Shortcut({"drug_id": "BIGINT", "ingredient_id": "BIGINT"}, _INGREDIENTS),
}
