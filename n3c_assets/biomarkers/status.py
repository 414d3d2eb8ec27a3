"""Biomarker files and IDs at a glance."""

from n3c_assets.biomarkers import backlog, mirror, views
from n3c_assets.biomarkers.collisions import Status
from n3c_assets.biomarkers.submissions import State, Submission, list_submissions
from n3c_assets.core.engine import records
from n3c_assets.core.findings import Listing
from n3c_assets.core.project import Project

Row = dict[str, str | int | float | None]
_FILES_SHOWN = 10


def file_row(submission: Submission) -> Row:
    new, different, duplicate = submission.collisions
    return {
        "file": submission.name,
        "records": submission.records_read,
        "new": new,
        "colliding": different,
        "duplicate": duplicate,
        "quarantined": submission.quarantined,
        "held for review": submission.held,
    }


def id_counts(project: Project) -> dict[str, int]:
    query = f"""SELECT (SELECT count(*) FROM ({views.canonical_ids()})) AS "canonical IDs",
        (SELECT count(*) FROM ({views.ids()})) AS "second-level IDs" """
    with mirror.published(project) as connection:
        return records(connection, query)[0]


def _state(submission: Submission) -> str:
    if submission.state is State.REFUSED:
        return f"refused: {submission.findings[0].message}"
    return submission.state.value


def summarise(project: Project) -> list[Listing]:
    latest = list_submissions(project)[-_FILES_SHOWN:]
    rows = [file_row(submission) | {"state": _state(submission)} for submission in latest]
    listings = [Listing(title="Biomarker files", rows=rows)]
    if mirror.documents_of(project.lake.current(mirror.PUBLISHED)).rows:
        waiting = backlog.collision_counts(project).get(Status.WAITING, 0)
        totals: Row = {**id_counts(project), "waiting for review": waiting}
        listings.append(Listing(title="Biomarker IDs", rows=[totals]))
    return listings
