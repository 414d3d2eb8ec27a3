"""Plain JSON requests, which Elasticsearch 7 to 9 and OpenSearch all accept."""

import os
import ssl
from collections.abc import Callable, Collection
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from elastic_transport import NodeConfig, TlsError, Transport, TransportError
from elastic_transport.client_utils import basic_auth_to_header
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from n3c_assets.core.errors import InputError, UnavailableError
from n3c_assets.core.project import Project
from n3c_assets.search.settings import SearchSettings

ResultT = TypeVar("ResultT")
BUSY_STATUSES = (429, 502, 503, 504)
_BRIEF_WAIT_SECONDS = 5


class BusyError(UnavailableError):
    """The server is away or overloaded, so the request is worth repeating."""


class Server:
    def __init__(self, project: Project, url: str, *, is_patient: bool = True) -> None:
        self.settings = project.settings(SearchSettings)
        self._retries = self.settings.retries if is_patient else 0
        self._timeout = self.settings.timeout_seconds if is_patient else _BRIEF_WAIT_SECONDS
        try:
            parts = urlsplit(url)
            port = parts.port or {"http": 80, "https": 443}[parts.scheme]
            node = NodeConfig(parts.scheme, parts.hostname or "", port, parts.path.rstrip("/"))
        except (ValueError, KeyError):
            node = None
        if node is None or not node.host:
            raise InputError(
                "The search server's URL is malformed.", "Write it as https://host:9200."
            )
        # The address without any login, for messages.
        self.address = f"{node.scheme}://{node.host}:{node.port}{node.path_prefix}"
        if node.scheme == "https":
            node = node.replace(ssl_context=self._tls_context(project))
        self._transport = Transport([node], max_retries=0, meta_header=False)
        self._headers = {"accept": "application/json"}
        user = unquote(parts.username or "") or self.settings.username
        if login := _authorization(project, user, unquote(parts.password or "")):
            self._headers["authorization"] = login

    def _tls_context(self, project: Project) -> ssl.SSLContext:
        ca_file = self.settings.ca_file
        try:
            return ssl.create_default_context(cafile=project.path(ca_file) if ca_file else None)
        except OSError:
            raise InputError(
                f"search.ca_file, {ca_file}, cannot be read as certificates.", "Name a PEM file."
            ) from None

    def close(self) -> None:
        self._transport.close()

    def patiently(self, attempt: Callable[[], ResultT]) -> ResultT:
        """Repeat an attempt, with growing pauses, while the server is busy or away."""
        return Retrying(
            retry=retry_if_exception_type(BusyError),
            stop=stop_after_attempt(self._retries + 1),
            wait=wait_exponential(multiplier=0.1, max=30),
            reraise=True,
        )(attempt)

    def request(self, method: str, path: str, body: Any = None, allow: Collection[str] = ()) -> Any:
        return self.patiently(lambda: self.request_once(method, path, body, allow))

    def request_once(
        self, method: str, path: str, body: Any = None, allow: Collection[str] = ()
    ) -> Any:
        """The reply, or None for an error of an allowed type. Bytes are sent as JSON lines."""
        kind = "application/x-ndjson" if isinstance(body, bytes) else "application/json"
        try:
            meta, reply = self._transport.perform_request(
                method,
                path,
                body=body,
                headers=self._headers | {"content-type": kind},
                request_timeout=self._timeout,
            )
        except TlsError:
            raise InputError(
                f"No verified TLS connection could be made to {self.address}.",
                "Check the URL, and name a private certificate authority in search.ca_file.",
            ) from None
        except TransportError as error:
            raise BusyError(
                f"The search server {self.address} did not answer ({type(error).__name__}).",
                "Check it and run again; what it was serving is unchanged.",
            ) from None
        if meta.status < 300 and isinstance(reply, dict):
            return reply
        details = reply.get("error") if isinstance(reply, dict) else None
        details = details if isinstance(details, dict) else {}
        if details.get("type") in allow:
            return None
        cause = f"{self.address} answered {method} {path.partition('?')[0]} with {meta.status}"
        if meta.status in (401, 403) and details.get("type") != "cluster_block_exception":
            raise InputError(
                f"{cause}.", "Check search.username and search_password, or search_api_key."
            )
        # The reason for refusing documents may quote them.
        reason = details.get("type" if isinstance(body, bytes) else "reason")
        failure = BusyError if meta.status in BUSY_STATUSES else UnavailableError
        raise failure(
            f"{cause}{f': {reason}' if reason else ''}.", "Check the search server and run again."
        )


def _authorization(project: Project, user: str, password: str) -> str:
    if key := project.secret("search_api_key"):
        return f"ApiKey {key.get_secret_value()}"
    secret = project.secret("search_password")
    password = password or (secret.get_secret_value() if secret else "")
    if not user:
        user = os.environ.get("ES_AUTH_USERNAME", "")
        password = password or os.environ.get("ES_AUTH_PASSWORD", "")
    return basic_auth_to_header((user, password)) if user else ""
