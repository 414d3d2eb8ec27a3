"""Coordinates of placed objects, features and homologies: 0-based and half-open."""

from typing import Any

import mmh3

from n3c_assets.acedb.models import Attribute
from n3c_assets.acedb.rows import LINK
from n3c_assets.acedb.store.database import Database
from n3c_assets.acedb.store.tables import ALIAS, with_ends
from n3c_assets.core.lake import Table
from n3c_assets.core.sql import literals

BIN_BITS = 20
# The bins of the SAM specification, finest first: the bits of a bin's width, and the first bin.
_BIN_LEVELS = ((14, 4681), (17, 585), (20, 73), (23, 9), (26, 1))
_ROLES = ("target", "method", "score", "start", "stop", "target_start", "target_stop", "note")
# For each kind of line, the role and type of each value.
_VALUES = {
    "placement": "target:ref start:int stop:int",
    "assembly": "target:ref start:int stop:int",
    "feature": "method:ref start:int stop:int score:float note:text",
    "intron": "start:int stop:int",
    "homology": "target:ref method:ref score:float start:int stop:int target_start:int "
    "target_stop:int",
}


def bin_of(low: str, high: str) -> str:
    """SQL for the smallest bin that holds [low, high)."""
    levels = (
        f"WHEN {low} >> {bits} = ({high} - 1) >> {bits} THEN {first} + ({low} >> {bits})"
        for bits, first in _BIN_LEVELS
    )
    return f"CASE WHEN {low} >= 0 THEN CASE {' '.join(levels)} ELSE 0 END END"


def sequence_hash(name: str) -> int:
    return mmh3.hash(name.encode("utf-16-le"))


def _roles(attribute: Attribute) -> list[tuple[str, str]]:
    pairs = (value.split(":") for value in _VALUES[attribute.locates].split())
    fitting = zip(attribute.slots, pairs, strict=False)
    return [(slot.attribute, role) for slot, (role, kind) in fitting if slot.kind == kind]


def add_locatables(database: Database, facts: Table) -> None:
    """Work out the coordinates in newly written facts. Each row ends with its component's link."""
    located = [a for a in database.schema.attributes.values() if a.locates]
    new = database.project.lake.scan(facts)
    wanted = f"slot = {LINK} AND attribute IN ({literals(['', *(a.name for a in located)])})"
    if not database.rows(f"SELECT 1 FROM {new} WHERE {wanted} LIMIT 1"):
        return
    parents = database.rows(f"""SELECT entity, arg_max(name, (until, fact))
        FROM {with_ends("_names")}
        WHERE lower(class) = 'sequence' AND kind <> '{ALIAS}'
            AND entity IN (SELECT object FROM {new} WHERE {wanted}) GROUP BY entity""")
    hashes: list[Any] = [part for entity, name in parents for part in (entity, sequence_hash(name))]
    roles = [part for a in located for role in _roles(a) for part in role]
    kinds = [part for a in located for part in (a.name, a.locates)]
    pivot = (
        f"any_value({'ref' if role in ('target', 'method') else 'value'}) "
        f"FILTER (role = '{role}') AS {role}"
        for role in _ROLES
    )
    with (
        database.holding({"attribute": "VARCHAR", "role": "VARCHAR"}, roles) as role_table,
        database.holding({"attribute": "VARCHAR", "kind": "VARCHAR"}, kinds) as kind_table,
        database.holding({"object": "BIGINT", "hash": "BIGINT"}, hashes) as hash_table,
    ):
        database.append(
            "_locatables",
            f"""WITH parts AS (
                SELECT entity, max(tx) AS last_tx, {", ".join(pivot)}
                FROM {new} JOIN {role_table} USING (attribute) WHERE slot >= 0 GROUP BY entity
            ), links AS (
                SELECT fact, object, ref AS entity, attribute, tx FROM {new} WHERE {wanted}
            ), spans AS (
                SELECT fact, object, entity, attribute, kind, method, score, note, target, hash,
                    if(kind IN ('placement', 'assembly'), tx, last_tx) AS tx,
                    {_span("start", "stop", "")}, {_span("target_start", "target_stop", "target_")}
                FROM links JOIN parts USING (entity) JOIN {kind_table} USING (attribute)
                LEFT JOIN {hash_table} USING (object)
                WHERE kind IN ('placement', 'assembly') OR stop IS NOT NULL
            )
            SELECT *, hash * {1 << BIN_BITS} + {bin_of("min", "max")} AS murmur_bin FROM spans""",
        )


def _span(start: str, stop: str, prefix: str) -> str:
    one, other = f"{start}::BIGINT", f"{stop}::BIGINT"
    return f"""if({stop} NOT NULL, least({one}, {other}) - 1, NULL) AS {prefix}min,
        if({stop} NOT NULL, greatest({one}, {other}), NULL) AS {prefix}max,
        CASE WHEN {one} > {other} THEN 'negative' WHEN {one} <= {other} THEN 'positive' END
            AS {prefix}strand"""
