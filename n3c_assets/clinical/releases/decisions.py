"""The record of what operators decided about releases: who, when and why."""

from datetime import UTC, datetime

from n3c_assets.core.lake import Contents, Dataset, Record
from n3c_assets.core.process import login_name
from n3c_assets.core.project import Project

_DATASET = "release_decisions"


class Decision(Record):
    at: datetime
    by: str
    what: str
    reason: str


def _decisions(dataset: Dataset | None) -> list[Decision]:
    return [Decision.model_validate(row) for row in dataset.meta["decisions"]] if dataset else []


def list_decisions(project: Project) -> list[Decision]:
    return _decisions(project.lake.current(_DATASET))


def record_decision(project: Project, what: str, reason: str) -> None:
    decision = Decision(at=datetime.now(UTC), by=login_name(), what=what, reason=reason)

    def appended(current: Dataset | None) -> Contents:
        return Contents(
            meta={"decisions": [d.model_dump() for d in (*_decisions(current), decision)]}
        )

    project.lake.update(_DATASET, appended)
