"""Releasing a site that passed the gate, and pooling the released sites."""

from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.digests import inputs_digest
from n3c_assets.clinical.parsing import Parsed
from n3c_assets.clinical.privacy.policy import apply_policy, empty_released_table
from n3c_assets.clinical.privacy.settings import PrivacySettings
from n3c_assets.clinical.site_data import (
    ParsedNotes,
    ReleasedNotes,
    SiteOmop,
    SiteReleased,
    site_omop,
    site_released,
)
from n3c_assets.clinical.sites import Site, list_sites
from n3c_assets.clinical.sources import source_model
from n3c_assets.clinical.verdicts import Outcome, read_verdict
from n3c_assets.clinical.vocabulary import current_vocabulary
from n3c_assets.core.lake import Contents, Dataset
from n3c_assets.core.project import Project

LDS = "lds"


def release_site(project: Project, site: Site) -> SiteReleased | None:
    """Release the site's OMOP tables if they passed, and return what it now has released."""
    with project.lake.lock(site.dataset("stage")):
        omop, released = site_omop(project, site), site_released(project, site)
        if omop is None or not _may_release(project, site, omop, released):
            return released
        inputs = inputs_digest(project, omop.version, PrivacySettings)
        if released and released.notes.inputs == inputs:
            return released
        tables = apply_policy(project, site, omop.tables, current_vocabulary(project))
        carried = _carried_tables(project, site, omop)
        notes = ReleasedNotes(
            inputs=inputs,
            submission=omop.notes.submission,
            omop_version=omop.version,
            carried=carried,
        )
        contents = Contents(tables=tables, files=carried.stored_files(), meta=notes.model_dump())
        project.lake.publish(site.dataset("released"), contents)
        return site_released(project, site)


def _may_release(
    project: Project, site: Site, omop: SiteOmop, released: SiteReleased | None
) -> bool:
    """The stored verdict decides, so that no choice of Dagster steps can get around the gate."""
    submission = omop.notes.submission
    verdict = read_verdict(project, site, submission.number)
    passed = verdict and verdict.outcome is Outcome.PASSED and verdict.omop_version == omop.version
    return bool(passed) and (not released or released.notes.submission.rank <= submission.rank)


def _carried_tables(project: Project, site: Site, omop: SiteOmop) -> Parsed:
    stored = project.lake.version(site.dataset("parsed"), omop.notes.parsed_version)
    sent = ParsedNotes.model_validate(stored.meta).parsed.tables if stored else {}
    model = source_model(site.cdm)
    tables = {name: table for name, table in sent.items() if model.tables[name].carries_over}
    return Parsed(tables=tables, manifest=None, findings=())


def publish_lds(project: Project) -> Dataset:
    """Pool the released sites. The manifest names their files, and no data is copied."""

    def pooled(_: Dataset | None) -> Contents:
        sites = {s.id: part for s in list_sites(project) if (part := site_released(project, s))}
        tables = {
            name: empty_released_table(table).with_files(
                file
                for part in sites.values()
                if name in part.tables
                for file in part.tables[name].files
            )
            for name, table in CLINICAL_TABLES.items()
        }
        submissions = {str(id_): part.notes.submission.number for id_, part in sites.items()}
        return Contents(tables=tables, meta={"submissions": submissions})

    return project.lake.update(LDS, pooled)
