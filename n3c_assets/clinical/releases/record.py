"""What a release records, and reading one back."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Self

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.privacy.lists import ListInForce
from n3c_assets.clinical.set_names import SetName, split_sets
from n3c_assets.clinical.site_data import SiteReleased
from n3c_assets.clinical.sites import Site
from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Dataset, Record, Table
from n3c_assets.core.project import Project

# The version of this dataset is the release's number.
DATASET = "release"


class SetEntry(Record):
    persons: int
    rows: int
    # By reason.
    rows_left_out: dict[str, int]
    values_changed: dict[str, int]


class SiteEntry(Record):
    """One site's share of a release."""

    id: int
    abbreviation: str
    cdm: Cdm
    submission: int
    zip_name: str
    zip_sha256: str
    dated: date
    shifts_dates: bool
    vocabulary_version: int
    lists: dict[str, ListInForce | None]
    # How many of the site's withdrawals had been made.
    withdrawals: int
    sets: dict[SetName, SetEntry]

    @classmethod
    def of(cls, site: Site, part: SiteReleased, names: list[SetName]) -> Self:
        notes, submission = part.notes, part.notes.submission
        return cls(
            id=site.id,
            abbreviation=site.abbreviation,
            cdm=site.cdm,
            submission=submission.number,
            zip_name=submission.name,
            zip_sha256=submission.file.sha256 if submission.file else "",
            dated=submission.dated,
            shifts_dates=notes.shifts_dates,
            vocabulary_version=notes.vocabulary_version,
            lists=notes.lists,
            withdrawals=notes.withdrawals,
            sets={name: _set_entry(part, name) for name in names if name in notes.sets},
        )


def _set_entry(part: SiteReleased, name: SetName) -> SetEntry:
    rows: Counter[str] = Counter()
    values: Counter[str] = Counter()
    for one in part.notes.sets[name].suppressed:
        (values if one.column else rows)[one.reason] += one.count
    tables = part.sets[name]
    return SetEntry(
        persons=tables["person"].rows if "person" in tables else 0,
        rows=sum(table.rows for table in tables.values()),
        rows_left_out=rows,
        values_changed=values,
    )


class Change(Record):
    """How a release differs from the one before. `site` is a partner id, if it is about one."""

    what: str
    site: int | None = None
    abbreviation: str = ""


class ReleaseNotes(Record):
    """The `meta` of a release."""

    sites: tuple[SiteEntry, ...]
    sets: tuple[SetName, ...]
    # 0 if none was loaded.
    vocabulary_version: int
    vocabulary_label: str
    changes: tuple[Change, ...] = ()
    # By `<set>.<table>`, in the release before.
    rows_before: dict[str, int] = {}


@dataclass(frozen=True)
class Release:
    dataset: Dataset

    @property
    def number(self) -> int:
        return self.dataset.version

    @cached_property
    def notes(self) -> ReleaseNotes:
        return ReleaseNotes.model_validate(self.dataset.meta)

    @cached_property
    def sets(self) -> dict[SetName, dict[str, Table]]:
        """Every set, with no tables if it is not built."""
        return split_sets(self.dataset.tables)


def current_release(project: Project) -> Release | None:
    dataset = project.lake.current(DATASET)
    return Release(dataset) if dataset else None


def find_release(project: Project, number: int | None = None) -> Release:
    """The release with this number, or else the latest."""
    latest = current_release(project)
    if latest is None:
        raise InputError("There is no release yet.", "Ingest a submission that passes the gate.")
    dataset = latest.dataset if number is None else project.lake.version(DATASET, number)
    if dataset is None:
        fate = "was pruned" if number and 0 < number < latest.number else "does not exist"
        raise InputError(f"Release {number} {fate}.", "See `n3c release list`.")
    return Release(dataset)
