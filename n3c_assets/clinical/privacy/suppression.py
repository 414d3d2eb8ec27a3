"""Rows that stay in the private lake. Each is marked with its reason in `_suppressed`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from n3c_assets.clinical.catalogue import OmopTable, Privacy
from n3c_assets.clinical.privacy.layout import columns_of
from n3c_assets.clinical.privacy.lists import Lists, Sensitive, load_lists
from n3c_assets.clinical.vocabulary import current_vocabulary
from n3c_assets.core.engine import Connection
from n3c_assets.core.project import Project
from n3c_assets.core.sql import identifier, literal, literals


@dataclass(frozen=True)
class Suppression:
    entries: tuple[Sensitive, ...]

    def marked(self, connection: Connection, table: OmopTable, query: str) -> str:
        """A query for the table's rows, with `_suppressed` added."""
        return f"SELECT *, {self.reason(table)} AS _suppressed FROM ({query})"

    def reason(self, table: OmopTable) -> str:
        """An expression for why a row is suppressed. A person stays, and loses only the value."""
        branches = [f"WHEN {test} THEN {literal(why)}" for _, why, test in self.tests(table)]
        if not branches or table.name == "person":
            return "NULL::VARCHAR"
        return f"CASE {' '.join(branches)} END"

    def tests(self, table: OmopTable) -> list[tuple[str, str, str]]:
        """Each column that may hold something listed, with the reason and the condition."""
        by_reason: dict[str, list[Sensitive]] = defaultdict(list)
        for entry in self.entries:
            if not entry.tables or table.name in entry.tables:
                by_reason[entry.reason].append(entry)
        concepts = [column.name for column in columns_of(table.name, Privacy.CONCEPT)]
        texts = [n for n in table.columns if n.endswith(("_source_value", "value_as_string"))]
        tests = []
        for reason, entries in by_reason.items():
            if ids := sorted({entry.concept_id for entry in entries if entry.concept_id}):
                tests += [(n, reason, f"{n} IN (SELECT unnest({ids}))") for n in concepts]
            if codes := sorted({entry.source_value for entry in entries if entry.source_value}):
                listed = f"SELECT {_bare('code')} FROM unnest([{literals(codes)}]) AS codes (code)"
                tests += [(n, reason, f"{_bare(identifier(n))} IN ({listed})") for n in texts]
        return tests


def _bare(code: str) -> str:
    """A code without its dots, or a prefix such as `ICD10CM:`."""
    return f"upper(replace(trim(split_part({code}, ':', -1)), '.', ''))"


def load_suppression(project: Project, lists: Lists | None = None) -> Suppression:
    entries = (lists or load_lists(project)).sensitive
    return Suppression((*entries, *_other_spellings(project, entries)))


def _other_spellings(project: Project, entries: tuple[Sensitive, ...]) -> Iterable[Sensitive]:
    """The concepts that map to a listed one, and the codes of both, which say the same."""
    ids = sorted({entry.concept_id for entry in entries if entry.concept_id})
    vocabulary = current_vocabulary(project) if ids else None
    if vocabulary is None:
        return []
    with project.connect() as connection:
        # Vocabularies share codes that are only digits, so those tell nothing without a concept.
        found = connection.execute(
            f"""WITH listed AS (SELECT unnest({ids}) AS id), same AS (
                SELECT id, id AS concept_id FROM listed UNION
                SELECT id, concept_id_1 FROM {vocabulary.scan(project.lake, "concept_relationship")}
                JOIN listed ON id = concept_id_2
                WHERE relationship_id = 'Maps to' AND invalid_reason IS NULL)
            SELECT id, concept_id, CASE WHEN concept_code SIMILAR TO '.*[0-9].*'
                AND concept_code NOT SIMILAR TO '[0-9.]+' THEN concept_code END
            FROM same JOIN {vocabulary.scan(project.lake, "concept")} USING (concept_id)"""
        ).fetchall()
    spellings = defaultdict(list)
    for listed, concept_id, code in found:
        spellings[listed].append((concept_id, code))
    return [
        entry._replace(concept_id=concept_id, source_value=code)
        for entry in entries
        for concept_id, code in spellings[entry.concept_id]
    ]
