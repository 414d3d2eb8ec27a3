"""Sending tasks to a Dask scheduler, and waiting for them."""

import pickle
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from pathlib import Path
from typing import Any

import distributed

from n3c_assets.core.cluster.errands import SOFTWARE, prepare_errand, run_call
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
            executor = client.get_executor(pure=False)
            futures = [
                executor.submit(
                    run_call,
                    SOFTWARE,
                    pickle.dumps((errand, task, item)),
                    key=f"{task.__name__.strip('_')}-{uuid.uuid4().hex}",
                )
                for item in items
            ]
            try:
                results = {}
                for future in _as_completed(client, futures, settings):
                    results[future] = _result(future, settings)
                    advance(1)
                return [results[future] for future in futures]
            finally:
                for future in futures:
                    future.cancel()
    except distributed.client.ClosedClientError:
        raise _lost(settings) from None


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


def _as_completed(
    client: Any, futures: list[Future[bytes]], settings: ClusterSettings
) -> Iterator[Future[bytes]]:
    """Dask would wait for ever for a worker. Tasks go first, as they make a cluster scale up."""
    waiting, staffed_at = set(futures), time.monotonic()
    while waiting:
        done, waiting = wait(waiting, min(2, settings.wait_seconds), FIRST_COMPLETED)
        yield from done
        try:
            if done or client.nthreads():
                staffed_at = time.monotonic()
        except (OSError, AttributeError):
            raise _lost(settings) from None
        if time.monotonic() - staffed_at > settings.wait_seconds:
            raise UnavailableError(
                f"The cluster {settings.scheduler} had no worker for {settings.wait_seconds:g} s.",
                "Start workers, or raise cluster.wait_seconds, and run it again.",
            )


def _result(future: Future[bytes], settings: ClusterSettings) -> Any:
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
