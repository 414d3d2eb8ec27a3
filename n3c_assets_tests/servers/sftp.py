"""An sFTP server that speaks real SSH, with a key and a password for the user `centre`."""

import asyncio
import threading
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import asyncssh

PASSWORD = "only-for-tests"


class SftpServer(NamedTuple):
    url: str
    root: Path
    known_hosts: Path
    key_file: Path

    @property
    def drop_settings(self):
        files = {"known_hosts": str(self.known_hosts), "key_file": str(self.key_file)}
        return {"location": self.url, **files}


class _Logins(asyncssh.SSHServer):
    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        return (username, password) == ("centre", PASSWORD)


@contextmanager
def sftp_server(folder):
    root = folder / "root"
    root.mkdir(parents=True)
    host_key, user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    user_key.write_private_key(folder / "key")

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=_Logins,
            server_host_keys=[host_key],
            authorized_client_keys=asyncssh.import_authorized_keys(
                user_key.export_public_key().decode()
            ),
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(root)),
        )

    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    server = asyncio.run_coroutine_threadsafe(listen(), loop).result()
    port = server.get_port()
    known_hosts = folder / "known_hosts"
    known_hosts.write_text(f"[127.0.0.1]:{port} {host_key.export_public_key().decode()}")
    try:
        yield SftpServer(f"sftp://centre@127.0.0.1:{port}/", root, known_hosts, folder / "key")
    finally:
        loop.call_soon_threadsafe(server.close)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
