import json
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from pymongo import DeleteMany, InsertOne

from n3c_assets.biomarkers.audit import audit
from n3c_assets.biomarkers.registry import open_registry
from n3c_assets.biomarkers.stores import connect_store
from n3c_assets.biomarkers.stores.base import Changes, Kind, journalled_writes
from n3c_assets.biomarkers.stores.mongodb import MongoStore
from n3c_assets.biomarkers.stores.mongodb_collection import MongoCollection
from n3c_assets.core.errors import UnavailableError
from n3c_assets.core.project import Project
from n3c_assets.synthetic.biomarkers import write_json
from n3c_assets_tests.biomarkers.curating import assigned, ids, marker, review, sql, submit
from n3c_assets_tests.biomarkers.writers import run_writers
from n3c_assets_tests.faults import at_write, full_disk
from n3c_assets_tests.servers.mongodb import mongodb_server
from n3c_assets_tests.servers.process import server_folder

EARLIER = [marker("CD4+ cells")]
# A new ID, a new condition, a merge and a provisional ID: a write to nearly every collection.
FILE = [
    marker("a"),
    marker("CD4+ cells", "D:2"),
    marker("CD4+ cells", source=2),
    marker("CD4- cells", "D:3"),
]
ONE_CORE = {"compute": {"threads": 1}}


def contents(project):
    """What the store holds, without the times."""
    with connect_store(project) as store:
        return {
            kind: sorted(
                json.dumps(d | {"waiting_since": 0}, sort_keys=True) for d in store.scan(kind)
            )
            for kind in Kind
        }


@pytest.mark.parametrize("store", ["embedded", "mongodb"])
def test_four_writers_never_give_an_id_twice(store, request, tmp_path):
    settings = {"biomarkers": {"embedded_file": str(tmp_path / "shared.sqlite")}}
    if store == "mongodb":
        settings = request.getfixturevalue("on_mongodb")
    jobs = []
    for writer in range(4):
        records = [
            each
            for n in range(12)
            for each in (
                marker(f"own {writer} {n}"),
                marker("one", f"D:{writer}.{n}"),
                marker(f"all {n}"),
            )
        ]
        project = Project.create(tmp_path / str(writer), settings | ONE_CORE)
        jobs.append((project, write_json(project.home / "a.json", records)))

    assert run_writers(jobs, batch_records=4) == [0] * 4

    found = [
        r for project, _ in jobs for r in json.loads((project.home / "out/a.json").read_text())
    ]
    given = {
        (r["biomarker_component"][0]["biomarker"], r["condition"]["id"], r["biomarker_id"])
        for r in found
    }
    assert (
        len(given) == len({each[2] for each in given}) == len({each[:2] for each in given}) == 108
    )
    assert sum(r["collision"] == 0 for r in found) == 108
    assert max(r["biomarker_canonical_id"] for r in found) == "AA0061"
    for project, _ in jobs[:2]:
        with open_registry(project) as opened:
            assert audit(project, opened) == []
        assert sql(project, "SELECT count(*) FROM biomarkers.records") == [(108,)]


def test_two_runs_in_one_project_take_turns(project, tmp_path):
    path = write_json(tmp_path / "a.json", FILE)

    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(lambda _: assigned(project, path), range(2))

    assert first == second
    assert [collision for _, collision in ids(first)] == [0, 0, 0, 0]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """A project that has had EARLIER, the next file, its result, and the store after it."""
    folder = tmp_path_factory.mktemp("undisturbed")
    path = write_json(folder / "a.json", [*FILE, {}])
    submit(Project.create(folder / "before"), *EARLIER)
    whole = Project.open(shutil.copytree(folder / "before", folder / "after"))
    return folder / "before", path, assigned(whole, path), contents(whole)


