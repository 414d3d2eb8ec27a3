"""The synthetic codes as a vocabulary, in the layout of an Athena download."""

from pathlib import Path

from n3c_assets.core.engine import Connection
from n3c_assets.core.sql import literal

# A code that sites record has an invented concept id: its standard one plus this.
SOURCE_IDS = 2_000_000_000
_VALID = "'19700101' AS valid_start_date, '20991231' AS valid_end_date, NULL AS invalid_reason"
_TABLES = {
    "CONCEPT": f"""SELECT concept_id, name AS concept_name, domain AS domain_id,
            vocabulary AS vocabulary_id,
            if(domain = 'Drug', 'Ingredient', domain) AS concept_class_id,
            if(concept_id > 0, 'S', NULL) AS standard_concept, code AS concept_code, {_VALID}
        FROM codes
        UNION ALL SELECT {SOURCE_IDS} + concept_id, name, domain, source_vocabulary, domain, NULL,
            source_code, {_VALID}
        FROM codes WHERE source_code IS NOT NULL""",
    "CONCEPT_RELATIONSHIP": f"""SELECT concept_id AS concept_id_1, concept_id AS concept_id_2,
            'Maps to' AS relationship_id, {_VALID}
        FROM codes WHERE concept_id > 0
        UNION ALL SELECT {SOURCE_IDS} + concept_id, concept_id, 'Maps to', {_VALID}
        FROM codes WHERE source_code IS NOT NULL""",
    "CONCEPT_ANCESTOR": """SELECT concept_id AS ancestor_concept_id,
            concept_id AS descendant_concept_id, 0 AS min_levels_of_separation,
            0 AS max_levels_of_separation
        FROM codes WHERE concept_id > 0""",
    "VOCABULARY": """SELECT DISTINCT vocabulary AS vocabulary_id, vocabulary AS vocabulary_name,
            NULL AS vocabulary_reference, 'synthetic' AS vocabulary_version,
            0 AS vocabulary_concept_id
        FROM (SELECT unnest([vocabulary, source_vocabulary]) AS vocabulary FROM codes)
        WHERE vocabulary IS NOT NULL""",
    "DOMAIN": """SELECT DISTINCT domain AS domain_id, domain AS domain_name, 0 AS domain_concept_id
        FROM codes""",
}


def write_vocabulary(connection: Connection, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, query in _TABLES.items():
        options = r"DELIMITER '\t', QUOTE '', PRESERVE_ORDER true"
        path = literal(folder / f"{name}.csv")
        connection.execute(f"COPY (FROM ({query}) ORDER BY ALL) TO {path} ({options})")
