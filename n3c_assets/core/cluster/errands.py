"""What travels with a task, and how a worker stands in for the caller's project.

Calls and results are opaque bytes, and no task fails in Dask's eyes, so Dask has nothing of ours
to log. Secrets go through the lake, sealed with a key that comes with the call: the lake alone
cannot open them, and the scheduler never carries them.
"""

import asyncio
import json
import pickle
import threading
import traceback
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import distributed
import duckdb
from cryptography.fernet import Fernet
from pydantic import SecretStr

from n3c_assets import __version__
from n3c_assets.core.errors import InputError, N3cError, UnavailableError
from n3c_assets.core.project import Project, all_sections
from n3c_assets.core.settings import LakeSettings

# Tasks divide rows by DuckDB's hash(), which differs between its versions.
SOFTWARE = f"n3c_assets {__version__} on DuckDB {duckdb.__version__}"
_KEPT_SECONDS = 10
_kept: dict[str, Project] = {}
_kept_lock = threading.Lock()


class Errand(NamedTuple):
    document: dict[str, dict[str, Any]]
    # Where in the lake the secrets are, and what opens them.
    envelope: str
    key: bytes


class WorkerProject(Project):
    """The caller's settings and lake, with an empty folder on a worker as its home."""

    def secret(self, name: str) -> SecretStr | None:
        return self.secrets_in_use.get(name) or super().secret(name)

    def path(self, setting: str | Path) -> Path:
        raise N3cError(
            f"A task asked for {setting}, but a worker has no project folder.",
            "Please report this fault.",
        )

    @cached_property
    def cluster(self) -> None:
        """A task's own tasks stay with it. Waiting for a free worker could deadlock."""


@contextmanager
def prepare_errand(project: Project) -> Iterator[Errand]:
    key, envelope = Fernet.generate_key(), f"data/errands/{uuid.uuid4().hex}"
    secrets = {name: value.get_secret_value() for name, value in project.secrets_in_use.items()}
    store = project.lake.store
    store.swap(envelope, None, Fernet(key).encrypt(json.dumps(secrets).encode()))
    try:
        yield Errand(_settings_for_workers(project), envelope, key)
    finally:
        with suppress(UnavailableError):
            store.delete(envelope)


def _settings_for_workers(project: Project) -> dict[str, dict[str, Any]]:
    """The settings as the caller's variables leave them, without its own cache folder."""
    document = {
        section.table: project.settings(section).model_dump(exclude_unset=True, by_alias=True)
        for section in all_sections()
    }
    document["lake"].pop("cache", None)
    if not (lake := project.settings(LakeSettings)).is_s3:
        document["lake"]["location"] = str(project.path(lake.location))
    return document


def run_call(software: str, call: bytes, worker: Any = None) -> bytes:
    """On a worker: the task's result and its error, one of which is None."""
    try:
        if software != SOFTWARE:
            raise InputError(
                f"A worker runs {SOFTWARE}, and this is {software}.",
                "Install the same version everywhere.",
            )
        errand, task, item = pickle.loads(call)
        return pickle.dumps((task(_project_for(errand, worker), item), None))
    except Exception as error:
        return pickle.dumps((None, _portable(error)))


async def run_broadcast(software: str, call: bytes, dask_worker: Any) -> bytes:
    """Dask runs a broadcast on the worker's event loop, which must stay free."""
    return await asyncio.to_thread(run_call, software, call, dask_worker)


def _project_for(errand: Errand, worker: Any) -> Project:
    """It is kept for a while with DuckDB open, as opening that takes longer than a small task."""
    with _kept_lock:
        if errand.envelope not in _kept:
            project, closer = _stand_in(errand, worker or distributed.get_worker()), ExitStack()
            closer.enter_context(project.connect())
            closer.callback(_kept.pop, errand.envelope)
            _kept[errand.envelope] = project

            def forget() -> None:
                with _kept_lock:
                    closer.close()

            timer = threading.Timer(_KEPT_SECONDS, forget)
            timer.daemon = True
            timer.start()
        return _kept[errand.envelope]


def _stand_in(errand: Errand, worker: Any) -> Project:
    compute = errand.document["compute"] | {"threads": worker.state.nthreads}
    if limit := worker.memory_manager.memory_limit:
        compute["memory_limit"] = limit
    # Dask removes this folder when the worker ends or, after a kill, when the next one starts.
    home = Path(worker.local_directory) / "n3c"
    project = WorkerProject(home, errand.document | {"compute": compute})
    sealed = project.lake.store.read(errand.envelope)
    if sealed is None:
        raise InputError(
            f"Worker {worker.name} does not see the lake {errand.document['lake']['location']}.",
            "Put the lake on S3, or on a file system that every worker has at that path.",
        )
    lent = json.loads(Fernet(errand.key).decrypt(sealed.data))
    project.secrets_in_use.update({name: SecretStr(value) for name, value in lent.items()})
    return project


def _portable(error: Exception) -> Exception:
    """The error as one that survives pickling, with where it happened."""
    if isinstance(error, N3cError):
        return error
    frames = "".join(traceback.format_tb(error.__traceback__))
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note(f"On a worker:\n{frames}")
    return copy
