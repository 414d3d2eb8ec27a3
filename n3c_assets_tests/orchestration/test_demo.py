"""The whole product as a newcomer meets it: the demo, the manual's queries and the UI."""

import json
import shutil

import httpx
import pytest

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.core.project import Project
from n3c_assets.core.query import SCHEMAS
from n3c_assets.synthetic import biomarkers, entrez
from n3c_assets.synthetic.clinical import write_submission
from n3c_assets_tests.clinical.extracts import rows
from n3c_assets_tests.manual.pages import PAGES, commands_in, without_project
from n3c_assets_tests.servers.dagster import dagster_server
from n3c_assets_tests.servers.process import wait_until


@pytest.fixture(scope="module")
def demo(n3c, tmp_path_factory):
    home = tmp_path_factory.mktemp("newcomer") / "demo"
    printed = n3c("demo", home, "--no-ui").stdout
    return Project.open(home), printed


@pytest.fixture(scope="module")
def url(demo):
    with dagster_server(demo[0].home) as address:
        yield address


def graphql(url, query):
    reply = httpx.post(f"{url}/graphql", json={"query": query}, timeout=120, trust_env=False)
    return reply.json()["data"]


def test_a_site_of_each_model_is_released_and_one_is_held(demo):
    lines = [line.split() for line in demo[1].splitlines() if ".zip" in line]

    assert {line[2] for line in lines if line[4] == "released"} == {
        *("omop", "pcornet", "act", "trinetx", "pedsnet")
    }
    assert [line[0] for line in lines if line[4] == "held"] == ["west"]


def test_every_schema_has_tables(demo):
    found = rows(demo[0], "SELECT DISTINCT table_schema FROM information_schema.tables")

    assert {schema for (schema,) in found} >= set(SCHEMAS)


def test_the_manuals_queries_run(demo, n3c):
    commands = [without_project(words) for page in PAGES for words in commands_in(page)]
    queries = [words for words in commands if words[0] == "sql"]

    assert queries
    for words in queries:
        n3c("-C", demo[0].home, *words)


def test_a_file_for_each_domain_reaches_its_index(demo, url, tmp_path):
    project, drop = demo[0], demo[0].home / "drop"
    indices = ("n3c_person", "n3c_gene", "n3c_biomarker", "n3c_study")
    query = "SELECT " + ", ".join(f"(SELECT count(*) FROM search.{name})" for name in indices)
    [before] = rows(project, query)

    shutil.copy(write_submission("west", Cdm.OMOP, 30, 5, tmp_path), drop / "west/incoming")
    (drop / "ace/patches/new.ace").write_text('Gene : "WBGene09999999"\nPublic_name "new-1"\n')
    record = biomarkers.record([biomarkers.component("raised XYZ", "UPKB:P99999")], "DOID:162")
    (drop / "biomarkers/new.json").write_text(json.dumps([record]))
    entrez.write_run_table(drop / "entrez/new.csv", [9000, 9001])

    expected = [(before[0] + 30, before[1] + 1, before[2] + 1, before[3] + 1)]
    wait_until(lambda: rows(project, query) == expected, 300, "the four indices", pause=2)
    failed = "{runsOrError(filter: {statuses: [FAILURE]}) {... on Runs {results {jobName}}}}"
    assert graphql(url, failed)["runsOrError"]["results"] == []


def test_materialize_all_takes_every_asset(url, browser):
    """Dagster refuses some mixes of partitions. The backfill itself takes minutes of waiting."""
    page = browser.new_page()
    page.set_default_timeout(120_000)
    page.goto(f"{url}/asset-groups")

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
