"""The SQL schema `biomarkers`: queries over `_documents`, the lake's copy of the store's writes."""

from n3c_assets.biomarkers.collisions import REVIEW_ID_LENGTH, Status
from n3c_assets.biomarkers.stores.base import Kind

DOCUMENTS = "_documents"


def latest(kind: Kind, source: str = DOCUMENTS) -> str:
    """A collection's current `key` and `document`. Only keys are grouped, so documents stream."""
    writes = f"(FROM {source} WHERE collection = '{kind}')"
    return f"""(SELECT key, decode(document) AS document FROM {writes}
        SEMI JOIN (SELECT key, max(revision) AS revision FROM {writes} GROUP BY key)
        USING (key, revision) WHERE document IS NOT NULL)"""


def canonical_ids(source: str = DOCUMENTS) -> str:
    """A split shares its hash with another ID, and differs from it by its fingerprint."""
    return f"""WITH mapped AS (
            SELECT document ->> 'biomarker_canonical_id' AS biomarker_canonical_id,
                key AS hash_value, document ->> 'core_values_str' AS core_values_str
            FROM {latest(Kind.CANONICAL, source)})
        SELECT *, NULL::VARCHAR AS split_fingerprint FROM mapped
        UNION ALL
        SELECT DISTINCT ruling ->> 'biomarker_canonical_id', key, core_values_str,
            ruling ->> 'fingerprint'
        FROM (SELECT key, unnest(json_extract(document, '$.rulings[*]')) AS ruling
            FROM {latest(Kind.SPELLING, source)})
        JOIN mapped ON key = hash_value
        WHERE (ruling ->> 'biomarker_canonical_id') <> biomarker_canonical_id"""


def counters(source: str = DOCUMENTS) -> str:
    return f"""SELECT key AS biomarker_canonical_id,
            try_cast(document ->> '$.values.curr_index' AS BIGINT) AS counter
        FROM {latest(Kind.SECOND, source)}"""


def map_entries(source: str = DOCUMENTS) -> str:
    """Every second-level ID in the map, reserved ones included."""
    return f"""SELECT entry.value AS biomarker_id, biomarker_canonical_id,
            entry.key AS second_level_key
        FROM (SELECT key AS biomarker_canonical_id, unnest(flatten(list_transform(
                from_json(document -> '$.values.existing_entries', '["MAP(VARCHAR, VARCHAR)"]'),
                lambda item: map_entries(item)))) AS entry
            FROM {latest(Kind.SECOND, source)})"""


def ids(source: str = DOCUMENTS) -> str:
    """The published second-level IDs: a reserved one counts once a record has it."""
    return f"""SELECT * FROM ({map_entries(source)}) ANTI JOIN (
            SELECT key AS biomarker_id FROM {latest(Kind.RESERVATION, source)}
            EXCEPT SELECT key FROM {source} WHERE collection = '{Kind.RECORD}'
        ) USING (biomarker_id)"""


_SUBJECT = '{"id": "VARCHAR", "recommended_name": {"name": "VARCHAR"}}'
_SHAPE = f"""{{"condition": {_SUBJECT}, "exposure_agent": {_SUBJECT},
    "best_biomarker_role": [{{"role": "VARCHAR"}}],
    "biomarker_component": [{{"biomarker": "VARCHAR", "assessed_biomarker_entity_id": "VARCHAR",
        "assessed_entity_type": "VARCHAR",
        "assessed_biomarker_entity":
            {{"recommended_name": "VARCHAR", "synonyms": [{{"synonym": "VARCHAR"}}]}},
        "specimen": [{{"name": "VARCHAR", "loinc_code": "VARCHAR"}}]}}]}}"""
_PARSED = f"""(SELECT key AS biomarker_id, split_part(key, '-', 1) AS biomarker_canonical_id,
    document, from_json(document, '{_SHAPE}') AS parsed FROM {latest(Kind.RECORD)})"""


