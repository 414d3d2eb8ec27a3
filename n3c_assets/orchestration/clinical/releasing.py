"""Assets that release sites and pool them."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from n3c_assets.clinical.releases.notes import describe_change
from n3c_assets.clinical.releases.parts import PolicyError, release_site, sets_built, verify_site
from n3c_assets.clinical.releases.publishing import publish_release
from n3c_assets.clinical.set_names import SetName
from n3c_assets.clinical.site_data import SiteReleased, site_released
from n3c_assets.orchestration.clinical.partitions import SITES, open_site
from n3c_assets.orchestration.reporting import (
    ON_ANY_UPDATE,
    Result,
    findings_check,
    listing,
    row_counts,
)
from n3c_assets.orchestration.resources import ProjectResource

RELEASED_KEYS = {name: dg.AssetKey(["released", name.value]) for name in SetName}
_CHECK = "privacy_policy"
_CONTENTS = {
    SetName.LDS: "real dates and five-digit ZIP codes, and no direct identifiers",
    SetName.SAFE_HARBOR: "completed years only, three-digit ZIP codes, and keys of its own",
    SetName.DATE_SHIFTED: "dates shifted by person, three-digit ZIP codes, and keys of its own",
}


def _switched_off(name: SetName) -> dict[str, Any]:
    return {"next": f"This set is not built. To build it, set {name} = true under [releases]."}


def _part_metadata(part: SiteReleased | None, name: SetName) -> dict[str, Any]:
    if part is None or name not in part.notes.sets:
        return {}
    notes = part.notes.sets[name]
    days = {"days shown": " to ".join(map(str, notes.window))} if notes.window else {}
    suppressed = listing([one.model_dump() for one in notes.suppressed])
    counts = row_counts(part.sets[name])
    return {"zip": part.notes.submission.name, **counts, **days, "suppressed": suppressed}


@dg.multi_asset(
    partitions_def=SITES,
    can_subset=True,
    specs=[
        dg.AssetSpec(
            key,
            deps=["verdict" if name is SetName.LDS else RELEASED_KEYS[SetName.LDS]],
            description=f"A site's part of the {name.label}: {_CONTENTS[name]}. It is made from "
            "the last submission that passed.",
            group_name="releases",
            kinds={"duckdb"},
        )
        for name, key in RELEASED_KEYS.items()
    ],
    check_specs=[
        dg.AssetCheckSpec(
            _CHECK,
            asset=key,
            partitions_def=SITES,
            blocking=True,
            description="The written files keep the set's policy, and every row that they lack is "
            "counted. If not, they are deleted and never published.",
        )
        for key in RELEASED_KEYS.values()
    ],
)
def released(
    context: dg.AssetExecutionContext, project: ProjectResource
) -> Iterator[Result | dg.AssetCheckResult]:
    """A site's sets are published together, so that a release never mixes its submissions."""
    opened, site = open_site(context, project)
    checked = {key.asset_key for key in context.selected_asset_check_keys}
    before = site_released(opened, site)
    try:
        part = release_site(opened, site) if context.selected_asset_keys else before
    except PolicyError as error:
        for name, breaches in error.breaches.items():
            if RELEASED_KEYS[name] in checked:
                yield findings_check(RELEASED_KEYS[name], _CHECK, breaches)
        raise
    for name, key in RELEASED_KEYS.items():
        if key in context.selected_asset_keys:
            is_on = name in sets_built(opened)
            yield dg.MaterializeResult(
                asset_key=key,
                metadata=_part_metadata(part, name) if is_on else _switched_off(name),
                data_version=dg.DataVersion(str(part.version if part else 0)),
            )
        if key in checked:
            # A build has just verified its files. Those that it left alone are read again.
            breaches = verify_site(opened, site, name) if part == before else []
            yield findings_check(key, _CHECK, breaches)


@dg.multi_asset(
    can_subset=True,
    specs=[
        dg.AssetSpec(
            name.value,
            deps=[key],
            description=f"The {name.label} of the latest release, as the SQL schema `{name}`: "
            f"{_CONTENTS[name]}.",
            group_name="releases",
            kinds={"parquet"},
            automation_condition=ON_ANY_UPDATE,
        )
        for name, key in RELEASED_KEYS.items()
    ],
)
def release(context: dg.AssetExecutionContext, project: ProjectResource) -> Iterator[Result]:
    """Pools the released sites into a numbered release, if anything has changed."""
    opened = project.open()
    latest = publish_release(opened)
    for name in (n for n in SetName if dg.AssetKey(n.value) in context.selected_asset_keys):
        metadata = {} if name in sets_built(opened) else _switched_off(name)
        if latest and not metadata:
            metadata = {
                "release": latest.number,
                "sites": sum(name in site.sets for site in latest.notes.sites),
                "changes": listing([{"change": describe_change(c)} for c in latest.notes.changes]),
                **row_counts(latest.sets[name]),
            }
        version = dg.DataVersion(str(latest.number if latest else 0))
        yield dg.MaterializeResult(asset_key=name.value, metadata=metadata, data_version=version)
