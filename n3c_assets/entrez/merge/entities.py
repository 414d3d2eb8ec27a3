"""The things that records speak of, and the views that show them as one record set."""

from collections.abc import Mapping
from typing import NamedTuple

from n3c_assets.core.engine import Connection
from n3c_assets.core.lake import Lake, Table
from n3c_assets.core.sql import union_all


class Entity(NamedTuple):
    key: str
    # The kind of database whose word counts most.
    owner: str
    # By column, its name in `fields.tsv`.
    fields: dict[str, str]


def _entity(key: str, owner: str, fields: str) -> Entity:
    return Entity(key, owner, {name.removeprefix(f"{key}_"): name for name in fields.split()})


ENTITIES = {
    "runs": _entity("run", "sra", "experiment spots bases"),
    "experiments": _entity(
        "experiment",
        "sra",
        """sample study experiment_title strategy library_source selection layout platform
        instrument experiment_bases experiment_published experiment_access""",
    ),
    "samples": _entity(
        "sample",
        "biosample",
        "sample_study sample_title organism taxid sample_published sample_access",
    ),
    "studies": _entity(
        "study",
        "bioproject",
        """study_title description study_organism registered study_published stated_samples
        study_access""",
    ),
    "assemblies": _entity("assembly", "assembly", "sample study assembly_title assembly_status"),
    "articles": _entity("pmid", "pubmed", "paper_title"),
}
NUMBERS = ("spots", "bases", "experiment_bases", "stated_samples")
DATES = ("experiment_published", "sample_published", "study_published", "registered")


def statements(name: str, rows: str) -> str:
    """A row for each value that a source gave to one of an entity's fields."""
    key, _, fields = ENTITIES[name]
    texts = ", ".join(f"{field}::VARCHAR AS {field}" for field in fields)
    return f"""SELECT '{key}' AS entity, * FROM (
        UNPIVOT (SELECT {key} AS accession, query, database, file, _record, {texts} FROM {rows})
        ON {", ".join(fields)} INTO NAME field VALUE value)"""


def create_views(connection: Connection, lake: Lake, tables: Mapping[str, Table]) -> None:
    for name, table in tables.items():
        connection.execute(f"CREATE VIEW {name} AS FROM {lake.scan(table)}")


VIEWS = {
    "origins": union_all(statements(name, f"_said_{name}") for name in ENTITIES),
    "records": """
        SELECT record, kind, study, sample, own.* EXCLUDE (record, kind, study, sample, queries),
            samples.title AS sample_title, samples.organism, samples.taxid,
            studies.title AS study_title, studies.description AS study_description, own.queries
        FROM (
            SELECT experiment AS record, 'experiment' AS kind, * EXCLUDE (experiment)
            FROM experiments
            UNION ALL BY NAME
            SELECT assembly AS record, 'assembly' AS kind, sample, study, title, queries
            FROM assemblies
            UNION ALL BY NAME
            SELECT sample AS record, 'sample' AS kind, sample, study, published, access, queries
            FROM samples ANTI JOIN experiments USING (sample) ANTI JOIN assemblies USING (sample)
            UNION ALL BY NAME
            SELECT study AS record, 'study' AS kind, study, published, access, queries
            FROM studies ANTI JOIN experiments USING (study) ANTI JOIN assemblies USING (study)
            ANTI JOIN samples USING (study)
        ) AS own
        LEFT JOIN (SELECT * EXCLUDE (study) FROM samples) AS samples USING (sample)
        LEFT JOIN studies USING (study)""",
}
