"""Drop folders, on the local disk or on an sFTP server."""

import posixpath
import shutil
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import unquote, urlsplit

from n3c_assets.core.errors import InputError, UnavailableError
from n3c_assets.core.project import Project
from n3c_assets.core.settings import DropSettings


class DroppedFile(NamedTuple):
    name: str
    size: int
    modified: float


class Place(NamedTuple):
    """A path on a server, where the server "" is the local disk."""

    server: str
    path: str

    def __str__(self) -> str:
        return f"sftp://{self.server}{self.path}" if self.server else self.path


class DropFolders:
    """Folders below `drop.location`, or given as a whole path or sftp:// URL. Use with `with`."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.settings = project.settings(DropSettings)
        self._filesystems: dict[str, Any] = {}
        self._failures: dict[str, Exception] = {}
        self._locks: dict[str, threading.Lock] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for server, filesystem in list(self._filesystems.items()):
            if server:
                filesystem.loop.call_soon_threadsafe(filesystem.client.close)

    def place(self, folder: str) -> Place:
        whole = "://" in folder or folder.startswith("/")
        location = folder if whole else posixpath.join(self.settings.location, folder)
        if "://" not in location:
            return Place("", str(self._project.path(location)))
        try:
            url = urlsplit(location)
            is_usable = url.scheme == "sftp" and url.hostname and url.port != 0
        except ValueError:
            is_usable = False
        if not is_usable:
            raise InputError("A drop folder is a path or sftp://user@host:port/path.")
        if url.password:
            raise InputError(
                "An sFTP address must not hold a password.",
                "Put it in N3C_SFTP_PASSWORD or in secrets/sftp_password.",
            )
        return Place(url.netloc, unquote(url.path))

    def create(self, folder: str) -> None:
        with self._reaching(folder) as (filesystem, path):
            filesystem.makedirs(path, exist_ok=True)

    def files(self, folder: str) -> list[DroppedFile]:
        """The regular files in a folder. A link could point at another sender's data."""
        with self._reaching(folder) as (filesystem, path):
            entries = filesystem.ls(path, detail=True, timeout=self.settings.timeout_seconds)
        return sorted(
            DroppedFile(posixpath.basename(entry["name"]), entry["size"], _seconds(entry["mtime"]))
            for entry in entries
            if entry["type"] == "file" and not entry.get("islink")
        )

    def download(self, folder: str, name: str, target: Path, limit_bytes: int) -> None:
        """Copy a whole file, which must be no larger than the limit and not change meanwhile."""
        before = [file for file in self.files(folder) if file.name == name]
        if not before:
            raise InputError(f"{name} is no longer in {folder}.", "Upload it again.")
        if before[0].size > limit_bytes:
            raise InputError(
                f"{name} has {before[0].size:,} bytes, over the limit of {limit_bytes:,}.",
                "Ask the coordinating centre to raise the limit.",
            )
        with self._reaching(folder) as (filesystem, path):
            source = posixpath.join(path, name)
            with filesystem.open(source, "rb") as remote, target.open("wb") as local:
                shutil.copyfileobj(remote, local, 8 << 20)
        if before[0] not in self.files(folder) or target.stat().st_size != before[0].size:
            raise UnavailableError(
                f"{name} changed while it was being copied.", "It is taken once it has settled."
            )

    def write(self, folder: str, name: str, data: bytes | Path) -> None:
        """Write a file that appears whole or not at all."""
        with self._reaching(folder) as (filesystem, path):
            filesystem.makedirs(path, exist_ok=True)
            draft = posixpath.join(path, f".{uuid.uuid4().hex}.part")
            if isinstance(data, Path):
                filesystem.put_file(str(data), draft)
            else:
                filesystem.pipe_file(draft, data)
            filesystem.mv(draft, posixpath.join(path, posixpath.basename(name)))

    @contextmanager
    def _reaching(self, folder: str) -> Iterator[tuple[Any, str]]:
        server, path = place = self.place(folder)
        failures: tuple[type[Exception], ...] = (OSError,)
        if server:
            import asyncssh

            failures += (asyncssh.Error, asyncssh.KeyImportError)
        try:
            yield self._filesystem(server), path
        except failures as error:
            raise UnavailableError(
                f"Cannot use {place}: {str(error) or type(error).__name__}.",
                "Check that the folder exists"
                + (", the login, and the host key in drop.known_hosts." if server else "."),
            ) from None

    def _filesystem(self, server: str) -> Any:
        """Connect once per server, so that a dead one costs one timeout for all its folders."""
        with self._locks.setdefault(server, threading.Lock()):
            if server in self._failures:
                raise self._failures[server]
            if server not in self._filesystems:
                try:
                    self._filesystems[server] = self._connect(server)
                except Exception as error:
                    self._failures[server] = error
                    raise
            return self._filesystems[server]

    def _connect(self, server: str) -> Any:
        if not server:
            from fsspec.implementations.local import LocalFileSystem

            return LocalFileSystem()
        from sshfs import SSHFileSystem

        url, project, settings = urlsplit(f"//{server}"), self._project, self.settings
        password = project.secret("sftp_password")
        passphrase = project.secret("sftp_key_passphrase")
        return SSHFileSystem(
            url.hostname,
            port=url.port or 22,
            username=unquote(url.username) if url.username else (),
            password=password and password.get_secret_value(),
            client_keys=[str(project.path(settings.key_file))] if settings.key_file else None,
            passphrase=passphrase and passphrase.get_secret_value(),
            known_hosts=str(project.path(settings.known_hosts)),
            config=None,
            agent_path=None,
            connect_timeout=settings.timeout_seconds,
            keepalive_interval=settings.timeout_seconds,
            skip_instance_cache=True,
        )


def _seconds(modified: datetime | float) -> float:
    return modified.timestamp() if isinstance(modified, datetime) else modified
