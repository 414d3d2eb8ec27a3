"""Building one set for one site: choose the rows, make their keys, and rewrite their values."""

from collections.abc import Mapping
from typing import NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES, Privacy
from n3c_assets.clinical.keys.hashing import key_maker
from n3c_assets.clinical.privacy.dates import Window
from n3c_assets.clinical.privacy.layout import (
    AGE_FLAG,
    PARTNER,
    empty_released_table,
    filled_columns,
    released_columns,
    row_order,
    why_empty,
)
from n3c_assets.clinical.privacy.numbers import TellingConcepts
from n3c_assets.clinical.privacy.plan import Plan, Terms, survey
from n3c_assets.clinical.privacy.rekeying import make_keys
from n3c_assets.clinical.privacy.rules import Rule, Suppressed, first_that_holds, summed
from n3c_assets.clinical.privacy.selection import (
    Piece,
    all_rows,
    kept_rows,
    pieces,
    select_rows,
)
from n3c_assets.clinical.privacy.values import value_rules
from n3c_assets.clinical.set_names import SetName
from n3c_assets.core.engine import Connection
from n3c_assets.core.findings import Balance
from n3c_assets.core.lake import Lake, Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import identifier
from n3c_assets.core.tasks import run_tasks


class Built(NamedTuple):
    # Those with rows.
    tables: dict[str, Table]
    suppressed: tuple[Suppressed, ...]
    balances: tuple[Balance, ...]
    window: Window | None
    telling: TellingConcepts | None


def build_limited(project: Project, terms: Terms, private: Mapping[str, Table]) -> Built:
    source = {name: table for name, table in private.items() if table.rows}
    return _build(project, Plan(SetName.LDS, terms, source))


def build_deidentified(project: Project, set_name: SetName, terms: Terms, limited: Built) -> Built:
    """It is made from the Limited Data Set, so it can hold nothing that that does not."""
    maker = key_maker(project, f"{set_name}_secret", terms.site.id)
    return _build(project, Plan(set_name, terms, limited.tables, limited.telling, maker=maker))


def _build(project: Project, plan: Plan) -> Built:
    [plan] = run_tasks(project, survey, [plan], label="Surveying the site")
    plan, left_out = select_rows(project, plan)
    own_keys: list[Table] = []
    if plan.maker:
        plan, own_keys = make_keys(project, plan, plan.maker)
    keys = iter(own_keys)
    tasks = [
        (piece, next(keys, None) if piece.table.key else None)
        for piece in pieces(plan, list(plan.source))
    ]
    results = run_tasks(project, _write_piece, tasks, label=f"Writing the {plan.set_name.label}")
    project.lake.discard(plan.working_files())
    tables = {
        name: empty_released_table(plan.set_name, CLINICAL_TABLES[name]) for name in plan.source
    }
    for (piece, _), (written, _) in zip(tasks, results, strict=True):
        tables[piece.name] = tables[piece.name].with_files(written.files)
    balances = tuple(
        Balance(
            table=name,
            rows_in=plan.source[name].rows,
            rows_out=table.rows,
            suppressed=sum(one.count for one in left_out if one.table == name),
            merged=plan.key_maps[name].rows - table.rows if _is_pooled(plan, name) else 0,
        )
        for name, table in tables.items()
    )
    suppressed = summed([*left_out, *(one for _, counts in results for one in counts)])
    with_rows = {name: table for name, table in tables.items() if table.rows}
    return Built(with_rows, suppressed, balances, plan.window, plan.telling)


def _is_pooled(plan: Plan, name: str) -> bool:
    return name == "location" and plan.maker is not None


