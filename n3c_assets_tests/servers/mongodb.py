"""A standalone MongoDB server, with no replica set and so no transactions."""

from contextlib import contextmanager
from subprocess import Popen
from typing import NamedTuple

from n3c_assets_tests.servers.process import (
    conda_prefix,
    free_port,
    is_listening,
    running,
    server_folder,
)


class MongoServer(NamedTuple):
    url: str
    process: Popen


@contextmanager
def mongodb_server(folder=None, port=None):
    """Give the `folder` and `port` of a server that has stopped to start it again."""
    port = port or free_port()
    with server_folder() as temporary:
        folder = folder or temporary
        command = [conda_prefix("mongodb") / "bin" / "mongod", "--dbpath", folder]
        command += ["--bind_ip", "127.0.0.1", "--port", port, "--nounixsocket"]
        command += ["--wiredTigerCacheSizeGB", "2"]
        command += ["--setParameter", "diagnosticDataCollectionEnabled=false"]
        with running(command, folder / "log", lambda: is_listening(port)) as process:
            yield MongoServer(f"mongodb://127.0.0.1:{port}", process)
