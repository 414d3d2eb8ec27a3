"""Code look-up: from each distinct code or concept of a submission to its standard concepts."""

from n3c_assets.clinical.mapping.code_systems import code_system
from n3c_assets.clinical.mapping.event_tables import DOMAIN_TABLES
from n3c_assets.clinical.mapping.fixes import Fixes
from n3c_assets.clinical.vocabulary import VocabularyScans
from n3c_assets.core.engine import Connection, create_table
from n3c_assets.core.sql import literal, literals
from n3c_assets.core.tables.layout import squashed

# The code system under which a sent concept id is listed as unmapped, and can be mapped.
CONCEPT_IDS = "concept_id"
_PADDED_NDC = """concat(lpad(split_part(bare, '-', 1), 5, '0'),
    lpad(split_part(bare, '-', 2), 4, '0'), lpad(split_part(bare, '-', 3), 2, '0'))"""
# Other ways to write a code, tried in this order after the code as sent.
_SPELLINGS = (
    "bare",
    "upper(bare)",
    r"CASE WHEN vocabulary_id NOT LIKE 'ICD%' THEN regexp_replace(bare, '^(\d+)\.0+$', '\1') END",
    rf"""CASE WHEN vocabulary_id = 'NDC' AND bare SIMILAR TO '\d{{4,5}}-\d{{3,4}}-\d\d?'
        THEN {_PADDED_NDC} END""",
    # A procedure code may carry its modifiers.
    r"""CASE WHEN vocabulary_id IN ('CPT4', 'HCPCS') AND bare SIMILAR TO '\w{5}([-, ]?\w\w)+'
        THEN upper(bare[:5]) END""",
)


def resolve_codes(connection: Connection, vocabulary: VocabularyScans, fixes: Fixes) -> None:
    """From the table `asked`, fill `resolved` with one row for each row of OMOP that it gives.

    `asked` has `id`, `implied_table`, `system`, `code` and `sent_concept_id`.
    """
    _name_systems(connection, vocabulary, fixes)
    _match_codes(connection, vocabulary, fixes)
    _list_choices(connection, fixes)
    _find_targets(connection, vocabulary)
    tables = " ".join(f"WHEN {literal(d)} THEN {literal(t)}" for d, t in DOMAIN_TABLES.items())
    connection.execute(
        f"""CREATE TABLE resolved AS
        WITH best AS (
            FROM choices JOIN targets USING (start_id) WHERE NOT choices.is_value
            QUALIFY rank = min(rank) FILTER (NOT targets.is_value) OVER (PARTITION BY id)),
        events AS (
            SELECT id, concept_id, min(domain_id) AS domain_id, bool_or(is_known) AS is_known,
                max(source_concept_id) AS source_concept_id
            FROM best WHERE NOT gives_value GROUP BY ALL),
        answers AS (
            SELECT id, concept_id AS answer_id FROM best WHERE gives_value
            UNION SELECT id, start_id FROM choices SEMI JOIN best USING (id, rank) WHERE is_value),
        placed AS (
            SELECT asked.*, coalesce(events.concept_id, 0) AS concept_id,
                coalesce(is_known, false) AS is_known,
                coalesce(nullif(events.source_concept_id, 0), matched.concept_id,
                    sent_concept_id, 0) AS source_concept_id,
                CASE WHEN asked.implied_table = 'death' THEN 'death'
                    WHEN domain_id IS NOT NULL THEN CASE domain_id {tables} ELSE 'observation' END
                    ELSE coalesce(nullif(asked.implied_table, ''), nullif(usual_table, ''),
                        'observation') END AS omop_table
            FROM asked JOIN systems USING (implied_table, system)
            LEFT JOIN events USING (id) LEFT JOIN matched USING (id))
        SELECT placed.*, answer_id,
            row_number() OVER (PARTITION BY placed.id ORDER BY concept_id, answer_id) - 1 AS slot
        FROM placed LEFT JOIN answers
            ON answers.id = placed.id AND omop_table IN ('measurement', 'observation')
        QUALIFY slot = 0 OR omop_table <> 'death'"""
    )


def _name_systems(connection: Connection, vocabulary: VocabularyScans, fixes: Fixes) -> None:
    rows = []
    named = connection.execute("SELECT DISTINCT implied_table, system FROM asked").fetchall()
    for table, name in named:
        system = code_system(name, table, fixes, vocabulary.names)
        names = [squashed(spelling) for spelling in (name, *system.vocabularies)]
        rows.append((table, name, names, *system))
    columns = {"implied_table": "VARCHAR", "system": "VARCHAR", "names": "VARCHAR[]"}
    columns |= {"vocabularies": "VARCHAR[]", "concept_class": "VARCHAR", "usual_table": "VARCHAR"}
    create_table(connection, "systems", columns, rows)


