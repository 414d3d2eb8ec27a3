"""Sending tasks to a Dask scheduler, and waiting for them."""

import pickle
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from operator import itemgetter
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import distributed
from dask.base import annotate
from dask.task_spec import Task

from n3c_assets.core.cluster.errands import SOFTWARE, prepare_errand, run_broadcast, run_call
from n3c_assets.core.errors import InputError, UnavailableError
from n3c_assets.core.project import Project
from n3c_assets.core.settings import ClusterSettings

_CONNECT_SECONDS = 15
_clients: dict[tuple[Path, ClusterSettings], Any] = {}
_clients_lock = threading.Lock()


def run_on_cluster(
    project: Project,
    settings: ClusterSettings,
    task: Callable[[Project, Any], Any],
    items: list[Any],
    advance: Callable[[float], None],
) -> list[Any]:
    try:
        client = _client(project, settings)
        with prepare_errand(project) as errand:
            calls = [pickle.dumps((errand, task, item)) for item in items]
            futures = _submit(client, task.__name__.strip("_"), calls)
            try:
                results = {}
                for future in _as_completed(client, futures, settings):
                    results[future.key] = _result(future, settings)
                    advance(1)
                return [results[future.key] for future in futures]
            finally:
                for future in futures:
                    future.release()
    except distributed.client.ClosedClientError:
        raise _lost(settings) from None


def run_on_every_worker(
    project: Project, settings: ClusterSettings, task: Callable[[Project, None], None]
) -> None:
    """Run a task once on each worker that is connected now."""
    client = _client(project, settings)
    with prepare_errand(project) as errand:
        try:
            answers = client.run(run_broadcast, SOFTWARE, pickle.dumps((errand, task, None)))
        except (OSError, distributed.client.ClosedClientError):
            raise UnavailableError(
                f"A part of the cluster {settings.scheduler} went away.", "Run this again."
            ) from None
    for _, error in map(pickle.loads, answers.values()):
        if error:
            raise error


def _submit(client: Any, name: str, calls: list[bytes]) -> list[Any]:
    """Calls start in their order, which puts the largest first."""
    stage = f"{name}-{uuid.uuid4().hex}"
    keys = [(stage, -number) for number in range(len(calls))]
    # A producer waits on the scheduler for a free worker. Others are dealt out at once, blindly.
    graph = {
        key: Task(key, run_call, SOFTWARE, call, _data_producer=True)
        for key, call in zip(keys, calls, strict=True)
    }
    with annotate(priority=itemgetter(1)):
        return list(client.get(graph, keys, sync=False))


def _client(project: Project, settings: ClusterSettings) -> Any:
    """One connection for each process, made again if the scheduler was lost."""
    with _clients_lock:
        client = _clients.get((project.home, settings))
        if client is None or client.status != "running":
            try:
                client = _clients[project.home, settings] = distributed.Client(  # type: ignore[no-untyped-call]
                    settings.scheduler,
                    security=_security(project, settings),
                    timeout=min(_CONNECT_SECONDS, settings.wait_seconds),
                    set_as_default=False,
                    direct_to_workers=False,
                )
            except OSError as error:
                raise UnavailableError(
                    f"Cannot reach the Dask scheduler {settings.scheduler}: "
                    f"{error.__cause__ or error}.",
                    "Check that it runs, and the address and certificates in [cluster].",
                ) from None
        return client


def _security(project: Project, settings: ClusterSettings) -> Any:
    if not settings.scheduler.startswith("tls://"):
        return None
    named = (settings.ca_file, settings.certificate_file, settings.key_file)
    authority, certificate, key = (str(project.path(name)) for name in named)
    for path in (authority, certificate, key):
        if not Path(path).is_file():
            raise InputError(f"{path} does not exist.", "Correct the TLS files in [cluster].")
    return distributed.Security(  # type: ignore[no-untyped-call]
        require_encryption=True,
        tls_ca_file=authority,
        tls_client_cert=certificate,
        tls_client_key=key,
    )


def _as_completed(client: Any, futures: list[Any], settings: ClusterSettings) -> Iterator[Any]:
    """Dask would wait for ever for a worker. Tasks go first, as they make a cluster scale up."""
    done: SimpleQueue[Any] = SimpleQueue()
    for future in futures:
        future.add_done_callback(done.put)
    waiting, staffed_at = len(futures), time.monotonic()
    while waiting:
        try:
            finished = done.get(timeout=min(2, settings.wait_seconds))
        except Empty:
            finished = None
        if finished or _has_workers(client, settings):
            staffed_at = time.monotonic()
        elif time.monotonic() - staffed_at > settings.wait_seconds:
            raise UnavailableError(
                f"The cluster {settings.scheduler} had no worker for {settings.wait_seconds:g} s.",
                "Start workers, or raise cluster.wait_seconds, and run it again.",
            )
        if finished:
            waiting -= 1
            yield finished


def _has_workers(client: Any, settings: ClusterSettings) -> bool:
    try:
        return bool(client.nthreads())
    except (OSError, AttributeError):
        raise _lost(settings) from None


def _result(future: Any, settings: ClusterSettings) -> Any:
    try:
        result, error = pickle.loads(future.result())
    except distributed.KilledWorker:
        raise UnavailableError(
            "One task ended every worker that tried it, most likely for lack of memory.",
            "Give the workers more memory, or lower compute.task_rows, and run it again.",
        ) from None
    except (CancelledError, OSError):
        raise _lost(settings) from None
    if error:
        raise error
    return result


def _lost(settings: ClusterSettings) -> UnavailableError:
    return UnavailableError(
        f"The Dask scheduler {settings.scheduler} went away.", "Restart it, and run this again."
    )
