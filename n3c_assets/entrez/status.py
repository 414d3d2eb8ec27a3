"""Queries at a glance."""

from n3c_assets.core.findings import Finding, Listing
from n3c_assets.core.project import Project
from n3c_assets.core.text import counted
from n3c_assets.entrez.clean.report import summary
from n3c_assets.entrez.queries import list_queries, stored
from n3c_assets.entrez.stages import CleanedNotes, FlatNotes, RawNotes

Row = dict[str, str | int | float | None]


def describe_query(project: Project, name: str) -> tuple[list[str], list[Finding]]:
    raw = RawNotes.model_validate(stored(project, name, "raw").meta)
    flat = FlatNotes.model_validate(stored(project, name, "flat").meta)
    cleaned = CleanedNotes.model_validate(stored(project, name, "cleaned").meta)
    lines = [
        f"{name}: NCBI searched for {raw.translation}; {counted(raw.fetched, 'record')} fetched."
    ]
    lines += [
        f"{b.table}: {b.rows_in:,} requested, {b.rows_out:,} delivered, {b.suppressed:,} missing."
        for b in raw.balances
    ]
    lines += [f"entrez.{name}__{db}: {summary(plan)}" for db, plan in cleaned.plans.items()]
    return lines, [*raw.findings, *flat.findings]


def summarise(project: Project) -> list[Listing]:
    rows: list[Row] = []
    for name, query in list_queries(project).items():
        raw = RawNotes.model_validate(stored(project, name, "raw").meta)
        flat = FlatNotes.model_validate(stored(project, name, "flat").meta)
        held = ", ".join(f"{balance.rows_out:,} {balance.table}" for balance in flat.balances)
        rows.append(
            {
                "query": name,
                "source": f"{query.db}: {query.term}" if query.term else "saved files",
                "records": held or "none",
                "missing": sum(balance.suppressed for balance in raw.balances),
                "quarantined": sum(balance.quarantined for balance in flat.balances),
            }
        )
    return [Listing(title="Entrez queries", rows=rows)]
