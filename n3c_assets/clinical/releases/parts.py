"""Releasing one site: its part of each set, built from its last submission that passed."""

from collections.abc import Mapping

from n3c_assets.clinical.parsing import Parsed
from n3c_assets.clinical.privacy.lists import load_lists
from n3c_assets.clinical.privacy.plan import Terms
from n3c_assets.clinical.privacy.policy import Built, build_deidentified, build_limited
from n3c_assets.clinical.privacy.settings import PrivacySettings, ReleaseSettings
from n3c_assets.clinical.privacy.suppression import load_suppression
from n3c_assets.clinical.privacy.verification import REMEDY, Subject, verify
from n3c_assets.clinical.releases.consent import withdrawn_keys
from n3c_assets.clinical.set_names import SetName, flatten_sets
from n3c_assets.clinical.site_data import (
    ParsedNotes,
    ReleasedNotes,
    SetNotes,
    SiteOmop,
    SiteReleased,
    site_omop,
    site_released,
)
from n3c_assets.clinical.sites import Site, find_site
from n3c_assets.clinical.sources import source_model
from n3c_assets.clinical.verdicts import Outcome, read_verdict
from n3c_assets.clinical.vocabulary import current_vocabulary
from n3c_assets.clinical.zip_names import today
from n3c_assets.core.errors import DidNotPassError
from n3c_assets.core.findings import Finding
from n3c_assets.core.fingerprints import fingerprint
from n3c_assets.core.lake import Contents, Table
from n3c_assets.core.project import Project


class PolicyError(DidNotPassError):
    """A set that was just built breaks its policy."""

    breaches: Mapping[SetName, list[Finding]] = {}


def sets_built(project: Project) -> list[SetName]:
    settings = project.settings(ReleaseSettings)
    return [name for name in SetName if name is SetName.LDS or getattr(settings, name)]


def release_site(project: Project, site: Site) -> SiteReleased | None:
    """Bring the site's sets up to date, and return them. A held submission changes nothing."""
    with project.lake.lock(site.dataset("stage")):
        released = site_released(project, site)
        omop = _tables_to_release(project, site, released)
        if omop is None or find_site(project, site.abbreviation).is_withdrawn:
            return released
        names, terms = sets_built(project), _terms(project, site, omop)
        dated = (
            terms.today.year,
            terms.extract_start,
            terms.vocabulary and terms.vocabulary.version,
        )
        inputs = fingerprint(project, omop.version, PrivacySettings, names, terms.withdrawn, dated)
        if released and released.notes.inputs == inputs:
            return released
        with project.connect():
            limited = build_limited(project, terms, omop.tables)
            built = {SetName.LDS: limited}
            built |= {name: build_deidentified(project, name, terms, limited) for name in names[1:]}
            _require_policy(project, terms, built)
        carried = _carried_tables(project, site, omop)
        manifest = omop.notes.manifest
        notes = ReleasedNotes(
            inputs=inputs,
            submission=omop.notes.submission,
            omop_version=omop.version,
            vocabulary_version=omop.notes.vocabulary_version,
            carried=carried,
            shifts_dates=bool(manifest and manifest.shift_date_yn.upper() in ("Y", "YES")),
            lists=terms.lists.in_force,
            withdrawals=len(terms.withdrawn),
            sets={
                name: SetNotes(suppressed=one.suppressed, balances=one.balances, window=one.window)
                for name, one in built.items()
            },
        )
        tables = flatten_sets({name: one.tables for name, one in built.items()})
        contents = Contents(tables=tables, files=carried.stored_files(), meta=notes.model_dump())
        project.lake.publish(site.dataset("released"), contents)
        return site_released(project, site)


def _tables_to_release(
    project: Project, site: Site, released: SiteReleased | None
) -> SiteOmop | None:
    """The stored verdict decides, so that no choice of Dagster steps can get around the gate."""
    if omop := site_omop(project, site):
        submission = omop.notes.submission
        verdict = read_verdict(project, site, submission.number)
        is_judged = verdict is not None and verdict.omop_version == omop.version
        is_newest = not released or released.notes.submission.rank <= submission.rank
        if verdict and is_judged and is_newest and verdict.outcome is Outcome.PASSED:
            return omop
    return site_omop(project, site, released.notes.omop_version) if released else None


def _terms(project: Project, site: Site, omop: SiteOmop) -> Terms:
    lists, manifest = load_lists(project), omop.notes.manifest
    declared = (manifest.run_date, manifest.update_date) if manifest else ()
    starts = project.settings(ReleaseSettings).extract_start
    return Terms(
        site=site,
        vocabulary=current_vocabulary(project),
        lists=lists,
        suppression=load_suppression(project, lists),
        withdrawn=withdrawn_keys(project, site),
        today=today(),
        extracted=min([omop.notes.submission.dated, *filter(None, declared)]),
        extract_start={find_site(project, n).id: day for n, day in starts.items()}.get(site.id),
    )


def _subject(
    terms: Terms,
    name: SetName,
    sets: Mapping[SetName, Mapping[str, Table]],
    notes: Built | SetNotes,
) -> Subject:
    others = (tables["person"] for n, tables in sets.items() if n != name and "person" in tables)
    return Subject(name, terms, sets[name], notes.window, tuple(others))


def _require_policy(project: Project, terms: Terms, built: Mapping[SetName, Built]) -> None:
    sets = {name: one.tables for name, one in built.items()}
    breaches = {
        name: verify(project, _subject(terms, name, sets, one)) + _unbalanced(name, one)
        for name, one in built.items()
    }
    if found := [finding for findings in breaches.values() for finding in findings]:
        project.lake.discard(file for table in flatten_sets(sets).values() for file in table.files)
        more = f" There are {len(found) - 1} more breaches." if found[1:] else ""
        error = PolicyError(f"{terms.site.abbreviation}: {found[0].message}{more}", REMEDY)
        error.breaches = breaches
        raise error


def _unbalanced(name: SetName, built: Built) -> list[Finding]:
    return [
        Finding(
            severity="error",
            rule="row_balance",
            message=f"The rows of {name}.{balance.table} do not add up.",
            remedy=REMEDY,
            table=balance.table,
        )
        for balance in built.balances
        if not balance.holds
    ]


def verify_site(project: Project, site: Site, name: SetName) -> list[Finding]:
    """Check a published part again, against today's lists and withdrawals."""
    released = site_released(project, site)
    omop = site_omop(project, site, released.notes.omop_version) if released else None
    if not released or not omop or name not in released.notes.sets or site.is_withdrawn:
        return []
    terms = _terms(project, site, omop)
    return verify(project, _subject(terms, name, released.sets, released.notes.sets[name]))


def _carried_tables(project: Project, site: Site, omop: SiteOmop) -> Parsed:
    stored = project.lake.version(site.dataset("parsed"), omop.notes.parsed_version)
    sent = ParsedNotes.model_validate(stored.meta).parsed.tables if stored else {}
    model = source_model(site.cdm)
    tables = {name: table for name, table in sent.items() if model.tables[name].carries_over}
    return Parsed(tables=tables, manifest=None, findings=())
