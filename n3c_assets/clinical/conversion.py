"""From parsed tables to a site's private OMOP tables."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.derived import WAVES
from n3c_assets.clinical.derived.writing import DerivationTask, derive_table
from n3c_assets.clinical.keys.hashing import KeyMaker
from n3c_assets.clinical.keys.ledger import Claim, Ledger
from n3c_assets.clinical.linking import (
    EVENTS,
    LINKED_TABLES,
    Conversion,
    TableTask,
    Written,
    empty_table,
    write_key_map,
    write_table,
)
from n3c_assets.clinical.mapping.fixes import load_fixes
from n3c_assets.clinical.mapping.planning import make_plan
from n3c_assets.clinical.privacy.suppression import load_suppression
from n3c_assets.clinical.quarantine import publish_quarantine
from n3c_assets.clinical.screening import Screened, after, screen
from n3c_assets.clinical.sources.model import Source
from n3c_assets.clinical.units.harmonising import harmonise
from n3c_assets.clinical.units.variables import load_variables
from n3c_assets.core.findings import Balance, Finding
from n3c_assets.core.lake import StoredFile, Table
from n3c_assets.core.project import Project
from n3c_assets.core.tasks import run_tasks


class Converted(NamedTuple):
    tables: dict[str, Table]
    findings: list[Finding]
    # One for each source table.
    balances: list[Balance]
    unmapped: Table


def convert(project: Project, source: Source, archive: StoredFile, maker: KeyMaker) -> Converted:
    """Write the OMOP tables, and publish the quarantine and the keys that they use."""
    lake, site = project.lake, source.site
    fixes, variables = load_fixes(project, site), load_variables(project)
    screened = screen(project, source, archive)
    plan = harmonise(project, make_plan(project, after(source, screened), fixes), variables)
    ledger = Ledger.open(lake, site.dataset("keys"), maker)
    conversion = Conversion(plan.source, plan.rows, ledger, load_suppression(project))
    written = _write_with_unique_keys(project, conversion)
    publish_quarantine(lake, site, [result.quarantined for result in screened.values()])
    working = [t for r in screened.values() for t in (r.table.dropped, r.table.ordinals) if t]
    lake.discard(file for t in (*working, *plan.source.lookups.values()) for file in t.files)
    return Converted(
        tables={name: written[name].table for name in CLINICAL_TABLES},
        findings=[
            *(f for r in screened.values() for f in (*r.quarantined.findings, *r.findings)),
            *plan.findings,
            *(finding for name in CLINICAL_TABLES for finding in written[name].findings),
        ],
        balances=[
            _balance(name, screened[name], plan.merged.get(name, 0), written)
            for name in sorted(screened)
        ],
        unmapped=plan.unmapped,
    )


def _write_with_unique_keys(project: Project, conversion: Conversion) -> dict[str, Written]:
    """Write every table, then again those that a collision has changed."""
    written = {name: Written(empty_table(t), {}, {}, []) for name, t in CLINICAL_TABLES.items()}
    sizes = dict.fromkeys(CLINICAL_TABLES, 0)
    for rows in conversion.rows:
        sizes[rows.table] += conversion.source.sent[rows.source_table].rows_read
    pending = sorted(CLINICAL_TABLES, key=lambda name: -sizes[name])
    while pending:
        names = [EVENTS] * conversion.source.model.sends_concepts
        names += sorted(name for name in LINKED_TABLES if sizes[name])
        tasks = [TableTask(conversion, name) for name in names]
        maps = run_tasks(project, write_key_map, tasks, label="Making keys")
        key_maps = {name: table for name, table in zip(names, maps, strict=True) if table}
        staged = [name for name in pending if sizes[name]]
        tasks = [TableTask(replace(conversion, key_maps=key_maps), name) for name in staged]
        results = run_tasks(project, write_table, tasks, label="Writing OMOP tables")
        written |= {
            name: Written(empty_table(CLINICAL_TABLES[name]), {}, {}, []) for name in pending
        }
        written |= zip(staged, results, strict=True)
        written |= _derive(project, conversion, written, pending)
        claims = {
            name: Claim(written[name].table, table.key)
            for name, table in CLINICAL_TABLES.items()
            if table.key and written[name].table.rows
        }
        ledger, moved = conversion.ledger.claim(project, claims)
        conversion = replace(conversion, ledger=ledger)
        if moved and EVENTS in key_maps:
            moved.add(EVENTS)
        pending = [
            name
            for name, table in CLINICAL_TABLES.items()
            if name in moved or any((link.link or EVENTS) in moved for link in table.links)
        ]
        spent = [*key_maps.values(), *(written[name].table for name in pending)]
        project.lake.discard(file for table in spent for file in table.files)
    return written


def _derive(
    project: Project, conversion: Conversion, written: dict[str, Written], names: Collection[str]
) -> dict[str, Written]:
    derived: dict[str, Written] = {}
    for wave in WAVES:
        tables = written | derived
        tasks = [
            DerivationTask(conversion, name, derivation, tables)
            for name, derivation in wave.items()
            if name in names and any(tables[n].table.rows for n in (name, *derivation.inputs))
        ]
        results = run_tasks(project, derive_table, tasks, label="Deriving tables")
        derived |= {task.name: result for task, result in zip(tasks, results, strict=True)}
    project.lake.discard(
        file
        for name, result in derived.items()
        for file in written[name].table.files
        if file not in result.table.files
    )
    return derived


def _balance(name: str, screened: Screened, merged: int, written: dict[str, Written]) -> Balance:
    results = written.values()
    return Balance(
        table=name,
        rows_in=screened.table.rows_read,
        rows_out=sum(result.rows_out.get(name, 0) for result in results),
        fanned_out=sum(result.fanned_out.get(name, 0) for result in results),
        quarantined=screened.quarantined.rows,
        suppressed=screened.skipped,
        merged=screened.merged + merged + sum(result.merged.get(name, 0) for result in results),
    )
