"""Receiving a site's zips, and keeping them unchanged."""

import shutil
from datetime import UTC, date, datetime
from pathlib import Path

from n3c_assets.clinical.settings import SubmissionSettings
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.zip_names import date_and_revision, today
from n3c_assets.core.drop import DropFolders
from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Contents, Record, StoredFile
from n3c_assets.core.project import Project


class Submission(Record):
    """One arrival. Numbers count from 1 for each site."""

    number: int
    name: str
    dated: date
    revision: int
    received_at: datetime
    # None if the zip was too large to take, or was purged.
    file: StoredFile | None

    @property
    def rank(self) -> tuple[date, int, int]:
        """Sorts submissions from oldest to newest."""
        return self.dated, self.revision, self.number


class Inbox(Record):
    submissions: tuple[Submission, ...] = ()
    # The number of the one that the pipeline works on.
    current: int = 0


def open_inbox(project: Project, site: Site) -> Inbox:
    dataset = project.lake.current(site.dataset("raw_zips"))
    return Inbox.model_validate(dataset.meta) if dataset else Inbox()


def current_submission(project: Project, site: Site) -> Submission | None:
    inbox = open_inbox(project, site)
    return inbox.submissions[inbox.current - 1] if inbox.current else None


def find_submission(project: Project, site: Site, which: str = "") -> Submission:
    """The submission with this number, the last one with this name, or else the last of all."""
    for submission in reversed(open_inbox(project, site).submissions):
        if which in ("", str(submission.number), submission.name):
            return submission
    raise InputError(
        f"{site.abbreviation} has sent no submission {which}".strip() + ".",
        "See `n3c submission list`.",
    )


def make_current(project: Project, site: Site, submission: Submission) -> None:
    inbox = open_inbox(project, site)
    _publish(project, site, inbox.model_copy(update={"current": submission.number}))


def forget_zips(project: Project, site: Site) -> None:
    """Keep the record of what arrived, so that no number is reused, and name none of the files."""
    submissions = open_inbox(project, site).submissions
    bare = tuple(submission.model_copy(update={"file": None}) for submission in submissions)
    _publish(project, site, Inbox(submissions=bare))


def _publish(project: Project, site: Site, inbox: Inbox) -> None:
    files = {str(entry.number): entry.file for entry in inbox.submissions if entry.file}
    project.lake.publish(site.dataset("raw_zips"), Contents(files=files, meta=inbox.model_dump()))


def fetch_zip(project: Project, site: Site, source: Path | str) -> StoredFile:
    """Copy a local path, or the file of that name in the site's incoming folder, into the lake."""
    limit = project.settings(SubmissionSettings).largest_zip
    with project.lake.scratch() as scratch:
        copy = scratch / "submission.zip"
        if isinstance(source, str):
            with DropFolders(project) as drop:
                drop.download(site.incoming, source, copy, limit)
        elif (size := source.stat().st_size) > limit:
            raise InputError(
                f"{source.name} has {size:,} bytes, over the limit of {limit:,}.",
                "Raise submissions.largest_zip if that is intended.",
            )
        else:
            shutil.copyfile(source, copy)
        return project.lake.put_file(site.dataset("raw_zips"), copy)


def record_arrival(project: Project, site: Site, name: str, file: StoredFile | None) -> Submission:
    """Add a zip to the site's inbox, unless it is there under the same name."""
    inbox = open_inbox(project, site)
    named = date_and_revision(site, name)
    twins = [s for s in inbox.submissions if file and s.file and s.file.sha256 == file.sha256]
    if file and twins:
        project.lake.discard([file])
        file = twins[0].file
    for twin in twins:
        # Without a date, only its arrival tells how new a zip is.
        if twin.name == name and (named or twin.number == len(inbox.submissions)):
            return twin
    revisions_today = (s.revision for s in inbox.submissions if s.dated == today())
    dated, revision = named or (today(), max(revisions_today, default=0))
    submission = Submission(
        number=len(inbox.submissions) + 1,
        name=name,
        dated=dated,
        revision=revision,
        received_at=datetime.now(UTC),
        file=file,
    )
    submissions = (*inbox.submissions, submission)
    _publish(project, site, inbox.model_copy(update={"submissions": submissions}))
    return submission
