"""One asset for each index. The indices of one mapping file are built and swapped together."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import dagster as dg
from pydantic import Field

from n3c_assets.core.errors import InputError
from n3c_assets.core.findings import Finding
from n3c_assets.core.project import Project
from n3c_assets.orchestration.reporting import ON_ANY_UPDATE, Result, findings_check
from n3c_assets.orchestration.resources import ProjectResource
from n3c_assets.search.building import Outcome, configured_url, refresh
from n3c_assets.search.catalogue import Recipe, recipes
from n3c_assets.search.sources.opening import NotPublishedError

GROUP = "search"
_CHECK = "complete"
GEN3_COMMONS = dg.AssetSpec(
    "gen3_commons",
    description="A Gen3 commons: its dictionary, and Sheepdog's tables.",
    group_name=GROUP,
    kinds={"postgres"},
)


class Rebuild(dg.Config):
    force: bool = Field(False, description="Rebuild even if nothing has changed.")


def index_key(name: str) -> dg.AssetKey:
    return dg.AssetKey([GROUP, name])


def index_assets(project: Project) -> dict[str, dg.AssetsDefinition]:
    """By the mapping's name. A broken file fails its own asset, and never the code location."""
    assets = {}
    owners: dict[dg.AssetKey, str] = {}
    for recipe in recipes(project):
        specs = _specs(recipe)
        clash = next((spec.key for spec in specs if spec.key in owners), None)
        problem = (
            f"{owners[clash]} and {recipe.name} both define {clash.path[-1]}." if clash else ""
        )
        if problem or not specs:
            description = problem or f"The mapping {recipe.name} has mistakes; a run lists them."
            key = dg.AssetKey([GROUP, "unusable", recipe.name])
            specs = [_spec(key, description, [])]
        owners |= {spec.key: recipe.name for spec in specs}
        assets[recipe.name] = _assets(recipe, specs, problem)
    return assets


def _specs(recipe: Recipe) -> list[dg.AssetSpec]:
    with suppress(InputError, OSError):
        mapping = recipe.read()
        lake = [dg.AssetKey(upstream.asset.split("/")) for upstream in mapping.lake.upstreams]
        source = "the Gen3 commons" if recipe.commons else mapping.lake.main.dataset
        return [
            _spec(
                index_key(str(index.name)),
                f"A search index with one document for each {index.subject} of {source}. "
                f"It is also the SQL table search.{index.name}.",
                [GEN3_COMMONS.key] if recipe.commons else list(dict.fromkeys(lake)),
            )
            for index in mapping.indices
        ]
    return []


def _spec(key: dg.AssetKey, description: str, deps: list[dg.AssetKey]) -> dg.AssetSpec:
    return dg.AssetSpec(
        key,
        deps=deps,
        description=description,
        group_name=GROUP,
        kinds={"duckdb", "elasticsearch"},
        skippable=True,
        automation_condition=ON_ANY_UPDATE,
    )


def _assets(recipe: Recipe, specs: list[dg.AssetSpec], problem: str) -> dg.AssetsDefinition:
    meaning = "No value was left out of the documents, and their mapping has no warning."
    checks = [dg.AssetCheckSpec(_CHECK, asset=spec.key, description=meaning) for spec in specs]

    @dg.multi_asset(name=f"index_{recipe.name}", specs=specs, check_specs=checks, can_subset=True)
    def indices(
        context: dg.AssetExecutionContext, config: Rebuild, project: ProjectResource
    ) -> Iterator[Result | dg.AssetCheckResult]:
        if problem:
            raise InputError(problem, "Rename one, or list a mapping in search.disabled.")
        opened = project.open()
        current = next((each for each in recipes(opened) if each.name == recipe.name), recipe)
        try:
            outcome = refresh(opened, current, configured_url(opened, current), force=config.force)
        except NotPublishedError as error:
            # An asset that is skipped would fail the backfill of "Materialize all".
            advice = {"next": f"{error.cause} The index follows once it is."}
            for key in context.selected_asset_keys:
                yield dg.MaterializeResult(asset_key=key, metadata=advice)
            warnings = []
        else:
            warnings = list(map(_with_advice, outcome.warnings))
            for name in outcome.documents:
                if index_key(name) in context.selected_asset_keys:
                    yield dg.MaterializeResult(
                        asset_key=index_key(name),
                        data_version=dg.DataVersion(outcome.fingerprint),
                        metadata=index_metadata(name, outcome),
                    )
        for check in context.selected_asset_check_keys:
            yield findings_check(check.asset_key, _CHECK, warnings)

    return indices


def _with_advice(warning: Finding) -> Finding:
    advice = "Correct the mapping or its source. The index is then rebuilt by itself."
    return warning.model_copy(update={"remedy": warning.remedy or advice})


def index_metadata(name: str, outcome: Outcome) -> dict[str, Any]:
    return {
        "dagster/row_count": outcome.documents[name],
        "rebuilt": outcome.rebuilt,
        "loaded into the server": outcome.loaded,
    }
