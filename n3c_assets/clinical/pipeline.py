"""The main job as one Python call, for programs that do without Dagster."""

from pathlib import Path

from n3c_assets.clinical.gate import judge_site
from n3c_assets.clinical.notices import send_notice
from n3c_assets.clinical.quality.portal import build_portal
from n3c_assets.clinical.releases.parts import release_site
from n3c_assets.clinical.releases.publishing import publish_release
from n3c_assets.clinical.sites import find_site
from n3c_assets.clinical.stages import convert_site, parse_site, receive
from n3c_assets.clinical.verdicts import Verdict, find_verdict
from n3c_assets.core.project import Project


def ingest(project: Project, abbreviation: str, path: Path | str) -> Verdict:
    """Take a site's zip through to the releases, and return its verdict."""
    site = find_site(project, abbreviation)
    with project.lake.lock(site.dataset("ingest")), project.connect():
        submission = receive(project, site, Path(path))
        parse_site(project, site)
        convert_site(project, site)
        judge_site(project, site)
        verdict = find_verdict(project, site, submission.number)
        release_site(project, site)
        publish_release(project)
        send_notice(project, site, submission, verdict)
        build_portal(project)
    return verdict
