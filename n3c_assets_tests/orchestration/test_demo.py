"""The whole product: the demo, and then its daemon, a real sFTP server and a browser, unattended.

These share one deployment, as it takes a minute to build and start.
"""

import json
import shutil
import zipfile

import httpx
import pytest
from playwright.sync_api import expect

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.sites import add_site, create_folders
from n3c_assets.core.project import Project
from n3c_assets.core.query import SCHEMAS
from n3c_assets.synthetic import biomarkers, entrez
from n3c_assets.synthetic.clinical import write_submission
from n3c_assets_tests.cli.calling import printed_by
from n3c_assets_tests.clinical.extracts import person, rows, write_zip
from n3c_assets_tests.manual.pages import PAGES, commands_in, without_project
from n3c_assets_tests.servers.dagster import dagster_server
from n3c_assets_tests.servers.process import free_port, wait_until
from n3c_assets_tests.servers.sftp import sftp_server

_INDICES = ("n3c_person", "n3c_gene", "n3c_biomarker", "n3c_study")
_DOCUMENTS = "SELECT " + ", ".join(f"(SELECT count(*) FROM search.{name})" for name in _INDICES)
_PERSONS = 30


@pytest.fixture(scope="module")
def demo(n3c, tmp_path_factory):
    home = tmp_path_factory.mktemp("newcomer") / "demo"
    printed = n3c("demo", home, "--no-ui").stdout
    return Project.open(home), printed


def test_a_site_of_each_model_is_released_and_one_is_held_for_drift(demo):
    lines = [line.split() for line in demo[1].splitlines() if ".zip" in line]

    assert {line[2] for line in lines if line[4] == "released"} == {
        *("omop", "pcornet", "act", "trinetx", "pedsnet")
    }
    assert [(line[0], line[5]) for line in lines if line[4] == "held"] == [
        ("west", "west_omop_20240301.zip")
    ]
    assert "50 of 200 persons" in printed_by("-C", demo[0].home, "submission", "show", "west")


def test_every_schema_has_tables(demo):
    found = rows(demo[0], "SELECT DISTINCT table_schema FROM information_schema.tables")

    assert {schema for (schema,) in found} >= set(SCHEMAS)


def test_the_manuals_queries_run(demo):
    commands = [without_project(words) for page in PAGES for words in commands_in(page)]
    queries = [words for words in commands if words[0] == "sql"]

    assert queries
    for words in queries:
        printed_by("-C", demo[0].home, *words)


