"""Watching drop folders, on the local disk and on a real sFTP server."""

import socket

import asyncssh
import pytest

from n3c_assets.core.drop import DropFolders
from n3c_assets.core.errors import UnavailableError
from n3c_assets.core.project import Project
from n3c_assets.core.watch import WatchState, drop_notes, look
from n3c_assets_tests.servers.sftp import PASSWORD, sftp_server


def zips_only(name):
    return None if name.endswith(".zip") else "it is no zip"


@pytest.fixture(scope="module")
def sftp(tmp_path_factory):
    with sftp_server(tmp_path_factory.mktemp("sftp")) as server:
        (server.root / "in").mkdir()
        (server.root / "in" / "a.zip").write_bytes(b"whole")
        yield server


def test_a_file_is_taken_once_after_it_has_stopped_growing(project):
    upload, state = project.path("drop/in/a.zip"), WatchState()
    upload.parent.mkdir(parents=True)

    def taken(now):
        return [a.file.name for a in look(project, "test", {"in": zips_only}, state, now + 10_000)]

    upload.write_bytes(b"half")
    upload.with_name("link.zip").symlink_to(upload)
    upload.with_name("a.txt").touch()
    assert taken(0) == []
    upload.write_bytes(b"half and the rest")
    assert [taken(200), taken(260), taken(330), taken(9000)] == [[], [], ["a.zip"], []]
    assert drop_notes(project).rows == [
        {"folder": "in", "file": "a.txt", "note": "not ingested: it is no zip"}
    ]
    upload.write_bytes(b"a corrected file")
    assert [taken(20_000), taken(20_200)] == [[], ["a.zip"]]


def test_a_silent_server_does_not_stall_the_others(sftp, tmp_path):
    drop = sftp.drop_settings | {"timeout_seconds": 3, "settle_seconds": 0}
    project, state = Project.create(tmp_path, {"drop": drop}), WatchState()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        dead = f"sftp://centre@127.0.0.1:{silent.getsockname()[1]}/in"
        folders = {dead: zips_only, "in": zips_only}
        look(project, "test", folders, state)

    assert [a.folder for a in look(project, "test", folders, state)] == ["in"]
    assert state.folders[dead].problem


def test_logging_in_by_password_downloading_and_writing(sftp, tmp_path, monkeypatch):
    monkeypatch.setenv("N3C_SFTP_PASSWORD", PASSWORD)
    project = Project.create(tmp_path, {"drop": sftp.drop_settings | {"key_file": ""}})
    with DropFolders(project) as drop:
        drop.download("in", "a.zip", tmp_path / "copy", 100)
        for text in (b"first", b"second"):
            drop.write("out", "notice.txt", text)

    assert (tmp_path / "copy").read_bytes() == b"whole"
    assert [file.read_bytes() for file in (sftp.root / "out").iterdir()] == [b"second"]


def test_another_host_key_is_refused(sftp, tmp_path):
    other = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    (tmp_path / "hosts").write_text(f"{sftp.known_hosts.read_text().split()[0]} {other}")
    project = Project.create(tmp_path, {"drop": sftp.drop_settings | {"known_hosts": "hosts"}})

    with DropFolders(project) as drop, pytest.raises(UnavailableError, match="not trusted"):
        drop.files("in")
