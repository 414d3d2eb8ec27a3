"""New keys for a de-identified set, under its own secret and in its own ledger."""

from dataclasses import replace
from typing import NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.keys.hashing import KeyMaker
from n3c_assets.clinical.keys.ledger import Claim, Ledger
from n3c_assets.clinical.privacy.plan import Plan
from n3c_assets.clinical.privacy.selection import Piece, pieces
from n3c_assets.core.lake import Table
from n3c_assets.core.project import Project
from n3c_assets.core.tasks import run_tasks

# Homes in one area become one row. A key for each would tell who lives together, or nearby.
_AREA = "to_json([state, zip[1:3], country_concept_id::VARCHAR])::VARCHAR"


class _Mapped(NamedTuple):
    keys: Table
    # The same without repeats.
    distinct: Table


def make_keys(project: Project, plan: Plan, maker: KeyMaker) -> tuple[Plan, list[Table]]:
    """Fill `plan.key_maps`, and return each keyed piece's own map, in the order of `pieces`."""
    lake = project.lake
    ledger = Ledger.open(lake, plan.terms.site.dataset(f"{plan.set_name}_keys"), maker)
    tasks = pieces(plan, [name for name in plan.source if CLINICAL_TABLES[name].key])
    mapped: dict[int, _Mapped] = {}
    pending = list(range(len(tasks)))
    while pending:
        items = [(tasks[number], ledger) for number in pending]
        results = run_tasks(project, _map_keys, items, label="Making new keys")
        mapped |= zip(pending, results, strict=True)
        claims = {n: Claim(one.distinct, "key") for n, one in mapped.items() if one.keys.rows}
        ledger, pending = ledger.claim(project, claims)
        lake.discard(file for n in pending for table in mapped[n] for file in table.files)
    lake.discard(
        f for one in mapped.values() if one.distinct != one.keys for f in one.distinct.files
    )
    key_maps: dict[str, Table] = {}
    for number, task in enumerate(tasks):
        keys = mapped[number].keys
        known = key_maps.get(task.name)
        key_maps[task.name] = known.with_files(keys.files) if known else keys
    return replace(plan, key_maps=key_maps), [mapped[n].keys for n in range(len(tasks))]


def _map_keys(project: Project, item: tuple[Piece, Ledger]) -> _Mapped:
    (piece, ledger), lake = item, project.lake
    plan, key, is_pooled = piece.plan, piece.table.key, piece.name == "location"
    identity = _AREA if is_pooled else f"{key}::VARCHAR"
    with project.connect() as connection:
        digest = ledger.maker.digest(project, connection, piece.name, identity)
        rows = f"SELECT {key} AS source, {digest} AS _digest FROM {lake.scan(piece.rows)}"
        if (gone := piece.near(plan.gone[piece.name])).rows:
            rows += f" WHERE {key} NOT IN (SELECT key FROM {lake.scan(gone)})"
        query = f"SELECT source, _key AS key, _fingerprint FROM ({ledger.with_keys(lake, rows)})"
        keys = lake.write_table(connection, plan.work, query).as_share(piece.share)
        if not is_pooled:
            return _Mapped(keys, keys)
        distinct = f"SELECT DISTINCT key, _fingerprint FROM {lake.scan(keys)}"
        return _Mapped(keys, lake.write_table(connection, plan.work, distinct))
