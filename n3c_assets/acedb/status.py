"""The ACeDB database at a glance."""

from n3c_assets.core.findings import Listing
from n3c_assets.core.project import Project


def summarise(project: Project) -> list[Listing]:
    dataset = project.lake.current("ace")
    if dataset is None:
        return []
    rows = {name: table.rows for name, table in dataset.tables.items()}
    row: dict[str, str | int | float | None] = {
        "version": dataset.version,
        "published": f"{dataset.published_at:%Y-%m-%d %H:%M}",
        "files": rows["imports"],
        "facts with history": dataset.meta["totals"]["added"],
        "transactions": rows["transactions"],
        "genes": rows["_genes"],
        "quarantined": rows["_quarantine"],
    }
    return [Listing(title="ACeDB", rows=[row])]
