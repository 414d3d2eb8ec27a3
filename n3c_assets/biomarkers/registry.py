"""Opening the ID store for use: checked against the lake before, and published to it after."""

from collections.abc import Iterator
from contextlib import contextmanager

from n3c_assets.biomarkers import mirror
from n3c_assets.biomarkers.audit import require_safe_to_use
from n3c_assets.biomarkers.review import adopt_unreviewed
from n3c_assets.biomarkers.settings import BiomarkerSettings
from n3c_assets.biomarkers.stores import connect_store
from n3c_assets.biomarkers.stores.base import Store
from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Dataset
from n3c_assets.core.project import Project

LOCK = "biomarkers"


def is_in_use(project: Project) -> bool:
    has_server = project.settings(BiomarkerSettings).mongodb_url
    return bool(has_server or project.lake.current(mirror.PUBLISHED))


@contextmanager
def open_registry(project: Project) -> Iterator[Store]:
    """One project's writers take turns. The store keeps those of several projects apart."""
    with project.lake.lock(LOCK), connect_store(project) as store, project.connect():
        published = catch_up(project, store)
        try:
            yield store
        except InputError:
            catch_up(project, store)
            raise
        if store.revision() != published.meta["revision"]:
            catch_up(project, store)


def catch_up(project: Project, store: Store) -> Dataset:
    """Publish the store's state, unless it is a store that the lake cannot follow."""
    lake = project.lake
    dataset = lake.current(mirror.PUBLISHED)
    published = mirror.documents_of(dataset)
    revision = store.revision()
    if dataset and store.token(dataset.meta["revision"]) == dataset.meta["token"]:
        documents = mirror.with_commits(lake, store, published, dataset.meta["revision"], revision)
        # Counts cannot be compared while another project is writing.
        if mirror.has_same_counts(project, store, documents) or store.revision() != revision:
            return mirror.publish(project, store, documents, revision)
        lake.discard(documents.files[len(published.files) :])
    documents = mirror.snapshot(lake, store, revision)
    # Commits made during the snapshot complete what it saw of them.
    settled = store.revision()
    documents = mirror.with_commits(lake, store, documents, revision, settled)
    try:
        require_safe_to_use(project, documents, published)
    except InputError:
        lake.discard(documents.files)
        raise
    if not settled:
        # The first commit's token is what tells this store from another.
        store.commit(1, {})
    adopt_unreviewed(store)
    revision = store.revision()
    documents = mirror.with_commits(lake, store, documents, settled, revision)
    return mirror.publish(project, store, documents, revision)
