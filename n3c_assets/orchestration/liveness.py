"""Noticing that a run's process was killed, so that the run frees its place in the queue.

A run holds a file lock for as long as it executes, and the kernel drops that lock with the
process. Dagster's run monitor asks the launcher below, fails the run, and retries it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from dagster._core.launcher import CheckRunHealthResult, WorkerStatus

from n3c_assets.core.scratch import held


def _sign_of_life(instance: dg.DagsterInstance, run_id: str) -> Path:
    return Path(instance.root_directory) / "running" / run_id


@contextmanager
def alive(instance: dg.DagsterInstance | None, run: dg.DagsterRun | None) -> Iterator[None]:
    """Mark a run as executing in this process."""
    if not (instance and run and isinstance(instance.run_launcher, WatchfulLauncher)):
        yield
        return
    sign = _sign_of_life(instance, run.run_id)
    # The monitor must never find the sign before it is locked.
    draft = sign.with_suffix(".new")
    draft.mkdir(parents=True, exist_ok=True)
    with held(draft):
        draft.replace(sign)
        try:
            yield
        finally:
            sign.rmdir()


class WatchfulLauncher(dg.DefaultRunLauncher):
    """The default launcher, which can also tell the monitor that a run has died."""

    @property
    def supports_check_run_worker_health(self) -> bool:
        return True

    def check_run_worker_health(self, run: dg.DagsterRun) -> CheckRunHealthResult:
        sign = _sign_of_life(self._instance, run.run_id)
        try:
            with held(sign):
                sign.rmdir()
        except (BlockingIOError, FileNotFoundError):
            # A run with no sign here is another machine's, and is left to the time limit.
            return CheckRunHealthResult(WorkerStatus.RUNNING)
        return CheckRunHealthResult(WorkerStatus.NOT_FOUND, "Its process was killed.")
