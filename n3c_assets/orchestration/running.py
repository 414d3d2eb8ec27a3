"""Running a job from the command line, recorded in the project's Dagster instance."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from textwrap import shorten
from typing import Any

import dagster as dg
import yaml
from dagster._check import CheckError
from dagster._core.errors import DagsterExecutionInterruptedError
from dagster._core.instance import InstanceRef
from filelock import FileLock

from n3c_assets.core.errors import InputError, N3cError
from n3c_assets.core.project import Project
from n3c_assets.orchestration.home import POOLED, prepare_dagster_home
from n3c_assets.orchestration.resources import with_project

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@contextmanager
def project_instance(project: Project) -> Iterator[dg.DagsterInstance]:
    home = prepare_dagster_home(project)
    # The first use creates the instance's tables, which two processes cannot do at once.
    with FileLock(home / "instance.lock"):
        instance = dg.DagsterInstance.from_ref(_read_settings(home))
    with instance:
        yield instance


def _read_settings(home: Path) -> InstanceRef:
    try:
        return InstanceRef.from_dir(str(home), overrides=POOLED)
    except dg.DagsterInvalidConfigError as error:
        cause = error.errors[0].message if error.errors else error.message
    except (yaml.YAMLError, CheckError, UnicodeError) as error:
        cause = str(error)
    raise InputError(
        f"Dagster cannot use {home / 'dagster.yaml'}: {shorten(cause, 200, placeholder=' …')}",
        "Correct the file, or delete it to get the defaults.",
    )


def run_job(
    project: Project,
    definitions: dg.Definitions,
    job_name: str,
    *,
    partition_key: str | None = None,
    ops: Mapping[str, Any] | None = None,
    instance: dg.DagsterInstance | None = None,
) -> dg.ExecuteInProcessResult:
    """Run a job here and now, with `ops` as its steps' configuration.

    A dynamic partition is added if it is new. Our own errors are raised as themselves.
    """
    job = with_project(project.home, definitions).resolve_job_def(job_name)
    config = {"ops": {name: {"config": values} for name, values in (ops or {}).items()}}
    with nullcontext(instance) if instance else project_instance(project) as opened:
        if partition_key and isinstance(job.partitions_def, dg.DynamicPartitionsDefinition):
            opened.add_dynamic_partitions(str(job.partitions_def.name), [partition_key])
        try:
            return job.execute_in_process(
                run_config=_QUIET | config,
                instance=opened,
                partition_key=partition_key,
                # The daemon cannot start again what a command ran.
                tags={"dagster/max_retries": "0"},
            )
        except DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except dg.DagsterError as error:
            if isinstance(error.__cause__, N3cError | OSError):
                raise error.__cause__ from None
            raise
