"""The task seam: every heavy stage is a list of independent tasks on an executor."""

import multiprocessing
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    Executor,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    as_completed,
)
from contextlib import contextmanager
from typing import TypeVar

from n3c_assets.core.errors import cluster_extra
from n3c_assets.core.project import Project

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")


def run_tasks(
    project: Project,
    task: Callable[[Project, ItemT], ResultT],
    items: Iterable[ItemT],
    *,
    label: str,
    python_bound: bool = False,
) -> list[ResultT]:
    """Run `task(project, item)` for each item, and return the results in the items' order.

    A task may run on another machine. So it is a module-level function that reads and writes
    only the lake, and items and results are small and picklable: stored files, never rows.
    It may run twice, so it publishes and discards nothing. It has the secrets that the caller
    has read, but not the project's folder.
    `python_bound` uses processes instead of threads, for large work that holds the GIL.
    """
    pending = list(items)
    if pending and project.cluster:
        with cluster_extra("A Dask cluster"):
            from n3c_assets.core.cluster import run_on_cluster
        with progress(label, len(pending)) as advance:
            return run_on_cluster(project, project.cluster, task, pending, advance)
    if len(pending) <= 1:
        return [task(project, item) for item in pending]
    with _executor(project, python_bound) as executor, progress(label, len(pending)) as advance:
        futures = [executor.submit(task, project, item) for item in pending]
        try:
            for future in as_completed(futures):
                future.result()
                advance(1)
        finally:
            for future in futures:
                future.cancel()
        return [future.result() for future in futures]


@contextmanager
def _executor(project: Project, python_bound: bool) -> Iterator[Executor]:
    cores = project.compute.cores
    if python_bound and cores > 1:
        # Forking a process that runs DuckDB's threads can deadlock.
        spawning = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(cores, spawning, forgo_pandas) as processes:
            yield processes
    else:
        # The connection keeps the shared database, and its caches, open between tasks.
        with project.connect(), ThreadPoolExecutor(cores) as threads:
            yield threads


def forgo_pandas() -> None:
    """For a process of ours that needs no pandas, which Arrow would take 0.3 s to import."""
    sys.meta_path.insert(0, _NoPandas())


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("This process does without pandas.", name=name)


@contextmanager
def progress(label: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Show a bar on a terminal, and nothing elsewhere. Yields the function that advances it."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        bar = bars.add_task(escape(label), total=total)
        yield lambda amount: bars.advance(bar, amount)