def _match_codes(connection: Connection, vocabulary: VocabularyScans, fixes: Fixes) -> None:
    """Fill `matched` with the vocabulary's concept for each code that it has."""
    prefixes = " ".join(
        f"WHEN starts_with(upper(trim(code)), {literal(p.upper())}) THEN trim(code)[{len(p) + 1}:]"
        for p in fixes.code_prefixes
    )
    connection.execute(
        f"""CREATE TABLE wanted AS
        SELECT id, trim(code) AS code, CASE {prefixes} ELSE trim(code) END AS bare, concept_class,
            unnest(vocabularies) AS vocabulary_id, generate_subscripts(vocabularies, 1) AS place
        FROM asked JOIN systems USING (implied_table, system) WHERE code IS NOT NULL"""
    )
    used = [
        v for (v,) in connection.execute("SELECT DISTINCT vocabulary_id FROM wanted").fetchall()
    ]

    def concepts(vocabularies: list[str]) -> str:
        listed = f"vocabulary_id IN ({literals(vocabularies)})" if vocabularies else "false"
        return f"(FROM {vocabulary.concept} WHERE {listed})"

    spellings = f"[code, {', '.join(_SPELLINGS)}]"
    # Moving or dropping a dot makes another code: `38.9` is not `389`. ICD10PCS never has one.
    connection.execute(
        f"""CREATE TABLE matched AS
        WITH spelled AS (
            SELECT DISTINCT ON (id, vocabulary_id, concept_code) * FROM (
                SELECT *, unnest({spellings}) AS concept_code,
                    unnest(range({len(_SPELLINGS) + 1})) AS liberty FROM wanted)
            ORDER BY liberty),
        exact AS (
            SELECT id, concept_id, liberty, place, concept_class_id, invalid_reason
            FROM spelled JOIN {concepts(used)} USING (vocabulary_id, concept_code)
            WHERE concept_class IN ('', concept_class_id)),
        dotless AS (
            SELECT id, concept_id, 99 AS liberty, place, concept_class_id, invalid_reason
            FROM wanted JOIN {concepts([v for v in used if v.startswith("ICD")])} AS concept
                ON concept.vocabulary_id = wanted.vocabulary_id
                AND replace(concept_code, '.', '') = replace(upper(bare), '.', '')
            WHERE NOT contains(rtrim(bare, '.'), '.') OR wanted.vocabulary_id = 'ICD10PCS'
            QUALIFY count(DISTINCT concept_code) OVER (PARTITION BY id, place) = 1)
        SELECT id, concept_id FROM (FROM exact UNION ALL FROM dotless)
        QUALIFY row_number() OVER (PARTITION BY id ORDER BY place, liberty,
            concept_class_id = 'ICD10PCS Hierarchy', invalid_reason IS NOT NULL, concept_id) = 1"""
    )


def _list_choices(connection: Connection, fixes: Fixes) -> None:
    """Fill `choices` with the concepts from which each code's mapping may start, best first.

    A map that names the code's system overrules the vocabulary. One that names none of the
    submission's systems only fills gaps, as its `161` need not be RxNorm's.
    """
    columns = {"name": "VARCHAR", "local_code": "VARCHAR", "source_concept_id": "BIGINT"}
    columns |= {"start_id": "BIGINT", "is_value": "BOOLEAN"}
    create_table(connection, "local", columns, fixes.codes)
    local = "source_concept_id, start_id, is_value"
    connection.execute(
        f"""CREATE TABLE choices AS
        SELECT id, 0 AS rank, {local} FROM asked JOIN local ON local_code = sent_concept_id::VARCHAR
            WHERE name = {literal(squashed(CONCEPT_IDS))}
        UNION ALL SELECT id, 1, 0, sent_concept_id, false FROM asked WHERE sent_concept_id <> 0
        UNION ALL SELECT id, if(name <> '' AND name IN names, 2, 4), {local}
            FROM asked JOIN systems USING (implied_table, system)
            JOIN local ON local_code = trim(code)
            WHERE name = '' OR name IN names OR name NOT IN (SELECT unnest(names) FROM systems)
        UNION ALL SELECT id, 3, concept_id, concept_id, false FROM matched"""
    )


def _find_targets(connection: Connection, vocabulary: VocabularyScans) -> None:
    """Fill `targets`. A standard concept, or one that the vocabulary lacks, is its own."""
    connection.execute(
        f"""CREATE TABLE targets AS
        WITH starts AS (SELECT DISTINCT start_id FROM choices),
        known AS (
            SELECT concept_id AS start_id, min(domain_id) AS domain_id,
                bool_or(standard_concept IS NOT DISTINCT FROM 'S') AS is_standard
            FROM {vocabulary.concept} WHERE concept_id IN (FROM starts) GROUP BY ALL),
        mapped AS (
            SELECT source_id AS start_id, target_id AS concept_id, domain_id, is_value,
                true AS is_known
            FROM {vocabulary.mappings} WHERE source_id IN (FROM starts))
        SELECT *, is_value AS gives_value FROM (
            FROM mapped UNION ALL
            SELECT start_id, start_id, domain_id, false, is_standard IS NOT NULL
            FROM starts LEFT JOIN known USING (start_id)
            ANTI JOIN (FROM mapped WHERE NOT is_value) USING (start_id)
            WHERE is_standard IS NOT false)"""
    )
