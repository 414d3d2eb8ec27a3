"""Calls to the E-utilities, under one rate limit for all runs."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Self, TypeVar

import httpx
import tenacity
from filelock import FileLock

from n3c_assets.core.errors import InputError, UnavailableError
from n3c_assets.core.project import Project
from n3c_assets.entrez.harvest.replies import (
    RetryError,
    ThrottledError,
    TooMuchError,
    UnknownDatabaseError,
    failure,
    message_in,
)
from n3c_assets.entrez.settings import EntrezSettings

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

# Calls that are spaced exactly at the limit still draw refusals.
_SPACING_MARGIN = 1.08
_LONGEST_WAIT_SECONDS = 60
_KNOWN_DATABASES = frozenset(
    """assembly bioproject biosample books cdd clinvar dbvar gap gds gene genome geoprofiles gtr
    ipg medgen mesh nlmcatalog nuccore nucleotide omim pcassay pccompound pcsubstance pmc protein
    pubmed snp sra structure taxonomy""".split()  # noqa: SIM905
)


def calls_per_second(settings: EntrezSettings, has_key: bool) -> float:
    limit = 10 if has_key else 3
    wanted = settings.requests_per_second or limit
    return min(wanted, limit) if httpx.URL(settings.base_url).host.endswith("nih.gov") else wanted


class Client:
    """Use with `with`. Every call is a POST, so no address that is logged holds the key."""

    def __init__(self, project: Project) -> None:
        self.settings = settings = project.settings(EntrezSettings)
        self._lake = project.lake
        secret = project.secret("ncbi_api_key")
        self._key = secret.get_secret_value().strip() if secret else ""
        self._interval = _SPACING_MARGIN / calls_per_second(settings, bool(self._key))
        self._turn = threading.Lock()
        # The limit is on the address or key, which this user's other projects share.
        lock_file = Path(tempfile.gettempdir(), f"n3c-entrez-{os.getuid()}.lock")
        self._machine_turn = FileLock(lock_file, mode=0o600, poll_interval=0.01)
        self._stopping = threading.Event()
        self._databases = set(_KNOWN_DATABASES)
        self._http = httpx.Client(
            base_url=settings.base_url,
            timeout=httpx.Timeout(settings.timeout_seconds, connect=15),
            # NCBI closes idle connections after four seconds.
            limits=httpx.Limits(keepalive_expiry=3),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def call(
        self,
        endpoint: str,
        parameters: Mapping[str, object],
        read: Callable[[bytes], ResultT],
        can_ask_for_less: bool = False,
    ) -> ResultT:
        """Call until `read` accepts the body. TooMuchError is left to a caller that can halve."""
        retried = tenacity.retry_if_exception_type(RetryError)
        halved = tenacity.retry_if_not_exception_type(TooMuchError if can_ask_for_less else ())
        retrying = tenacity.Retrying(
            retry=retried & halved,
            stop=tenacity.stop_after_attempt(self.settings.attempts),
            wait=tenacity.wait_exponential(self.settings.retry_seconds, _LONGEST_WAIT_SECONDS),
            sleep=self._pause,
        )
        try:
            return retrying.wraps(lambda: self._call_once(endpoint, parameters, read))()
        except tenacity.RetryError as error:
            last = error.last_attempt.exception()
            hint = " A mistake in the query's syntax can cause this too."
            raise UnavailableError(
                f"NCBI's {endpoint} failed {self.settings.attempts} times: {last}."
                + hint * ("Search Backend" in str(last)),
                "Run the harvest again later; it resumes where it stopped.",
            ) from last

    def in_parallel(
        self, work: Callable[[ItemT], ResultT], items: Iterable[ItemT]
    ) -> Iterator[ResultT]:
        """Results as they come. After a failure no call starts, and finished work still comes."""
        with ThreadPoolExecutor(self.settings.connections) as threads:
            failures = []
            try:
                for future in as_completed([threads.submit(work, item) for item in items]):
                    if error := future.exception():
                        failures.append(error)
                        self._stopping.set()
                    else:
                        yield future.result()
            finally:
                self._stopping.set()
                threads.shutdown(cancel_futures=True)
                self._stopping.clear()
        if failures:
            raise failures[0]

    def _call_once(
        self, endpoint: str, parameters: Mapping[str, object], read: Callable[[bytes], ResultT]
    ) -> ResultT:
        database = str(parameters["db"])
        identity = {"tool": "n3c_assets", "email": self.settings.email, "api_key": self._key}
        form = {name: value for name, value in identity.items() if value} | dict(parameters)
        self._take_turn(self._interval)
        try:
            # A response lives on in a reference cycle, so it must not be the one to hold the body.
            with self._http.stream("POST", f"{endpoint}.fcgi", data=form) as reply:
                body = b"".join(reply.iter_bytes())
            body = body.replace(self._key.encode(), b"[key]") if self._key else body
            if reply.status_code != 200:
                raise failure(reply.status_code, message_in(body))
            result = read(body)
        except ThrottledError:
            wait = reply.headers.get("Retry-After", "")
            self._take_turn(min(int(wait), _LONGEST_WAIT_SECONDS) if wait.isdecimal() else 0)
            raise
        except UnknownDatabaseError:
            if database in self._databases:
                raise
            raise InputError(f"NCBI has no database {database}.", "Check its name.") from None
        except httpx.RequestError as error:
            broke_off = isinstance(error, httpx.ReadTimeout | httpx.DecodingError)
            kind = TooMuchError if broke_off or "complete message" in str(error) else RetryError
            raise kind(f"{type(error).__name__}, {error}") from None
        self._databases.add(database)
        return result

    def _take_turn(self, seconds: float) -> None:
        """Waiting while holding the lock spaces the calls of all runs, with no shared clock."""
        with self._turn, self._machine_turn, self._lake.lock("entrez-rate"):
            self._pause(seconds)

    def _pause(self, seconds: float) -> None:
        if self._stopping.wait(seconds):
            raise UnavailableError("The harvest was stopped.")
