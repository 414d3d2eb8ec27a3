"""Sensors that tell the health-check groups of crashes and overdue sites."""

from functools import cache
from pathlib import Path

import dagster as dg

from n3c_assets.clinical.quality.events import crash_event, overdue_events
from n3c_assets.clinical.quality.outbox import notify
from n3c_assets.clinical.quality.settings import NotificationSettings
from n3c_assets.clinical.zip_names import today
from n3c_assets.core.domains import domain_modules
from n3c_assets.core.project import Project
from n3c_assets.orchestration.resources import ProjectResource


def _with_groups(project: ProjectResource) -> Project | None:
    opened = project.open() if project.exists else None
    return opened if opened and opened.settings(NotificationSettings).groups else None


@dg.sensor(default_status=dg.DefaultSensorStatus.RUNNING, minimum_interval_seconds=300)
def health_checks(project: ProjectResource) -> dg.SkipReason:
    """Tells of overdue sites, and sends again the notifications that could not be delivered."""
    opened = _with_groups(project)
    if opened is None:
        return dg.SkipReason("No group is set under [notifications].")
    if problems := notify(opened, list(overdue_events(opened, today()))):
        raise dg.Failure(" ".join(problems))
    return dg.SkipReason("Nothing is waiting to be sent.")


@cache
def _domains(home: Path) -> dict[str, str]:
    """The domain of each job and of each step that makes assets."""
    found: dict[str, str] = {}
    for module in domain_modules("orchestration.{}.definitions"):
        definitions: dg.Definitions = module.build(Project.open(home))
        assets = (a for a in definitions.assets or () if isinstance(a, dg.AssetsDefinition))
        names = [asset.node_def.name for asset in assets if asset.is_executable]
        names += [job.name for job in definitions.jobs or ()]
        found |= dict.fromkeys(names, module.__name__.split(".")[-2])
    return found


@dg.run_failure_sensor(
    default_status=dg.DefaultSensorStatus.RUNNING, monitor_all_code_locations=True
)
def crashes(context: dg.RunFailureSensorContext, project: ProjectResource) -> None:
    """Tells of a failed run of any domain, unless it is about to be tried again."""
    opened, run = _with_groups(project), context.dagster_run
    if opened is None or run.tags.get("dagster/will_retry") == "true":
        return
    steps = [str(event.step_key) for event in context.get_step_failure_events()]
    domains = _domains(opened.home)
    names = [*steps, run.job_name, *(run.step_keys_to_execute or ())]
    domain = next((domains[name] for name in names if name in domains), "")
    site = run.tags.get("dagster/partition", "") if domain == "clinical" else ""
    notify(opened, [crash_event(run.run_id, run.job_name, steps, domain, site)])
