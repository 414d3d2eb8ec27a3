"""Links whose target table is named by another column, as SQL."""

from n3c_assets.clinical.catalogue import LINK_TARGETS
from n3c_assets.clinical.settings import SubmissionSettings
from n3c_assets.core.project import Project
from n3c_assets.core.sql import literal


def target_table(project: Project, chooser: str) -> str:
    """The table that the value of the expression `chooser` names, or NULL."""
    tables = {s.lower(): table for table, row in LINK_TARGETS.items() for s in row.values() if s}
    tables |= project.settings(SubmissionSettings).link_targets
    branches = " ".join(f"WHEN {literal(s)} THEN {literal(table)}" for s, table in tables.items())
    return f"CASE WHEN {chooser} IS NOT NULL THEN CASE lower({chooser}::VARCHAR) {branches} END END"


def naming(chooser_column: str, table: str) -> str:
    """The value, as text, with which a column of this name names the expression `table`."""
    kind = next(
        (k for k in ("field_concept_id", "domain_concept_id") if k in chooser_column), "domain_id"
    )
    spelled = {name: row[kind] for name, row in LINK_TARGETS.items() if row[kind]}
    branches = " ".join(f"WHEN {literal(name)} THEN {literal(s)}" for name, s in spelled.items())
    return f"CASE {table} {branches} END"
