"""Where IDs are kept: one small interface, over SQLite and over MongoDB."""

from collections.abc import Iterator
from contextlib import contextmanager

from n3c_assets.biomarkers.settings import BiomarkerSettings
from n3c_assets.biomarkers.stores.base import Store
from n3c_assets.core.project import Project


@contextmanager
def connect_store(project: Project) -> Iterator[Store]:
    """The configured store, not yet compared with the lake; see `registry.open_registry`."""
    settings = project.settings(BiomarkerSettings)
    if settings.mongodb_url:
        from n3c_assets.biomarkers.stores.mongodb import open_mongodb

        opened = open_mongodb(settings, project.secret("mongodb_password"))
    else:
        from n3c_assets.biomarkers.stores.embedded import open_embedded

        opened = open_embedded(project.path(settings.embedded_file))
    with opened as store:
        yield store
