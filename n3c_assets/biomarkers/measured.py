"""How many patients and sites in the Safe Harbor set have each biomarker measured."""

from n3c_assets.biomarkers import mirror, views
from n3c_assets.core.engine import Connection
from n3c_assets.core.lake import Contents, Dataset, Lake
from n3c_assets.core.masking import MASKED, SMALLEST_SHOWN
from n3c_assets.core.project import Project

MEASURED = "biomarkers/measured"

# A test is what a biomarker needs measured: for each component, any of its LOINC codes.
_TESTS = f"""CREATE TABLE coded AS
    SELECT biomarker_id, biomarker_canonical_id,
        string_agg(biomarker, '; ' ORDER BY component) AS biomarker,
        list_sort(list_distinct(list(loinc_codes) FILTER (loinc_codes <> []))) AS test,
        count(*) FILTER (loinc_codes = []) AS uncoded_components
    FROM ({views.COMPONENTS}) GROUP BY ALL HAVING test IS NOT NULL;
CREATE TABLE tests AS SELECT row_number() OVER () AS test_id, test,
    list_sort(list_distinct(flatten(test))) AS loinc_codes FROM (SELECT DISTINCT test FROM coded);
CREATE TABLE test_codes AS SELECT test_id, part, parts, unnest(codes) AS code FROM (
    SELECT test_id, len(test) AS parts, unnest(test) AS codes, generate_subscripts(test, 1) AS part
    FROM tests)"""

_COUNTS = """CREATE TABLE counts AS
    WITH patients AS (
        SELECT test_id, person_id, data_partner_id
        FROM (SELECT DISTINCT code, person_id, data_partner_id FROM results JOIN code_concepts
            USING (concept_id))
        JOIN test_codes USING (code)
        GROUP BY ALL HAVING count(DISTINCT part) = max(parts))
    SELECT test_id, test, loinc_codes, count(person_id) AS patients,
        count(DISTINCT data_partner_id) AS sites
    FROM tests LEFT JOIN patients USING (test_id) GROUP BY ALL"""

# Where one test's codes include another's, subtracting their counts must not give a small one.
_MASKED = f"""WITH shared AS (SELECT *, unnest(loinc_codes) AS code FROM counts),
    revealing AS (
        SELECT wider.test_id FROM shared AS wider JOIN shared AS narrower USING (code)
        WHERE list_has_all(wider.loinc_codes, narrower.loinc_codes)
            AND narrower.patients >= {SMALLEST_SHOWN}
            AND abs(wider.patients - narrower.patients) BETWEEN 1 AND {SMALLEST_SHOWN - 1}),
    judged AS (
        SELECT *, CASE WHEN patients BETWEEN 1 AND {SMALLEST_SHOWN - 1} THEN '{MASKED}'
            WHEN test_id IN (FROM revealing) THEN 'withheld' END AS masked FROM counts)
    SELECT biomarker_id, biomarker_canonical_id, biomarker, loinc_codes, uncoded_components,
        if(masked IS NULL, patients, NULL) AS patients, if(masked IS NULL, sites, NULL) AS sites,
        masked
    FROM coded JOIN judged USING (test) ORDER BY 6 DESC NULLS LAST, biomarker_id"""


def publish_measured(project: Project) -> Dataset | None:
    """Returns None while there is no Safe Harbor set or no vocabulary."""
    lake = project.lake
    with lake.lock(MEASURED):
        inputs = lake.currents(["safe_harbor", "vocab", mirror.PUBLISHED])
        clinical, vocabulary = inputs.get("safe_harbor"), inputs.get("vocab")
        current = lake.current(MEASURED)
        if not (clinical and vocabulary and "measurement" in clinical.tables):
            # Counts from a set that has been turned off must not stay behind.
            if current:
                lake.publish(MEASURED, Contents())
            return None
        meta = {name: dataset.version for name, dataset in inputs.items()}
        if current and current.meta == meta:
            return current
        with mirror.published(project) as connection:
            connection.execute(_TESTS)
            _find_results(connection, lake, clinical, vocabulary)
            connection.execute(_COUNTS)
            table = lake.write_table(connection, MEASURED, _MASKED, key=["biomarker_id"])
        dataset = lake.publish(MEASURED, Contents(tables={"measured": table}, meta=meta))
        mirror.prune(lake, dataset)
        return dataset


def _find_results(
    connection: Connection, lake: Lake, clinical: Dataset, vocabulary: Dataset
) -> None:
    """A code counts as a measurement's concept, as its source concept, or through `Maps to`."""
    connection.execute(
        f"""CREATE TABLE code_concepts AS SELECT concept_code AS code, concept_id
        FROM {lake.scan(vocabulary.tables["concept"])}
        WHERE vocabulary_id = 'LOINC' AND concept_code IN (SELECT code FROM test_codes)"""
    )
    if relations := vocabulary.tables.get("concept_relationship"):
        connection.execute(
            f"""INSERT INTO code_concepts SELECT code, concept_id_2
            FROM {lake.scan(relations)} JOIN code_concepts ON concept_id = concept_id_1
            WHERE relationship_id = 'Maps to' AND concept_id_2 NOT IN (0, concept_id)
                AND coalesce(invalid_reason, '') = ''"""
        )
    measurement = clinical.tables["measurement"]
    scans = (
        f"SELECT person_id, data_partner_id, {column} AS concept_id FROM {lake.scan(measurement)}"
        for column in ("measurement_concept_id", "measurement_source_concept_id")
        if column in measurement.columns
    )
    connection.execute(f"CREATE VIEW results AS {' UNION ALL '.join(scans)}")
