import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from n3c_assets.core.errors import InputError, UnavailableError
from n3c_assets.entrez.flatten.envelope import Envelope
from n3c_assets.entrez.harvest.client import Client, calls_per_second
from n3c_assets.entrez.harvest.search import search
from n3c_assets.entrez.queries import forget, stored
from n3c_assets.entrez.settings import EntrezSettings
from n3c_assets.entrez.stages import RawNotes, flatten_query, gather
from n3c_assets.synthetic.entrez import bioproject
from n3c_assets_tests.entrez.reading import sql
from n3c_assets_tests.faults import at_write, full_disk, killed_at_write
from n3c_assets_tests.servers.eutils import KEY, Reply, eutils_server, sra_summary

ALL = [(uid,) for uid in range(100, 200)]


def harvest(project):
    notes = gather(project, "q", online=True)
    assert all(
        balance.holds for balance in (*notes.balances, *flatten_query(project, "q").balances)
    )
    return notes


def held(project):
    return sql(project, "SELECT uid::INT FROM entrez.q__sra ORDER BY 1")


@pytest.fixture
def bodies(recorded):
    quoted = json.loads((recorded / "errors/quoted_bodies.json").read_text())
    replies = {entry["name"]: Reply(entry["body"], entry["status"] or 200) for entry in quoted}
    for path in (recorded / "errors").glob("*.xml"):
        replies[path.stem] = Reply(path.read_bytes(), 400 if "400" in path.stem else 200)
    return replies | {
        "empty": Reply(""),
        "bad_gateway": Reply("<html><body>Bad Gateway</body></html>", 502),
        "web_page": Reply("<!DOCTYPE html><html><body>Down for maintenance</body></html>"),
        "relayed": Reply("<eFetchResult><ERROR>proxy_stream(): 502</ERROR></eFetchResult>", 400),
        "comment": Reply(
            '<eSummaryResult><DocumentSummarySet status="OK"><!-- Error: backend failed -->'
            "</DocumentSummarySet></eSummaryResult>"
        ),
    }


@pytest.mark.parametrize(
    ("endpoint", "names"),
    [
        ("esummary", "rate_limit gateway bad_gateway relayed efetch_400_backend_timeout empty"),
        ("esummary", "web_page comment esummary_sra_backend_exception efetch_sra_error_in_root"),
        ("esummary", "efetch_sra_bare_error esummary_invalid_db json_over_500_uids json_over_10mb"),
        (
            "esearch",
            "esearch_backend_failed esearch_history_gone esearch_invalid_db empty web_page",
        ),
    ],
)
def test_a_passing_fault_is_retried_and_a_lasting_one_is_an_outage(
    project, eutils, bodies, endpoint, names
):
    eutils.uids["sra"] = range(100, 112)
    for name in names.split():
        eutils.fail(endpoint, bodies[name], times=10_000)
        with pytest.raises(UnavailableError):
            gather(project, "q", online=True)
        assert not stored(project, "q", "raw").files, name
        eutils.fail(endpoint, bodies[name], times=2)
        assert gather(project, "q", online=True).balances[0].rows_out == 12, name
        forget(project, "q")


