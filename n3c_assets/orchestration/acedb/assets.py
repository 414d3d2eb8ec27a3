"""From `.ace` files to the table of genes."""

import dagster as dg
from pydantic import Field

from n3c_assets.acedb.applying import choose_models
from n3c_assets.acedb.output.checks import run_checks
from n3c_assets.acedb.pending import apply_pending, stage_dropped, stage_pending
from n3c_assets.acedb.publishing import GENES
from n3c_assets.acedb.settings import AceSettings
from n3c_assets.acedb.store.database import DATASET
from n3c_assets.core.project import Project
from n3c_assets.orchestration.reporting import (
    Result,
    balance_check,
    findings_check,
    listing,
    table_metadata,
)
from n3c_assets.orchestration.resources import ProjectResource

GROUP = "acedb"
DATABASE = dg.AssetKey(["ace", "database"])
_NEXT = {"next": "Set ace.models in n3c.toml, or run `n3c ace import DUMP --models FILE`."}
_CHECKS = {
    "row_balance": "Every line is stored, merged, ignored or quarantined, and every fact read is "
    "stored or merged.",
    "class_counts": "Each class holds all the objects that its dumps defined, and no line is in "
    "quarantine.",
    "dangling_references": "Every object that is referred to has a paragraph of its own.",
    "no_temp_ids": "All temp IDs have been excised.",
}


def is_configured(project: Project) -> bool:
    return bool(project.settings(AceSettings).models or project.lake.current(DATASET))


@dg.asset(key_prefix="ace", group_name=GROUP, kinds={"python"})
def schema(project: ProjectResource) -> Result:
    """The classes and attributes of models.wrm."""
    opened = project.open()
    if not is_configured(opened):
        return dg.MaterializeResult(metadata=_NEXT)
    models = choose_models(opened)
    found = models.schema_in(opened.lake)
    return dg.MaterializeResult(
        metadata={
            "classes": len(found.classes),
            "attributes": len(found.attributes),
            "unified XREFs": sum(bool(a.inbound) for a in found.attributes.values()),
        },
        data_version=dg.DataVersion(models.sha256),
    )


class AceFiles(dg.Config):
    paths: list[str] = Field([], description="Files or folders, relative to the project.")
    dropped: str = Field(
        "", description="Or a file in the drop folder. With neither, none is read."
    )
    is_patch: bool = Field(False, description="Apply in file order, all or nothing.")


@dg.asset(key_prefix="ace", deps=[schema], group_name=GROUP, kinds={"python", "parquet"})
def fact_log(config: AceFiles, project: ProjectResource) -> Result:
    """New dumps as stamped facts, read without the database. A patch waits as text."""
    opened, is_patch = project.open(), config.is_patch
    settings = opened.settings(AceSettings)
    if config.dropped:
        folder = settings.patches_folder if is_patch else settings.dumps_folder
        staged = stage_dropped(opened, folder, config.dropped, is_patch=is_patch)
    elif config.paths:
        staged = stage_pending(opened, list(map(opened.path, config.paths)), is_patch=is_patch)
    else:
        return dg.MaterializeResult(metadata={"next": f"Drop a dump into {settings.dumps_folder}."})
    rows = [
        {"file": f.source.name, "lines": f.source.lines, "facts": sum(x.facts.rows for x in f.logs)}
        for f in staged.files
    ]
    return dg.MaterializeResult(metadata={"files": listing(rows)})


@dg.asset(
    key=DATABASE,
    deps=[fact_log],
    group_name=GROUP,
    kinds={"duckdb"},
    pool="ace",
    check_specs=[
        dg.AssetCheckSpec(name, asset=DATABASE, description=text) for name, text in _CHECKS.items()
    ],
)
def database(project: ProjectResource) -> Result:
    """Entities and their facts with history, in the SQL schema `ace`."""
    opened = project.open()
    lines = [line for report in apply_pending(opened) for line in report.summary()]
    dataset = opened.lake.current(DATASET)
    checked = run_checks(opened)
    return dg.MaterializeResult(
        metadata={
            "dagster/row_count": dataset.tables["_facts"].rows if dataset else 0,
            "changes": listing([{"what": line} for line in lines]),
            "classes": listing(checked.classes),
        },
        check_results=[
            balance_check(DATABASE, checked.balances),
            *(findings_check(DATABASE, name, found) for name, found in checked.findings.items()),
        ],
        data_version=dg.DataVersion(str(dataset.version if dataset else 0)),
    )


@dg.asset(key_prefix="ace", deps=[DATABASE], group_name=GROUP, kinds={"parquet"})
def genes(project: ProjectResource) -> Result:
    """A row for each gene, for the search index. It is published with each change."""
    dataset = project.open().lake.current(GENES)
    return dg.MaterializeResult(
        metadata=table_metadata(dataset.tables["gene"]) if dataset else _NEXT,
        data_version=dg.DataVersion(str(dataset.version if dataset else 0)),
    )
