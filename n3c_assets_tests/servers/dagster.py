"""`n3c up`: Dagster's web server and daemon for a project."""

import os
import sys
from contextlib import contextmanager

from n3c_assets_tests.servers.process import free_port, is_listening, running


@contextmanager
def dagster_server(home):
    """Yields the UI's address."""
    port = free_port()
    command = [sys.executable, "-m", "n3c_assets", "-C", home, "up", "--port", port]
    url = f"http://127.0.0.1:{port}"
    # Should a schedule start a harvest, it stays on this server.
    environment = os.environ | {"N3C_ENTREZ__BASE_URL": f"{url}/no-ncbi/"}
    with running(command, home / "up.log", lambda: is_listening(port), env=environment):
        yield url
