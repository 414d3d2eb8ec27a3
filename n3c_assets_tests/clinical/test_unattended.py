"""A real extract, with no vocabulary loaded and nobody touching anything."""

import shutil

from n3c_assets.clinical.sites import add_site, create_folders
from n3c_assets.core.project import Project
from n3c_assets_tests.clinical.extracts import rows
from n3c_assets_tests.servers.dagster import dagster_server
from n3c_assets_tests.servers.process import wait_until
from n3c_assets_tests.servers.sftp import sftp_server


def test_synthea_goes_from_sftp_to_the_lds(tmp_path, reference_data):
    with sftp_server(tmp_path / "sftp") as sftp:
        drop = sftp.drop_settings | {"poll_seconds": 5, "settle_seconds": 1}
        project = Project.create(tmp_path / "project", {"drop": drop})
        create_folders(project, add_site(project, "abc", "omop"))
        synthea = reference_data / "omop" / "Synthea27Nj_5.4.zip"
        shutil.copy(synthea, sftp.root / "abc/incoming/abc_omop_20240101.zip")
        with dagster_server(project.home):
            wait_until(lambda: project.lake.current("lds"), 300, "the release")

    counts = "SELECT (SELECT count(*) FROM lds.person), (SELECT count(*) FROM lds.measurement)"
    assert rows(project, counts) == [(28, 10_040)]
