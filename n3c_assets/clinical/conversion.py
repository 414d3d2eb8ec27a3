"""From parsed tables to a site's private OMOP tables."""

from dataclasses import replace
from typing import NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.keys.hashing import KeyMaker
from n3c_assets.clinical.keys.ledger import Claim, Ledger
from n3c_assets.clinical.linking import (
    EVENTS,
    LINKED_TABLES,
    Conversion,
    TableTask,
    Written,
    write_key_map,
    write_table,
)
from n3c_assets.clinical.privacy.suppression import load_suppression
from n3c_assets.clinical.quarantine import publish_quarantine
from n3c_assets.clinical.screening import Screened, after, screen
from n3c_assets.clinical.sources.model import Source
from n3c_assets.core.findings import Balance, Finding
from n3c_assets.core.lake import StoredFile, Table
from n3c_assets.core.project import Project
from n3c_assets.core.tasks import run_tasks


class Converted(NamedTuple):
    tables: dict[str, Table]
    findings: list[Finding]
    # One for each source table.
    balances: list[Balance]


def convert(project: Project, source: Source, archive: StoredFile, maker: KeyMaker) -> Converted:
    """Write the OMOP tables, and publish the quarantine and the keys that they use."""
    lake, site = project.lake, source.site
    screened = screen(project, source, archive)
    ledger = Ledger.open(lake, site.dataset("keys"), maker)
    conversion = Conversion(after(source, screened), ledger, load_suppression(project))
    written = _write_with_unique_keys(project, conversion)
    publish_quarantine(lake, site, [result.quarantined for result in screened.values()])
    dropped = (result.table.dropped for result in screened.values())
    lake.discard(file for table in dropped if table for file in table.files)
    return Converted(
        tables={name: written[name].table for name in CLINICAL_TABLES},
        findings=[
            *(finding for result in screened.values() for finding in result.quarantined.findings),
            *(finding for name in CLINICAL_TABLES for finding in written[name].findings),
        ],
        balances=[_balance(name, screened[name], written) for name in sorted(screened)],
    )


def _write_with_unique_keys(project: Project, conversion: Conversion) -> dict[str, Written]:
    """Write every table, then again those that a collision has changed."""
    written: dict[str, Written] = {}
    sizes = {name: table.rows_read for name, table in conversion.source.sent.items()}
    pending = sorted(CLINICAL_TABLES, key=lambda name: -sizes.get(name, 0))
    while pending:
        names = [EVENTS, *sorted(LINKED_TABLES)]
        tasks = [TableTask(conversion, name) for name in names]
        maps = run_tasks(project, write_key_map, tasks, label="Making keys")
        key_maps = {name: table for name, table in zip(names, maps, strict=True) if table}
        tasks = [TableTask(replace(conversion, key_maps=key_maps), name) for name in pending]
        results = run_tasks(project, write_table, tasks, label="Writing OMOP tables")
        written |= zip(pending, results, strict=True)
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


def _balance(name: str, screened: Screened, written: dict[str, Written]) -> Balance:
    return Balance(
        table=name,
        rows_in=screened.table.rows_read,
        rows_out=sum(result.rows_out.get(name, 0) for result in written.values()),
        fanned_out=sum(result.fanned_out.get(name, 0) for result in written.values()),
        quarantined=screened.quarantined.rows,
        suppressed=screened.lapsed,
        merged=screened.merged,
    )