@pytest.mark.parametrize(("store", "writes"), [("embedded", 2), ("mongodb", 10)])
def test_a_kill_between_any_two_writes_is_healed(store, writes, undisturbed, request, tmp_path):
    before, path, expected, stored = undisturbed
    saved = {}
    if store == "mongodb":
        database = request.getfixturevalue("database")
        before = tmp_path / "before"
        submit(Project.create(before, request.getfixturevalue("on_mongodb")), *EARLIER)
        saved = {name: list(database[name].find()) for name in database.list_collection_names()}
    for write in count(1):
        killed = Project.open(shutil.copytree(before, tmp_path / str(write)))
        for name in database.list_collection_names() if saved else ():
            database[name].bulk_write([DeleteMany({}), *map(InsertOne, saved.get(name, ()))])

        [status] = run_writers([(killed, path)], 1000, killed_at_write=write)

        assert assigned(killed, path) == expected
        assert contents(killed) == stored
        if status != -signal.SIGKILL:
            break
    assert (status, write > writes) == (0, True)


def test_writes_to_collections_without_their_index_yet_may_be_repeated(database):
    canonical = {"hash_value": "0" * 64, "biomarker_canonical_id": "AA0001"}
    documents = {Kind.CANONICAL: canonical, Kind.RECORD: marker() | {"biomarker_id": "AA0001-1"}}
    writes = {
        kind: Changes({document[kind.key_field]: json.dumps(document).encode()}, {}, [])
        for kind, document in documents.items()
    }
    with ThreadPoolExecutor() as threads:
        # Neither is closed, as after a kill.
        first, second = MongoStore(database, threads), MongoStore(database, threads)
        assert first.commit(1, writes)
        assert second.revision() == 1
        first.finish()
        assert not second.commit(1, writes)
        assert "biomarker_id_1" not in database[Kind.RECORD].index_information()
        later = MongoStore(database, threads)

    assert [list(later.scan(kind)) for kind in documents] == [[d] for d in documents.values()]
    assert database[Kind.RECORD].index_information()["biomarker_id_1"]["unique"]


def test_a_write_that_arrives_late_undoes_nothing(on_mongodb, tmp_path):
    project = Project.create(tmp_path, on_mongodb)
    submit(project, *EARLIER)
    review(project, "rejected", submit(project, *FILE)[3])
    submit(project, marker("CD4+ cells", "D:4"), marker("CD4+ cells", source=3))
    expected = contents(project)

    with connect_store(project) as store:
        for revision in range(store.revision(), 0, -1):
            store.apply(revision, journalled_writes(store.journal(revision)))
            store.finish()

    with open_registry(project):
        assert contents(project) == expected


def test_a_full_disk_under_the_embedded_store(project, monkeypatch):
    def without_room(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA max_page_count = 1")
        return database

    submit(project, *EARLIER)
    connect, large = sqlite3.connect, marker() | {"note": "x" * 100_000}
    with monkeypatch.context() as patched:
        patched.setattr(sqlite3, "connect", without_room)
        with pytest.raises(UnavailableError, match="disk is full"):
            submit(project, large)

    assert ids(submit(project, large)) == [("AA0002-1", 0)]


def test_a_full_disk_at_any_write_to_the_lake_loses_nothing(undisturbed, tmp_path):
    before, path, expected, stored = undisturbed
    copies = (Project.open(shutil.copytree(before, tmp_path / str(n))) for n in count())
    for write, copy in enumerate(copies, 1):
        try:
            with at_write(write, full_disk, only=""):
                assigned(copy, path)
            break
        except OSError:
            assert assigned(copy, path) == expected
            assert contents(copy) == stored
            assert sql(copy, "SELECT count(*) FROM biomarkers.records, quarantine.rows") == [(3,)]
    assert write > 8


def test_a_server_that_dies_midway(tmp_path, monkeypatch):
    with server_folder() as folder:
        with mongodb_server(folder) as server:
            settings = {"mongodb_url": server.url, "timeout_seconds": 1}
            project = Project.create(tmp_path, {"biomarkers": settings})
            submit(project, *EARLIER)
            fatal = _after(server.process, MongoCollection.write)
            monkeypatch.setattr(MongoCollection, "write", fatal)
            with pytest.raises(UnavailableError, match="Nothing is lost"):
                submit(project, *FILE)
            monkeypatch.undo()
        with mongodb_server(folder, int(server.url.rpartition(":")[2])):
            assert ids(submit(project, *FILE)) == [
                ("AA0002-1", 0),
                ("AA0001-2", 0),
                ("AA0001-1", 1),
                ("AA0001-3", 0),
            ]


def _after(process, method):
    def after_a_kill(*arguments):
        process.kill()
        process.wait()
        return method(*arguments)

    return after_a_kill
