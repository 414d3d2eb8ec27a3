import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from n3c_assets.core.errors import InputError, UnavailableError
from n3c_assets.core.lake import Contents
from n3c_assets.core.project import Project
from n3c_assets.core.query import run_query
from n3c_assets_tests.servers.seaweedfs import KEY


@pytest.fixture
def on_s3(s3, tmp_path):
    def create(port=None, **settings):
        return Project.create(tmp_path / "project", {"lake": s3.new_lake(port, **settings)})

    return create


def elsewhere(project, name, **settings):
    """The same lake, seen from another machine."""
    return Project.create(project.home.parent / name, {"lake": project.document["lake"] | settings})


def add_one(current):
    return Contents(meta={"count": current.meta["count"] + 1 if current else 1})


def copies(project):
    return list((project.home / "cache" / "copies").iterdir())


def test_another_machine_reads_what_was_published(on_s3):
    writer = on_s3()
    with writer.connect() as connection:
        table = writer.lake.write_table(connection, "ace", "SELECT * FROM range(100) AS t (n)")
    writer.lake.publish("ace", Contents(tables={"numbers": table}))
    writer.lake.publish("ace/more", Contents())
    reader = elsewhere(writer, "reader")
    with run_query(reader, "SELECT sum(n) FROM ace.numbers") as found:
        assert found.fetchall() == [(4950,)]
    assert reader.lake.names() == ["ace", "ace/more"]
    assert list(reader.lake.currents(["ace/more", "absent", "ace"])) == ["ace/more", "ace"]
    assert not (reader.home / "lake").exists()
    assert all(not path.stat().st_mode & 0o077 for path in [reader.home / "cache", *copies(reader)])
    assert KEY.encode() not in pickle.dumps(reader)


def test_a_file_of_several_parts_arrives_whole(on_s3):
    writer, data = on_s3(), bytes(range(256)) * (260 << 10)
    file = writer.lake.put_bytes("raw", data, ".zip")
    assert elsewhere(writer, "reader").lake.path(file).read_bytes() == data


def test_writers_lose_no_update(on_s3):
    first = on_s3()
    lakes = [elsewhere(first, f"writer{n}").lake for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda lake: [lake.update("count", add_one) for _ in range(8)], lakes))
    assert [first.lake.version("count", n).meta["count"] for n in range(1, 33)] == [*range(1, 33)]
    assert first.lake.current("count").version == 32


@pytest.mark.parametrize("is_followed", [False, True])
def test_an_update_whose_answer_is_lost_counts_once(on_s3, s3, relay, is_followed):
    project = on_s3(relay.port)
    other = elsewhere(project, "other", endpoint=f"http://127.0.0.1:{s3.port}")
    project.lake.update("count", add_one)

    def lose_the_answer(data):
        if data.startswith(b"HTTP/1.1 100"):
            return data
        relay.on_request = relay.on_reply = bytes
        if is_followed:
            other.lake.update("count", add_one)
        return None

    def watch(data):
        if data.startswith(b"PUT") and b"/current/" in data:
            relay.on_reply = lose_the_answer
        return data

    relay.on_request = watch
    assert project.lake.update("count", add_one).version == 2
    assert relay.on_reply is bytes
    assert project.lake.current("count").meta["count"] == 2 + is_followed


def test_a_server_that_ignores_conditions_is_refused(on_s3):
    lake = on_s3().lake
    client = lake.store._bucket._client

    def drop_the_condition(params, **_):
        params.pop("IfMatch", None)

    client.meta.events.register("provide-client-params.s3.PutObject", drop_the_condition)
    with pytest.raises(InputError, match="ignores conditional writes"):
        lake.publish("count", Contents())


def test_a_lock_outlasts_its_lease_while_the_holder_lives(on_s3):
    first = on_s3(lease_seconds=1)
    events = []

    def second():
        with elsewhere(first, "second").lake.lock("site"):
            events.append("second")

    with ThreadPoolExecutor(1) as pool, first.lake.lock("site"):
        waiting = pool.submit(second)
        time.sleep(2.5)
        events.append("first")
    waiting.result()
    assert events == ["first", "second"]


def test_a_killed_holder_frees_its_lock(on_s3):
    project = on_s3(lease_seconds=1)
    script = f"""import os
from n3c_assets.core.project import Project
with Project.open({str(project.home)!r}).lake.lock("site"): os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    started = time.monotonic()
    with project.lake.lock("site"):
        assert 1 < time.monotonic() - started < 20


def test_a_holder_that_lost_its_lock_cannot_publish(on_s3, s3, relay):
    stalled = on_s3(relay.port, lease_seconds=1)
    other = elsewhere(stalled, "other", endpoint=f"http://127.0.0.1:{s3.port}")
    with stalled.lake.lock("site"):
        relay.cut()
        with other.lake.lock("site"):
            other.lake.publish("site", Contents(meta={"by": "other"}))
        relay.mend()
        with pytest.raises(UnavailableError, match="taken over its lock on site"):
            stalled.lake.publish("site", Contents(meta={"by": "stalled"}))
    assert other.lake.current("site").meta == {"by": "other"}


def test_a_download_that_breaks_off_is_started_again(on_s3, relay):
    writer, data = on_s3(relay.port), bytes(range(256)) * 20_000
    file = writer.lake.put_bytes("raw", data, ".zip")
    replies = []

    def break_off(block):
        replies.append(block)
        if len(replies) == 3:
            relay.cut()
            threading.Timer(0.3, relay.mend).start()
        return block

    relay.on_reply = break_off
    assert elsewhere(writer, "reader").lake.path(file).read_bytes() == data
    assert sum(map(len, replies)) > len(data) + len(replies[0])


def test_a_long_outage_names_the_lake(on_s3, relay):
    lake = on_s3(relay.port, outage_seconds=0.3).lake
    relay.cut()
    with pytest.raises(UnavailableError, match=r"s3://commons/\w+ failed for 0.3 s"):
        lake.current("count")


def test_the_cache_keeps_its_limit_and_the_files_in_use(on_s3):
    project = on_s3(cache_size="50kB")
    files = [project.lake.put_bytes("raw", bytes([n]) * 10_000, ".bin") for n in range(12)]
    assert len(copies(project)) == 5
    reader = Project.open(project.home)
    paths = [reader.lake.path(file) for file in files]
    project.lake.put_bytes("raw", b"more" * 1000, ".bin")
    assert [path.read_bytes()[0] for path in paths] == list(range(12))
    del reader
    project.lake.put_bytes("raw", b"more" * 1000, ".bin")
    assert sum(path.stat().st_size for path in copies(project)) <= 50_000


def test_a_short_copy_is_fetched_again_and_a_discarded_one_removed(on_s3):
    project = on_s3()
    file = project.lake.put_bytes("raw", b"whole", ".bin")
    copies(project)[0].write_bytes(b"")
    assert project.lake.path(file).read_bytes() == b"whole"
    project.lake.discard([file])
    assert not copies(project)
    assert not list(project.lake.store.entries("data/"))


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"N3C_S3_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch"),
        ({"N3C_S3_SECRET_ACCESS_KEY": ""}, "no credentials"),
        ({"N3C_LAKE__LOCATION": "s3://absent/lake"}, "NoSuchBucket"),
        ({"N3C_LAKE__LOCATION": "gs://commons"}, "give a folder or s3://"),
        ({"N3C_LAKE__ENDPOINT": "http://id:key@127.0.0.1"}, "no credentials in it"),
    ],
)
def test_wrong_settings_are_explained(on_s3, monkeypatch, variables, message):
    project = on_s3()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=message):
        project.lake.current("count")
