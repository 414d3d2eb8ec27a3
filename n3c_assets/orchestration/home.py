"""The project's Dagster home: how its instance queues, watches and stores runs."""

import os
import re
from importlib import import_module
from pathlib import Path

import yaml

from n3c_assets.core.errors import InputError, UnavailableError, cluster_extra
from n3c_assets.core.project import Project

# Runs with one value of this tag, such as a site's, take turns.
SERIAL_TAG = "n3c/serial"

_POSTGRES_SECRET = "dagster_postgres_url"
_POSTGRES_VARIABLE = "N3C_DAGSTER_STORAGE"
_POSTGRES = {"storage": {"postgres": {"postgres_url": {"env": _POSTGRES_VARIABLE}}}}
POOLED = {
    "instance_class": {"module": "n3c_assets.orchestration.storage", "class": "PooledInstance"}
}
_INSTANCE = {
    **POOLED,
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    # Every event is in the UI; this only keeps them out of the terminal.
    "python_logs": {"python_log_level": "WARNING"},
    # Steps print nothing, and capturing that would take four processes for each run.
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    },
    "sensors": {"use_threads": True, "num_workers": 4},
    "run_queue": {"dequeue_interval_seconds": 2},
    "run_launcher": {"module": "n3c_assets.orchestration.liveness", "class": "WatchfulLauncher"},
    "run_monitoring": {"enabled": True, "max_runtime_seconds": 14400, "poll_interval_seconds": 20},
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
    _choose_storage(project, home / "dagster.yaml")
    return home


def _choose_storage(project: Project, instance_file: Path) -> None:
    """Move to PostgreSQL once its secret is given. The URL stays out of the file."""
    url, text = project.secret(_POSTGRES_SECRET), instance_file.read_text(encoding="utf-8")
    if url is None:
        if _POSTGRES_VARIABLE in text:
            raise InputError(
                f"Dagster's history is in PostgreSQL, but secret {_POSTGRES_SECRET} is missing.",
                f"Give it or, to go back to SQLite, remove `storage` from {instance_file}.",
            )
        return
    os.environ[_POSTGRES_VARIABLE] = _working_address(url.get_secret_value())
    if not re.search(r"^storage:", text, re.MULTILINE):
        instance_file.write_text(f"{text.rstrip()}\n{yaml.safe_dump(_POSTGRES)}", encoding="utf-8")


def _working_address(url: str) -> str:
    """Try the server once. Dagster would retry at length, and then not say what is wrong."""
    import psycopg

    with cluster_extra("Dagster on PostgreSQL"):
        import_module("dagster_postgres")
    malformed = InputError(
        f"The secret {_POSTGRES_SECRET} is not a PostgreSQL URL.",
        "Give postgresql://user:password@host:port/database, with any @ or / in the password "
        "written as %40 or %2F.",
    )
    parts = re.fullmatch(r"postgres(?:ql)?(?:\+\w+)?://((?:[^@/]*@)?[^@]+)", url)
    if not parts:
        raise malformed
    try:
        psycopg.connect(f"postgresql://{parts[1]}", connect_timeout=10).close()
    except psycopg.ProgrammingError:
        raise malformed from None
    except psycopg.OperationalError as error:
        raise UnavailableError(
            f"Cannot use Dagster's database: {str(error).splitlines()[0]}.",
            f"Check the server, and the secret {_POSTGRES_SECRET}.",
        ) from None
    # SQLAlchemy would choose psycopg 3, with which Dagster's runs fail.
    return f"postgresql+psycopg2://{parts[1]}"
