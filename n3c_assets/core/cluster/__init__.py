"""Running tasks on Dask workers, which share nothing with the caller but the lake."""

from n3c_assets.core.cluster.client import run_on_cluster, run_on_every_worker

__all__ = ["run_on_cluster", "run_on_every_worker"]