@pytest.mark.parametrize(
    "damage",
    [
        lambda body: Reply(body, breaks_off=True),
        lambda body: Reply(body[: len(body) // 2]),
        lambda body: Reply(body.replace("donor", "Resource temporarily unavailable", 1)),
    ],
)
def test_a_damaged_page_is_dropped_and_asked_for_in_halves(project, eutils, damage):
    eutils.fault = lambda _, form, reply: form.get("id", "").count(",") > 9 and damage(reply.body)
    harvest(project)
    assert held(project) == ALL


def test_clamped_replies_and_missing_records_are_reconciled(project, eutils):
    eutils.most_records, eutils.hidden = 7, {120}
    eutils.fault = lambda _, form, reply: "150" in form.get("id", "") and Reply(reply.body[:-9])
    notes = harvest(project)
    assert held(project) == [row for row in ALL if row[0] not in (120, 150)]
    assert sql(project, "SELECT uid, reason FROM entrez.q__uids WHERE page IS NULL ORDER BY 1") == [
        (120, "NCBI said: cannot get document summary"),
        (150, "Every time, the reply was cut off"),
    ]
    assert [finding.count for finding in notes.findings] == [2]
    eutils.hidden, eutils.fault, eutils.calls = set(), None, []
    harvest(project)
    assert (sorted(eutils.fetched("sra")), held(project)) == ([120, 150], ALL)


def test_a_later_harvest_fetches_only_what_is_new_or_changed(project, eutils):
    harvest(project)
    eutils.calls, eutils.modified, eutils.uids["sra"] = [], {130}, range(110, 203)
    eutils.records["sra", 130] = sra_summary(130).replace("lib130", "renamed")
    harvest(project)
    assert sorted(eutils.fetched("sra")) == [130, 200, 201, 202]
    assert held(project) == [(uid,) for uid in range(110, 203)]
    assert sql(project, "SELECT library_name FROM entrez.q__sra WHERE uid = '130'") == [
        ("renamed",)
    ]
    page = project.lake.path(stored(project, "q", "raw").files["page_1"])
    assert page.read_bytes().startswith(b"\x1f\x8b")


@pytest.mark.parametrize(("days", "again"), [(30, 0), (0, 5)])
def test_records_with_no_modification_date_are_refreshed_by_age(configured, eutils, days, again):
    project = configured(queries={"q": {"db": "bioproject", "term": "x"}}, refresh_days=days)
    eutils.uids["bioproject"] = range(1, 6)
    harvest(project)
    assert harvest(project).fetched == again


def test_the_lake_does_not_grow_with_every_harvest(project, eutils):
    eutils.modified, sizes = set(eutils.uids["sra"]), []
    for number in range(4):
        eutils.records["sra", 130] = sra_summary(130).replace("lib130", f"take{number}")
        harvest(project)
        sizes.append(len(list(project.lake.store.entries("data/"))))
    assert (sizes[-1], held(project)) == (sizes[-2], ALL)
    forget(project, "q")
    assert not list(project.lake.store.entries("data/"))


def test_a_killed_harvest_resumes(configured, eutils):
    project = configured(connections=1)
    assert killed_at_write(3, harvest, project)
    assert not stored(project, "q", "raw").files
    assert killed_at_write(2, harvest, project, only="data/entrez/q.flat")
    assert RawNotes.model_validate(stored(project, "q", "raw").meta).fetched < 100
    assert not stored(project, "q", "flat").tables
    assert (harvest(project).fetched, held(project)) == (0, ALL)


@pytest.mark.parametrize("write", [2, 5, 9, 17])
def test_a_full_disk_loses_nothing(project, write):
    with at_write(write, full_disk, only=""), pytest.raises(OSError, match="No space"):
        harvest(project)
    harvest(project)
    assert held(project) == ALL


def test_a_server_that_goes_away_leaves_the_last_result(configured, eutils):
    project = configured(connections=1)
    with eutils_server() as stopped:
        closed = stopped.url
    harvest(project)
    eutils.uids["sra"] = range(100, 300)
    eutils.fault = lambda _, form, reply: "200" in form.get("id", "") and Reply("", 503)
    with pytest.raises(UnavailableError, match="HTTP 503"):
        harvest(project)
    gone = replace(project, document={"entrez": project.document["entrez"] | {"base_url": closed}})
    with pytest.raises(UnavailableError, match="ConnectError"):
        harvest(gone)
    eutils.fault, eutils.uids["sra"] = None, []
    with pytest.raises(UnavailableError, match="looks like an outage"):
        harvest(project)
    flatten_query(project, "q")
    assert held(project) == ALL
    eutils.uids["sra"] = range(100, 300)
    assert harvest(project).fetched == 25


def test_two_runs_of_one_query_fetch_it_once(project, eutils):
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(harvest, [project] * 2))
    assert (len(eutils.fetched("sra")), held(project)) == (100, ALL)


@pytest.mark.parametrize(("key", "batch_size"), [("", 100), (KEY, 20)])
def test_projects_share_the_real_rate_limit(configured, eutils, monkeypatch, key, batch_size):
    monkeypatch.setenv("N3C_NCBI_API_KEY", key)
    eutils.rate = None
    projects = [configured(name, requests_per_second=0, batch_size=batch_size) for name in "ab"]
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda project: gather(project, "q", online=True), projects))
    assert len(eutils.calls) > (10 if key else 3)
    assert eutils.throttled <= 1


def test_only_a_mirror_may_be_called_faster():
    assert calls_per_second(EntrezSettings(requests_per_second=50), has_key=False) == 3


@pytest.mark.parametrize(("database", "loses_history"), [("sra", 0), ("sra", 1), ("pubmed", 0)])
def test_every_uid_is_listed_past_the_caps(project, eutils, database, loses_history):
    uids = eutils.uids[database] = [*range(1, 15_000), *range(30_000_000, 30_008_000)]
    eutils.fault = lambda *_: loses_history and eutils.histories.clear()
    with Client(project) as client:
        assert search(client, database, "all").uids.tolist() == uids


