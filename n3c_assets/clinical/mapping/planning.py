"""From an adapter's parts to the queries that give each OMOP table its rows."""

from collections import defaultdict
from typing import NamedTuple

from n3c_assets.clinical.mapping.codes import resolve_codes
from n3c_assets.clinical.mapping.fixes import Fixes
from n3c_assets.clinical.mapping.routing import Found, Route, remapped_rows, routed_rows
from n3c_assets.clinical.mapping.survey import Surveyed, survey
from n3c_assets.clinical.mapping.unmapped import UNITS, list_unmapped
from n3c_assets.clinical.mapping.value_sets import ValueSets
from n3c_assets.clinical.sources.model import Source
from n3c_assets.clinical.sources.parts import Events, Lookup, Merged, Rows
from n3c_assets.clinical.units.ucum import UnitCodes
from n3c_assets.clinical.vocabulary import VocabularyScans, vocabulary_scans
from n3c_assets.core.engine import Connection, create_table, scalar
from n3c_assets.core.findings import Finding
from n3c_assets.core.lake import Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import union_all
from n3c_assets.core.tasks import run_tasks
from n3c_assets.core.text import counted

_NO_SURVEY = """SELECT 0 AS part, false AS is_event, '' AS implied_table, '' AS system, '' AS code,
    '' AS unit_source_value, '' AS answer_code, 0 AS concept_id, [0] AS others, 0 AS rows LIMIT 0"""


class Plan(NamedTuple):
    # With the look-up tables that the queries read.
    source: Source
    rows: list[Rows]
    # By source table: the rows that are part of another.
    merged: dict[str, int]
    unmapped: Table
    findings: list[Finding]


def make_plan(project: Project, source: Source, fixes: Fixes) -> Plan:
    parts = list(source.model.adapt(ValueSets(fixes)))
    for lookup in (part for part in parts if isinstance(part, Lookup)):
        [stored] = run_tasks(project, _store, [(source, lookup)], label="Preparing look-ups")
        source = source.with_lookup(lookup.name, stored)
    sent = [p for p in parts if not isinstance(p, Lookup) and source.has_rows(p.source_table)]
    merges = [part for part in sent if isinstance(part, Merged)]
    counts = run_tasks(project, _count, [(source, part) for part in merges], label="Merging rows")
    merged: dict[str, int] = defaultdict(int)
    for merge, count in zip(merges, counts, strict=True):
        merged[merge.source_table] += count
    surveyed, tables = survey(project, source, [p for p in sent if not isinstance(p, Merged)])
    with project.connect() as connection:
        scans = [f"FROM {project.lake.scan(table)}" for table in tables]
        connection.execute(f"CREATE TABLE surveyed AS {union_all([_NO_SURVEY, *scans])}")
        project.lake.discard(file for table in tables for file in table.files)
        plan = _route(project, connection, source, surveyed, fixes)
    return plan._replace(merged=dict(merged))


def _store(project: Project, task: tuple[Source, Lookup]) -> Table:
    source, lookup = task
    with project.connect() as connection:
        query = source.bound(project.lake, connection, lookup.query)
        return project.lake.write_table(connection, source.site.dataset("work"), query)


def _count(project: Project, task: tuple[Source, Merged]) -> int:
    source, merge = task
    with project.connect() as connection:
        query = source.bound(project.lake, connection, merge.query)
        return int(scalar(connection, f"SELECT count(*) FROM ({query})"))


def _route(
    project: Project, connection: Connection, source: Source, parts: list[Surveyed], fixes: Fixes
) -> Plan:
    lake, sends_concepts = project.lake, source.model.sends_concepts
    vocabulary = vocabulary_scans(lake, source.vocabulary)
    names = [(n, part.part.source_table, part.concept_columns) for n, part in enumerate(parts)]
    columns = {"part": "INTEGER", "source_table": "VARCHAR", "concept_columns": "VARCHAR[]"}
    create_table(connection, "parts", columns, names)
    _ask(connection)
    resolve_codes(connection, vocabulary, fixes)
    connection.execute(
        """CREATE TABLE routes AS SELECT resolved.*, part, rows FROM resolved JOIN (
            SELECT part, implied_table, system, code, concept_id, sum(rows) AS rows
            FROM surveyed WHERE is_event GROUP BY ALL) AS counted
        ON (counted.implied_table, counted.system, counted.concept_id)
            = (resolved.implied_table, resolved.system, sent_concept_id)
            AND counted.code IS NOT DISTINCT FROM resolved.code"""
    )
    found = _found(connection, vocabulary, fixes, len(parts))
    rows = [
        remapped_rows(s.part, found[n]) for n, s in enumerate(parts) if isinstance(s.part, Rows)
    ]
    routes = """SELECT part, omop_table, bool_and(bool_and(concept_id = sent_concept_id
            AND omop_table = implied_table AND slot = 0 AND answer_id IS NULL))
            OVER (PARTITION BY part)
        FROM routes GROUP BY part, omop_table ORDER BY 1, 2"""
    for route in map(Route._make, connection.execute(routes).fetchall()):
        assert isinstance(parts[route.part].part, Events)
        rows.append(routed_rows(parts[route.part], found[route.part], route, sends_concepts))
    counts_unknown = sends_concepts and source.vocabulary is not None
    unmapped, findings = list_unmapped(project, connection, source.site, counts_unknown)
    findings += _remapping_findings(connection) if counts_unknown else []
    stored = lake.write_table(connection, source.site.dataset("work"), "FROM routes")
    return Plan(source.with_lookup("routes", stored), rows, {}, unmapped, findings)


