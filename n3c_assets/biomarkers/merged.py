"""The merged records as linked tables, which the search index is built from."""

from n3c_assets.biomarkers import mirror, views
from n3c_assets.core.lake import Contents, Dataset, Link
from n3c_assets.core.project import Project

MERGED = "biomarker_tables"
_TO_BIOMARKER = (Link(column="biomarker_id", table="biomarker", target="biomarker_id"),)
_CHILDREN = {
    "role": "SELECT biomarker_id, unnest(roles) AS role FROM merged",
    "component": """SELECT biomarker_id, biomarker, entity, entity_id, entity_type
        FROM components""",
    "term": """SELECT biomarker_id, unnest(synonyms) AS synonym, unnest(specimens) AS specimen,
        unnest(loinc_codes) AS loinc_code FROM components""",
}


def ids_version(project: Project) -> int:
    dataset = project.lake.current(mirror.PUBLISHED)
    return dataset.version if dataset else 0


def publish_merged(project: Project) -> Dataset:
    lake = project.lake
    with lake.lock(MERGED):
        meta = {"ids_version": ids_version(project)}
        if (current := lake.current(MERGED)) and current.meta == meta:
            return current
        with mirror.published(project) as connection:
            connection.execute(
                f"""CREATE TABLE merged AS SELECT * EXCLUDE (record) FROM ({views.RECORDS});
                CREATE TABLE components AS {views.COMPONENTS}"""
            )
            root = "SELECT * EXCLUDE (roles) FROM merged"
            tables = {"biomarker": lake.write_table(connection, MERGED, root, key=["biomarker_id"])}
            for name, query in _CHILDREN.items():
                tables[name] = lake.write_table(connection, MERGED, query, links=_TO_BIOMARKER)
        dataset = lake.publish(MERGED, Contents(tables=tables, meta=meta))
        mirror.prune(lake, dataset)
        return dataset
