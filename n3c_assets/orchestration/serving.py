"""Serving the Dagster UI and running its daemon."""

import os
import signal
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets.orchestration.running import project_instance

# Dagster recommends `dg dev`, which needs a source checkout.
_SUPERSEDED = "ignore:Function `dev_command` is superseded"
_PROGRAMS = {
    None: ("dagster", "dev"),
    "webserver": ("dagster_webserver",),
    "daemon": ("dagster._daemon", "run"),
}


def serve(
    project: Project,
    port: int,
    say: Callable[[str], None],
    host: str = "127.0.0.1",
    only: str | None = None,
) -> NoReturn:
    """Become Dagster's web server and daemon, or `only` one of the two."""
    # Both would create the instance's tables at once, and neither explains a missing database.
    with project_instance(project) as instance:
        home = Path(instance.root_directory)
    options = ["-w", str(home / "workspace.yaml"), "--log-level", "warning"]
    if only == "daemon":
        say("Running the sensors and the run queue until you press Ctrl-C.")
    else:
        try:
            socket.create_server((host, port)).close()
        except OSError as error:
            raise InputError(
                f"Cannot serve on {host}:{port}: {os.strerror(error.errno or 0)}.",
                "Choose another port with --port.",
            ) from None
        options += ["--host", host, "--port", str(port)]
        say(f"Serving http://{host}:{port} until you press Ctrl-C.")
    sys.stdout.flush()
    environment = os.environ | {"DAGSTER_HOME": str(home), "N3C_HOME": str(project.home)}
    command = [sys.executable, "-W", _SUPERSEDED, "-m", *_PROGRAMS[only], *options]
    # A shell's background job ignores Ctrl-C, and Dagster would then ignore SIGTERM as well.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, command, environment)