@pytest.fixture(scope="module")
def sftp(tmp_path_factory):
    """The server, and the settings that the deployment starts with."""
    with (
        sftp_server(tmp_path_factory.mktemp("sftp")) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        for key in ("known_hosts", "key_file"):
            patch.setenv(f"N3C_DROP__{key.upper()}", server.drop_settings[key])
        # The indices follow their sources in any case, and the sensor would add a run for each.
        patch.setenv("N3C_SEARCH__POLL_SECONDS", "3600")
        yield server


@pytest.fixture(scope="module")
def url(demo, sftp):
    with dagster_server(demo[0].home) as address:
        yield address


@pytest.fixture(scope="module")
def documents_before(demo, sftp, url, tmp_path_factory):
    """Drops a file for each domain. Sites register while the daemon runs; one's server is down."""
    project, drop = demo[0], demo[0].home / "drop"
    [before] = rows(project, _DOCUMENTS)

    add_site(project, "down", "omop", folder=f"sftp://centre@127.0.0.1:{free_port()}/down")
    for name in ("good", "bad"):
        folder = f"{sftp.drop_settings['location'].rstrip('/')}/{name}"
        create_folders(project, add_site(project, name, "omop", folder=folder))
    extract = write_submission("good", Cdm.OMOP, _PERSONS, 5, tmp_path_factory.mktemp("good"))
    shutil.copy(extract, sftp.root / "good/incoming/GOOD_OMOP_20240401.zip")
    (sftp.root / "good/incoming/notes.txt").write_text("Not a submission")
    wrong = {"person": [person(1)], "manifest": [{"site_abbrev": "good"}]}
    write_zip(sftp.root / "bad/incoming/bad_omop_20240101.zip", wrong)

    (drop / "ace/patches/new.ace").write_text('Gene : "WBGene09999999"\nPublic_name "new-1"\n')
    record = biomarkers.record([biomarkers.component("raised XYZ", "UPKB:P99999")], "DOID:162")
    (drop / "biomarkers/new.json").write_text(json.dumps([record]))
    entrez.write_run_table(drop / "entrez/new.csv", [9000, 9001])

    wait_until(lambda: len(list(sftp.root.glob("*/outgoing/*_verdict.txt"))) == 2, 400)
    return before


def graphql(url, query):
    reply = httpx.post(f"{url}/graphql", json={"query": query}, timeout=120, trust_env=False)
    return reply.json()["data"]


def test_a_file_for_each_domain_reaches_its_index(demo, url, documents_before):
    expected = [tuple(map(sum, zip(documents_before, (_PERSONS, 1, 1, 1), strict=True)))]

    wait_until(lambda: rows(demo[0], _DOCUMENTS) == expected, 400, "the four indices", pause=2)
    failed = "{runsOrError(filter: {statuses: [FAILURE]}) {... on Runs {results {jobName}}}}"
    assert graphql(url, failed)["runsOrError"]["results"] == []


def test_an_upload_reaches_the_lds(demo, sftp, documents_before):
    with zipfile.ZipFile(sftp.root / "good/incoming/GOOD_OMOP_20240401.zip") as sent:
        measurements = len(sent.read("DATAFILES/MEASUREMENT.csv").splitlines()) - 1
    count = "(SELECT count(*) FROM lds.{} WHERE data_partner_id = 8)"

    found = rows(demo[0], f"SELECT {count.format('person')}, {count.format('measurement')}")
    assert found == [(_PERSONS, measurements)]


def test_a_held_site_finds_its_reasons(demo, sftp, documents_before):
    notice = (sftp.root / "bad/outgoing/bad_omop_20240101_verdict.txt").read_text()

    assert "names another site" in notice
    assert "names another site" in printed_by("-C", demo[0].home, "submission", "show", "bad")


def test_status_lists_what_was_not_taken(demo, documents_before):
    lines = printed_by("-C", demo[0].home, "status").splitlines()

    assert any("notes.txt" in line and "not ingested" in line for line in lines)
    assert any("/down/incoming" in line and "unreachable" in line for line in lines)


def test_the_ui_shows_each_sites_check(url, documents_before, browser):
    with browser.new_page(reduced_motion="reduce") as page:
        page.goto(f"{url}/assets/verdict?view=checks&checkDetail=release_gate")
        expect(page.get_by_role("tab", name="Execution history")).to_be_visible(timeout=120_000)
        page.get_by_role("tab", name="Partitions").last.click()

        expect(page.get_by_text("Failed (2)", exact=True)).to_be_visible(timeout=120_000)
        expect(page.get_by_text("Passed (6)")).to_be_visible()


def test_the_graph_is_shown_and_materialize_all_takes_every_asset(url, browser):
    """Dagster refuses some mixes of partitions. The backfill itself takes minutes of waiting."""
    with browser.new_page(reduced_motion="reduce") as page:
        page.set_default_timeout(120_000)
        page.goto(f"{url}/asset-groups")
        page.get_by_text("omop_tables").first.wait_for()

        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("dialog").get_by_role("button", name="Launch").click()
        page.get_by_text("Created backfill").wait_for()

    found = graphql(
        url,
        """{assetNodes {assetKey {path} isMaterializable}
        partitionBackfillsOrError {... on PartitionBackfills {results {assetSelection {path}}}}}""",
    )
    [backfill] = found["partitionBackfillsOrError"]["results"]
    wanted = [node["assetKey"] for node in found["assetNodes"] if node["isMaterializable"]]
    assert sorted(map(str, backfill["assetSelection"])) == sorted(map(str, wanted))
