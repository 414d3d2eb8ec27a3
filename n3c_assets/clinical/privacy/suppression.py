"""Rows that stay in the private lake. Each is marked with its reason in `_suppressed`."""

from dataclasses import dataclass

from n3c_assets.clinical.catalogue import OmopTable, Privacy
from n3c_assets.clinical.privacy.settings import PrivacySettings
from n3c_assets.core.engine import Connection
from n3c_assets.core.project import Project
from n3c_assets.core.tables import ColumnType, read_rows


@dataclass(frozen=True)
class Suppression:
    sensitive_concepts: tuple[int, ...]

    def marked(self, connection: Connection, table: OmopTable, query: str) -> str:
        """A query for the table's rows, with `_suppressed` added."""
        concepts = [c.name for c in table.columns.values() if c.privacy is Privacy.CONCEPT]
        if not self.sensitive_concepts or not concepts or table.name == "person":
            return f"SELECT *, NULL::VARCHAR AS _suppressed FROM ({query})"
        connection.execute(
            "CREATE OR REPLACE TABLE sensitive AS "
            f"SELECT unnest({list(self.sensitive_concepts)}) AS concept_id"
        )
        listed = " OR ".join(f"{name} IN (FROM sensitive)" for name in concepts)
        reason = f"CASE WHEN {listed} THEN 'sensitive concept' END"
        return f"SELECT *, {reason} AS _suppressed FROM ({query})"


def load_suppression(project: Project) -> Suppression:
    path = project.settings(PrivacySettings).sensitive_concepts
    if path is None:
        return Suppression(())
    with project.connect() as connection, project.lake.scratch() as scratch:
        types = {"concept_id": ColumnType.INTEGER}
        rows = read_rows(connection, project.path(path), scratch, types, types)
    return Suppression(tuple(row["concept_id"] for row in rows if row["concept_id"]))
