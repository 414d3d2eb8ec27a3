"""Dictionaries, folders of dumps, and Sheepdog's database."""

import gzip
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import psycopg
import pytest

from n3c_assets.core.errors import InputError, UnavailableError
from n3c_assets.search.building import pending_change, refresh
from n3c_assets.search.documents import build_files
from n3c_assets.search.sources.dictionary import Dictionary
from n3c_assets.search.sources.opening import open_source
from n3c_assets_tests.servers.postgres import PASSWORD, USER, postgres_server
from n3c_assets_tests.servers.relay import Relay

from .helpers import build, gen3_recipe, read_indices

_LOG = "INSERT INTO transaction_logs (state, is_dry_run) VALUES (%s, %s)"


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as server:
        yield server


def load_sheepdog(postgres, tables):
    """A new database with these dumps as its tables. Gives its name."""
    name = f"sheepdog_{uuid4().hex}"
    with psycopg.connect(postgres.url(), autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
    with psycopg.connect(postgres.url(name)) as database:
        database.execute(
            "CREATE TABLE transaction_logs (id serial, state text, is_dry_run boolean, "
            "created_datetime timestamptz DEFAULT now())"
        )
        for path in tables.iterdir():
            keys = "node_id text" if path.name.startswith("node") else "src_id text, dst_id text"
            shared = "created timestamptz, acl text[], _sysan jsonb, _props jsonb"
            database.execute(f"CREATE TABLE {path.stem} ({shared}, {keys})")
            with database.cursor().copy(f"COPY {path.stem} FROM STDIN (FORMAT csv)") as rows:
                rows.write(path.read_bytes())
    return name


@pytest.fixture
def sheepdog(postgres, commons):
    name = load_sheepdog(postgres, commons / "tables")
    with psycopg.connect(postgres.url(name), autocommit=True) as connection:
        yield connection


def test_tubes_variables_and_files_give_the_same_as_the_dumps(
    gen3, postgres, project, n3c, tmp_path, monkeypatch
):
    data, folder = gen3 / "midrc", tmp_path / "xdg" / "gen3" / "tube"
    folder.mkdir(parents=True)
    login = {"db_host": "127.0.0.1", "db_port": postgres.port, "db_username": USER}
    (folder / "creds.json").write_text(json.dumps(login | {"db_password": "overridden"}))
    monkeypatch.setenv("DB_DATABASE", load_sheepdog(postgres, data / "tables"))
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=data)
    ) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        monkeypatch.setenv("DICTIONARY_URL", f"http://127.0.0.1:{web.server_port}/schema.json")
        n3c("index", "build", data / "etlMapping.yaml", "--out", "out", cwd=tmp_path)
        web.shutdown()
    from_dumps, _ = build(project, gen3_recipe(data), tmp_path / "dumps")
    assert len(from_dumps) == 5
    assert read_indices(tmp_path / "out") == from_dumps


def test_a_submission_during_a_run_is_unseen_and_starts_the_next(
    project, commons, postgres, sheepdog, tmp_path
):
    recipe = gen3_recipe(commons, source=postgres.url(sheepdog.info.dbname))
    with open_source(project, recipe.read(), recipe.commons) as source:
        sheepdog.execute("DELETE FROM node_notefile")
        sheepdog.execute(_LOG, ["SUCCEEDED", False])
        indices, _ = build_files(project, source, tmp_path)
    assert indices[1].documents == 60
    assert pending_change(project, recipe) != source.fingerprint
    assert refresh(project, recipe, "").documents["commons_file"] == 30


def test_only_a_successful_submission_is_a_change(project, commons, postgres, sheepdog):
    recipe = gen3_recipe(commons, source=postgres.url(sheepdog.info.dbname))
    assert refresh(project, recipe, "").rebuilt
    sheepdog.execute(_LOG, ["FAILED", False])
    sheepdog.execute(_LOG, ["SUCCEEDED", True])
    assert not refresh(project, recipe, "").rebuilt
    sheepdog.execute(_LOG, ["SUCCEEDED", False])
    assert pending_change(project, recipe)


def test_without_a_transaction_log_any_write_is_a_change(project, commons, postgres, sheepdog):
    sheepdog.execute("DROP TABLE transaction_logs")
    recipe = gen3_recipe(commons, source=postgres.url(sheepdog.info.dbname))
    refresh(project, recipe, "")
    sheepdog.execute("DELETE FROM node_notefile")
    assert refresh(project, recipe, "").documents["commons_file"] == 30


def test_a_database_that_goes_away_publishes_nothing(project, commons, postgres, sheepdog):
    with Relay(postgres.port) as relay:
        url = postgres._replace(port=relay.port).url(sheepdog.info.dbname)
        relay.on_request = lambda data: None if b'FROM "node_visit"' in data else data
        with pytest.raises(UnavailableError, match="Sheepdog's database failed") as raised:
            refresh(project, gen3_recipe(commons, source=url), "")
    assert PASSWORD not in str(raised.value)
    assert project.lake.names("search/") == []


