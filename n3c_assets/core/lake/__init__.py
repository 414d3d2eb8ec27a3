"""The lake: immutable files, and one small manifest per dataset that says which are current."""

from n3c_assets.core.lake.lake import Lake
from n3c_assets.core.lake.manifest import Contents, Dataset, Link, Record, StoredFile, Table
from n3c_assets.core.lake.store import LocalStore, Store

__all__ = [
    "Contents",
    "Dataset",
    "Lake",
    "Link",
    "LocalStore",
    "Record",
    "Store",
    "StoredFile",
    "Table",
]
