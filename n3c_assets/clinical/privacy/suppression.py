"""Rows that stay in the private lake. Each is marked with its reason in `_suppressed`."""

from typing import NamedTuple

from n3c_assets.clinical.catalogue import OmopTable, Privacy
from n3c_assets.clinical.privacy.layout import columns_of
from n3c_assets.clinical.privacy.lists import Lists, Sensitive, load_lists
from n3c_assets.clinical.privacy.rules import NO_REASON
from n3c_assets.clinical.vocabulary import Vocabulary, current_vocabulary
from n3c_assets.core.engine import Connection, create_table
from n3c_assets.core.fingerprints import fingerprint
from n3c_assets.core.lake import Contents, Lake, Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import identifier, literal

DATASET = "sensitive_list"


class Watched(NamedTuple):
    """A column that may hold something listed."""

    column: str
    # The column as the list spells it, and a query for each listed `value` with its `reason`.
    value: str
    listed: str

    @property
    def condition(self) -> str:
        return f"{self.value} IN (SELECT value FROM ({self.listed}))"


class Suppression(NamedTuple):
    # Each `concept_id` or `code`, with its `reason`, `place` in the list and `table_name`.
    entries: Table | None = None
    # The tables that each of those two columns concerns. An empty name stands for all.
    scopes: tuple[tuple[str, str], ...] = ()

    def watched(self, lake: Lake, table: OmopTable) -> list[Watched]:
        if self.entries is None:
            return []
        texts = (n for n in table.columns if n.endswith(("_source_value", "value_as_string")))
        columns = {
            "concept_id": {c.name: c.name for c in columns_of(table.name, Privacy.CONCEPT)},
            "code": {name: _bare(identifier(name)) for name in texts},
        }
        return [
            Watched(
                name,
                value,
                f"""SELECT {kind} AS value, arg_min(reason, place) AS reason
                FROM {lake.scan(self.entries)}
                WHERE table_name IN ('', {literal(table.name)}) AND value IS NOT NULL GROUP BY 1""",
            )
            for kind, values in columns.items()
            if {(kind, ""), (kind, table.name)} & set(self.scopes)
            for name, value in values.items()
        ]

    def reason(self, lake: Lake, table: OmopTable) -> tuple[str, str]:
        """Why a row is suppressed, and the joins that this needs. A person loses only the value."""
        watched = [] if table.name == "person" else self.watched(lake, table)
        aliases = {f"listed_{one.column}": one for one in watched}
        reasons = ", ".join(f"{alias}.reason" for alias in aliases)
        joins = (
            f"LEFT JOIN ({one.listed}) AS {alias} ON {alias}.value = {one.value}"
            for alias, one in aliases.items()
        )
        return f"coalesce({reasons})" if reasons else NO_REASON, " ".join(joins)

    def marked(self, lake: Lake, table: OmopTable, query: str) -> str:
        """A query for the table's rows, with `_suppressed` added."""
        reason, joins = self.reason(lake, table)
        return f"SELECT own.*, {reason} AS _suppressed FROM ({query}) AS own {joins}"


def _bare(code: str) -> str:
    """A code without its dots, or a prefix such as `ICD10CM:`."""
    return f"upper(replace(trim(split_part({code}, ':', -1)), '.', ''))"


def load_suppression(project: Project, lists: Lists | None = None) -> Suppression:
    """The list with its other spellings, which are looked up once for each vocabulary."""
    entries, lake = (lists or load_lists(project)).sensitive, project.lake
    if not entries:
        return Suppression()
    vocabulary = current_vocabulary(project)
    inputs = fingerprint(project, repr(entries), vocabulary and vocabulary.version)
    stored = lake.current(DATASET)
    if stored is None or stored.meta["inputs"] != inputs:
        with project.connect() as connection:
            query = _spellings(connection, lake, entries, vocabulary)
            table = lake.write_table(connection, DATASET, query)
            scopes = connection.execute(
                f"""SELECT DISTINCT if(code IS NULL, 'concept_id', 'code'), table_name
                FROM {lake.scan(table)} ORDER BY ALL"""
            ).fetchall()
        meta = {"inputs": inputs, "scopes": scopes}
        stored = lake.publish(DATASET, Contents(tables={"entries": table}, meta=meta))
    scopes = [(kind, name) for kind, name in stored.meta["scopes"]]
    return Suppression(stored.tables["entries"], tuple(scopes))


def _spellings(
    connection: Connection,
    lake: Lake,
    entries: tuple[Sensitive, ...],
    vocabulary: Vocabulary | None,
) -> str:
    """The entries, the concepts that map to a listed one, and the codes of both."""
    columns = {"place": "INTEGER", "table_name": "VARCHAR", "reason": "VARCHAR"}
    rows = (
        (place, table, entry.reason, entry.concept_id, entry.source_value)
        for place, entry in enumerate(entries)
        for table in entry.tables or ("",)
    )
    create_table(connection, "listed", columns | {"id": "BIGINT", "text": "VARCHAR"}, rows)
    shared = ", ".join(columns)
    if vocabulary:
        # Vocabularies share codes that are only digits, so those tell nothing without a concept.
        connection.execute(
            f"""INSERT INTO listed
            SELECT {shared}, concept_id, CASE WHEN concept_code SIMILAR TO '.*[0-9].*'
                AND concept_code NOT SIMILAR TO '[0-9.]+' THEN concept_code END
            FROM (SELECT {shared}, id AS concept_id FROM listed UNION
                SELECT {shared}, concept_id_1 FROM {vocabulary.scan(lake, "concept_relationship")}
                JOIN listed ON id = concept_id_2
                WHERE relationship_id = 'Maps to' AND invalid_reason IS NULL)
            JOIN {vocabulary.scan(lake, "concept")} USING (concept_id)"""
        )
    return f"""SELECT {shared}, id AS concept_id, NULL AS code FROM listed WHERE id <> 0
        UNION SELECT {shared}, NULL, {_bare("text")} FROM listed WHERE text IS NOT NULL"""
