"""The project's Dagster home, and serving the UI from it."""

import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import yaml

from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project

# Runs with one value of this tag, such as a site's, take turns.
SERIAL_TAG = "n3c/serial"

_INSTANCE = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    # Every event is in the UI; this only keeps them out of the terminal.
    "python_logs": {"python_log_level": "WARNING"},
    "sensors": {"use_threads": True, "num_workers": 4},
    "run_monitoring": {"enabled": True, "max_runtime_seconds": 14400},
    "run_retries": {"enabled": True, "max_retries": 1, "retry_on_asset_or_op_failure": False},
    "retention": {"sensor": {"purge_after_days": {"skipped": 7}}},
    "concurrency": {
        "pools": {"granularity": "run", "default_limit": 1},
        "runs": {
            "max_concurrent_runs": 4,
            "tag_concurrency_limits": [
                {"key": SERIAL_TAG, "limit": 1, "value": {"applyLimitPerUniqueValue": True}}
            ],
        },
    },
}
_WORKSPACE = {
    "load_from": [
        {"python_module": {"module_name": "n3c_assets.definitions", "location_name": "n3c_assets"}}
    ]
}


def prepare_dagster_home(project: Project) -> Path:
    """Write Dagster's two files where they are missing; an operator may have edited them."""
    home = project.home / "dagster"
    home.mkdir(mode=0o700, exist_ok=True)
    for name, document in (("dagster.yaml", _INSTANCE), ("workspace.yaml", _WORKSPACE)):
        if not (home / name).exists():
            (home / name).write_text(yaml.safe_dump(document), encoding="utf-8")
    return home


def serve(project: Project, port: int, say: Callable[[str], None]) -> NoReturn:
    """Become Dagster's web server and daemon, on loopback."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise InputError(f"Port {port} is in use.", "Choose another with --port.") from None
    home = prepare_dagster_home(project)
    say(f"Serving http://127.0.0.1:{port} until you press Ctrl-C.")
    sys.stdout.flush()
    command = [sys.executable, "-m", "dagster", "dev", "-w", str(home / "workspace.yaml")]
    command += ["--host", "127.0.0.1", "--port", str(port), "--log-level", "warning"]
    environment = os.environ | {"DAGSTER_HOME": str(home), "N3C_HOME": str(project.home)}
    os.execve(sys.executable, command, environment)
