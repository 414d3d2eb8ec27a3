"""Assembling the whole asset graph."""

from pathlib import Path

import dagster as dg

from n3c_assets.core.domains import domain_modules
from n3c_assets.core.project import SETTINGS_FILE, Project
from n3c_assets.orchestration.resources import with_project


def build_definitions(home: Path) -> dg.Definitions:
    """Every domain's definitions. This needs no network, secret or data, and no project."""
    project = Project.open(home) if (home / SETTINGS_FILE).exists() else Project(home, {})
    parts = [module.build(project) for module in domain_modules("orchestration.{}.definitions")]
    automation = dg.AutomationConditionSensorDefinition(
        "rebuild_downstream",
        target=dg.AssetSelection.all(),
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=10,
        description="Rebuilds pooled datasets and indices when their inputs change.",
    )
    return with_project(home, *parts, dg.Definitions(sensors=[automation]))
