"""The persons whose consent is withdrawn. Only their keys are kept, never the site's ids."""

from collections.abc import Iterable, Sequence

from n3c_assets.clinical.keys.hashing import SITE_KEY_SECRET, key_maker
from n3c_assets.clinical.keys.ledger import Ledger
from n3c_assets.clinical.site_data import site_omop, site_released
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.sources import source_model
from n3c_assets.core.engine import Connection
from n3c_assets.core.lake import Contents, Dataset
from n3c_assets.core.project import Project
from n3c_assets.core.sql import literals
from n3c_assets.core.tables import ColumnType
from n3c_assets.core.tables.spellings import plain_value

_STAGE = "withdrawn"


def _keys(dataset: Dataset | None) -> tuple[int, ...]:
    return tuple(dataset.meta["keys"]) if dataset else ()


def withdrawn_keys(project: Project, site: Site) -> tuple[int, ...]:
    """In the order of withdrawal. The list only grows."""
    return _keys(project.lake.current(site.dataset(_STAGE)))


def withdrawn_keys_by_site(project: Project, sites: Sequence[Site]) -> dict[int, tuple[int, ...]]:
    found = project.lake.currents(site.dataset(_STAGE) for site in sites)
    return {site.id: _keys(found.get(site.dataset(_STAGE))) for site in sites}


def add_withdrawn_keys(project: Project, site: Site, keys: Iterable[int]) -> None:
    new = list(keys)
    project.lake.update(
        site.dataset(_STAGE),
        lambda current: Contents(meta={"keys": list(dict.fromkeys([*_keys(current), *new]))}),
    )


def find_persons(project: Project, site: Site, ids: Sequence[str]) -> list[tuple[int, bool]]:
    """For each patient id of the site, or `person_id` of the LDS: its key, and if it is known."""
    lake = project.lake
    maker = key_maker(project, SITE_KEY_SECRET, site.id)
    ledger = Ledger.open(lake, site.dataset("keys"), maker)
    with project.connect() as connection:
        table = source_model(site.cdm).person_table
        digest = maker.digest(project, connection, table, "'0:' || id")
        asked = f"""SELECT *, {digest} AS _digest FROM (
            SELECT place, {plain_value(ColumnType.ID, "sent", "sent")} AS id
            FROM unnest([{literals(ids)}]) WITH ORDINALITY AS ids (sent, place))"""
        found = connection.execute(
            f"""SELECT id, _key, given.key IS NOT NULL FROM ({ledger.with_keys(lake, asked)})
            LEFT JOIN {lake.scan(ledger.given)} AS given
                ON given.key = _key AND given.fingerprint = _fingerprint
            ORDER BY place"""
        ).fetchall()
        keys = _person_keys(
            project, connection, site, [id_ for id_, _, known in found if not known]
        )
    return [(int(id_), True) if id_ in keys else (key, known) for id_, key, known in found]


def _person_keys(project: Project, connection: Connection, site: Site, ids: list[str]) -> set[str]:
    """Those of the ids that are keys of the site's persons."""
    stages = (site_omop(project, site), site_released(project, site)) if ids else ()
    return {
        key
        for stage in stages
        if stage and "person" in stage.tables
        for (key,) in connection.execute(
            f"""SELECT person_id::VARCHAR AS id FROM {project.lake.scan(stage.tables["person"])}
            WHERE id IN ({literals(ids)})"""
        ).fetchall()
    }
