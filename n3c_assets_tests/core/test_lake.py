import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from n3c_assets.core.engine import EngineError, scalar
from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Contents
from n3c_assets_tests.faults import at_write, full_disk


def test_versions_stay_readable_and_an_equal_one_is_not_added(project, connection):
    lake = project.lake
    for rows in (3, 5):
        table = lake.write_table(connection, "numbers", f"FROM range({rows})")
        lake.publish("numbers", Contents(tables={"all": table}))

    assert lake.publish("numbers", Contents(tables={"all": table})).version == 2
    first = lake.version("numbers", 1).tables["all"]
    assert scalar(connection, f"SELECT count(*) FROM {lake.scan(first)}") == 3


def test_writers_at_once_lose_no_update(project):
    def add_one(current):
        return Contents(meta={"count": current.meta["count"] + 1 if current else 1})

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: project.lake.update("counter", add_one), range(20)))
    assert project.lake.current("counter").meta == {"count": 20}


def test_a_failed_publish_leaves_the_last_version(project):
    project.lake.publish("notes", Contents(meta={"n": 1}))
    with at_write(1, full_disk), pytest.raises(OSError, match="No space"):
        project.lake.publish("notes", Contents(meta={"n": 2}))

    assert project.lake.current("notes").meta == {"n": 1}
    assert project.lake.publish("notes", Contents(meta={"n": 2})).version == 2


def test_a_newer_format_is_refused(project):
    project.lake.publish("notes", Contents())
    path = project.path("lake/current/notes.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))

    with pytest.raises(InputError, match="format 99"):
        project.lake.current("notes")


def test_a_dataset_name_is_never_a_way_out(project):
    with pytest.raises(InputError, match="cannot name"):
        project.lake.publish("../outside", Contents())


def test_everything_in_the_lake_is_private(project):
    project.lake.publish("a/b", Contents(files={"f": project.lake.put_bytes("a/b", b"x", ".txt")}))
    paths = [project.path("lake"), *project.path("lake").rglob("*")]

    assert [path for path in paths if path.stat().st_mode & 0o077] == []


def test_a_failed_query_does_not_quote_its_value(project):
    with pytest.raises(EngineError) as caught, project.connect() as connection:
        connection.execute("SELECT name::INTEGER FROM (VALUES ('Quixote')) AS persons (name)")

    assert "Quixote" not in str(caught.value)
