"""Every query and database as one record set, with each value's origin and the conflicts kept."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from n3c_assets.core.engine import Connection, records, scalar, write_parquet
from n3c_assets.core.findings import Balance, Finding
from n3c_assets.core.fingerprints import fingerprint
from n3c_assets.core.lake import Contents, Dataset, Link, Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import file_literal, literal, literals, union_all
from n3c_assets.core.tasks import run_tasks
from n3c_assets.core.text import counted
from n3c_assets.entrez.merge.entities import (
    DATES,
    ENTITIES,
    NUMBERS,
    VIEWS,
    create_views,
    statements,
)
from n3c_assets.entrez.merge.sources import ACCESSION_FIELDS, Origin
from n3c_assets.entrez.queries import list_queries, stored
from n3c_assets.entrez.settings import EntrezSettings
from n3c_assets.entrez.stages import FlatNotes, Notes
from n3c_assets.entrez.tables import MAIN

MERGED = "entrez/merged"
_ORIGIN = "query, database, _record"
_FIELDS = {field for entity in ENTITIES.values() for field in entity.fields.values()}
_DESCRIPTIVE = sorted(_FIELDS - {"experiment", "sample", "study", "sample_study"} | {"pmid"})
_PARENTS = {"experiment": "experiments", "sample": "samples", "study": "studies"}

_Flat = tuple[str, str, dict[str, Table]]


def merge_queries(project: Project) -> Dataset:
    lake = project.lake
    with lake.lock("entrez-merge"):
        flats = list(_flat_tables(project))
        inputs = fingerprint(project, flats, project.settings(EntrezSettings).empty_cells)
        if (current := lake.current(MERGED)) and current.meta["fingerprint"] == inputs:
            return current
        ((tables, notes),) = run_tasks(project, _integrate, [flats], label="Merging")
        meta = notes.model_dump() | {"fingerprint": inputs}
        return lake.publish(MERGED, Contents(tables=tables, views=VIEWS, meta=meta))


def _flat_tables(project: Project) -> Iterator[_Flat]:
    for query in list_queries(project):
        flat = stored(project, query, "flat")
        for database, names in FlatNotes.model_validate(flat.meta).databases.items():
            if flat.tables[names[MAIN]].rows:
                yield query, database, {own: flat.tables[name] for own, name in names.items()}


def _define_is_empty(project: Project, connection: Connection) -> None:
    terms = literals(project.settings(EntrezSettings).empty_cells)
    connection.execute(
        f"CREATE MACRO is_empty(text) AS text IS NULL OR lower(trim(text)) IN ({terms})"
    )


def _integrate(project: Project, flats: list[_Flat]) -> tuple[dict[str, Table], Notes]:
    lake, tables = project.lake, {}
    origins = [Origin(lake, *flat) for flat in flats]
    with project.connect() as connection, lake.scratch() as scratch:

        def write(name: str, query: str, key: Sequence[str] = ()) -> None:
            table = lake.write_table(connection, MERGED, query, key=key)
            links = tuple(
                Link(column=column, table=parent, target=column)
                for column, parent in _PARENTS.items()
                if column in table.columns and parent != name and not name.startswith("_")
            )
            tables[name] = table.model_copy(update={"links": links})
            create_views(connection, lake, {name: table})

        _define_is_empty(project, connection)
        unread = _gather_statements(connection, origins, scratch)
        for name, entity in ENTITIES.items():
            write(f"_said_{name}", _said(name))
            write(name, _resolved(name), [entity.key])
        write("aliases", _ALIASES_OF_STUDIES)
        write("attributes", _ATTRIBUTES)
        write("papers", _PAPERS)
        write("conflicts", union_all([*map(_conflicts, ENTITIES), _ATTRIBUTE_CONFLICTS]))
        return tables, _account(connection, origins, tables["conflicts"].rows, unread)


def _stack(columns: Sequence[str], queries: Sequence[str]) -> str:
    """The queries' rows, with these columns even where none of them has one."""
    texts = ", ".join(f"NULL::VARCHAR AS {name}" for name in ("query", "database", *columns))
    return union_all([f"SELECT NULL::BIGINT AS _record, {texts} LIMIT 0", *queries])


