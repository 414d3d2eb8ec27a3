"""Replaying a fact log into the database.

Most objects of a dump are new and consistent: their facts only need numbers, and duplicates
removed, which is done here in SQL. The others go to `merging`, which knows ACeDB's rules.
"""

from typing import Any

from n3c_assets.acedb.rows import FOREIGN, LINK, OWN
from n3c_assets.acedb.store.database import Counts, Database
from n3c_assets.acedb.store.merging import merge_log
from n3c_assets.acedb.store.naming import resolve_names
from n3c_assets.acedb.store.tables import OPEN
from n3c_assets.acedb.store.transactions import record_stamps
from n3c_assets.core.engine import scalar
from n3c_assets.core.lake import StoredFile
from n3c_assets.core.sql import file_literal, literal, literals
from n3c_assets.core.tasks import progress

_WORK_TABLES = (
    "resolved",
    "distinct_facts",
    "redundant",
    "intricate",
    "components",
    "simple_objects",
)


def replay(
    database: Database, logs: list[tuple[StoredFile, StoredFile]], read_at: str, session: str
) -> None:
    """Add the logs of some chunks, each a file of facts and a file of names.

    Lines without a stamp were logged under `read_at`, and are stored under `session`.
    """
    run = database.connection.execute
    fact_files, name_files = zip(*logs, strict=True)
    stamp = f"if(stamp = {literal(read_at)}, {literal(session)}, stamp)"
    _number_rows(database, "raw_names", name_files, stamp, "file_row_number")
    _number_rows(database, "raw_facts", fact_files, stamp, "row")
    facts_before = database.tables["_facts"]
    steps = (_drop_duplicates, resolve_names, _find_intricate, _write_simple)
    with progress("Replaying", len(steps)) as advance:
        for step in steps:
            step(database)
            advance(1)
    if scalar(database.connection, "SELECT count(*) FROM intricate"):
        query = f"""SELECT seq, o.entity AS object, nullif(log.entity, log.object) AS entity,
                attribute, slot, value, r.entity AS ref, if(slot = {LINK}, ref, NULL) AS component,
                tx, origin, least(o.died, coalesce(r.died, {OPEN})) AS died
            FROM log SEMI JOIN intricate USING (object) JOIN resolved o ON o.key = log.object
            LEFT JOIN resolved r ON r.key = log.ref"""
        merge_log(database, query, facts_before)
    database.touched = None
    for table in _WORK_TABLES:
        run(f"DROP TABLE {table}")


def _number_rows(
    database: Database, view: str, files: tuple[StoredFile, ...], stamp: str, row: str
) -> None:
    """Give each row of the log a number, which becomes that of the fact it first states."""
    starts = [database.state.next_id]
    for file in files:
        starts.append(starts[-1] + file.rows)
    database.update(next_id=starts[-1])
    paths = ", ".join(file_literal(database.project.lake.path(file)) for file in files)
    database.connection.execute(f"""CREATE OR REPLACE VIEW {view} AS
        SELECT * REPLACE ({stamp} AS stamp),
            {starts}[file_index::BIGINT + 1] + {row} AS seq
        FROM read_parquet([{paths}], hive_partitioning = false)""")


def _drop_duplicates(database: Database) -> None:
    run = database.connection.execute
    record_stamps(database, "SELECT stamp FROM raw_facts UNION ALL SELECT stamp FROM raw_names")
    stamps = "JOIN (SELECT stamp, tx FROM transactions) USING (stamp)"
    run(f"CREATE OR REPLACE VIEW log AS SELECT * FROM raw_facts {stamps}")
    run(f"""CREATE OR REPLACE TABLE distinct_facts AS
        SELECT entity, attribute, slot, value, ref, any_value(object) AS object, min(tx) AS tx,
            min(seq) AS seq, coalesce(min(seq) FILTER (origin = {OWN}), min(seq)) AS position,
            coalesce(min(seq) FILTER (origin = {FOREIGN}), min(seq)) AS far_position,
            bit_or(origin) AS origin, any_value(head) AS head, any_value(unique_key) AS unique_key,
            any_value(is_partial) AS is_partial, count(*)::INTEGER AS mentions
        FROM log GROUP BY entity, attribute, slot, value, ref""")


