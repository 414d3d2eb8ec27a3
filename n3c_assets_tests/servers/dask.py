"""A Dask scheduler behind TLS, and worker processes that each have a folder of their own."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from .process import free_port, is_listening, running, server_folder, wait_until
from .seaweedfs import S3_ENVIRONMENT

_ROOT = Path(__file__).parents[2]
# Every address is given: left to itself, Dask finds its own by aiming at a public one.
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_AS_DEPLOYED = {
    "DASK_DISTRIBUTED__SCHEDULER__WORKER_SATURATION": "1",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
}


class Worker(NamedTuple):
    process: object
    folder: Path


def write_certificate(folder):
    """A new authority and its certificate, as the TLS settings of [cluster]."""
    subprocess.run([_ROOT / "deploy/make-certificates.sh", folder], check=True, capture_output=True)
    names = {"ca_file": "dask-ca.pem", "certificate_file": "dask.pem", "key_file": "dask.key"}
    return {setting: str(folder / name) for setting, name in names.items()}


class DaskCluster:
    def __init__(self, stack):
        self._stack = stack
        self._folder = stack.enter_context(server_folder())
        port, tls = free_port(), write_certificate(self._folder)
        self._tls = ["--tls-ca-file", tls["ca_file"], "--tls-cert", tls["certificate_file"]]
        self._tls += ["--tls-key", tls["key_file"]]
        self.settings = {"scheduler": f"tls://127.0.0.1:{port}", **tls}
        self.workers = []
        arguments = ["scheduler", "--protocol", "tls", "--port", port]
        self.scheduler = self._start(arguments, self._folder, lambda: is_listening(port))

    def add_workers(self, count):
        """Start single-threaded workers, with no secret but the bucket's."""
        added = []
        for _ in range(count):
            folder = self._stack.enter_context(server_folder())
            arguments = ["worker", self.settings["scheduler"], "--nthreads", 1, "--no-nanny"]
            arguments += ["--local-directory", folder, "--memory-limit", "4GB"]
            added.append(Worker(self._start(arguments, folder, lambda: True), folder))
        for worker in added:
            log = worker.folder / "log"
            wait_until(lambda log=log: "Registered to" in log.read_text(), what="a worker")
        self.workers += added
        return added

    def logs(self):
        folders = [self._folder, *(worker.folder for worker in self.workers)]
        return "".join((folder / "log").read_text() for folder in folders)

    def _start(self, arguments, folder, ready):
        inherited = {n: value for n, value in os.environ.items() if not n.startswith("N3C_")}
        own = {"HOME": str(folder), "TMPDIR": str(folder), "PYTHONPATH": _ROOT}
        command = [sys.executable, "-m", "dask", *arguments, *_LOOPBACK, *self._tls]
        environment = inherited | own | S3_ENVIRONMENT | _AS_DEPLOYED
        return self._stack.enter_context(
            running(command, folder / "log", ready, cwd=folder, env=environment)
        )


@contextmanager
def dask_cluster(workers):
    with ExitStack() as stack:
        cluster = DaskCluster(stack)
        cluster.add_workers(workers)
        yield cluster
