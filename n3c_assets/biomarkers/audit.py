"""What must hold of the ID maps. Each rule is a query for the IDs that break it."""

from typing import NamedTuple

from n3c_assets.biomarkers import mirror, views
from n3c_assets.biomarkers.identity import CANONICAL_ID
from n3c_assets.biomarkers.stores.base import Kind, Store
from n3c_assets.core.engine import Connection
from n3c_assets.core.errors import InputError
from n3c_assets.core.findings import Finding
from n3c_assets.core.lake import Table
from n3c_assets.core.project import Project

_MAPS = (Kind.CANONICAL, Kind.SECOND, Kind.SPELLING, Kind.RESERVATION)
_RESTORE = "Run `n3c biomarkers import-maps --from-lake`, or name the right store in n3c.toml."


class _Rule(NamedTuple):
    check: str
    query: str
    message: str
    remedy: str


_NUMBER = "try_cast(split_part(biomarker_id, '-', 2) AS BIGINT)"
_CHANGED = _Rule(
    "ids_unchanged",
    f"""SELECT biomarker_canonical_id FROM (FROM ({views.canonical_ids("earlier")})
            SELECT hash_value, biomarker_canonical_id, split_fingerprint
            EXCEPT SELECT hash_value, biomarker_canonical_id, split_fingerprint FROM canonical)
        UNION SELECT biomarker_id FROM (FROM ({views.ids("earlier")}) EXCEPT FROM entries)
        UNION SELECT biomarker_canonical_id FROM ({views.counters("earlier")}) AS was
            LEFT JOIN counters USING (biomarker_canonical_id)
            WHERE coalesce(counters.counter, 0) < was.counter""",
    "The store lacks IDs that the lake has published, or gives them another meaning",
    _RESTORE,
)
_OUTRUN = _Rule(
    "maps_agree",
    f"""SELECT biomarker_id FROM (FROM record_ids ANTI JOIN entries USING (biomarker_id))
        LEFT JOIN counters ON biomarker_canonical_id = split_part(biomarker_id, '-', 1)
        WHERE {_NUMBER} > coalesce(counter, 0)""",
    "The store has records whose IDs are not in its maps, and would be given again",
    "Load their maps with `n3c biomarkers import-maps`.",
)
_RULES = (
    _Rule(
        "unique_ids",
        """SELECT biomarker_canonical_id FROM canonical GROUP BY ALL HAVING count(*) > 1
        UNION ALL SELECT biomarker_id FROM (SELECT DISTINCT * FROM entries)
        GROUP BY ALL HAVING count(*) > 1""",
        "IDs stand for more than one biomarker or condition",
        "Remove the wrong entry from the map; its record gets a new ID when it is next submitted.",
    ),
    _Rule(
        "unique_ids",
        """SELECT min(biomarker_id) FROM entries GROUP BY biomarker_canonical_id, second_level_key
        HAVING count(DISTINCT biomarker_id) > 1""",
        "Conditions have a second ID under one biomarker",
        "The older ID is the one in use. Move the other's record to it.",
    ),
    _Rule(
        "maps_agree",
        """SELECT biomarker_canonical_id FROM canonical FULL JOIN counters
        USING (biomarker_canonical_id) WHERE hash_value IS NULL OR counter IS NULL""",
        "Canonical IDs are in only one of the two maps",
        "Submit their records again, or import the map that is missing.",
    ),
    _Rule(
        "maps_agree",
        f"""SELECT biomarker_id FROM entries JOIN counters USING (biomarker_canonical_id)
        WHERE NOT regexp_full_match(biomarker_id, '{CANONICAL_ID.pattern}-[1-9][0-9]*')
            OR split_part(biomarker_id, '-', 1) <> biomarker_canonical_id OR {_NUMBER} > counter""",
        "Second-level IDs are malformed, under another canonical ID, or above curr_index",
        f"Correct their documents in {Kind.SECOND}.",
    ),
    _Rule(
        "maps_agree",
        "FROM record_ids ANTI JOIN entries USING (biomarker_id)",
        "Records have IDs that are not in the maps",
        "Load their maps with `n3c biomarkers import-maps`.",
    ),
    _CHANGED,
)
CHECKS = {
    "unique_ids": "No ID stands for two biomarkers or conditions, and no pair has two IDs.",
    "maps_agree": "The canonical map, the second-level map and the records name the same IDs.",
    "ids_unchanged": "Every ID of this version and the last is in the store, with its meaning.",
}


def _prepare(connection: Connection, project: Project, maps: Table, records: Table) -> None:
    scan = project.lake.scan
    connection.execute(
        f"""CREATE VIEW later AS FROM {scan(maps)};
        CREATE TABLE canonical AS {views.canonical_ids("later")};
        CREATE TABLE entries AS {views.map_entries("later")};
        CREATE TABLE counters AS {views.counters("later")};
        CREATE VIEW record_ids AS SELECT DISTINCT key AS biomarker_id FROM {scan(records)}
            WHERE collection = '{Kind.RECORD}'"""
    )


def _broken(connection: Connection, rule: _Rule) -> list[Finding]:
    query = f"SELECT count(*), min(id, 5) FROM ({rule.query}) AS broken (id)"
    count, examples = connection.execute(query).fetchall()[0]
    if not count:
        return []
    shown = ", ".join(examples or ()) + (f", … ({count:,} in all)" if count > 5 else "")
    message = f"{rule.message}: {shown}."
    return [
        Finding(severity="error", rule=rule.check, message=message, remedy=rule.remedy, count=count)
    ]


def require_safe_to_use(project: Project, store_copy: Table, published: Table) -> None:
    """Refuse a store that could give an ID a second time."""
    if not store_copy.rows and not published.rows:
        return
    with project.connect() as connection:
        _prepare(connection, project, store_copy, store_copy)
        connection.execute(f"CREATE VIEW earlier AS FROM {project.lake.scan(published)}")
        for rule in (_CHANGED, _OUTRUN):
            for finding in _broken(connection, rule):
                raise InputError(finding.message, finding.remedy)


def audit(project: Project, store: Store) -> list[Finding]:
    """Check the maps as they are in the store itself, so that edits by hand are seen too."""
    lake = project.lake
    current = lake.current(mirror.PUBLISHED)
    before = lake.version(mirror.PUBLISHED, current.version - 1) if current else None
    while True:
        revision = store.revision()
        maps = mirror.snapshot(lake, store, revision, _MAPS)
        try:
            if store.revision() == revision:
                return _check(project, maps, *map(mirror.documents_of, (current, before)))
        finally:
            lake.discard(maps.files)


def _check(project: Project, maps: Table, current: Table, before: Table) -> list[Finding]:
    with project.connect() as connection:
        _prepare(connection, project, maps, current)
        connection.execute(f"CREATE VIEW earlier AS FROM {project.lake.scan(current)}")
        findings = [finding for rule in _RULES for finding in _broken(connection, rule)]
        connection.execute(f"CREATE OR REPLACE VIEW earlier AS FROM {project.lake.scan(before)}")
        return findings + [each for each in _broken(connection, _CHANGED) if each not in findings]