def test_wrong_calls_stop_at_once(configured, eutils, bodies, monkeypatch):
    with pytest.raises(InputError, match="no database fleegle"):
        harvest(configured("wrong", queries={"q": {"db": "fleegle", "term": "x"}}))
    project = configured()
    eutils.fail("esummary", bodies["efetch_no_db"])
    with pytest.raises(InputError, match="Mandatory parameter"):
        harvest(project)
    monkeypatch.setenv("N3C_NCBI_API_KEY", "f" * 36)
    with pytest.raises(InputError, match="refused the API key"):
        harvest(project)


def test_no_hits_and_dropped_words_are_warnings(project, eutils, bodies):
    eutils.fail("esearch", bodies["esearch_no_hits"])
    assert [finding.rule for finding in harvest(project).findings] == ["ignored_terms", "no_hits"]


def test_following_checks_each_accession(configured, eutils):
    project = configured(queries={"q": {"term": "rna", "follow": True}})
    eutils.uids |= {"biosample": range(1, 400), "bioproject": range(1, 20)}
    eutils.uids["sra"], eutils.hidden = range(100, 140), {4}
    notes = harvest(project)
    counts = [(b.table, b.rows_in, b.rows_out) for b in notes.balances]
    assert counts == [("sra", 40, 40), ("biosample", 40, 40), ("bioproject", 3, 2)]
    named = sql(project, "SELECT biosample FROM entrez.q__sra ORDER BY 1")
    assert named == sql(project, "SELECT accession FROM entrez.q__biosample ORDER BY 1")
    assert named[0][0].startswith("SAMEA")
    flat = stored(project, "q", "flat")
    assert harvest(project).fetched == 1
    assert stored(project, "q", "flat") == flat

    eutils.modified = set(range(100, 140))
    eutils.fault = lambda called, form, _: (
        (called, form["db"]) == ("efetch", "biosample") and Reply("<BioSampleSet/>")
    )
    with pytest.raises(UnavailableError, match="no longer delivers 40 of 40"):
        harvest(project)


def test_a_european_project_is_found_by_its_accession(configured, eutils):
    project = configured(queries={"q": {"term": "rna", "follow": True}})
    eutils.uids = {"sra": [100], "biosample": [100], "bioproject": [4, 77]}
    eutils.records["sra", 100] = sra_summary(100).replace("PRJNA4", "PRJEB4")
    eutils.records["bioproject", 77] = bioproject(77).replace("PRJNA77", "PRJEB4")
    harvest(project)
    assert sql(project, "SELECT uid FROM entrez.q__bioproject") == [("77",)]


def test_runs_that_a_summary_omits_are_fetched_in_full(project, eutils, recorded):
    xml = (recorded / "sra/efetch_full_SRP174132.xml").read_text()
    eutils.records["sra_full", 105] = re.search(
        "<EXPERIMENT_PACKAGE>.*?</EXPERIMENT_PACKAGE>", xml, re.S
    )[0]
    eutils.records["sra", 105] = sra_summary(105).replace('total_runs="1"', 'total_runs="900"')
    harvest(project)
    assert sql(project, "SELECT accession FROM entrez.q__sra_full__runs") == [("SRR8361601",)]


@pytest.mark.parametrize(
    ("database", "file", "uid", "column", "value"),
    [
        ("sra", "sra/esummary_v2_30750.xml", 30750, "uid", "30750"),
        ("gds", "gds/esummary_v2_200040726.xml", 200040726, "accession", "GSE40726"),
        ("assembly", "assembly/esummary_1949871.xml", 1949871, "biosample_accn", "SAMN09259743"),
        ("biosample", "biosample/efetch_9259743.xml", 9259743, "accession", "SAMN09259743"),
        ("bioproject", "bioproject/efetch_477511.xml", 477511, "name", "Apis mellifera strain:DH4"),
        ("pubmed", "pubmed/efetch_inline_markup.xml", 30108519, "pmid", "30108519"),
    ],
)
def test_real_records_of_each_database(
    configured, eutils, recorded, database, file, uid, column, value
):
    xml = (recorded / file).read_bytes()
    start, end, _ = next(Envelope(xml).pieces())
    eutils.uids[database], eutils.records[database, uid] = [uid], xml[start:end].decode()
    project = configured(queries={"q": {"db": database, "term": "x"}})
    harvest(project)
    assert sql(project, f"SELECT {column} FROM entrez.q__{database}") == [(value,)]
