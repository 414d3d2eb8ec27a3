"""A one-node OpenSearch server, without TLS or logins."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

import httpx
import yaml

from .process import conda_prefix, free_port, is_listening, running, server_folder, unprivileged


class OpenSearchServer(NamedTuple):
    url: str
    process: subprocess.Popen


def _answers(url):
    try:
        return httpx.get(f"{url}/_cluster/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


def _configure(home, folder, port):
    config = shutil.copytree(home / "config", folder / "config")
    # These options write beside the program, where an unprivileged user cannot.
    writers = ("gc.log", "HeapDumpPath", "ErrorFile")
    lines = (config / "jvm.options").read_text().splitlines(keepends=True)
    (config / "jvm.options").write_text(
        "".join(line for line in lines if not any(word in line for word in writers))
    )
    settings = {
        "discovery.type": "single-node",
        "network.host": "127.0.0.1",
        "http.port": port,
        "transport.port": free_port(),
        "path.data": str(folder / "data"),
        "path.logs": str(folder / "logs"),
        "cluster.routing.allocation.disk.threshold_enabled": False,
    }
    (config / "opensearch.yml").write_text(yaml.safe_dump(settings))
    if unprivileged():
        for path in folder.rglob("*"):
            shutil.chown(path, "nobody")
    return config


@contextmanager
def opensearch_server(heavy_use=False):
    """By default it is small and quick to start; `heavy_use` suits benchmarks."""
    prefix = conda_prefix("opensearch")
    home = prefix / "libexec" / "opensearch"
    (home / "plugins").mkdir(exist_ok=True)
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    java = "-Xms1g -Xmx1g" if heavy_use else "-Xms384m -Xmx384m -XX:TieredStopAtLevel=1"
    with server_folder() as folder:
        environment = {
            "PATH": os.environ["PATH"],
            "OPENSEARCH_JAVA_HOME": str(prefix / "lib" / "jvm"),
            "OPENSEARCH_PATH_CONF": str(_configure(home, folder, port)),
            "OPENSEARCH_TMPDIR": str(folder),
            "OPENSEARCH_JAVA_OPTS": java,
        }
        options = {"env": environment, "cwd": folder, **unprivileged()}
        command = [prefix / "bin" / "opensearch"]
        with running(
            command, folder / "log", lambda: is_listening(port) and _answers(url), 300, **options
        ) as process:
            yield OpenSearchServer(url, process)