def _typed(field: str) -> str:
    if field in ACCESSION_FIELDS:
        shape = literal(ACCESSION_FIELDS[field])
        return f"if(regexp_full_match(trim({field}), {shape}, 'i'), upper(trim({field})), NULL)"
    if field in NUMBERS:
        return f"try_cast({field} AS BIGINT)"
    if field in DATES:
        return f"try_strptime(replace({field}[:10], '/', '-'), '%Y-%m-%d')::DATE"
    return f"if(is_empty({field}), NULL, {field})"


def _gather_statements(
    connection: Connection, origins: list[Origin], scratch: Path
) -> list[Finding]:
    """Create `said`, a row for each record, keyed by the accessions that all sources share.

    The result tells of dates and amounts that could not be read.
    """

    def store(name: str, query: str) -> None:
        write_parquet(connection, query, scratch / name)
        connection.execute(
            f"CREATE VIEW {name} AS FROM read_parquet({file_literal(scratch / name)})"
        )

    named = [(origin, origin.accession_columns(connection)) for origin in origins]
    fields = [*ACCESSION_FIELDS, *_DESCRIPTIVE]
    given, unread = [], []
    for number, (origin, found) in enumerate(named):
        main, findings = origin.main_rows(connection, scratch / f"typed_{number}.parquet")
        given.append(origin.records(main, found))
        unread += findings
    stacked = _stack(["file", *fields], given)
    typed = ", ".join(f"{_typed(field)} AS {field}" for field in fields)
    store("given", f"SELECT {_ORIGIN}, file, {typed} FROM ({stacked})")
    lists = {
        "runs": ["run", "spots", "bases"],
        "attributes": ["name", "value"],
        "papers": ["paper"],
    }
    for into, columns in lists.items():
        rows = [query for origin in origins for query in origin.rows(into)]
        if into == "attributes":
            rows += [query for origin, found in named for query in origin.other_columns(found)]
        connection.execute(f"CREATE VIEW listed_{into} AS {_stack(columns, rows)}")
    connection.execute(_KNOWN_AS)
    store("said", _KEYED)
    return unread


# A record that lacks the preferred accession takes it from any record that gives both.
_KNOWN_AS = f"""CREATE TABLE known_as AS
    WITH pairs AS (
        SELECT unnest([sra_study, geo_series]) AS alias, bioproject AS accession FROM given
        UNION ALL SELECT unnest([sra_sample, geo_sample]), biosample FROM given
        UNION ALL SELECT run, experiment FROM given
        UNION ALL SELECT listed.run, experiment
            FROM listed_runs AS listed JOIN given USING ({_ORIGIN})
    )
    SELECT alias, min(accession) AS accession FROM pairs
    WHERE alias IN (SELECT alias FROM pairs WHERE accession IS NULL) GROUP BY alias"""
_KEYED = """SELECT *, if(experiment IS NULL, study, NULL) AS sample_study FROM (
    SELECT given.* REPLACE (coalesce(experiment, e.accession, run) AS experiment),
        coalesce(biosample, s.accession, g.accession, sra_sample, geo_sample) AS sample,
        coalesce(bioproject, p.accession, q.accession, sra_study, geo_series) AS study
    FROM given LEFT JOIN known_as AS e ON e.alias = run
    LEFT JOIN known_as AS s ON s.alias = sra_sample LEFT JOIN known_as AS g ON g.alias = geo_sample
    LEFT JOIN known_as AS p ON p.alias = sra_study
    LEFT JOIN known_as AS q ON q.alias = geo_series)"""
_ALIASES_OF_STUDIES = """SELECT DISTINCT study, alias
    FROM (SELECT study, unnest([sra_study, geo_series]) AS alias FROM said) WHERE alias <> study"""
_ATTRIBUTES = f"""
    SELECT coalesce(said.sample, experiments.sample, experiment, said.study) AS accession,
        trim(regexp_replace(lower(name), '[^\\pL\\pN]+', '_', 'g'), '_') AS name, value,
        query, database, min(_record) AS _record
    FROM listed_attributes JOIN said USING ({_ORIGIN}) LEFT JOIN experiments USING (experiment)
    WHERE NOT is_empty(value) AND name IS NOT NULL
        AND coalesce(said.sample, experiment, said.study) IS NOT NULL
    GROUP BY ALL"""
_PAPERS = f"""SELECT study, paper, query, database, min(_record) AS _record
    FROM listed_papers JOIN said USING ({_ORIGIN})
    WHERE study IS NOT NULL AND paper IS NOT NULL GROUP BY ALL"""
