"""Sites, submissions and releases at a glance."""

from n3c_assets.clinical.privacy.settings import ReleaseSettings
from n3c_assets.clinical.releases import record
from n3c_assets.clinical.releases.access import withdrawn_data
from n3c_assets.clinical.releases.notes import describe_change
from n3c_assets.clinical.set_names import SetName
from n3c_assets.clinical.sites import Site, list_sites
from n3c_assets.clinical.submissions import open_inbox
from n3c_assets.clinical.verdicts import Outcome, summaries
from n3c_assets.core.findings import Listing
from n3c_assets.core.project import Project

Row = dict[str, str | int | float | None]


def submission_rows(project: Project, site: Site) -> list[Row]:
    """A site's submissions in order of arrival."""
    released = project.lake.current(site.dataset("released"))
    released_number = released.meta["submission"]["number"] if released else None
    judged = summaries(project, site)
    rows: list[Row] = []
    for submission in open_inbox(project, site).submissions:
        summary = judged.get(submission.number)
        state: str = summary.outcome if summary else "received"
        if state == Outcome.PASSED and submission.number == released_number:
            state = "released"
        rows.append(
            {
                "site": site.abbreviation,
                "number": submission.number,
                "zip": submission.name,
                "received": f"{submission.received_at:%Y-%m-%d %H:%M}",
                "state": state,
                "reason": summary.reason if summary else "",
            }
        )
    return rows


def with_submissions_read(project: Project, sites: list[Site]) -> Project:
    stages = ("raw_zips", "verdicts", "released")
    return project.read_ahead([site.dataset(stage) for site in sites for stage in stages])


def _site_row(project: Project, site: Site) -> Row:
    submissions = submission_rows(project, site)
    latest = submissions[-1] if submissions else {}
    released = project.lake.current(site.dataset("released"))
    return {
        "site": site.abbreviation,
        "id": site.id,
        "model": site.cdm,
        "latest zip": latest.get("zip"),
        "state": "withdrawn" if site.is_withdrawn else latest.get("state", "nothing sent"),
        "released zip": released.meta["submission"]["name"] if released else None,
        "reason": latest.get("reason"),
    }


def release_rows(project: Project, last: int) -> list[Row]:
    """The latest releases that are kept, oldest first."""
    lake, pinned = project.lake, project.settings(ReleaseSettings).pinned
    stored = (lake.version(record.DATASET, n) for n in lake.versions(record.DATASET)[-last:])
    releases = [record.Release(dataset) for dataset in stored if dataset]
    withdrawn = withdrawn_data(project, releases)
    rows: list[Row] = []
    for release in releases:
        changes = [describe_change(change) for change in release.notes.changes]
        states = {
            "pinned": release.number in pinned,
            "holds withdrawn data": withdrawn[release.number],
        }
        rows.append(
            {
                "release": release.number,
                "published": f"{release.dataset.published_at:%Y-%m-%d %H:%M}",
                "sites": len(release.notes.sites),
                "persons": release.sets[SetName.LDS]["person"].rows,
                "state": ", ".join(state for state, holds in states.items() if holds),
                "changes": "; ".join(changes[:3]) + ("; …" if changes[3:] else ""),
            }
        )
    return rows


def summarise(project: Project) -> list[Listing]:
    pooled: list[Row] = [
        {
            "dataset": name,
            "version": dataset.version,
            "published": f"{dataset.published_at:%Y-%m-%d %H:%M}",
            "persons": dataset.tables["person"].rows if "person" in dataset.tables else None,
            "rows": sum(table.rows for table in dataset.tables.values()),
        }
        for name, dataset in project.lake.currents([*SetName, "vocab"]).items()
        if dataset.stored_files()
    ]
    sites = list_sites(project)
    informed = with_submissions_read(project, sites)
    return [
        Listing(title="Sites", rows=[_site_row(informed, site) for site in sites]),
        Listing(title="Latest release", rows=release_rows(project, 1)),
        Listing(title="Clinical datasets", rows=pooled),
    ]
