"""A site's first three stages: receive, parse and convert. Each is safe to run again."""

from contextlib import suppress
from pathlib import Path

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.conversion import convert
from n3c_assets.clinical.keys.hashing import SITE_KEY_SECRET, key_maker
from n3c_assets.clinical.mapping import unmapped
from n3c_assets.clinical.mapping.fixes import load_fixes
from n3c_assets.clinical.notices import send_notice
from n3c_assets.clinical.parsing import parse_zip
from n3c_assets.clinical.privacy.settings import PrivacySettings
from n3c_assets.clinical.settings import SubmissionSettings
from n3c_assets.clinical.site_data import (
    OmopNotes,
    ParsedNotes,
    SiteOmop,
    SiteParsed,
    site_omop,
    site_parsed,
    site_released,
)
from n3c_assets.clinical.sites import Site, require_active
from n3c_assets.clinical.sources import source_model
from n3c_assets.clinical.sources.model import Source
from n3c_assets.clinical.submissions import (
    Submission,
    current_submission,
    fetch_zip,
    make_current,
    record_arrival,
)
from n3c_assets.clinical.units.variables import load_variables
from n3c_assets.clinical.verdicts import Outcome, Verdict, read_verdict, store_verdict
from n3c_assets.clinical.vocabulary import current_vocabulary
from n3c_assets.clinical.zip_names import today
from n3c_assets.core.archives import list_members
from n3c_assets.core.errors import DidNotPassError, InputError, UnavailableError
from n3c_assets.core.findings import Finding
from n3c_assets.core.fingerprints import fingerprint
from n3c_assets.core.lake import Contents
from n3c_assets.core.project import Project


def receive(project: Project, site: Site, source: Path | str) -> Submission:
    """Keep a zip and make it the site's current submission, or record why not and raise.

    `source` is a local path, or the name of a file in the site's incoming folder.
    """
    name = source.name if isinstance(source, Path) else source
    with project.lake.lock(site.dataset("stage")):
        require_active(project, site)
        try:
            file = fetch_zip(project, site, source)
        except InputError as error:
            raise _turn_away(
                project, site, record_arrival(project, site, name, None), error
            ) from None
        submission, released = (
            record_arrival(project, site, name, file),
            site_released(project, site),
        )
        try:
            _check_zip(project, submission)
        except InputError as error:
            raise _turn_away(project, site, submission, error) from None
        if released and submission.rank < (newer := released.notes.submission).rank:
            older = DidNotPassError(
                f"It is older than {newer.name} of {newer.dated}, which is released.",
                "To replace that, send the zip under a name with a later date.",
            )
            raise _turn_away(project, site, submission, older)
        make_current(project, site, submission)
        return submission


def _check_zip(project: Project, submission: Submission) -> None:
    if submission.dated > today():
        raise InputError(
            f"Its name is dated {submission.dated}, in the future.",
            "Rename it with the date of the extract, as YYYYMMDD.",
        )
    if submission.file:
        limit = project.settings(SubmissionSettings).largest_unpacked
        list_members(project.lake.path(submission.file), limit)


def _turn_away(
    project: Project, site: Site, submission: Submission, error: InputError | DidNotPassError
) -> InputError | DidNotPassError:
    """Record and report why a zip goes no further, and return the error to raise."""
    outcome = Outcome.REFUSED if isinstance(error, InputError) else Outcome.OUTDATED
    finding = Finding(severity="error", rule=outcome, message=error.cause, remedy=error.remedy)
    verdict = Verdict(submission=submission.number, outcome=outcome, findings=(finding,))
    # A zip that was judged before keeps that verdict when it is merely sent again.
    if outcome is Outcome.REFUSED or not read_verdict(project, site, submission.number):
        store_verdict(project, site, verdict)
        # The cause matters more than a folder that cannot be reached.
        with suppress(UnavailableError):
            send_notice(project, site, submission, verdict)
    return type(error)(f"{submission.name} was not taken. {error.cause}", error.remedy)


def parse_site(project: Project, site: Site) -> SiteParsed | None:
    """Parse the site's current submission, if it has one."""
    with project.lake.lock(site.dataset("stage")):
        submission, stored = current_submission(project, site), site_parsed(project, site)
        if submission is None or submission.file is None:
            return None
        inputs = fingerprint(project, submission, SubmissionSettings)
        if stored and stored.notes.inputs == inputs:
            return stored
        released = site_released(project, site)
        earlier = released.notes.carried.tables if released else {}
        try:
            parsed = parse_zip(project, site, submission.file, earlier)
        except InputError as error:
            if stored:
                make_current(project, site, stored.notes.submission)
            raise _turn_away(project, site, submission, error) from None
        notes = ParsedNotes(inputs=inputs, submission=submission, parsed=parsed)
        contents = Contents(files=parsed.stored_files(), meta=notes.model_dump())
        project.lake.publish(site.dataset("parsed"), contents)
        return site_parsed(project, site)


def convert_site(project: Project, site: Site) -> SiteOmop | None:
    """Convert the site's parsed submission to OMOP, if it has one."""
    with project.lake.lock(site.dataset("stage")):
        stored, omop = site_parsed(project, site), site_omop(project, site)
        if stored is None or stored.notes.submission.file is None:
            return None
        maker = key_maker(project, SITE_KEY_SECRET, site.id)
        vocabulary, parsed = current_vocabulary(project), stored.notes.parsed
        if vocabulary is None and site.cdm is not Cdm.OMOP:
            raise InputError(
                f"{site.abbreviation} sends {site.cdm}, and no vocabulary is loaded to map it.",
                "Download one from athena.ohdsi.org, run `n3c vocab load PATH`, and ingest the zip "
                "again.",
            )
        vocabulary_version = vocabulary.version if vocabulary else 0
        rules = (PrivacySettings, repr((load_fixes(project, site), load_variables(project))))
        inputs = fingerprint(project, stored.version, vocabulary_version, rules)
        if omop and omop.notes.inputs == inputs:
            return omop
        source = Source(site, source_model(site.cdm), parsed.tables, vocabulary)
        converted = convert(project, source, stored.notes.submission.file, maker)
        notes = OmopNotes(
            inputs=inputs,
            submission=stored.notes.submission,
            parsed_version=stored.version,
            vocabulary_version=vocabulary_version,
            manifest=parsed.manifest,
            findings=(*parsed.findings, *converted.findings),
            balances=tuple(converted.balances),
        )
        files = dict(zip([unmapped.FILE], converted.unmapped.files, strict=False))
        contents = Contents(tables=converted.tables, files=files, meta=notes.model_dump())
        project.lake.publish(site.dataset("omop"), contents)
        return site_omop(project, site)
