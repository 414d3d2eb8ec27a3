"""Publishing to a real OpenSearch server."""

import json
import re
from itertools import count

import httpx
import pytest

from n3c_assets.core.errors import DidNotPassError, InputError, UnavailableError
from n3c_assets.search.building import erase_withdrawn, pending_change, refresh
from n3c_assets_tests.servers.opensearch import opensearch_server
from n3c_assets_tests.servers.relay import Relay

from .gateway import gateway
from .helpers import comparable, read_indices
from .lakes import MAPPING, publish_clinic


@pytest.fixture(scope="module")
def url():
    with opensearch_server() as server:
        yield server.url


@pytest.fixture
def server(url):
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        yield client
        client.delete("/_all").raise_for_status()


@pytest.fixture
def relay(server, monkeypatch):
    monkeypatch.setenv("N3C_SEARCH__RETRIES", "2")
    with Relay(server.base_url.port) as opened:
        opened.url = f"http://127.0.0.1:{opened.port}"
        yield opened


def patients(project, number):
    """The recipe for one index, which halves the time that the server takes."""
    recipe = publish_clinic(project, number)
    recipe.file.write_text(MAPPING.partition("    joining_props")[0])
    return recipe


def documents(server, name):
    return [
        hit["_source"] for hit in server.get(f"/{name}/_search?size=1000").json()["hits"]["hits"]
    ]


def versions(server):
    return sorted(server.get("/clinic_patient_*").json())


def test_a_commons_is_served_as_guppy_expects(gen3, server, n3c, tmp_path, monkeypatch):
    data = gen3 / "midrc"
    command = ["index", "build", data / "etlMapping.yaml", "--dictionary", data / "schema.json"]
    command += ["--source", data / "tables"]
    n3c(*command, "--out", "out", "--url", server.base_url, cwd=tmp_path)
    built, guppy = read_indices(tmp_path / "out"), json.loads((data / "guppy.json").read_text())
    configs = server.get(f"/{guppy['config_index']}/_search").json()["hits"]["hits"]
    assert {hit["_id"]: hit["_source"]["array"] for hit in configs} == {
        name: index.arrays for name, index in built.items()
    }
    assert built["midrc_annotation"].documents == []
    for name in (index["index"] for index in guppy["indices"]):
        assert comparable(documents(server, name)) == comparable(built[name].documents)
        [(physical, found)] = server.get(f"/{name}").json().items()
        assert physical == f"{name}_0"
        assert found["mappings"]["properties"] == built[name].properties
        assert re.fullmatch(rf"{name} time_\d{{8}}T\d{{6}}Z", " ".join(sorted(found["aliases"])))
        assert "refresh_interval" not in found["settings"]["index"]
    monkeypatch.setenv("ES_URL", "127.0.0.1")
    monkeypatch.setenv("ES_PORT", str(server.base_url.port))
    assert "Nothing has changed" in n3c(*command, cwd=tmp_path).stderr


def test_one_swap_replaces_tubes_indices_and_only_our_old_ones_are_removed(project, server, relay):
    server.put("/clinic_patient_4", json={"aliases": {"clinic_patient": {}}})
    server.put("/clinic_patient-array-config_4", json={"aliases": {"clinic_array-config": {}}})
    swaps = []
    relay.on_request = lambda data: swaps.extend(re.findall(rb"POST /_aliases", data)) or data
    refresh(project, publish_clinic(project, 2), relay.url)
    assert len(swaps) == 1
    assert "clinic_patient-array-config_4" not in server.get("/clinic_array-config").json()
    for number in (3, 4):
        refresh(project, patients(project, number), relay.url)
    assert versions(server) == [f"clinic_patient_{n}" for n in (4, 6, 7)]
    assert list(server.get("/clinic_patient").json()) == ["clinic_patient_7"]
    patients(project, 1)
    erase_withdrawn(project)
    assert versions(server) == [f"clinic_patient_{n}" for n in (4, 8)]
    assert len(documents(server, "clinic_patient_*")) == 1


def test_a_server_that_goes_away_keeps_serving_and_takes_the_retry(
    project, server, relay, monkeypatch
):
    monkeypatch.setenv("N3C_SEARCH__URL", relay.url)
    refresh(project, patients(project, 2), relay.url)
    recipe = publish_clinic(project, 3)
    relay.on_request = lambda data: relay.cut() if b"/clinic_visit_0/_bulk" in data else data
    with pytest.raises(UnavailableError, match="did not answer"):
        refresh(project, recipe, relay.url)
    assert len(documents(server, "clinic_patient")) == 2
    relay.mend()
    assert pending_change(project, recipe)
    outcome = refresh(project, recipe, relay.url)
    assert (outcome.rebuilt, outcome.loaded) == (False, True)
    assert len(documents(server, "clinic_patient")) == 3
    assert versions(server) == ["clinic_patient_0", "clinic_patient_2"]
    assert pending_change(project, recipe) is None


