"""The main job with nobody touching anything: a real sFTP server, the daemon and a browser."""

import shutil

import pytest
from playwright.sync_api import expect

from n3c_assets.clinical.sites import add_site, create_folders
from n3c_assets.core.project import Project
from n3c_assets_tests.clinical.extracts import person, rows, write_zip
from n3c_assets_tests.servers.dagster import dagster_server
from n3c_assets_tests.servers.process import free_port, wait_until
from n3c_assets_tests.servers.sftp import sftp_server


@pytest.fixture(scope="module")
def centre(tmp_path_factory, reference_data):
    """Sites are registered while the daemon runs. One has a server that is down."""
    folder = tmp_path_factory.mktemp("centre")
    with sftp_server(folder / "sftp") as sftp:
        drop = sftp.drop_settings | {"poll_seconds": 2, "settle_seconds": 1}
        project = Project.create(folder / "project", {"drop": drop})
        with dagster_server(project.home) as url:
            add_site(project, "down", "omop", folder=f"sftp://centre@127.0.0.1:{free_port()}/down")
            for abbreviation in ("good", "bad"):
                create_folders(project, add_site(project, abbreviation, "omop"))
            synthea = reference_data / "omop" / "Synthea27Nj_5.4.zip"
            shutil.copy(synthea, sftp.root / "good/incoming/GOOD_OMOP_20240101.zip")
            (sftp.root / "good/incoming/notes.txt").write_text("Not a submission")
            wrong = {"person": [person(1)], "manifest": [{"site_abbrev": "good"}]}
            write_zip(sftp.root / "bad/incoming/bad_omop_20240101.zip", wrong)
            wait_until(lambda: len(list(sftp.root.glob("*/outgoing/*_verdict.txt"))) == 2, 300)
            wait_until(lambda: rows(project, "FROM lds.person"))
            yield project, sftp, url


def test_an_upload_reaches_the_lds(centre):
    project, _, _ = centre
    counts = "SELECT (SELECT count(*) FROM lds.person), (SELECT count(*) FROM lds.measurement)"
    assert rows(project, counts) == [(28, 10_040)]


def test_a_held_site_finds_its_reasons(centre, n3c):
    project, sftp, _ = centre
    notice = (sftp.root / "bad/outgoing/bad_omop_20240101_verdict.txt").read_text()

    assert "names another site" in notice
    assert "names another site" in n3c("-C", project.home, "submission", "show", "bad").stdout


def test_status_lists_what_was_not_taken(centre, n3c):
    lines = n3c("-C", centre[0].home, "status").stdout.splitlines()

    assert any("notes.txt" in line and "not ingested" in line for line in lines)
    assert any("/down/incoming" in line and "unreachable" in line for line in lines)


def test_the_ui_shows_the_graph_and_each_sites_check(centre, browser, tmp_path):
    url = centre[2]
    page = browser.new_page(viewport={"width": 1600, "height": 1000})

    page.goto(f"{url}/asset-groups")
    expect(page.get_by_text("omop_tables").first).to_be_visible(timeout=90_000)
    page.screenshot(path=tmp_path / "graph.png")

    page.goto(f"{url}/assets/verdict?view=checks&checkDetail=release_gate")
    expect(page.get_by_role("tab", name="Execution history")).to_be_visible(timeout=90_000)
    page.get_by_role("tab", name="Partitions").last.click()
    expect(page.get_by_text("Failed (1)", exact=True)).to_be_visible(timeout=90_000)
    expect(page.get_by_text("Passed (1)")).to_be_visible()
    page.screenshot(path=tmp_path / "check.png")