def _ask(connection: Connection) -> None:
    """Answers and the concepts of other columns are looked up just as events' codes are."""
    connection.execute(
        """CREATE TABLE others AS SELECT part, name, sent_concept_id, sum(rows) AS rows FROM (
            SELECT part, unnest(concept_columns) AS name, unnest(others) AS sent_concept_id, rows
            FROM surveyed JOIN parts USING (part))
        WHERE sent_concept_id <> 0 GROUP BY ALL;
        CREATE TABLE asked AS SELECT row_number() OVER () AS id, * FROM (
            SELECT implied_table, system, code, concept_id AS sent_concept_id
            FROM surveyed WHERE is_event
            UNION SELECT 'answer', if(answer_code ILIKE 'LA%', 'LOINC', 'SNOMED'), answer_code, 0
            FROM surveyed WHERE answer_code IS NOT NULL
            UNION SELECT 'other', '', NULL, sent_concept_id FROM others)"""
    )


def _found(
    connection: Connection, vocabulary: VocabularyScans, fixes: Fixes, parts: int
) -> list[Found]:
    def fetched(query: str) -> list[tuple[int, str, int]]:
        return connection.execute(query).fetchall()

    units: list[dict[str, int]] = [{} for _ in range(parts)]
    answers: list[dict[str, int]] = [{} for _ in range(parts)]
    remapped: list[dict[str, dict[str, int]]] = [{} for _ in range(parts)]
    texts = fetched(
        """SELECT DISTINCT part, unit_source_value, 0 FROM surveyed
        WHERE unit_source_value IS NOT NULL ORDER BY ALL"""
    )
    if texts:
        ucum = f"""SELECT concept_code, concept_id FROM {vocabulary.concept}
            WHERE vocabulary_id = 'UCUM' AND standard_concept = 'S' ORDER BY concept_id DESC"""
        codes = UnitCodes(dict(connection.execute(ucum).fetchall()), fixes.values(UNITS))
        for part, text, _ in texts:
            if (concept := codes.find(text)) is not None:
                units[part][text] = concept
    mapped = [(text,) for found in units for text in found]
    create_table(connection, "units", {"unit_source_value": "VARCHAR"}, mapped)
    first = "(FROM resolved WHERE slot = 0 AND concept_id <> 0) AS first"
    for part, text, concept in fetched(
        f"""SELECT DISTINCT part, answer_code, first.concept_id FROM surveyed JOIN {first}
        ON first.implied_table = 'answer' AND first.code = answer_code"""
    ):
        answers[part][text] = concept
    for part, name, sent, concept in connection.execute(
        f"""SELECT part, name, sent_concept_id, concept_id FROM others JOIN {first}
        USING (sent_concept_id) WHERE implied_table = 'other' AND concept_id <> sent_concept_id"""
    ).fetchall():
        remapped[part].setdefault(name, {})[str(sent)] = concept
    return [Found(*found) for found in zip(units, answers, remapped, strict=True)]


def _remapping_findings(connection: Connection) -> list[Finding]:
    query = """
        SELECT source_table, 'remapped_concepts', 'row',
            'whose concept was replaced by a standard one', sum(rows)
        FROM routes JOIN parts USING (part)
        WHERE slot = 0 AND concept_id NOT IN (0, sent_concept_id) GROUP BY ALL
        UNION ALL SELECT source_table, 'moved_rows', 'row',
            'that went to ' || string_agg(DISTINCT omop_table, ', ' ORDER BY omop_table), sum(rows)
        FROM routes JOIN parts USING (part) WHERE omop_table <> implied_table GROUP BY 1
        UNION ALL SELECT source_table, 'unknown_concepts', 'value',
            'that the vocabulary lacks, kept as sent, in '
                || string_agg(DISTINCT name, ', ' ORDER BY name), sum(rows)
        FROM others JOIN parts USING (part) JOIN resolved USING (sent_concept_id)
        WHERE implied_table = 'other' AND concept_id <> 0 AND NOT is_known GROUP BY 1
        ORDER BY ALL"""
    return [
        Finding(
            severity="info",
            rule=rule,
            message=f"{table} has {counted(count, noun)} {what}.",
            table=table,
            count=count,
        )
        for table, rule, noun, what, count in connection.execute(query).fetchall()
    ]
