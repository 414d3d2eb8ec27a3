"""Installing server programs from conda-forge, and running them for the length of a block."""

import asyncio
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock

# Not under the home folder: servers that refuse root run as `nobody`, who must reach them.
CACHE = Path(os.environ.get("N3C_TESTS_CACHE", f"/var/tmp/n3c-test-servers-{os.getuid()}"))


def conda_prefix(package):
    """The folder where a conda-forge package is installed, after installing it once."""
    prefix = CACHE / package
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / f"{package}.lock"):
        if not (prefix / "installed").exists():
            asyncio.run(_install(package, prefix))
            (prefix / "installed").touch()
    return prefix


async def _install(package, prefix):
    import rattler

    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [package], virtual_packages=machine)
    await rattler.install(records, prefix, cache_dir=CACHE / "packages", show_progress=False)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, seconds=120, what="the condition", pause=0.2):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(pause)
    return value


def unprivileged():
    """Options for `subprocess` that drop root, which some servers refuse."""
    if os.geteuid():
        return {}
    return {"user": "nobody", "group": 65534, "extra_groups": []}


@contextmanager
def server_folder():
    """A temporary folder that an unprivileged server can write to."""
    with tempfile.TemporaryDirectory(prefix="n3c-server-", dir="/tmp") as name:
        if unprivileged():
            shutil.chown(name, "nobody")
        yield Path(name)


@contextmanager
def running(command, log, ready, seconds=180, **options):
    """Start a process, wait for `ready()`, and kill it and its descendants afterwards."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, **options
        )
    try:
        wait_until(lambda: process.poll() is not None or ready(), seconds, str(command[0]))
        if process.poll() is not None:
            raise RuntimeError(f"{command[0]} stopped:\n{log.read_text()[-4000:]}")
        yield process
    finally:
        kill_tree(process)


def kill_tree(process):
    if process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(process.pid)
            for member in [root, *root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
    process.wait()
