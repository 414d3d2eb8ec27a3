"""A PostgreSQL server with a password for the user `centre`, and an empty database `postgres`."""

import subprocess
from contextlib import contextmanager
from typing import NamedTuple

import psycopg

from .process import conda_prefix, free_port, running, server_folder, unprivileged

USER = "centre"
PASSWORD = "only-for-tests"


class PostgresServer(NamedTuple):
    port: int
    process: subprocess.Popen

    def url(self, database="postgres"):
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"


def _accepts(port):
    try:
        psycopg.connect(PostgresServer(port, None).url(), connect_timeout=2).close()
    except psycopg.OperationalError:
        return False
    return True


@contextmanager
def postgres_server():
    programs = conda_prefix("postgresql") / "bin"
    port = free_port()
    with server_folder() as folder:
        options = {"cwd": folder, **unprivileged()}
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        create = [programs / "initdb", "--pgdata=data", "--encoding=UTF8", "--no-locale"]
        create += [f"--username={USER}", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        subprocess.run(create, check=True, capture_output=True, **options)
        serve = [programs / "postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-p", port]
        serve += ["-k", folder]
        with running(serve, folder / "log", lambda: _accepts(port), **options) as process:
            yield PostgresServer(port, process)
