"""What reviewers have before them, read from the lake: waiting records, decisions and hints."""

from typing import Any

from n3c_assets.biomarkers import views
from n3c_assets.biomarkers.collisions import Status
from n3c_assets.biomarkers.mirror import published
from n3c_assets.biomarkers.settings import BiomarkerSettings
from n3c_assets.core.engine import records
from n3c_assets.core.findings import Finding
from n3c_assets.core.project import Project
from n3c_assets.core.text import counted

Rows = list[dict[str, Any]]


def _rows(project: Project, query: str) -> Rows:
    with published(project) as connection:
        return records(connection, query)


def waiting(project: Project) -> Rows:
    return _rows(
        project,
        f"""SELECT review_id, biomarker_id, is_provisional AS provisional, file, position,
            strftime(waiting_since, '%Y-%m-%d') AS since, difference
        FROM ({views.COLLISIONS}) WHERE status = '{Status.WAITING}'
        ORDER BY waiting_since, file, position, review_id""",
    )


def decisions(project: Project) -> Rows:
    return _rows(
        project,
        f"""SELECT review_id, biomarker_id AS held_as, status, decided_id AS biomarker_id,
            decided_by, decided_at::VARCHAR AS decided_at, note, difference
        FROM ({views.COLLISIONS}) WHERE decided_by IS NOT NULL ORDER BY decided_at, review_id""",
    )


def hints(project: Project) -> Rows:
    return _rows(
        project,
        f"""SELECT change, array_to_string(canonical_ids, ', ') AS canonical_ids,
            array_to_string(biomarkers, ' | ') AS biomarkers FROM ({views.HINTS}) ORDER BY 2""",
    )


def collision_counts(project: Project) -> dict[str, int]:
    query = f"SELECT status, count(*) AS n FROM ({views.COLLISIONS}) GROUP BY ALL ORDER BY ALL"
    return {row["status"]: row["n"] for row in _rows(project, query)}


def backlog_findings(project: Project) -> list[Finding]:
    settings = project.settings(BiomarkerSettings)
    [found] = _rows(
        project,
        f"""SELECT count(*) AS waiting, count(*) FILTER (
            epoch(now()) - epoch(waiting_since) > {settings.longest_wait_days * 86400}) AS overdue
        FROM ({views.COLLISIONS}) WHERE status = '{Status.WAITING}'""",
    )
    messages = []
    if found["waiting"] > settings.most_waiting:
        waiting_now = counted(found["waiting"], "record")
        messages.append(f"{waiting_now} to review, over the limit of {settings.most_waiting:,}.")
    if found["overdue"]:
        overdue = counted(found["overdue"], "record")
        messages.append(f"{overdue} not reviewed within {settings.longest_wait_days:g} days.")
    remedy = "Run `n3c biomarkers review`, then accept, reject or split each."
    return [
        Finding(severity="warn", rule="review_backlog", message=message, remedy=remedy)
        for message in messages
    ]
