"""From parsed tables to a site's private OMOP tables."""

from typing import NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.keys.hashing import KeyMaker
from n3c_assets.clinical.keys.ledger import Ledger
from n3c_assets.clinical.linking import (
    Conversion,
    Written,
)
from n3c_assets.clinical.mapping.fixes import load_fixes
from n3c_assets.clinical.mapping.planning import Plan, make_plan
from n3c_assets.clinical.privacy.suppression import load_suppression
from n3c_assets.clinical.quarantine import publish_quarantine
from n3c_assets.clinical.screening import Screened, after, screen
from n3c_assets.clinical.sources.model import Source
from n3c_assets.clinical.units.harmonising import harmonise
from n3c_assets.clinical.units.variables import Variables, load_variables
from n3c_assets.clinical.writing import write_with_unique_keys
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
    plan = make_plan(project, after(source, screened), fixes)
    [plan] = run_tasks(project, _harmonise, [(plan, variables)], label="Harmonising units")
    ledger = Ledger.open(lake, site.dataset("keys"), maker)
    conversion = Conversion(plan.source, plan.rows, ledger, load_suppression(project))
    written = write_with_unique_keys(project, conversion)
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


def _harmonise(project: Project, task: tuple[Plan, Variables]) -> Plan:
    return harmonise(project, *task)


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