def test_dumps_as_people_save_them(project, commons, tmp_path):
    clean, _ = build(project, gen3_recipe(commons), tmp_path / "clean")
    visits, subjects, samples = (
        commons / f"tables/node_{n}.csv" for n in ("visit", "subject", "sample")
    )
    visits.with_name("NODE_VISIT.CSV.gz").write_bytes(gzip.compress(visits.read_bytes()))
    visits.unlink()
    header = "\ufeffcreated,acl,_sysan,_props,node_id\n"
    subjects.write_text(header + subjects.read_text() + "\n\n", newline="\r\n")
    samples.write_text(samples.read_text().rstrip())
    edges = commons / "tables" / "edge_visitbelongstosubject.csv"
    swapped = (line.split(",")[::-1] for line in edges.read_text().splitlines())
    edges.write_text(
        "\n".join(["DST_ID,SRC_ID,_props,_sysan,acl,created", *map(",".join, swapped)])
    )
    assert build(project, gen3_recipe(commons), tmp_path / "saved")[0] == clean


def test_dumps_in_other_formats(project, commons, postgres, sheepdog, tmp_path):
    tables, odd = commons / "tables", json.dumps('a\\n;\t"é"\n')
    sheepdog.execute("UPDATE node_visit SET _props = jsonb_set(_props, '{kind}', %s)", [odd])
    recipe = gen3_recipe(commons, source=postgres.url(sheepdog.info.dbname))
    clean, _ = build(project, recipe, tmp_path / "clean")
    formats = {
        "node_visit.txt": ("FORMAT text", "{}", "utf-8"),
        "node_sample.csv": ("FORMAT csv, DELIMITER ';'", "{};;;;\n", "utf-16"),
        "node_subject.tsv": ("FORMAT csv, DELIMITER '\t', HEADER", "Subjects\n\n{}", "utf-8"),
    }
    for name, (options, frame, encoding) in formats.items():
        (tables / name).with_suffix(".csv").unlink()
        with sheepdog.cursor().copy(f"COPY {name[:-4]} TO STDOUT ({options})") as rows:
            (tables / name).write_text(frame.format(b"".join(rows).decode()), encoding=encoding)
    assert build(project, gen3_recipe(commons), tmp_path / "saved")[0] == clean
    assert clean["commons_subject"].documents[0]["last_kind"] == json.loads(odd)


def test_props_that_differ_only_in_case_stay_apart(project, commons, tmp_path):
    for name, old, new in [
        ("schema.json", '"sex"', '"Age"'),
        ("tables/node_subject.csv", '"sex"', '"Age"'),
        ("etlMapping.yaml", "name: sex", "name: sex\n        src: Age"),
    ]:
        (commons / name).write_text((commons / name).read_text().replace(old, new))
    documents = build(project, gen3_recipe(commons), tmp_path)[0]["commons_subject"].documents
    assert {document["sex"] for document in documents} == {"Female", "Male", "unknown"}
    assert all(document["age"] >= 18 for document in documents)


def test_a_dump_that_is_cut_short_is_refused(project, commons, tmp_path):
    visits = commons / "tables" / "node_visit.csv"
    visits.write_bytes(gzip.compress(visits.read_bytes())[:-100])
    with pytest.raises(InputError, match=r"node_visit: .* cut short"):
        build(project, gen3_recipe(commons), tmp_path / "out")


def test_links_to_records_that_a_dump_lacks_are_counted(project, commons, tmp_path):
    demographics = commons / "tables" / "node_demographic.csv"
    demographics.write_text("".join(demographics.read_text().splitlines(keepends=True)[:-3]))
    _, [warning] = build(project, gen3_recipe(commons), tmp_path / "out")
    assert "edge_demographicbelongstosubject has 3 links to a record that node_demog" in warning


def test_a_value_of_another_type_is_left_out_and_counted(project, commons, tmp_path):
    with (commons / "tables" / "node_visit.csv").open("a") as table:
        table.write(',,,"{""day"": 1.5, ""bmi"": ""NaN""}",odd\n')
    _, warnings = build(project, gen3_recipe(commons), tmp_path / "out")
    assert [warning.split()[1:4] for warning in warnings] == [
        ["1", "record,", "visit.day"],
        ["1", "record,", "visit.bmi"],
    ]


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("tables/node_visit.csv", None, "lacks 1 table of the dictionary: node_visit"),
        ("tables/node_visit.csv", ',,,"{private",v1\n', "node_visit cannot be read: .* not JSON"),
        ("tables/node_visit.csv", "private,v1\n", "node_visit cannot be read at row 1: .* too few"),
        ("tables/node_visit.csv.gz", "x", "dumps of one table"),
        ("tables/edge_visitbelongstosubject.csv", ",,,,a,b\n,,,,a,b\n", "repeats or lacks 1 link"),
        ("tables/node_visit.csv", ",,,{},v1\n,,,{},v1\n", "node_visit repeats"),
        ("tables/node_visit.csv", f",,,{'字' * 200},v1\n", "node_visit cannot be read"),
        ("schema.json", '{"case.yaml": {}}', "not a Gen3 schema.json: 'id' is missing"),
        ("user.yaml", "users: [a]", "not a Gen3 user.yaml"),
    ],
)
def test_a_damaged_input_is_named_without_its_values(project, commons, tmp_path, file, text, cause):
    (commons / file).write_text(text) if text else (commons / file).unlink()
    with pytest.raises(InputError, match=cause) as raised:
        build(project, gen3_recipe(commons), tmp_path / "out")
    assert "private" not in str(raised.value)
    assert not (tmp_path / "out").exists()


def test_a_dictionary_may_name_its_files_without_their_ending(gen3):
    data = (gen3 / "midrc/schema.json").read_bytes()
    served = {name.removesuffix(".yaml"): schema for name, schema in json.loads(data).items()}
    props = Dictionary(json.dumps(served | {"metaschema": {}}).encode()).props
    assert props == Dictionary(data).props
    assert props["cr_series_file"]["file_size"] == ("long", False)
