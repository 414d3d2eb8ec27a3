"""Finding the object that each name of a fact log refers to, or creating it."""

from n3c_assets.acedb.rows import FOREIGN, LINK, OWN
from n3c_assets.acedb.store.database import Database
from n3c_assets.acedb.store.tables import ALIAS, FIRST, LATER, OPEN, VOID, with_ends


def resolve_names(database: Database) -> None:
    """Make the table `resolved`: for each key its entity, and when that entity `died`.

    A name that is no longer in use means its former object if all that the log says of it is
    older than that. So an old dump neither revives a deleted object nor undoes a rename.
    """
    run = database.connection.execute
    run(f"""CREATE OR REPLACE TABLE mentioned AS
        WITH times AS (
            SELECT key, min(tx) AS tx, max(tx) AS last_tx FROM (
                SELECT object AS key, tx FROM distinct_facts
                UNION ALL SELECT ref, tx FROM distinct_facts WHERE slot <> {LINK} AND ref NOT NULL
                UNION ALL SELECT key, tx FROM raw_names JOIN transactions USING (stamp)
            ) GROUP BY key
        ), chosen AS (
            SELECT coalesce(min(seq) FILTER (stamp IS NOT NULL), min(seq)) AS seq FROM raw_names
            GROUP BY key
        )
        SELECT key, seq, class, name, tx, last_tx, if(stamp IS NULL, {FOREIGN}, {OWN}) AS origin
        FROM raw_names SEMI JOIN chosen USING (seq) JOIN times USING (key)""")
    run(f"""CREATE OR REPLACE TABLE known AS
        WITH names AS MATERIALIZED {with_ends("_names")},
        lives AS (SELECT entity, max(until) AS died FROM names GROUP BY entity)
        SELECT names.*, died, last_tx <= until AS is_meant
        FROM names JOIN mentioned USING (key) JOIN lives USING (entity)
        QUALIFY row_number() OVER (PARTITION BY key ORDER BY until DESC, fact DESC) = 1""")
    run(f"""CREATE OR REPLACE TABLE resolved AS
        SELECT key, coalesce(entity, seq) AS entity, coalesce(died, {OPEN}) AS died,
            coalesce(kind = '{ALIAS}' OR until < {OPEN}, false) AS is_indirect
        FROM mentioned LEFT JOIN (FROM known WHERE is_meant) USING (key)""")
    # An object is restated when it turns out to be older, or gets a paragraph of its own.
    run(f"""CREATE OR REPLACE TABLE restated AS
        SELECT k.fact AS old_fact, seq AS fact, entity, key, k.class, k.name, kind,
            if(kind = '{FIRST}', least(k.tx, m.tx), k.tx) AS tx,
            if({OWN} IN (k.origin, m.origin), {OWN}, {FOREIGN}) AS origin
        FROM known k JOIN mentioned m USING (key) WHERE until = {OPEN} AND kind <> '{ALIAS}'
            AND (m.origin = {OWN} AND k.origin <> {OWN} OR kind = '{FIRST}' AND m.tx < k.tx)""")
    database.append("_retractions", f"SELECT old_fact AS fact, {VOID} AS until FROM restated")
    database.append(
        "_names",
        f"""FROM restated UNION ALL BY NAME
        SELECT seq AS fact, seq AS entity, key, m.class, m.name, m.origin,
            if(until IS NULL, '{FIRST}', '{LATER}') AS kind, greatest(m.tx, until) AS tx
        FROM mentioned m LEFT JOIN known USING (key) WHERE is_meant IS NOT TRUE ORDER BY entity""",
    )
    defined = database.rows(f"""SELECT class, count(DISTINCT key) FROM raw_names
        ANTI JOIN (FROM known WHERE until < {OPEN}) USING (key)
        WHERE stamp IS NOT NULL GROUP BY class ORDER BY class""")
    most = database.state.defined
    database.update(defined=most | {name: max(n, most.get(name, 0)) for name, n in defined})
    run("DROP TABLE mentioned; DROP TABLE known; DROP TABLE restated")
