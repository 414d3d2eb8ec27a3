"""Built indices at a glance."""

from n3c_assets.core.findings import Listing
from n3c_assets.core.project import Project
from n3c_assets.search.storage import built_datasets


def summarise(project: Project) -> list[Listing]:
    rows = [
        {
            "index": name,
            "mapping": dataset.name.removeprefix("search/"),
            "documents": table.rows,
            "built": f"{dataset.published_at:%Y-%m-%d %H:%M}",
            "served at": dataset.meta["served_at"] or "lake only",
        }
        for dataset in built_datasets(project)
        for name, table in dataset.tables.items()
    ]
    return [Listing(title="Search indices", rows=rows)]