def _texts(items: str, field: str) -> str:
    values = f"list_transform({items}, lambda item: nullif(trim(item.{field}), ''))"
    return f"coalesce(list_sort(list_distinct({values})), [])"


RECORDS = f"""SELECT biomarker_id, biomarker_canonical_id,
        array_to_string(list_transform(parsed.biomarker_component, lambda item: item.biomarker),
            '; ') AS biomarker,
        nullif(parsed.condition.id, '') AS condition_id,
        parsed.condition.recommended_name.name AS condition,
        nullif(parsed.exposure_agent.id, '') AS exposure_agent_id,
        parsed.exposure_agent.recommended_name.name AS exposure_agent,
        {_texts("parsed.best_biomarker_role", "role")} AS roles, document AS record
    FROM {_PARSED}"""

COMPONENTS = f"""SELECT biomarker_id, biomarker_canonical_id, component, part.biomarker,
        part.assessed_biomarker_entity.recommended_name AS entity,
        part.assessed_biomarker_entity_id AS entity_id, part.assessed_entity_type AS entity_type,
        {_texts("part.assessed_biomarker_entity.synonyms", "synonym")} AS synonyms,
        {_texts("part.specimen", "name")} AS specimens,
        {_texts("part.specimen", "loinc_code")} AS loinc_codes
    FROM (SELECT biomarker_id, biomarker_canonical_id, unnest(parsed.biomarker_component) AS part,
        generate_subscripts(parsed.biomarker_component, 1) AS component FROM {_PARSED})"""

_COLLISION = """{"status": "VARCHAR", "biomarker_id": "VARCHAR", "is_provisional": "BOOLEAN",
    "difference": "VARCHAR", "file": "VARCHAR", "position": "BIGINT", "waiting_since": "TIMESTAMP",
    "decided_at": "TIMESTAMP", "decided_by": "VARCHAR", "note": "VARCHAR",
    "decided_id": "VARCHAR", "record": "VARCHAR"}"""
COLLISIONS = f"""FROM (
        SELECT left(key, {REVIEW_ID_LENGTH}) AS review_id,
            unnest(from_json(document, '{_COLLISION}'))
        FROM {latest(Kind.COLLISION)}
    ) WHERE status <> '{Status.BASE}'"""

_FIRST_WORD = r"regexp_extract(lower(biomarker), '\w+')"
_CHANGE = f"""CASE
    WHEN {_FIRST_WORD} IN ('increase', 'elevated', 'high', 'higher', 'raised') THEN 'increased'
    WHEN {_FIRST_WORD} IN ('decrease', 'reduced', 'low', 'lower', 'lowered') THEN 'decreased'
    ELSE {_FIRST_WORD} END"""
# Splits are left out, as a reviewer has told them apart.
HINTS = f"""SELECT array_to_string(changes, '; ') AS change,
        list(biomarker_canonical_id ORDER BY biomarker_canonical_id) AS canonical_ids,
        list(text ORDER BY biomarker_canonical_id) AS biomarkers
    FROM (
        SELECT biomarker_canonical_id, min(text) AS text, min(changes) AS changes FROM (
            SELECT biomarker_canonical_id,
                array_to_string(list_sort(list(biomarker)), '; ') AS text,
                list_sort(list({_CHANGE} || ' ' || upper(trim(entity_id)))) AS changes
            FROM ({COMPONENTS}) GROUP BY biomarker_id, biomarker_canonical_id)
        GROUP BY biomarker_canonical_id)
    SEMI JOIN (FROM ({canonical_ids()}) WHERE split_fingerprint IS NULL)
    USING (biomarker_canonical_id)
    GROUP BY changes HAVING count(*) > 1"""

VIEWS = {
    "canonical_ids": canonical_ids(),
    "ids": ids(),
    "records": RECORDS,
    "components": COMPONENTS,
    "collisions": COLLISIONS,
    "hints": HINTS,
}
