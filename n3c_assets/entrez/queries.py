"""A project's queries, and the names of their datasets and tables."""

import re
import zlib
from contextlib import AbstractContextManager

from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Contents
from n3c_assets.core.lake.pruning import Version, erase_dataset, find_garbage, remove_garbage
from n3c_assets.core.project import Project
from n3c_assets.core.settings import nearest
from n3c_assets.entrez.settings import DATABASE_NAME, QUERY_NAME, EntrezSettings, Query

DROPPED = "dropped"


def dataset_name(query: str, stage: str) -> str:
    return f"entrez/{query}.{stage}"


def stored(project: Project, query: str, stage: str) -> Contents:
    return project.lake.current(dataset_name(query, stage)) or Contents()


def list_queries(project: Project) -> dict[str, Query]:
    """Those in the settings, those harvested by hand, and `dropped` if a folder is watched."""
    settings = project.settings(EntrezSettings)
    queries = {DROPPED: Query.model_construct()} if settings.drop_folder else {}
    for dataset in project.lake.names("entrez/"):
        name, _, stage = dataset.removeprefix("entrez/").partition(".")
        if stage == "raw" and (meta := stored(project, name, stage).meta).get("by_hand"):
            queries[name] = Query.model_construct(**meta["query"] | {"files": ()})
    return dict(sorted((queries | settings.queries).items()))


def find_query(project: Project, name: str) -> Query:
    queries = list_queries(project)
    if name not in queries:
        raise InputError(
            f"There is no Entrez query {name}{nearest(name, queries)}.",
            "`n3c status` lists them; add one under [entrez.queries] in n3c.toml.",
        )
    return queries[name]


def name_search(
    project: Project, database: str, term: str, name: str, follow: bool
) -> tuple[str, Query]:
    """A search from the command line. An earlier one keeps its name and what it follows."""
    if not re.fullmatch(DATABASE_NAME, database):
        raise InputError(f"{database!r} cannot name a database.", "Give one such as sra or pubmed.")
    if not term:
        raise InputError("The query is empty.", "Give one such as 'Homo sapiens[Organism]'.")
    if follow and database != "sra":
        raise InputError("Only an sra query can follow its accessions.", "Leave out --follow.")
    if name and not re.fullmatch(QUERY_NAME, name):
        raise InputError(
            f"{name!r} cannot name a query.", "Use a-z, digits and single underscores."
        )
    known = list_queries(project)
    same = {n: query for n, query in known.items() if (query.db, query.term) == (database, term)}
    if name in (*known, DROPPED) and name not in same:
        raise InputError(f"Another query is named {name}.", "Choose another name, or forget it.")
    words = "_".join(re.findall("[a-z0-9]+", f"{database} {term}".lower()))[:24].rstrip("_")
    name = name or next(iter(same), f"{words}_{zlib.crc32(f'{database} {term}'.encode()):08x}")
    follows = follow or (name in same and same[name].follow)
    return name, Query(db=database, term=term, follow=follows)


def forget(project: Project, name: str) -> None:
    """Let go of all that a query holds. One in the settings starts afresh at its next run."""
    find_query(project, name)
    lake = project.lake
    with query_lock(project, name):
        for dataset in own_datasets(project, name):
            erase_dataset(lake, dataset)


def query_lock(project: Project, name: str) -> AbstractContextManager[object]:
    return project.lake.lock(f"entrez-query-{name}")


def own_datasets(project: Project, name: str) -> list[str]:
    """The raw dataset, which says that the query exists, comes last."""
    holdings = project.lake.names(f"entrez_holdings/{name}/")
    stages = (dataset_name(name, stage) for stage in ("cleaned", "flat", "raw"))
    return [*holdings, f"quarantine/entrez.{name}", *stages]


def free_old_versions(project: Project, datasets: list[str]) -> None:
    """The version before the current one stays, as a reader may still have it open."""
    lake = project.lake
    current = (dataset for name in datasets if (dataset := lake.current(name)))
    needed = [Version(dataset.name, dataset.version - 1) for dataset in current]
    remove_garbage(lake, find_garbage(lake, datasets.__contains__, needed))
