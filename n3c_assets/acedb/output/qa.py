"""Checking the database against its own accounts."""

from typing import Any

from n3c_assets.acedb.rows import LINK, OWN
from n3c_assets.acedb.store.database import Database
from n3c_assets.acedb.store.tables import TEMP_TABLES, as_of, named
from n3c_assets.core.engine import records, scalar
from n3c_assets.core.findings import Balance


def balances(database: Database) -> list[Balance]:
    """Each file's lines against where they went, and the facts of all lines against the store."""
    files = [
        Balance(
            table=f"lines of {row['file']}",
            rows_in=row["lines"],
            rows_out=row["stored"],
            quarantined=row["quarantined"],
            suppressed=row["blank"] + row["ignored"],
        )
        for row in records(database.connection, "FROM imports ORDER BY applied_ms, file")
    ]
    totals = database.state.totals
    facts = Balance(
        table="facts",
        rows_in=totals.logged,
        fanned_out=totals.rewritten,
        merged=totals.merged,
        rows_out=scalar(database.connection, "SELECT count(fact) FROM _facts"),
    )
    return [*files, facts]


def class_counts(database: Database) -> list[dict[str, Any]]:
    """A dangling object is one that is referred to and has had no paragraph of its own."""
    return records(
        database.connection,
        f"""SELECT class, count(*) AS objects, count(*) FILTER (origin = {OWN}) AS with_paragraph,
            count(*) FILTER (origin <> {OWN} AND entity IN (
                SELECT ref FROM {as_of("_facts")} UNION SELECT object FROM {as_of("_facts")}
            )) AS dangling
        FROM {named()} GROUP BY class ORDER BY class""",
    )


def broken_references(database: Database) -> int:
    """Current facts about, or pointing at, something that does not exist. There should be none."""
    query = f"""WITH live AS NOT MATERIALIZED {as_of("_facts")}, entities AS (
            SELECT entity FROM {named()} UNION ALL SELECT ref FROM live WHERE slot = {LINK}
        ) SELECT count(*)
        FROM (SELECT entity FROM live UNION ALL SELECT ref FROM live WHERE ref NOT NULL)
        ANTI JOIN entities USING (entity)"""
    return int(scalar(database.connection, query))


def leftover_temp_ids(database: Database) -> int:
    return sum(database.tables[name].rows for name in TEMP_TABLES)
