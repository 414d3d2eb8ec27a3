"""Making a deletion from an S3 lake reach the machines that hold copies of its files."""

from n3c_assets.core.errors import cluster_extra
from n3c_assets.core.project import Project
from n3c_assets.core.settings import LakeSettings


def remove_deleted_copies(project: Project) -> None:
    """From this machine and from every connected worker."""
    _forget_deleted(project, None)
    if project.cluster and project.settings(LakeSettings).is_s3:
        with cluster_extra("A Dask cluster"):
            from n3c_assets.core.cluster import run_on_every_worker
        run_on_every_worker(project, project.cluster, _forget_deleted)


def _forget_deleted(project: Project, _: None) -> None:
    project.lake.store.forget_deleted()
