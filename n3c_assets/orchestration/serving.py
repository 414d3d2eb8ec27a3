"""Serving the Dagster UI and running its daemon."""

import errno
import os
import signal
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project

LOOPBACK = "127.0.0.1"
# Dagster recommends `dg dev`, which needs a source checkout.
_SUPERSEDED = "ignore:Function `dev_command` is superseded"
_PROGRAMS = {
    None: ("dagster", "dev"),
    "webserver": ("dagster_webserver",),
    "daemon": ("dagster._daemon", "run"),
}


def require_free_port(host: str, port: int) -> None:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except OSError as error:
        cause = (
            error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        )
        raise InputError(
            f"Cannot serve on {host}:{port}: {cause}.",
            "Choose another port with --port."
            if error.errno in (errno.EADDRINUSE, errno.EACCES)
            else "Give --host an address of this machine.",
        ) from None


def serve(
    project: Project, host: str, port: int, say: Callable[[str], None], only: str | None = None
) -> NoReturn:
    """Become Dagster's web server and daemon, or `only` one of the two."""
    if only != "daemon":
        require_free_port(host, port)
    from n3c_assets.orchestration.running import project_instance

    # Both would create the instance's tables at once, and neither explains a missing database.
    with project_instance(project) as instance:
        home = Path(instance.root_directory)
    options = ["-w", str(home / "workspace.yaml"), "--log-level", "warning"]
    if only == "daemon":
        say("Running the sensors and the run queue until you press Ctrl-C.")
    else:
        options += ["--host", host, "--port", str(port)]
        say(
            f"Serving http://{host}:{port} until you press Ctrl-C. It answers in about ten seconds."
        )
    sys.stdout.flush()
    environment = os.environ | {"DAGSTER_HOME": str(home), "N3C_HOME": str(project.home)}
    command = [sys.executable, "-W", _SUPERSEDED, "-m", *_PROGRAMS[only], *options]
    # A shell's background job ignores Ctrl-C, and Dagster would then ignore SIGTERM as well.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, command, environment)
