"""From a row's key back to the source row that it came from."""

from typing import NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.site_data import site_omop, site_released
from n3c_assets.clinical.sites import PARTNER_ID_BITS, list_sites
from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets.core.sql import literal, union_all


class Origin(NamedTuple):
    site: str
    zip: str
    vocabulary_version: int
    table: str
    source_table: str
    # A derived row has no file and no line.
    file: str | None
    line: int | None


def trace(project: Project, key: int) -> list[Origin]:
    """Look in the site's released submission, then in a later one. A person's death comes too."""
    for site in (s for s in list_sites(project) if s.id == key % (1 << PARTNER_ID_BITS)):
        released = site_released(project, site)
        for version in dict.fromkeys([released.notes.omop_version if released else None, None]):
            if omop := site_omop(project, site, version):
                keys = {n: t.key for n, t in CLINICAL_TABLES.items() if t.key} | {
                    "death": "person_id"
                }
                query = union_all(
                    f"""SELECT {literal(name)} AS name, _source_table, _file, _line
                    FROM {project.lake.scan(omop.tables[name])} WHERE {column} = {key}"""
                    for name, column in keys.items()
                )
                with project.connect() as connection:
                    rows = connection.execute(f"FROM ({query}) ORDER BY name DESC").fetchall()
                shared = (
                    site.abbreviation,
                    omop.notes.submission.name,
                    omop.notes.vocabulary_version,
                )
                if rows:
                    return [Origin(*shared, *row) for row in rows]
    raise InputError(
        "No row has that key.", "Give a key from the schema lds. The other sets have their own."
    )
