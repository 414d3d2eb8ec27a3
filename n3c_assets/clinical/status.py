"""Sites, submissions and releases at a glance."""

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


def _site_row(project: Project, site: Site) -> Row:
    submissions = submission_rows(project, site)
    latest = submissions[-1] if submissions else {}
    released = project.lake.current(site.dataset("released"))
    return {
        "site": site.abbreviation,
        "id": site.id,
        "model": site.cdm,
        "latest zip": latest.get("zip"),
        "state": latest.get("state", "nothing sent"),
        "released zip": released.meta["submission"]["name"] if released else None,
        "reason": latest.get("reason"),
    }


def summarise(project: Project) -> list[Listing]:
    pooled: list[Row] = [
        {
            "dataset": name,
            "version": dataset.version,
            "published": f"{dataset.published_at:%Y-%m-%d %H:%M}",
            "persons": dataset.tables["person"].rows if "person" in dataset.tables else None,
            "rows": sum(table.rows for table in dataset.tables.values()),
        }
        for name in ("lds", "vocab")
        if (dataset := project.lake.current(name))
    ]
    sites = [_site_row(project, site) for site in list_sites(project)]
    return [Listing(title="Sites", rows=sites), Listing(title="Clinical datasets", rows=pooled)]