# One source may give a name several values. Sources conflict where their sets of them differ.
_ATTRIBUTE_CONFLICTS = """
    WITH compared AS (
        SELECT accession, name, list_sort(list(DISTINCT lower(trim(value)))) AS given
        FROM attributes SEMI JOIN (
            SELECT accession FROM attributes GROUP BY accession
            HAVING min(query || '/' || database) <> max(query || '/' || database)) USING (accession)
        GROUP BY accession, name, query, database)
    SELECT 'attribute' AS entity, accession, name AS field, value, query, database, _record
    FROM attributes SEMI JOIN (
        SELECT accession, name FROM compared GROUP BY ALL HAVING min(given) <> max(given)
    ) USING (accession, name)"""


def _said(name: str) -> str:
    """What each source says of an entity, once, however many of its records repeat it."""
    key, _, fields = ENTITIES[name]
    rows = "said"
    if name == "runs":
        rows = f"""(SELECT {_ORIGIN}, file, run, experiment, spots, bases FROM said
            UNION ALL SELECT {_ORIGIN}, file, listed.run, experiment,
                try_cast(listed.spots AS BIGINT), try_cast(listed.bases AS BIGINT)
            FROM listed_runs AS listed JOIN said USING ({_ORIGIN}))"""
    values = ", ".join(f"{field} AS {column}" for column, field in fields.items())
    return f"""SELECT {key}, {values}, query, database, file, min(_record) AS _record
        FROM {rows} WHERE {key} IS NOT NULL GROUP BY ALL"""


def _resolved(name: str) -> str:
    """Each field from the database that owns the entity, else another of NCBI's, else a table."""
    key, owner, fields = ENTITIES[name]
    standing = f"""(CASE WHEN starts_with(database, '{owner}') THEN 0
        WHEN starts_with(database, 'table') THEN 2 ELSE 1 END, query, database, _record)"""
    chosen = ", ".join(f"arg_min({column}, {standing}) AS {column}" for column in fields)
    # Most entities are spoken of once, and need no choice.
    return f"""WITH several AS (SELECT {key} FROM _said_{name} GROUP BY {key} HAVING count(*) > 1)
        SELECT {key}, {", ".join(fields)}, [query] AS queries
        FROM _said_{name} ANTI JOIN several USING ({key})
        UNION ALL SELECT {key}, {chosen}, list_sort(list_distinct(list(query)))
        FROM _said_{name} SEMI JOIN several USING ({key}) GROUP BY {key}"""


def _conflicts(name: str) -> str:
    key = ENTITIES[name].key
    several = f"""(FROM _said_{name} SEMI JOIN (
        SELECT {key} FROM _said_{name} GROUP BY {key} HAVING count(*) > 1) USING ({key}))"""
    return f"""WITH stated AS ({statements(name, several)})
        FROM stated SEMI JOIN (SELECT accession, field FROM stated GROUP BY ALL
            HAVING min(lower(trim(value))) <> max(lower(trim(value)))) USING (accession, field)"""


def _account(
    connection: Connection, origins: list[Origin], conflicting: int, unread: list[Finding]
) -> Notes:
    keys = f"coalesce({', '.join(entity.key for entity in ENTITIES.values())})"
    counts = f"""SELECT query || '/' || database AS origin, count({keys}) AS merged,
        count(*) FILTER ({keys} IS NULL) AS left_out FROM said GROUP BY ALL"""
    found = {row["origin"]: row for row in records(connection, counts)}
    balances = [
        Balance(
            table=origin.label,
            rows_in=origin.tables[MAIN].rows,
            rows_out=found[origin.label]["merged"],
            suppressed=found[origin.label]["left_out"],
        )
        for origin in origins
    ]
    findings = [
        Finding(
            severity="info",
            rule="no_accession",
            table=balance.table,
            message=f"{balance.table}: {counted(balance.suppressed, 'record')} with no accession "
            "of a run, sample or study cannot be merged.",
            remedy="Use the flat tables for them.",
        )
        for balance in balances
        if balance.suppressed
    ]
    if conflicting:
        fields = scalar(connection, "SELECT count(DISTINCT (accession, field)) FROM conflicts")
        message = f"Sources disagree on {counted(fields, 'value')}; entrez.conflicts has each side."
        findings.append(Finding(severity="info", rule="conflicts", message=message))
    return Notes(balances=tuple(balances), findings=(*unread, *findings))
