"""The portal and the scorecards, in a browser."""

from datetime import timedelta

import pytest

from n3c_assets.clinical.gate import judge_site
from n3c_assets.clinical.notices import send_notice
from n3c_assets.clinical.quality import portal
from n3c_assets.clinical.quality.comparisons import Figure, outliers, peer_values
from n3c_assets.clinical.sites import add_site
from n3c_assets.clinical.stages import convert_site, parse_site, receive
from n3c_assets.clinical.zip_names import today
from n3c_assets.core.project import Project
from n3c_assets_tests.clinical.extracts import write_zip
from n3c_assets_tests.clinical.quality.planted import cohort

NAME = "<img src=x> & Sons"


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """Three like sites, and one that sends twice and then has ten times their measurements."""
    folder = tmp_path_factory.mktemp("network")
    project = Project.create(folder / "project")
    sites = {name: add_site(project, name, "omop") for name in ("alpha", "bravo", "charlie")}
    sites["odd"] = add_site(project, "odd", "omop", name=NAME)
    add_site(project, "silent", "omop")
    sent = [(name, cohort(31)) for name in sites]
    for name, files in [*sent, ("odd", cohort(40, per_person=10, measurement_concept_id=0))]:
        site = sites[name]
        submission = receive(project, site, write_zip(folder / "extract.zip", files))
        parse_site(project, site)
        convert_site(project, site)
        send_notice(project, site, submission, judge_site(project, site))
    return project


def test_the_heat_map_leads_to_each_failure_with_no_rescan(network, browser, monkeypatch):
    monkeypatch.delattr(Project, "connect")
    page = browser.new_page()
    page.goto(portal.build_portal(network).path.as_uri())

    assert page.locator(".map tbody tr").count() == 4
    assert "nothing sent" in page.inner_text("main")
    page.click(".map td.error a >> nth=0")
    assert page.inner_text("h1") == f"Scorecard of {NAME}"
    assert page.locator("img").count() == 0
    assert "400 of 400 rows (100%)" in page.inner_text("#unmappedConcepts")
    assert "What to do: Map the commonest" in page.inner_text("#unmappedConcepts")
    assert "median of 3 other sites is 1.0" in page.text_content("#siteOutlier")
    assert page.locator("[aria-label=Persons] b").all_inner_texts() == ["31", "40"]
    assert "Too few standard concepts" in page.inner_text("section:has-text('What changed')")


def test_the_scorecard_that_leaves_names_no_peer(network):
    page = network.path("drop/odd/outgoing/extract_scorecard.html").read_text()
    assert "Beside the other sites" in page
    assert not any(name in page for name in ("alpha", "bravo", "charlie"))


def test_peers_small_counts_are_masked():
    usual = [{"Died": Figure(part, 1000, True)} for part in (0, 20, 30)]
    small = [{"Died": Figure(*counts, True)} for counts in ((19, 1000), (990, 1000), (0, 19))]

    assert peer_values("Died", usual + small) == [0, 2, 3]
    assert peer_values("Died", usual[:2] + small) == []
    assert list(outliers({"Died": Figure(900, 1000, True)}, small)) == []


@pytest.mark.parametrize(("days", "late"), [(37, 0), (38, 4)])
def test_sites_become_overdue(network, monkeypatch, days, late):
    monkeypatch.setattr(portal, "today", lambda: today() + timedelta(days))
    built = portal.build_portal(network)
    assert built.path.read_text().count("8 days late") == late
    assert sum(bool(row.lateness) for row in built.rows) == late