def _write_piece(
    project: Project, item: tuple[Piece, Table | None]
) -> tuple[Table, list[Suppressed]]:
    (piece, own_keys), lake = item, project.lake
    with project.connect() as connection:
        filled = filled_columns(lake, piece.rows)
        rows = kept_rows(lake, piece, filled)
        rules = {
            column.name: value_rules(connection, lake, piece, column)
            for column in released_columns(piece.name)
            if column.name in filled
        }
        used, counts = _count_rules(connection, piece.name, rows, rules)
        if own_keys:
            # The map has only the rows that stay. With no filter, DuckDB hashes it and not them.
            own = f"(SELECT source, key AS _key FROM {lake.scan(own_keys)}) AS own"
            rows = f"{all_rows(lake, piece)} JOIN {own} ON own.source = {piece.table.key}"
        query = _released_rows(lake, piece, rows, used)
        dataset = piece.plan.terms.site.dataset(piece.plan.set_name)
        written = lake.write_table(connection, dataset, query, ordered=bool(piece.plan.maker))
    return written.as_share(piece.share), counts


def _count_rules(
    connection: Connection, table: str, rows: str, rules: Mapping[str, list[Rule]]
) -> tuple[dict[str, list[Rule]], list[Suppressed]]:
    """Count each rule's values in one scan. Rules that find none are dropped from the write."""
    ruled = {name: listed for name, listed in rules.items() if listed}
    used: dict[str, list[Rule]] = {name: [] for name in rules}
    if not ruled:
        return used, []
    numbered = ", ".join(
        first_that_holds(((rule.when, str(n)) for n, rule in enumerate(listed)), "NULL")
        + f" AS _rule_of_{name}"
        for name, listed in ruled.items()
    )
    tallies = ", ".join(
        f"histogram(_rule_of_{name})" if listed[1:] else f"MAP {{0: count(_rule_of_{name})}}"
        for name, listed in ruled.items()
    )
    [found] = connection.execute(
        f"SELECT {tallies} FROM (SELECT {numbered} FROM {rows})"
    ).fetchall()
    counts = []
    for (name, listed), tally in zip(ruled.items(), found, strict=True):
        for number, count in sorted(pair for pair in (tally or {}).items() if pair[1]):
            rule = listed[number]
            used[name].append(rule)
            counts.append(Suppressed(table=table, column=name, reason=rule.reason, count=count))
    return used, counts


def _released_rows(lake: Lake, piece: Piece, rows: str, rules: Mapping[str, list[Rule]]) -> str:
    """`rules` has every column with a value."""
    plan, values, joins = piece.plan, {}, []
    for column in released_columns(piece.name):
        name = column.name
        is_dated = column.privacy is Privacy.DATE
        # Safe Harbor fills an empty date from its datetime.
        if why_empty(plan.set_name, column) or (name not in rules and not is_dated):
            continue
        branches = ((rule.when, rule.then) for rule in rules.get(name, ()))
        values[name] = first_that_holds(branches, identifier(name))
        if is_dated and plan.set_name is SetName.SAFE_HARBOR:
            values[name] = f"date_trunc('year', {values[name]})"
        if column.is_key and plan.maker:
            values[name] = "_key"
        elif column.holds_key and plan.maker:
            keys = piece.targets(plan.key_maps, column)
            values[name] = f"new_{name}.key" if keys else "NULL"
            if keys:
                new = f"(SELECT source, key FROM {lake.scan(keys)}) AS new_{name}"
                joins.append(f"LEFT JOIN {new} ON new_{name}.source = {name}")
    types = empty_released_table(plan.set_name, piece.table).columns
    if AGE_FLAG in types:
        values[AGE_FLAG] = "_pooled_birth IS NOT NULL"
    columns = ", ".join(f"({v})::{types[n]} AS {identifier(n)}" for n, v in values.items())
    distinct = "DISTINCT" if _is_pooled(plan, piece.name) else ""
    query = f"SELECT {distinct} {columns} FROM {rows} {' '.join(joins)}"
    # The order that rows were sent in often follows their dates. The new keys follow nothing.
    if plan.maker:
        query = f"FROM ({query}) ORDER BY {', '.join(row_order(piece.table)) or 'ALL'}"
    # Constants are added last, so that they are not sorted.
    shown = {name: identifier(name) for name in values} | {PARTNER: str(plan.terms.site.id)}
    whole = (f"{shown.get(n, 'NULL')}::{kind} AS {identifier(n)}" for n, kind in types.items())
    return f"SELECT {', '.join(whole)} FROM ({query})"