def test_a_withdrawal_deletes_an_index_that_has_left_its_mapping(project, server, url):
    refresh(project, publish_clinic(project, 3), url)
    refresh(project, patients(project, 3), url)
    assert len(documents(server, "clinic_visit")) == 3
    patients(project, 2)
    erase_withdrawn(project)
    assert server.get("/clinic_visit*").json() == {}
    assert len(documents(server, "clinic_patient")) == 2


def test_a_withdrawal_that_missed_the_server_is_finished_by_the_next_load(project, server, relay):
    refresh(project, patients(project, 3), relay.url)
    recipe = patients(project, 2)
    relay.cut()
    with pytest.raises(UnavailableError):
        erase_withdrawn(project)
    relay.mend()
    refresh(project, recipe, relay.url)
    assert len(documents(server, "clinic_patient_*")) == 2


def test_a_batch_whose_reply_is_lost_is_not_loaded_twice(project, server, relay):
    replies = count()
    relay.on_reply = lambda data: None if b'"errors"' in data and not next(replies) else data
    refresh(project, patients(project, 5), relay.url)
    assert next(replies) > 1
    assert len(documents(server, "clinic_patient")) == 5


def test_a_busy_server_is_waited_for(project, server, relay):
    replies = count()

    def busy_at_first(data):
        if b'"errors"' not in data or next(replies):
            return data
        item = {"index": {"status": 429, "error": {"type": "es_rejected_execution_exception"}}}
        body = json.dumps({"errors": True, "items": [item] * 3}).encode()
        server.post("/clinic_patient_0/_refresh")
        server.post("/clinic_patient_0/_delete_by_query", json={"query": {"match_all": {}}})
        head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
        return head % len(body) + body

    relay.on_reply = busy_at_first
    refresh(project, patients(project, 3), relay.url)
    assert len(documents(server, "clinic_patient")) == 3


def test_documents_that_go_missing_stop_the_swap(project, server, url):
    pipeline = {"processors": [{"drop": {"if": "ctx.alive == 'true'"}}]}
    server.put("/_ingest/pipeline/lossy", json=pipeline).raise_for_status()
    template = {"index_patterns": ["clinic_*"], "settings": {"default_pipeline": "lossy"}}
    server.put("/_template/lossy", json=template).raise_for_status()
    try:
        with pytest.raises(UnavailableError, match="holds 2 of 3 documents"):
            refresh(project, patients(project, 3), url)
    finally:
        server.delete("/_template/lossy")
    assert versions(server) == []


def test_refused_documents_are_reported_without_their_values(project, server, relay):
    refresh(project, patients(project, 2), relay.url)
    relay.on_request = lambda data: data.replace(b'"height":1.7', b'"height":"Z"')
    with pytest.raises(DidNotPassError, match=r"refused 3 documents.*in field height") as raised:
        refresh(project, patients(project, 3), relay.url)
    assert "Z" not in str(raised.value)
    assert versions(server) == ["clinic_patient_0"]


def test_logins_over_verified_tls(project, server, url, tmp_path, monkeypatch):
    recipe = patients(project, 2)
    logins = [
        ({"N3C_SEARCH__USERNAME": "u", "N3C_SEARCH_PASSWORD": "pw"}, "Basic dTpwdw=="),
        ({"ES_AUTH_USERNAME": "u", "ES_AUTH_PASSWORD": "pw"}, "Basic dTpwdw=="),
        ({"N3C_SEARCH_API_KEY": "a2V5"}, "ApiKey a2V5"),
    ]
    for variables, header in logins:
        with gateway(url, tmp_path, header) as (secure, certificate), monkeypatch.context() as env:
            with pytest.raises(InputError, match="No verified TLS"):
                refresh(project, recipe, secure)
            env.setenv("N3C_SEARCH__CA_FILE", str(certificate))
            with pytest.raises(InputError, match="401"):
                refresh(project, recipe, secure)
            for name, value in variables.items():
                env.setenv(name, value)
            assert refresh(project, recipe, secure).documents == {"clinic_patient": 2}
    assert len(documents(server, "clinic_patient")) == 2