def _find_intricate(database: Database) -> None:
    run = database.connection.execute
    # The bare other end of an XREF with several values says nothing new, unless it is older.
    run(f"""CREATE OR REPLACE TABLE redundant AS
        WITH links AS (
            SELECT l.ref AS component, l.entity, l.attribute, l.tx, l.is_partial, l.origin,
                v.ref AS target
            FROM distinct_facts l JOIN distinct_facts v ON v.entity = l.ref AND v.slot = 0
            WHERE l.head IS NOT NULL AND l.attribute IN ({_two_ended(database)})
        ), short AS (
            FROM links WHERE is_partial AND origin = {FOREIGN}
                AND component NOT IN (SELECT entity FROM distinct_facts WHERE slot <> 0)
        )
        SELECT DISTINCT short.component FROM short JOIN links USING (entity, attribute, target)
        WHERE links.component <> short.component AND links.tx <= short.tx""")
    branches: list[Any] = [
        part
        for attribute in database.schema.attributes.values()
        for branch in attribute.branches
        for part in (attribute.name, *branch)
    ]
    columns = dict.fromkeys(("attribute", "fork", "branch"), "VARCHAR")
    with database.holding(columns, branches) as unique_tags:
        run(f"""CREATE OR REPLACE TABLE intricate AS
            WITH entries AS NOT MATERIALIZED (
                FROM distinct_facts ANTI JOIN redundant ON ref = component WHERE slot < 0
            ), partial AS MATERIALIZED (FROM entries WHERE is_partial)
            SELECT key AS object FROM resolved WHERE is_indirect
                OR entity IN (SELECT object FROM _facts)
                OR entity IN (SELECT entity FROM resolved WHERE is_indirect)
            UNION SELECT object FROM distinct_facts
                WHERE ref IN (SELECT key FROM resolved WHERE is_indirect)
            UNION SELECT any_value(object) FROM entries WHERE unique_key IS NOT NULL
                GROUP BY entity, attribute, unique_key HAVING count(*) > 1
            UNION SELECT any_value(object) FROM entries JOIN {unique_tags} USING (attribute)
                GROUP BY entity, fork HAVING min(branch) <> max(branch)
            UNION SELECT any_value(object) FROM entries
                SEMI JOIN partial USING (entity, attribute, head)
                GROUP BY entity, attribute, head HAVING count(*) > 1
            UNION SELECT any_value(object) FROM entries
                SEMI JOIN (FROM partial WHERE head IS NULL) USING (entity, attribute)
                GROUP BY entity, attribute HAVING count(*) > 1""")


def _two_ended(database: Database) -> str:
    attributes = database.schema.attributes.values()
    mirrors = (slot.mirror.name for a in attributes for slot in a.all_slots if slot.mirror)
    return literals(["", *(a.name for a in attributes if a.inbound), *mirrors])


def _write_simple(database: Database) -> None:
    run, attributes = database.connection.execute, database.schema.attributes.values()
    run("""CREATE OR REPLACE VIEW simple_facts AS
        FROM distinct_facts ANTI JOIN intricate USING (object)""")
    run(f"""CREATE OR REPLACE TABLE components AS
        SELECT ref AS key, seq AS entity, attribute, tx FROM simple_facts
        ANTI JOIN redundant ON ref = component WHERE slot = {LINK}""")
    run("""CREATE OR REPLACE TABLE simple_objects AS
        SELECT key, entity FROM resolved ANTI JOIN intricate ON key = object""")
    # The one filter, which drops redundant components, reads every join. DuckDB cannot push it
    # down, take the facts for few, and hold them all in a hash table.
    written = database.append(
        "_facts",
        f"""SELECT seq AS fact, o.entity AS object, coalesce(c.entity, o.entity) AS entity,
            f.attribute, slot, value, if(slot = {LINK}, seq, r.entity) AS ref, f.tx, origin,
            position, far_position
        FROM distinct_facts f
        JOIN simple_objects o ON o.key = f.object
        LEFT JOIN components c ON c.key = nullif(f.entity, f.object)
        LEFT JOIN resolved r ON r.key = if(slot = {LINK}, NULL, f.ref)
        LEFT JOIN redundant ON component = if(head IS NULL, NULL, f.ref)
        WHERE if(r.entity IS NULL AND component IS NOT NULL, false,
            f.entity = f.object OR c.entity IS NOT NULL)
        ORDER BY object, fact""",
    )
    two_ended = literals(["", *(a.name for a in attributes if a.inbound)])
    lightweight = literals(["", *(a.name for a in attributes if a.is_lightweight)])
    temp_ids = database.append(
        "_temp_components",
        f"""SELECT key AS temp_id, entity FROM components WHERE attribute NOT IN ({lightweight})
        AND (attribute IN ({two_ended}) OR entity IN (
            SELECT c.entity FROM {database.project.lake.scan(written)} f
            JOIN components c USING (entity) WHERE f.tx <> c.tx))""",
    )
    [(logged, distinct)] = database.rows(
        "SELECT coalesce(sum(mentions), 0), count(*) FROM simple_facts"
    )
    dropped = scalar(
        database.connection,
        "SELECT 2 * count(*) FROM simple_facts SEMI JOIN redundant ON ref = component",
    )
    database.counts += Counts(
        logged=logged,
        merged=logged - distinct + dropped,
        added=written.rows,
        components=scalar(database.connection, "SELECT count(*) FROM components"),
        temp_ids=temp_ids.rows,
    )
